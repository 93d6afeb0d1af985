from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from distgraph.errors import DistgraphError
from distgraph.store import shards

ADDRESS = "0x52908400098527886E0F7030069857D2E4169eE7"


def test_ids_are_text_and_stay_as_they_are(desk):
    ids = [
        "7",
        "007",
        str(10**15),
        "DE89370400440532013000",
        "0x01",
        "0x1",
        "801885E60",
        "ab",
        "AB",
    ]
    store = desk.load("src,dst,time\n" + "".join(f"7,{name},1\n" for name in ids))
    assert store.account_ids(range(len(ids))) == ids
    assert store.manifest.data.nodes == store.index.node_count == len(ids)
    assert "Warning" not in desk.said


def test_the_same_rows_in_csv_and_parquet_give_the_same_shards(desk):
    names = {"src": "Zahler", "dst": "Empfänger", "time": "DateTime (UTC)"}
    from_csv = desk.load("Zahler,Empfänger,DateTime (UTC)\n5,6,20\n6,7,10\n", **names)
    from_parquet = desk.load(pa.table([[5, 6], [6, 7], [20, 10]], list(names.values())), **names)
    assert desk.events(from_csv) == desk.events(from_parquet) == [("6", "7", 10), ("5", "6", 20)]
    assert from_csv.manifest.fingerprint == from_parquet.manifest.fingerprint
    assert from_csv.index.numbers.shape == from_csv.index.codes.shape == (2, 0)


def test_repeats_replies_and_self_transfers_are_all_events(desk):
    store = desk.load("src,dst,time\nA,B,1\nA,B,1\nB,A,2\nA,A,3\n")
    assert desk.events(store) == [("A", "B", 1), ("A", "B", 1), ("B", "A", 2), ("A", "A", 3)]
    assert np.diff(store.index.offsets).tolist() == [4, 3]


def test_an_ethereum_address_is_one_node_in_any_case(desk):
    store = desk.load(f"from,to,time\n{ADDRESS},b,1\nb,{ADDRESS.lower()},2\n")
    assert store.account_ids([0, 1]) == [ADDRESS.lower(), "b"]
    assert store.manifest.data.nodes == 2


def test_rows_without_a_counterparty_are_counted_reported_and_kept(desk):
    store = desk.load("src,dst,time,amount\na,,1,5\na,b,2,6\n ,b,3,7\nc,NULL,4,8\n")
    assert store.manifest.data.model_dump() == {"events": 1, "nodes": 2, "skipped": 3}
    assert "1 without a sender, 2 without a recipient" in desk.said
    skipped = pq.read_table(f"{store.url}/skipped.parquet").to_pydict()
    assert (skipped["row"], skipped["amount"]) == ([2, 4, 5], ["5", "7", "8"])
    assert set(skipped["file"]) == {str(desk.folder / "payments.csv")}


def test_listed_placeholders_are_nobody(desk):
    text = f"src,dst,time\na,0,1\na,{ADDRESS.lower()},2\na,NULL,3\n"
    assert desk.events(desk.load(text, placeholders=[0, ADDRESS])) == [("a", "NULL", 3)]
    assert desk.events(desk.load(text, placeholders=[*range(200), ADDRESS])) == [("a", "NULL", 3)]
    assert desk.load(text, placeholders=[]).manifest.data.skipped == 0


def test_an_id_may_span_columns(desk):
    text = "src,bank,account,time\nx,a,1,1\nx,b,1,2\nx,,1,3\nx,a/b,c,4\nx,a,b/c,5\n"
    store = desk.load(text, dst="bank,account")
    assert store.manifest.data.model_dump() == {"events": 4, "nodes": 5, "skipped": 1}
    assert store.account_ids([1, 2]) == ["a/1", "b/1"]


def test_bipartite_sides_do_not_share_ids(desk):
    store = desk.load("src,dst,time\n0,0,1\n1,0,2\n", bipartite=True)
    assert (store.index.src.tolist(), store.index.dst.tolist()) == ([0, 2], [1, 1])
    assert pq.read_table(f"{store.url}/nodes.parquet")["side"].to_pylist() == ["src", "dst", "src"]


def test_float_and_binary_ids_in_parquet_meet_their_plain_spelling(desk):
    floats = pa.table({"src": [7, 8, 9], "dst": [8.0, 7.0, float("nan")], "time": [1, 2, 3]})
    assert desk.events(desk.load(floats)) == [("7", "8", 1), ("8", "7", 2)]
    binary = pa.table({"src": [bytes.fromhex(ADDRESS[2:])], "dst": [ADDRESS], "time": [1]})
    assert desk.load(binary).manifest.data.nodes == 1


def test_whole_ids_that_pandas_saved_as_floats_meet_their_plain_spelling(desk):
    store = desk.load("src,dst,time\n7,80.0,1\n80,7.0,2\n7.5,v7.0,3\n")
    assert desk.events(store) == [("7", "80", 1), ("80", "7", 2), ("7.5", "v7.0", 3)]


def test_an_id_that_a_spreadsheet_rounded_is_a_bad_row(desk):
    text = "src,dst,time\n+4912,801885E60,1\n7,1.23457E+15,1\n"
    assert "row 3: 'dst' is '1.23457E+15'; it was saved as a rounded number" in desk.refusal(text)
    assert desk.events(desk.load(text, bad_rows="skip")) == [("+4912", "801885E60", 1)]


