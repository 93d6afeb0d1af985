import gzip
import pickle
import shutil
from itertools import combinations_with_replacement, pairwise
from pathlib import Path

import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from distgraph.errors import DistgraphError
from distgraph.sampling.meetings import last_payments
from distgraph.sampling.neighbours import latest_neighbours
from distgraph.sampling.search import pasts_of
from distgraph.sampling.walks import BY_RANK, backward_walks, decay_table
from distgraph.store import numbering
from distgraph.store.index import degree, entry_at
from distgraph.store.index_builder import subset
from distgraph.store.store import Store

HEADER = "src,dst,time,amount,type\n"
TEXT = HEADER + "a,b,1,5,card\nb,c,2,6,cash\nc,a,3,7,card\n"
MORE = HEADER + "d,a,4,8,wire\na,b,5,9,cash\n"


def random_rows(count, seed=0):
    """In time order, with ties, self-transfers, hubs, and accounts and types that keep coming."""
    random = np.random.default_rng(seed)
    src, dst = (random.random((2, count)) ** 4 * (5 + np.arange(count) / 20)).astype(int)
    return [
        f"n{src[row]},n{dst[row]},{row // 7},{row},k{random.integers(1 + row // 100)}\n"
        for row in range(count)
    ]


def in_parts(desk, parts, **options):
    store = desk.load(HEADER + "".join(parts[0]), **options)
    return [store, *(desk.append(store, HEADER + "".join(part)) for part in parts[1:])]


def contents(index):
    arrays = ("src", "dst", "time", "numbers", "codes", "destinations", "first_received")
    lists = [
        [entry_at(index.histories, node, at).item() for at in range(degree(index.histories, node))]
        for node in range(index.node_count)
    ]
    return [getattr(index, name).tolist() for name in arrays], lists


def samples(index):
    histories, queries = index.histories, (index.dst.copy(), index.time + 1)
    pasts = pasts_of(histories, *queries)
    drawn = [*latest_neighbours(histories, pasts, 5)]
    for table in (BY_RANK, decay_table(histories, 0.05)):
        drawn += backward_walks(histories, table, pasts, 7, 3, 3)
    drawn.append(last_payments(histories, index.src[::-1].copy(), *queries))
    return [array.tolist() for array in drawn]


def test_appends_give_the_index_and_samples_of_one_ingest(desk):
    rows, cuts = random_rows(1500), [0, 900, 901, 1050, 1400, 1500]
    stores = in_parts(desk, [rows[start:stop] for start, stop in pairwise(cuts)])
    assert [store.index.tail is not None for store in stores] == [False, True, True, False, True]
    for store in (stores[2], stores[3], stores[4]):
        whole = desk.load(HEADER + "".join(rows[: store.index.event_count]))
        assert contents(store.index) == contents(whole.index)
        assert samples(store.index) == samples(whole.index)
        assert desk.events(store) == desk.events(whole)
        assert store.manifest.category_values == whole.manifest.category_values
    kept = np.arange(1500) % 3 > 0
    assert contents(subset(store.index, kept)) == contents(subset(whole.index, kept))


