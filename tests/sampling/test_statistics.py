from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from distgraph.sampling.overlap import circles, overlap, sizes
from distgraph.sampling.statistics import node_statistics, pair_statistics
from graphs import history_of, index_of, pasts_in, streams

nodes, times, windows = st.integers(0, 5), st.integers(0, 13), st.integers(1, 20)


def window_of(events, node, time, size):
    """(src, dst, age) of the node's latest events, newest first."""
    latest = history_of(events, node, time)[::-1][:size]
    return [(*events[event][:2], time - then) for _, then, event in latest]


def partners_of(events, node, time, size):
    """(partner, age) of the node's latest events, newest first, without self-transfers."""
    latest = history_of(events, node, time)[::-1][:size]
    return [(other, time - then) for other, then, _ in latest if other != node]


@given(streams, nodes, times, windows)
def test_node_statistics_match_a_scan(events, node, time, window):
    index = index_of(events)
    counts, ages = node_statistics(index.histories, pasts_in(index, [node], [time]), window)
    seen = window_of(events, node, time, window)
    sent, received = ([event[2] for event in seen if event[side] == node] for side in (0, 1))
    ranked = [seen[rank - 1][2] if 0 < rank <= len(seen) else 0 for rank in (4, 16, 64, len(seen))]
    assert counts[0].tolist() == [len(history_of(events, node, time)), len(sent), len(received)]
    assert ages[0].tolist() == [min(sent, default=0), min(received, default=0), *ranked]


@given(streams, nodes, nodes, times, windows)
def test_pair_statistics_match_a_scan(events, src, dst, time, window):
    index = index_of(events)
    pasts = pasts_in(index, [dst, src], [time, time])
    counts, ages = pair_statistics(index.histories, pasts, np.array([[1, 0]]), window)
    expected, meetings = [], set()
    for node, other in ((src, dst), (dst, src)):
        seen = window_of(events, node, time, window)
        pairs = [event[:2] for event in seen]
        ranks = [rank for rank, pair in enumerate(pairs, 1) if set(pair) == {src, dst}]
        expected += [pairs.count((node, other)), pairs.count((other, node)), min(ranks, default=0)]
        meetings |= {seen[rank - 1] for rank in ranks}
    assert counts[0].tolist() == expected

    last = [
        min((age for *pair, age in meetings if pair == way), default=0)
        for way in ([src, dst], [dst, src])
    ]
    instants = sorted({age for *_, age in meetings})
    gap = instants[1] - instants[0] if len(instants) > 1 else 0
    assert ages[0].tolist() == [*last, gap, gap and abs(instants[0] - gap)]


@given(streams, nodes, nodes, times, windows, st.integers(1, 4), st.integers(1, 9))
def test_overlap_matches_plain_sets(events, src, dst, time, window, fan, reach):
    node, index = np.array([src, dst]), index_of(events)
    around = circles(index.histories, pasts_in(index, node, [time, time]), window, fan, reach)
    counts, ages = overlap(around, node, np.array([[1, 0], [0, 1]]))

    lists = [partners_of(events, end, time, window) for end in (src, dst)]
    tally = [Counter(partner for partner, _ in own) for own in lists]
    age = [dict(reversed(own)) for own in lists]
    common = [partner for partner in tally[0] if partner in tally[1]]
    expected = [
        len(common),
        (tally[0] & tally[1]).total(),
        sum(age[0][partner] == age[1][partner] for partner in common),
    ]
    for side, (own, other) in enumerate(((src, dst), (dst, src))):
        beyond = [
            far
            for middle in list(tally[side])[:fan]
            for far, _ in partners_of(events, middle, time, reach)
            if middle != other and far != own
        ]
        expected += [len(beyond), sum(far in tally[1 - side] for far in beyond)]
    assert counts[1].tolist() == expected
    assert sizes(around)[0, [0, 2]].tolist() == [len(tally[0]), next(iter(tally[0].values()), 0)]
    both = [[age[0][partner], age[1][partner]] for partner in common]
    assert ages[1].tolist() == min(both, key=max, default=[0, 0])
