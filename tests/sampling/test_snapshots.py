from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from distgraph import DistgraphError
from distgraph.sampling.blocks import neighbourhood
from distgraph.sampling.candidates import POSITIVE
from distgraph.sampling.snapshot_candidates import Labels, Nodes, SnapshotEdges, SnapshotRanking
from distgraph.sampling.snapshots import cut_snapshots, settled, snapshot_steps
from distgraph.store.index import RECEIVED, SENT, event_of
from distgraph.store.time_scale import TimeScale
from graphs import index_of, random_events, store_of, streams

SECONDS, COUNTER = TimeScale(unit="s"), TimeScale(unit="counter")


def times(*moments):
    parsed = (datetime.fromisoformat(moment).replace(tzinfo=UTC) for moment in moments)
    return np.array([int(moment.timestamp()) for moment in parsed])


def test_midnight_starts_a_day_and_empty_days_keep_their_numbers():
    time = times("2024-03-04T23:59:59", "2024-03-05T00:00", "2024-03-08T12:00")
    snapshots = cut_snapshots("day", time, SECONDS)
    assert snapshots.number.tolist() == [1, 2, 5]
    assert snapshots.start.tolist() == times("2024-03-04", "2024-03-05", "2024-03-08").tolist()
    steps = snapshot_steps(time, snapshots.start, 10)
    assert [steps.event_count(steps.of_snapshot(start)[1]) for start in snapshots.start] == [1] * 3


def test_one_instant_in_two_zones_is_in_one_day_whatever_the_hosts_zone(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "Pacific/Auckland")
    moments = ("2024-03-05T01:00+02:00", "2024-03-04T23:00Z", "2024-03-05T00:00Z")
    store = store_of(tmp_path, [(0, 1, moment) for moment in moments])
    starts = cut_snapshots("day", store.index.time, store.manifest.time).start
    assert np.searchsorted(store.index.time, starts).tolist() == [0, 2]


@pytest.mark.parametrize(
    ("period", "starts", "numbers"),
    [
        ("week", ["2014-12-22", "2014-12-29", "2015-01-01", "2015-04-06"], [1, 2, 3, 17]),
        ("month", ["2014-12-01", "2015-01-01", "2015-04-01"], [1, 2, 5]),
        ("quarter", ["2014-10-01", "2015-01-01", "2015-04-01"], [1, 2, 3]),
        ("year", ["2014-01-01", "2015-01-01"], [1, 2]),
    ],
)
def test_calendar_periods_and_the_week_that_new_year_divides(period, starts, numbers):
    time = times("2014-12-28", "2014-12-31", "2015-01-01", "2015-01-04", "2015-04-07")
    snapshots = cut_snapshots(period, time * 1000, TimeScale(unit="ms"))
    assert snapshots.start.tolist() == (times(*starts) * 1000).tolist()
    assert snapshots.number.tolist() == numbers


def test_a_duration_counts_from_time_zero_and_a_share_keeps_instants_whole():
    time = np.array([-3, 7, 10, 10, 10, 31, 32, 33])
    assert cut_snapshots("10", time, COUNTER).start.tolist() == [-10, 0, 10, 30]
    assert settled("37.5%", time, COUNTER, True) == "3 events"
    assert cut_snapshots("3 events", time, COUNTER).start.tolist() == [-3, 31]


def test_auto_takes_the_longest_period_that_gives_enough_snapshots():
    def auto(days, by_calendar=True):
        return settled(
            "auto", np.linspace(0, days * 86_400, 10_000, dtype=int), SECONDS, by_calendar
        )

    assert [auto(200), auto(30), auto(2), auto(200, False)] == ["week", "day", *["100 events"] * 2]


def test_a_calendar_period_needs_dates():
    with pytest.raises(DistgraphError, match="needs dates"):
        cut_snapshots("week", np.arange(5), COUNTER)


@given(streams, st.integers(1, 5), st.integers(1, 6))
def test_each_snapshot_but_the_last_two_is_committed_two_snapshots_later(events, length, size):
    time = np.array([event[2] for event in events])
    starts = cut_snapshots(str(length), time, COUNTER).start
    steps, ends = snapshot_steps(time, starts, size), np.searchsorted(time, starts + length)
    assert max(np.diff(steps.work)) <= size
    for at, start in enumerate(starts):
        commits, own = steps.of_snapshot(start)
        assert steps.event_count(commits) == 0
        assert steps.bounds[own.stop] == ends[at]
        assert steps.committed[own.start] == steps.committed[own.stop]
        assert steps.committed[own.start] == (ends[at - 2] if at >= 2 else 0)