def test_arrays_stay_contiguous_over_pieces_of_many_pages(desk):
    rows = random_rows(30_000)
    late = rows[20_000:20_010]
    parts = [rows[:16_384], rows[16_384:20_000] + rows[20_010:], late]
    *_, store = in_parts(desk, parts)
    assert len(store.manifest.arrays["time"].pieces) == 2
    assert store.index.time.flags.c_contiguous
    assert store.index.time.tolist() == [row // 7 for row in range(30_000)]
    amounts = np.expm1(store.index.numbers[:, 0].astype(float)).round()
    assert sorted(amounts) == list(range(30_000))


@pytest.mark.parametrize("first_late", [0, 500, 940, 990])
def test_late_events_take_their_place_and_no_node_changes_its_number(desk, first_late):
    rows = random_rows(1000)
    late = [*rows[first_late::13], f"fresh,n0,{first_late // 7},-1,new\n"]
    prompt = [row for row in rows if row not in late]
    parts = [prompt[:-30], prompt[-30:], late]
    _, parent, store = in_parts(desk, parts)
    whole = desk.load(HEADER + "".join(row for part in parts for row in part))

    def in_own_terms(store):
        ids, kinds = (
            store.account_ids(range(store.index.node_count)),
            store.manifest.category_values,
        )
        (src, dst, time, numbers, codes, destinations, firsts), lists = contents(store.index)
        nodes = [[ids[node] for node in column] for column in (src, dst, destinations)]
        histories = {
            ids[node]: [(ids[other], *rest) for other, *rest in entries]
            for node, entries in enumerate(lists)
        }
        return nodes, time, numbers, [kinds["type"][code] for (code,) in codes], firsts, histories

    assert in_own_terms(store) == in_own_terms(whole)
    assert sorted(desk.events(store)) == sorted(desk.events(whole))
    old_nodes = range(parent.index.node_count)
    assert store.account_ids(old_nodes) == parent.account_ids(old_nodes)
    manifest = store.manifest
    assert (manifest.parent, manifest.sources[-1].earliest_time) == (2, first_late // 7)
    assert manifest.kept_events == (parent.index.time <= first_late // 7).sum()


def test_the_events_that_kept_their_numbers_are_those_that_no_append_displaced(desk):
    rows = random_rows(600)
    stores = [desk.load(HEADER + "".join(rows[:100] + rows[150:200] + rows[250:300]))]
    for part in (rows[300:400], rows[200:250], rows[100:150:2], rows[400:], rows[101:150:2]):
        stores.append(desk.append(stores[0], HEADER + "".join(part)))
    for earlier, later in combinations_with_replacement(range(len(stores)), 2):
        kept = [store.manifest.kept_events for store in stores[earlier + 1 : later + 1]]
        expected = min(kept, default=stores[later].index.event_count)
        assert stores[later].unchanged_since(earlier + 1) == expected


def test_older_generations_stay_whole_and_pickling_keeps_them(desk):
    rows = random_rows(600)
    first = desk.load(HEADER + "".join(rows[100:400]))
    seen = [contents(first.index)]
    for part in (rows[400:420], rows[420:440], rows[:100], rows[440:]):
        seen.append(contents(desk.append(first, HEADER + "".join(part)).index))
    assert Store.open(first.url).generation == 5
    for generation, expected in enumerate(seen, 1):
        store = pickle.loads(pickle.dumps(Store.open(first.url, generation)))
        store.check(read_all=True)
        assert contents(store.index) == expected
        assert len(desk.events(store)) == store.index.event_count
    with pytest.raises(DistgraphError, match="no generation 6; its latest is 5"):
        Store.open(first.url, 6)


def test_a_file_is_added_once_whatever_its_name(desk):
    folder = desk.write(TEXT, "input/a.csv").parent
    store = desk.ingest(folder)
    assert desk.append(store, folder / "a.csv") == desk.append(store, TEXT) == store
    desk.write(MORE, "input/b.csv")
    desk.write(MORE, "input/b copy.csv")
    longer = desk.append(store, folder / "*.csv")
    assert longer.index.time.tolist() == [1, 2, 3, 4, 5]
    assert desk.append(store, folder) == longer
    assert desk.ingest(folder).index.time.tolist() == [1, 2, 3, 4, 5]


def test_equal_files_in_different_partitions_are_different_events(desk):
    store = desk.ingest(desk.write("src,dst\na,b\n", "input/time=1/part.csv"))
    desk.write("src,dst\na,b\n", "input/time=2/part.csv")
    assert desk.append(store, desk.folder / "input").index.time.tolist() == [1, 2]


def test_a_later_file_is_read_as_the_first_one_settled(desk):
    store = desk.load("src;dst;time;amount\na;b;25/03/2024;1,5\n")
    store = desk.append(store, "src;dst;time;amount\na;b;02/04/2024;1.000\n")
    assert desk.events(store)[1][3] == 1000
    assert store.format_time(store.index.time[1]) == "2024-04-02T00:00:00Z"


def test_input_that_changed_after_ingest_is_refused_and_never_reused(desk):
    store = desk.load(TEXT)
    for changed in (TEXT.replace("5", "7"), TEXT + "a,c,9,1,card\n"):
        path = desk.write(changed)
        for ingest in (desk.ingest, lambda path, url: desk.append(url, path)):
            with pytest.raises(DistgraphError, match=r"payments\.csv has changed since"):
                ingest(path, store.url)
    assert Store.open(store.url) == store


def test_without_append_the_generation_of_the_given_files_is_opened(desk):
    folder = desk.write(TEXT, "input/a.csv").parent
    first = desk.ingest(folder)
    second = desk.append(first, MORE, "input/b.csv")
    assert desk.ingest(folder / "a.csv", first.url) == first
    assert desk.ingest(folder, first.url) == second
    with pytest.raises(DistgraphError, match=r"2 file\(s\), and data.path has 1"):
        desk.ingest(folder / "b.csv", first.url)
    with pytest.raises(DistgraphError, match=r"data\.since"):
        desk.ingest(folder, first.url, since=2)


@pytest.mark.parametrize(
    ("first", "second", "repeated"),
    [
        ([1, 2, 3], [2, 3, 4], 2),
        ([2, 3, 4], [1, 2, 3], 2),
        ([1, 2, 3, 4, 5], [2, 3, 4], 3),
        ([1, 2, 3, 4, 5, 6], [2, 3, 4, 4, 5, 6, 7], 5),  # and a late payment like another
        ([1, 2, 3], [3, 4, 5], 0),  # cut inside an instant
        ([1, 3, 3], [3, 3, 5], 0),
        ([1, 2, 3, 5], [2, 4, 5], 0),  # each has a payment that the other lacks
    ],
)
def test_exports_that_overlap_each_other_are_refused(desk, first, second, repeated):
    for name, times in (("a", first), ("b", second)):
        desk.write(HEADER + "".join(f"a,b,{time},6,cash\n" for time in times), f"in/{name}.csv")
    if repeated:
        with pytest.raises(DistgraphError, match=rf"csv repeats {repeated} events of .*csv"):
            desk.ingest(desk.folder / "in")
    else:
        assert desk.ingest(desk.folder / "in").index.time.tolist() == sorted(first + second)


def payments(numbers, per_instant):
    return HEADER + "".join(f"a,b,{number // per_instant},{number},cash\n" for number in numbers)


@pytest.mark.parametrize(
    ("per_instant", "first", "second", "corrected"),
    [
        (1, range(100), range(50, 150), 70),
        (1, range(100), range(50, 150), 99),
        (200, range(400), range(200, 600), 300),  # dates, and both files have the second
        (40, range(100), range(20, 150), None),  # both are cut inside a date
    ],
)
def test_an_inexact_overlap_is_refused(desk, per_instant, first, second, corrected):
    store = desk.ingest(desk.write(payments(first, per_instant), "in/a.csv"))
    later = payments(second, per_instant).replace(f",{corrected},cash", ",0.5,cash")
    with pytest.raises(DistgraphError, match=r"repeats \d+ events"):
        desk.append(store, desk.write(later, "in/b.csv"))
    with pytest.raises(DistgraphError, match=r"csv repeats \d+ events of .*csv"):
        desk.ingest(desk.folder / "in")


def test_files_dealt_from_a_stream_of_often_equal_events_do_not_overlap(desk):
    random = np.random.default_rng(0)
    rows = [f"a,b{random.integers(20)},{number // 200},1,cash\n" for number in range(2000)]
    desk.write(HEADER + "".join(rows[::2]), "in/a.csv")
    desk.write(HEADER + "".join(rows[1::2]), "in/b.csv")
    assert desk.ingest(desk.folder / "in").index.event_count == 2000


def test_equal_rows_in_two_partitions_are_other_events(desk):
    for kind in "AB":
        desk.write(TEXT, f"lake/kind={kind}/part.csv")
    assert desk.ingest(desk.folder / "lake").index.time.tolist() == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    "change", [("a,b,40,6", "a,b,40,7"), ("\na,b,10,", "\nx,y,2,1,cash\na,b,10,")]
)
def test_a_day_that_is_sent_again_with_one_change_is_refused(desk, change):
    day = HEADER + "".join(f"a,b,{time},6,cash\n" for time in range(10, 70))
    store = desk.append(desk.load(TEXT), day)
    with pytest.raises(DistgraphError, match=r"repeats (59|60) events"):
        desk.append(store, day.replace(*change))


@pytest.mark.parametrize(
    ("quiet", "suffix"),
    [
        *((text, "csv") for text in ("", "\ufeff\r\n", HEADER, HEADER + "a,,5,1,cash\n")),
        (gzip.compress(b"", mtime=0), "csv.gz"),
    ],
)
def test_a_day_without_events_adds_nothing_and_blocks_no_later_one(desk, quiet, suffix):
    store, folder = desk.load(TEXT), desk.write(quiet, f"days/1.{suffix}").parent
    assert desk.append(store, folder) == store
    assert "nothing was appended" in desk.said
    assert not (Path(store.url) / "unfinished-ingest").exists()
    desk.write(HEADER + "a,b,6,1,cash\n", "days/2.csv")
    assert desk.append(store, folder).index.time.tolist() == [1, 2, 3, 6]
    with pytest.raises(DistgraphError, match=r"1\.csv"):
        desk.ingest(folder / f"1.{suffix}")


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("day.csv", HEADER + ",b,5,1,cash\n" * 1001, "lacks a sender"),
        ("day.parquet", "", "the file is empty"),
        ("day.csv.gz", gzip.compress(TEXT.encode())[:12], "day.csv.gz"),
        ("payments.csv", "", "has changed"),
    ],
    ids=["lost column", "failed write", "cut archive", "truncated"],
)
def test_a_broken_feed_is_no_quiet_day(desk, name, content, said):
    store = desk.load(TEXT)
    with pytest.raises(DistgraphError, match=said):
        desk.append(store, content, name)


