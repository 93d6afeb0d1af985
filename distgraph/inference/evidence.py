"""What the history says of a pair, which `predict` writes beside each score."""

from typing import Any

import numpy as np
import pyarrow as pa

from distgraph.inference.accounts import Accounts
from distgraph.inference.columns import batches, ids_of, times_of
from distgraph.inference.oracle import Oracle
from distgraph.sampling.accounts import payments, shared_partners
from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.overlap import circles
from distgraph.sampling.sampler import distinct_queries
from distgraph.sampling.search import pasts_of

_LATEST_EVENTS = 256  # of each account, among which shared counterparties are looked for
_EXAMPLES = 3
_PAIRS_AT_ONCE = 4096


def evidence(oracle: Oracle, src: Accounts, dst: Accounts) -> dict[str, Any]:
    store, histories = oracle.trained.store, oracle.index.histories
    paid, paid_back, last = payments(histories, src.node, dst.node, oracle.time).T
    shared = []
    for rows in batches(len(src.node), _PAIRS_AT_ONCE):
        now = np.full_like(src.node[rows], oracle.time)
        node, now, ends = distinct_queries(src.node[rows], dst.node[rows], now)
        around = circles(histories, pasts_of(histories, node, now), _LATEST_EVENTS, 0, 0)
        shared.append(shared_partners(around, ends, _EXAMPLES))
    counts, examples = map(np.concatenate, zip(*shared, strict=True))
    offsets = np.append(0, counts.clip(max=_EXAMPLES).cumsum()).astype(np.int32)
    return {
        "src_known": src.known,
        "dst_known": dst.known,
        "past_payments": paid,
        "last_payment": times_of(store, last),
        "payments_back": paid_back,
        "shared_counterparties": counts,
        "shared_examples": pa.ListArray.from_arrays(
            offsets, ids_of(store, examples[examples != NO_NODE])
        ),
    }
