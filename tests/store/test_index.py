import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from distgraph.sampling.meetings import NEVER, last_payment
from distgraph.store import history_builder
from distgraph.store.index import HUB_DEGREE, RECEIVED, SENT, history_length
from distgraph.store.index_builder import subset
from graphs import history_of, index_of, streams


@given(streams)
def test_each_history_matches_a_scan_of_the_events(events):
    index = index_of(events)
    for node in range(6):
        entries = index.entries[index.offsets[node] : index.offsets[node + 1]].tolist()
        assert entries == [
            (
                other,
                time,
                4 * event
                + SENT * (events[event][0] == node)
                + RECEIVED * (events[event][1] == node),
                len(history_of(events, other, time)),
            )
            for other, time, event in history_of(events, node, 99)
        ]


@given(streams, st.integers(0, 5), st.integers(0, 13))
def test_history_ends_strictly_before_the_query(events, node, time):
    length = history_length(index_of(events).histories, node, time)
    assert length == len(history_of(events, node, time))


@given(streams)
def test_destinations_are_listed_as_they_first_receive(events):
    index, recipients = index_of(events), [dst for _, dst, _ in events]
    assert index.destinations.tolist() == list(dict.fromkeys(recipients))
    assert index.first_received.tolist() == [recipients.index(dst) for dst in index.destinations]


@given(streams)
def test_a_subset_is_the_index_of_the_kept_events(events):
    amounts = [(-10.0) ** number for number in range(len(events))]
    part = subset(index_of(events, numbers=amounts), np.arange(len(events)) % 2 == 0)
    expected = index_of(events[::2], numbers=amounts[::2])
    for name in ("src", "dst", "time", "numbers", "offsets", "entries", "destinations"):
        np.testing.assert_array_equal(getattr(part, name), getattr(expected, name))


def skewed_events(count, nodes):
    ends = (np.random.default_rng(0).random((2, count)) ** 4 * nodes).astype(int)
    return np.column_stack([*ends, np.arange(count) // 50])


def test_histories_are_in_order_over_many_buckets_and_in_a_node_that_exceeds_one():
    events = skewed_events(600_000, 100)
    index, (src, dst, _) = index_of(events, 100), events.T
    assert np.diff(index.offsets).max() > history_builder.ENTRIES_PER_BUCKET
    node, event = np.r_[src, dst[src != dst]], np.r_[: len(src), np.flatnonzero(src != dst)]
    np.testing.assert_array_equal(index.entries["link"] >> 2, event[np.lexsort((event, node))])


def test_payments_between_hubs_are_found_as_by_a_scan():
    events = skewed_events(3000, 40)
    index, (src, dst, time) = index_of(events, 40), events.T
    assert 2 < (np.diff(index.offsets) > HUB_DEGREE).sum() < 38
    for sender, recipient in np.ndindex(40, 40):
        times = time[(src == sender) & (dst == recipient)]
        for since, before in ((NEVER, 99), (NEVER, 0), (10, 30), (25, 26)):
            expected = times[(times >= since) & (times < before)].max(initial=NEVER)
            assert last_payment(index.histories, sender, recipient, since, before) == expected