@pytest.mark.parametrize("seed", range(4))
def test_shuffled_files_give_the_stream_of_a_plain_stable_sort(desk, monkeypatch, seed):
    monkeypatch.setattr(shards, "EVENTS_PER_SHARD", 64)
    random = np.random.default_rng(seed)
    times = random.integers(-20, 20, 320) if seed % 2 else random.permutation(320)
    rows = [
        (f"n{random.integers(60)}", f"n{random.integers(60)}", int(time), float(row), f"k{row % 7}")
        for row, time in enumerate(times)
    ]
    for number, part in zip((2, 10, 11), (rows[:90], rows[90:200], rows[200:]), strict=True):
        lines = "".join(",".join(map(str, row)) + "\n" for row in part)
        desk.write("src,dst,time,amount,type\n" + lines, f"input/part{number}.csv")
    store = desk.ingest(desk.folder / "input")

    expected = sorted(rows, key=lambda row: row[2])
    accounts = list(dict.fromkeys(account for row in expected for account in row[:2]))
    kinds = list(dict.fromkeys(row[4] for row in expected))
    assert desk.events(store) == expected
    assert sum(name.startswith("events/") for name in store.manifest.files) == 5
    assert store.account_ids(range(store.index.node_count)) == accounts
    assert store.manifest.category_values == {"type": kinds}
    assert store.index.src.tolist() == [accounts.index(row[0]) for row in expected]
    assert store.index.codes[:, 0].tolist() == [kinds.index(row[4]) for row in expected]
    assert np.expm1(store.index.numbers[:, 0]).round().tolist() == [row[3] for row in expected]


def test_input_order_breaks_ties_in_a_file_read_in_parallel(desk):
    row = np.arange(300_000)
    table = pa.table({"src": row, "dst": row + 1, "time": row % 2})
    pq.write_table(table, desk.folder / "wide.parquet", row_group_size=20_000)
    store = desk.ingest(desk.folder / "wide.parquet", memory_gb=0.5)
    expected = np.concatenate([row[::2], row[1::2]]).astype(str).tolist()
    assert store.account_ids(store.index.src) == expected


def test_a_decimal_id_is_not_silently_split_from_the_whole_number(desk):
    ids = pa.array([Decimal(7), Decimal(80)], pa.decimal128(38, 10))
    assert "and '7.0000000000' would be two" in desk.refusal(
        pa.table({"src": ids, "dst": [7, 9], "time": [1, 2]})
    )
    spanning = pa.table({"bank": ["x", "x"], "a": ids, "b": [7, 9], "time": [1, 2]})
    assert "'x/7' and" in desk.refusal(spanning, src="bank,a", dst="bank,b")
    store = desk.load(pa.table({"src": ids, "dst": ids[::-1], "time": [1, 2]}))
    same = pa.table({"src": ids, "dst": ids, "time": [3, 4]})
    assert desk.append(store, same).manifest.data.nodes == 2
    with pytest.raises(DistgraphError, match="would be two accounts"):
        desk.append(store, "src,dst,time\n80,9,5\n")


@pytest.mark.parametrize(
    ("kind", "limit"), [("float32", 2**24), ("float64", 2**53), ("string", 2**53)]
)
def test_an_id_too_long_for_its_float_is_refused_as_rounded(desk, kind, limit):
    def table(account):
        return pa.table({"src": pa.array([f"{account}.0"]).cast(kind), "dst": ["b"], "time": [1]})

    assert desk.events(desk.load(table(limit - 1))) == [(str(limit - 1), "b", 1)]
    assert "rounded number" in desk.refusal(table(limit))


PADDED, BARE = "src,dst,time\n007,120,1\n", "src,dst,time\n7,120,2\n"


@pytest.mark.parametrize(("first", "second"), [(PADDED, BARE), (BARE, PADDED)])
def test_an_input_that_has_lost_its_leading_zeros_is_refused(desk, first, second):
    store = desk.load(first)
    with pytest.raises(DistgraphError, match="'7' and '007' would be two accounts"):
        desk.append(store, second, name="second.csv")
    with pytest.raises(DistgraphError, match="lost its leading zeros"):
        desk.ingest(desk.folder / "*.csv")


def test_zeros_are_also_missed_in_a_part_of_an_id(desk):
    rows = "bank,a,b,time\nx,{},120,{}\n"
    store = desk.load(rows.format("007", 1), src="bank,a", dst="bank,b")
    with pytest.raises(DistgraphError, match="'x/7' and 'x/007'"):
        desk.append(store, rows.format("7", 2))


def test_zeros_lost_in_one_column_or_on_one_side_are_missed_too(desk):
    with pytest.raises(DistgraphError, match="'7' and '007'"):
        desk.append(desk.load(PADDED), "src,dst,time\n7,007,2\n")
    with pytest.raises(DistgraphError, match="'7' and '007'"):
        desk.append(desk.load("src,dst,time\n007,7,1\n", bipartite=True), BARE)


def test_short_numbers_beside_padded_ones_are_accounts_of_their_own(desk):
    store = desk.append(desk.load("src,dst,time\n5,007,1\n"), "src,dst,time\n7,005,2\n")
    assert store.account_ids(range(4)) == ["5", "007", "7", "005"]
    assert desk.ingest(desk.folder / "*.csv").manifest.data.nodes == 4


def test_users_and_items_are_two_sides_in_a_new_store_and_stay_as_they_were_in_an_old_one(desk):
    rows = "{},time\n0,0,{}\n"
    store = desk.load(rows.format("user_id,item_id", 1))
    assert "among 1 senders and 1 recipients" in desk.said
    assert desk.append(store, rows.format("src,dst", 2)).manifest.data.nodes == 2
    store = desk.load(rows.format("src,dst", 1))
    assert desk.append(store, rows.format("user_id,item_id", 2)).manifest.data.nodes == 1