def test_an_export_that_overlaps_the_store_is_refused_until_it_is_cut(desk):
    store = desk.load(TEXT)
    overlapping = desk.write(HEADER + "b,c,2,6,cash\nc,a,3,7,card\na,d,4,1,card\n", "next.csv")
    for path in (overlapping, desk.write(gzip.compress(TEXT.encode()), "again.csv.gz")):
        with pytest.raises(DistgraphError, match=r"repeats \d events .* data\.since"):
            desk.append(store, path)
    assert desk.append(store, overlapping, since=4).index.time.tolist() == [1, 2, 3, 4]


def test_a_payment_that_is_made_again_is_kept_again(desk):
    again = "c,a,3,7,card\n"
    store = desk.append(desk.load(TEXT + again), HEADER + again + "a,d,4,1,card\n")
    assert store.index.time.tolist() == [1, 2, 3, 3, 3, 4]
    assert "2 stored event(s) recur" in desk.said


def test_exports_by_date_that_share_a_whole_day_are_refused(desk):
    day = "".join(f"a,n{number},2024-03-02\n" for number in range(100))
    store = desk.load(f"src,dst,time\na,b,2024-03-01\n{day}")
    with pytest.raises(DistgraphError, match="repeats 100 events"):
        desk.append(store, f"src,dst,time\n{day}a,b,2024-03-03\n")


