import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from distgraph.sampling.anonymise import position_counts
from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.random import fold, uniform
from distgraph.sampling.walks import BY_RANK, backward_walks, decay_table
from graphs import history_of, index_of, pasts_in, streams


def walks_from(index, nodes, times, walks, hops, decay=None, key=1):
    table = BY_RANK if decay is None else decay_table(index.histories, decay)
    return backward_walks(index.histories, table, pasts_in(index, nodes, times), key, walks, hops)


def plain_walk(events, node, time, draws, decay):
    path = []
    for draw in draws:
        history = history_of(events, node, time)
        if not history:
            break
        if decay is None:
            chosen = history[-int((len(history) + 1) ** draw)]
        else:
            weights = np.cumsum([math.exp(-decay * (time - then)) for _, then, _ in history])
            chosen = history[np.searchsorted(weights, (1 - draw) * weights[-1])]
        path.append((chosen[0], time - chosen[1]))
        node, time, _ = chosen
    return path + [(NO_NODE, 0)] * (len(draws) - len(path))


@given(streams, st.integers(0, 5), st.integers(0, 13), st.sampled_from([None, 0.0, 0.3, 20.0]))
def test_walks_match_a_plain_walker(events, node, time, decay):
    links = walks_from(index_of(events), [node], [time], walks=4, hops=3, decay=decay)
    key = fold(fold(1, node), time)
    for walk in range(4):
        draws = [uniform(fold(key, 3 * walk + hop)) for hop in range(3)]
        path = list(zip(links.neighbour[0, walk], links.age[0, walk], strict=True))
        assert path == plain_walk(events, node, time, draws, decay)


def test_walk_never_moves_forward_in_time():
    a, b, c, d = range(4)
    links = walks_from(index_of([(b, d, 3), (a, b, 5), (b, c, 7)]), [a], [10], walks=50, hops=3)
    assert {tuple(walk) for walk in links.neighbour[0].tolist()} == {(b, d, NO_NODE)}
    assert (links.age[links.neighbour != NO_NODE] > 0).all()


@pytest.mark.parametrize("decay", [None, 0.0, 0.2])
def test_hops_are_drawn_with_the_stated_weights(decay):
    ages = np.array([9, 6, 5, 2, 1])
    now = 1_700_000_000
    index = index_of([(0, 1 + at, now - age) for at, age in enumerate(ages)])
    links = walks_from(index, [0], [now], walks=40_000, hops=1, decay=decay)
    weights = np.log1p(1 / np.arange(5, 0, -1)) if decay is None else np.exp(-decay * ages)
    shares = np.bincount(links.neighbour.ravel())[1:] / 40_000
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.01)


def test_a_walk_depends_on_its_node_and_time_and_not_on_its_place():
    index = index_of([(n % 6, (n * n + 1) % 6, n) for n in range(40)])
    together = walks_from(index, [1, 2], [40, 30], walks=8, hops=2).neighbour
    assert (together[1] == walks_from(index, [2], [30], walks=8, hops=2).neighbour[0]).all()
    assert (together[1] != walks_from(index, [2], [30], 8, 2, key=2).neighbour[0]).any()


def test_position_counts_match_a_count_by_hand_under_any_ids():
    visited = np.array([[[0, 1], [0, 2]], [[1, 2], [1, NO_NODE]]])
    counts = position_counts(visited, np.array([[0, 1]]))[0]
    assert counts[0, 0].tolist() == [[[2, 0], [0, 0]], [[0, 1], [2, 0]]]  # nodes 0 and 1
    assert counts[1, 0].tolist() == [[[2, 0], [0, 1]], [[0, 1], [0, 1]]]  # nodes 1 and 2
    assert not counts[1, 1, 1].any()
    renamed = np.array([2**40, 7, 3, NO_NODE])[visited]
    assert (position_counts(renamed, np.array([[0, 1]]))[0] == counts).all()


@given(st.integers(0, 999), st.integers(1, 6), st.integers(2, 9), st.integers(2, 60))
@example(0, 255, 9, 1)
def test_position_counts_match_a_plain_count(seed, walks, length, nodes):
    generator = np.random.default_rng(seed)
    visited = generator.integers(NO_NODE, nodes, (3, walks, length))
    ends = generator.integers(3, size=(4, 2))
    counts = position_counts(visited, ends)
    for pair, side, walk, position, seen_from in np.ndindex(counts.shape[:-1]):
        node = visited[ends[pair, side], walk, position]
        expected = (visited[ends[pair, side ^ seen_from]] == node).sum(axis=0) * (node != NO_NODE)
        assert counts[pair, side, walk, position, seen_from].tolist() == expected.tolist()
