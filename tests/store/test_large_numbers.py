"""Nodes, events and offsets past 2^31, in sparse files that take a few pages of disk."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from distgraph.sampling.meetings import last_payments
from distgraph.sampling.messages import latest_messages
from distgraph.sampling.negatives import FORMER_RECIPIENT, RANDOM, draw_negatives
from distgraph.sampling.neighbours import latest_neighbours
from distgraph.sampling.overlap import circles, overlap
from distgraph.sampling.search import pasts_of
from distgraph.sampling.statistics import node_statistics, pair_statistics
from distgraph.sampling.walks import BY_RANK, backward_walks
from distgraph.store import history_builder
from distgraph.store.draft import GenerationDraft
from distgraph.store.index import ENTRY, Histories
from distgraph.store.manifest import StoredArray
from distgraph.store.numbering import join_nodes, number_nodes, sorted_events
from distgraph.store.shards import ShardWriter
from distgraph.store.sql import open_database
from graphs import habitual_events, index_of

FAR, NODES = 2**32 + 5, 6
EVENTS = [(src, dst, time // 3) for src, dst, time in habitual_events(900, NODES)]


@pytest.fixture
def far(tmp_path):
    """Returns a function that puts rows at the end of an array, after FAR rows of zeros."""

    def place(rows):
        path = tmp_path / f"sparse{len(list(tmp_path.iterdir()))}"
        np.memmap(path, rows.dtype, "w+", shape=FAR + len(rows))[FAR:] = rows
        return np.asarray(np.memmap(path, rows.dtype, "r"))

    yield place
    for path in tmp_path.glob("sparse*"):
        path.unlink()


def shifted(entries):
    entries = entries.copy()
    entries["neighbour"] += FAR
    entries["link"] += 4 * FAR
    return entries


@pytest.mark.parametrize("in_tail", [False, True])
def test_kernels_answer_alike_when_nodes_events_and_offsets_are_large(far, in_tail):
    index = index_of(EVENTS, NODES)
    near, payments = index.histories, index.hub_payments.copy()
    payments["src"] += FAR
    payments["dst"] += FAR
    payments.flags.writeable = False
    large = Histories(far(index.offsets + FAR), far(shifted(index.entries)), payments)
    if in_tail:
        large = Histories(far(0 * index.offsets), large.entries[:0], payments[:0], large)
    node, other, time = np.arange(NODES), np.roll(np.arange(NODES), -1), np.full(NODES, 200)

    def answers(histories, shift):
        a, b = node + shift, other + shift
        pasts, ends = pasts_of(histories, a, time), np.column_stack([node, other])
        latest = latest_neighbours(histories, pasts, 4)
        messages = latest_messages(
            histories, np.array([0, 150]), a, np.full_like(a, 600 + shift), 2
        )
        around = circles(histories, pasts, 8, 2, 2)
        return [
            *(links.neighbour - shift for links in (latest, messages)),
            *(links.link - 4 * shift for links in (latest, messages)),
            *node_statistics(histories, pasts, 16),
            *pair_statistics(histories, pasts, ends, 16),
            *overlap(around, a, ends),
            last_payments(histories, a, b, time),
        ]

    np.testing.assert_equal(answers(large, FAR), answers(near, 0))

    # Draws are keyed by node and event, so these are checked against the events instead.
    walks = backward_walks(large, BY_RANK, pasts_of(large, node + FAR, time), 1, 4, 2)
    taken = np.array(EVENTS)[(walks.link >> 2) - FAR]
    assert ((walks.neighbour - FAR)[..., None] == taken[..., :2]).any(axis=-1).all()
    assert (taken[..., 1, 2] < taken[..., 0, 2]).all()
    stream = far(index.src + FAR), far(index.dst + FAR), far(index.time)
    event, kind = np.arange(800, 840), np.tile([RANDOM, FORMER_RECIPIENT], 20)
    src, dst = draw_negatives(large, stream, node + FAR, event + FAR, 0 * event, kind, 1)
    drawn = np.column_stack([src - FAR, dst - FAR, index.time[event]])[dst >= 0]
    assert len(drawn) > 20
    assert drawn[:, 1].min() >= 0
    assert set(map(tuple, drawn.tolist())).isdisjoint(EVENTS)


def test_entries_are_written_for_large_nodes_and_events_at_large_offsets(far, tmp_path):
    index = index_of(EVENTS, NODES)
    stream = far(index.src + FAR), far(index.dst + FAR), far(index.time)
    count, size = len(index.entries), history_builder.ENTRIES_PER_BUCKET
    entries = np.asarray(np.memmap(tmp_path / "sparse-entries", ENTRY, "w+", shape=FAR + count))
    cursors = np.memmap(tmp_path / "sparse-cursors", history_builder._CURSOR, "w+", 0, FAR + NODES)
    cursors = np.asarray(cursors)
    bounds = history_builder._cut_buckets(np.r_[0, index.offsets + FAR], cursors[FAR - 1 :], size)
    assert bounds.tolist() == [0, FAR, FAR + count]
    history_builder._fill_buckets(*stream, FAR, FAR + 900, entries, cursors, bounds[:-1].copy())
    history_builder._order_buckets(entries, bounds[1:], size, np.empty(size, ENTRY))
    np.testing.assert_array_equal(entries[FAR:], shifted(index.entries))


def test_an_array_continues_after_a_large_row(far, tmp_path):
    far(np.array([7, 8]))
    draft = GenerationDraft(tmp_path, None)
    saved = StoredArray(shape=(FAR + 2,), pieces=[("sparse0", 0)]).model_dump_json()
    draft.arrays["src"] = StoredArray.model_validate_json(saved)
    draft.after(FAR + 1)("src", np.int64, (2,))[:] = FAR, FAR + 1
    assert draft.read("src")[FAR - 1 :].tolist() == [0, 7, FAR, FAR + 1]


def test_shards_and_the_nodes_table_hold_large_nodes(tmp_path):
    (tmp_path / "events").mkdir()
    with open_database(tmp_path, 1) as database:
        database.db.execute(
            f"CREATE VIEW added AS FROM (VALUES ({FAR}, 'b', 'a', 1), ({FAR + 1}, 'a', 'c', 1)) "
            "AS rows(position, src, dst, time)"
        )
        number_nodes(database, False, [], FAR, tmp_path / "nodes.parquet")
        for end in ("src", "dst"):
            join_nodes(database, False, end)
        (batch,) = ShardWriter(tmp_path / "events", [], [], None).write(
            sorted_events(database, [], {})
        )
    assert pq.read_table(tmp_path / "nodes.parquet")["node"].to_pylist() == [FAR, FAR + 1, FAR + 2]
    shard = pq.read_table(tmp_path / "events")
    assert shard["dst"].to_pylist() == batch.dst.tolist() == [FAR + 1, FAR + 2]
