import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from distgraph.sampling.features import Features
from distgraph.sampling.messages import latest_messages
from distgraph.sampling.neighbours import NO_NODE, latest_neighbours
from distgraph.sampling.scales import fit_scales
from distgraph.sampling.search import pasts_of
from distgraph.sampling.steps import cut_steps
from distgraph.store.index import ENTRY, Histories
from graphs import history_of, index_of, pasts_in, streams


def found(links, query=0):
    slots = zip(links.neighbour[query], links.age[query], links.link[query] >> 2, strict=True)
    return [slot for slot in slots if slot[0] != NO_NODE]


def latest(index, node, time, count):
    return latest_neighbours(index.histories, pasts_in(index, [node], [time]), count)


def plain_latest(events, node, time, count):
    newest_first = history_of(events, node, time)[::-1]
    return [(other, time - then, event) for other, then, event in newest_first[:count]]


@given(streams, st.integers(0, 5), st.integers(0, 13), st.integers(1, 6))
def test_latest_neighbours_match_a_scan(events, node, time, count):
    assert found(latest(index_of(events), node, time, count)) == plain_latest(
        events, node, time, count
    )


def test_a_query_sees_only_strictly_earlier_events():
    index = index_of([(0, 1, 1), (0, 2, 2), (0, 3, 3)])
    assert found(latest(index, 0, 3, 5)) == [(2, 1, 1), (1, 2, 0)]
    assert found(latest(index, 0, 1, 5)) == []


def test_a_hub_has_the_right_latest_neighbours_now_and_earlier():
    events = [(0, 1 + number % 5, min(number, 950)) for number in range(1000)]
    index = index_of(events)
    for time in (951, 950, 400):
        assert found(latest(index, 0, time, 10)) == plain_latest(events, 0, time, 10)


@given(streams, st.integers(0, 5))
def test_each_neighbour_carries_its_own_row(events, node):
    index = index_of(events, numbers=range(len(events)))
    scales = fit_scales(index, len(events), np.empty((6, 0), np.float32), 1.0)
    edges = Features(scales, np.empty((6, 0))).edges(index, latest(index, node, 13, len(events)))
    real = edges.real[0]
    rows = np.expm1(edges.values[0, real, 2] * scales.numbers.deviation[0] + scales.numbers.mean[0])
    expected = [event for _, _, event in history_of(events, node, 13)[::-1]]
    assert rows.round().tolist() == expected
    assert edges.age[0, real].tolist() == [13 - events[row][2] for row in expected]
    assert edges.values[0, real, :2].tolist() == [
        [events[row][0] == node, events[row][1] == node] for row in expected
    ]
    assert not edges.values[0, ~real].any()


@given(streams, st.integers(0, 5), st.integers(1, 7), st.integers(1, 3))
def test_messages_match_a_plain_simulation_of_memory(events, node, batch_size, count):
    index = index_of(events)
    steps = cut_steps(index.time, batch_size)
    pending, updated, pending_since = [], None, None
    for start, stop in zip(steps.bounds, steps.bounds[1:], strict=False):
        own = [entry for entry in history_of(events, node, 99) if start <= entry[2] < stop]
        if own and pending_since != events[start][2]:
            updated = pending[-1][1] if pending else None
            pending, pending_since = [], events[start][2]
        pending += own
        links = latest_messages(
            index.histories, steps.first_time, *np.array([[node], [stop]]), count
        )
        assert found(links) == [
            (other, 0 if updated is None else time - updated, event)
            for other, time, event in pending[::-1][:count]
        ]


def test_ids_and_event_numbers_pass_two_to_the_31():
    large = 2**33 + 5
    entries = np.array([(large, 7, 4 * large + 1, 0)], ENTRY)
    histories = Histories(np.array([0, 1]), entries)
    links = latest_neighbours(histories, pasts_of(histories, np.array([0]), np.array([9])), 1)
    assert found(links) == [(large, 2, large)]