def test_new_files_inherit_options_and_encodings(desk):
    options = {"src": "x", "dst": "y", "features": "fee,channel", "label": "state", "until": 3}
    store = desk.load("x,y,time,fee,channel,state\na,b,1,5,web,ok\n,b,2,5,web,ok\n", **options)
    text = "state,CHANNEL,fee,time,y,x\nbad,24,6,7,c,b\nok,,7,8,a,c\nok,web,7,8,,c\n"
    store = desk.append(store, text)
    assert store.manifest.category_values == {"channel": ["web", "24"]}
    assert store.index.codes[:, 0].tolist() == [0, 1, -1]
    assert (store.manifest.classes, store.labels.tolist()) == (["ok", "bad"], [0, 1, 0])
    assert store.manifest.data.model_dump() == {"events": 3, "nodes": 3, "skipped": 2}
    assert desk.append(store, text) == store
    assert desk.append(store, desk.folder / "payments.csv", until=3) == store


@pytest.mark.parametrize(
    ("first", "second", "ticks"),
    [
        ("2024-01-01T00:00:00.5", "2024-01-02", [1704067200500, 1704153600000]),
        ("1704067200", "1704153600000", [1704067200, 1704153600]),
        ("1.25", "2", [125, 200]),
        ("299999999", "300000001", [299999999, 300000001]),
    ],
)
def test_new_times_take_the_scale_of_the_store(desk, first, second, ticks):
    store = desk.load(f"src,dst,time\na,b,{first}\n")
    appended = desk.append(store, f"src,dst,time\na,b,{second}\n")
    assert (appended.manifest.time, appended.index.time.tolist()) == (store.manifest.time, ticks)