@given(streams, st.integers(1, 4), st.booleans())
def test_a_block_holds_each_nodes_latest_messages_of_the_snapshot(events, fan_out, both_ways):
    found = neighbourhood(
        index_of(events).histories, np.array([2, 0]), 3, np.array([9, 9]), 2, fan_out, both_ways
    )
    assert found.node[:2].tolist() == [2, 0]
    assert len(set(found.node)) == len(found.node)
    assert (found.sender[: found.offsets[2]] < found.within[1]).all()
    for at, node in enumerate(found.node[: found.within[1]]):
        own = [(n, *e) for n, e in enumerate(events) if node in e[:2] and 3 <= e[2] < 9][-fan_out:]
        expected = [(n, s + d - node) for n, s, d, _ in own if both_ways or d == node]
        span = slice(*found.offsets[at : at + 2])
        got = zip(event_of(found.links.link[span]), found.node[found.sender[span]], strict=True)
        assert list(got) == expected
        assert found.sent[at] == sum(both_ways or s == node for _, s, _, _ in own)


EVENTS = random_events(120, 12, instants=20)
ROLES = np.random.default_rng(0).integers(2, size=120).astype(np.int8)
STARTS = np.array([0, 10, 20])
NODES = Nodes.of(index_of(EVENTS, 12), bipartite=False)
FIRST = sum(time < 10 for _, _, time in EVENTS)


def edges_of_second_snapshot(ways):
    edges = [event[:2] for event, role in zip(EVENTS[FIRST:], ROLES[FIRST:], strict=True) if role]
    return edges + [edge[::-1] for edge in edges] * (ways != SENT)


def drawn_in_parts(source):
    index = index_of(EVENTS, 12)
    whole = source.draw(index, FIRST, 120, 1)
    parts = [source.draw(index, *cut, 1) for cut in ((FIRST, 90), (90, 120))]
    for column in range(4):
        assert whole[column].tolist() == [value for part in parts for value in part[column]]
    return whole


@pytest.mark.parametrize("ways", [SENT, SENT | RECEIVED])
@pytest.mark.parametrize("any_source", [False, True])
def test_negatives_are_no_edge_of_their_split_and_snapshot(ways, any_source):
    pairs = drawn_in_parts(SnapshotEdges(NODES, Labels(ROLES, 1, ways), STARTS, 0, 5, any_source))
    listed, edges = np.column_stack([pairs.src, pairs.dst]), edges_of_second_snapshot(ways)
    assert sorted(map(tuple, listed[pairs.slot == POSITIVE])) == sorted(edges)
    assert not set(map(tuple, listed[pairs.slot != POSITIVE])) & set(edges)
    assert (pairs.src == pairs.src[::6].repeat(6)).all() != any_source


@pytest.mark.parametrize("ways", [SENT, SENT | RECEIVED])
@pytest.mark.parametrize("negatives", [400, None])
def test_a_source_is_ranked_once_among_all_nodes_but_its_own_destinations(ways, negatives):
    pairs = drawn_in_parts(
        SnapshotRanking(NODES, Labels(ROLES, 1, ways), STARTS, 0, negatives, np.ones(2))
    )
    edges, paid = edges_of_second_snapshot(ways), {event[:2] for event in EVENTS[:FIRST]}
    assert set(pairs.src) == {src for src, _ in edges}
    assert pairs.banked.tolist() == [
        pair in paid for pair in zip(pairs.src, pairs.dst, strict=True)
    ]
    for source in set(pairs.src):
        own, recipients = pairs.take(pairs.src == source), {d for s, d in edges if s == source}
        rivals = own.dst[own.slot != POSITIVE]
        assert own.dst[own.slot == POSITIVE].tolist() == sorted(recipients)
        assert set(rivals) == set(range(12)) - recipients
        assert len(rivals) == (negatives or 12 - len(recipients))


@pytest.mark.parametrize("ways", [SENT, SENT | RECEIVED])
@pytest.mark.parametrize("negatives", [400, None])
def test_in_a_bipartite_store_a_negative_is_of_the_side_that_it_stands_in_for(ways, negatives):
    events = [(src // 2 * 2, dst | 1, time) for src, dst, time in EVENTS]
    index = index_of(events, 12)
    given = Nodes.of(index, bipartite=True), Labels(ROLES, 1, ways), STARTS, 0
    learnt = SnapshotEdges(*given, 5, any_source=True).draw(index, FIRST, 120, 1)
    assert (learnt.src % 2 == learnt.src[::6].repeat(6) % 2).all()
    assert (learnt.src % 2 != learnt.dst % 2).all()
    ranked = SnapshotRanking(*given, negatives, np.ones(2)).draw(index, FIRST, 120, 1)
    for source in set(ranked.src):
        own = ranked.take(ranked.src == source)
        paid, rivals = (set(own.dst[(own.slot == POSITIVE) == true]) for true in (True, False))
        assert rivals == set(range(1 - source % 2, 12, 2)) - paid
