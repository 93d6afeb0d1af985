"""The usual names of columns."""

import re


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _id_names(words: str) -> list[str]:
    endings = ("", "id", "node", "nodeid", "account", "accountid", "address", "iban")
    return [word + ending for word in words.split() for ending in endings]


# Names are compared without case, spaces or punctuation. A later group counts only if no
# earlier one is present.
USUAL_NAMES = {
    "src": [
        [*_id_names("src source from sender payer origin originator debtor"), "u", "nameorig"],
        ["userid"],
    ],
    "dst": [
        [
            *_id_names("dst dest destination target to recipient receiver payee"),
            *_id_names("beneficiary creditor"),
            *("i", "namedest"),
        ],
        ["itemid"],
    ],
    "time": [
        [
            *("time", "timestamp", "ts", "t", "date", "datetime", "datetimeutc", "unixtimestamp"),
            *("eventtime", "blocktimestamp", "blocktime", "createdat", "bookingdate"),
            *("transactiondate", "transactiontime"),
        ],
        ["step", "day", "block", "blocknumber", "blockno"],
    ],
    "node_id": [
        ["node", "nodeid", "account", "accountid", "address", "iban"],
        ["id"],
        ["userid", "customerid"],
    ],
}

# The default features: the first name present from each list. None can be a label or a row number.
AMOUNTS = [
    "amount",
    "amountpaid",
    "transactionamount",
    "amt",
    "value",
    "quantity",
    "weight",
    "rating",
]
TYPES = ["type", "transactiontype", "txtype", "paymenttype", "paymentformat", "method"]
CURRENCIES = ["currency", "paymentcurrency", "currencycode", "ccy"]