@pytest.mark.parametrize(
    ("text", "options", "fault"),
    [
        ("src,dst,time,amount\na,b,2024-01-02T00:00:00.5,1\n", {}, "in s, which cannot hold"),
        ("src,dst,time,amount\na,b,7,1\n", {}, "its times are dates"),
        ("src,dst,time\na,b,2024-01-02\n", {}, r"features are amount \(number\)"),
        ("src,dst,time,amount\na,b,2024-01-02,1\n", {"bipartite": True}, "data.bipartite"),
        ("src,dst,time,amount,y\na,b,2024-01-02,1,0\n", {"label": "y"}, "without data.label"),
    ],
)
def test_input_that_does_not_fit_is_refused_and_changes_nothing(desk, text, options, fault):
    store = desk.load("src,dst,time,amount\na,b,2024-01-01,1\n")
    before = set(Path(store.url).rglob("*"))
    with pytest.raises(DistgraphError, match=fault):
        desk.append(store, text, **options)
    assert set(Path(store.url).rglob("*")) == before


def test_a_vocabulary_keeps_its_first_values_and_later_ones_are_blank(desk, monkeypatch):
    monkeypatch.setattr(numbering, "MAX_CATEGORY_VALUES", 3)
    store = desk.append(desk.load(TEXT), MORE + "a,b,6,1,cheque\n")
    assert store.manifest.category_values == {"type": ["card", "cash", "wire"]}
    assert store.index.codes[:, 0].tolist() == [0, 1, 0, 2, 1, -1]


def test_new_accounts_get_their_rows_of_the_node_table(desk):
    table = desk.write("id,kind\na,person\nb,shop\nd,shop\ne,bank\n", "accounts.csv")
    store = desk.load(TEXT, node_table=table, node_features="kind")
    with pytest.raises(DistgraphError, match=r"set data\.node_table"):
        desk.append(store, MORE)
    store = desk.append(store, MORE + "e,a,6,1,card\n", node_table=table)
    np.testing.assert_array_equal(
        store.node_features, [[1, 0], [0, 1], [np.nan] * 2, [0, 1], [0, 0]]
    )


def test_a_remote_reader_fetches_only_what_is_new(desk, bucket, monkeypatch):
    rows = random_rows(40_000)
    store = desk.load(HEADER + "".join(rows[:-200]), store=f"{bucket}/store")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("XDG_CACHE_HOME", str(desk.folder / "writer"))
        added = desk.append(store, HEADER + "".join(rows[-200:])).manifest.files
    fetched, get_file = [], MemoryFileSystem.get_file
    monkeypatch.setattr(
        MemoryFileSystem, "get_file", lambda *args: fetched.append(args[1]) or get_file(*args)
    )
    assert Store.open(store.url).index.event_count == 40_000
    names = {path.partition("/store/")[2] for path in fetched}
    assert names
    assert names.isdisjoint(store.manifest.files)
    assert sum(added[name].size for name in names) < 0.1 * sum(f.size for f in added.values())


def test_a_copy_of_an_appended_store_is_a_store(desk):
    store = desk.append(desk.load(TEXT), MORE)
    copy = shutil.copytree(store.url, desk.folder / "copy")
    shutil.rmtree(store.url)
    assert desk.append(copy, HEADER + "e,a,6,1,card\n").index.time.tolist() == [1, 2, 3, 4, 5, 6]
