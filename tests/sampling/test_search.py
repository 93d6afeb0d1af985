"""Kernels work on blocks of queries, so these take several blocks and a part of one."""

from itertools import pairwise

import numpy as np
import pytest

from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.overlap import circles
from distgraph.sampling.search import entries_before_event, history_lengths, pasts_of
from distgraph.sampling.walks import BY_RANK, backward_walks
from graphs import history_of, index_of, random_events

NODES = 40
EVENTS = [(src, dst * (dst % 3 > 0), time) for src, dst, time in random_events(900, 30, 0, 200)]


@pytest.fixture(scope="module")
def histories():
    """Node 0 is a hub, and those from 30 on have no event."""
    return index_of(EVENTS, NODES).histories


@pytest.fixture(scope="module")
def queries():
    generator = np.random.default_rng(1)
    return generator.integers(NO_NODE, NODES, 700), generator.integers(202, size=700)


def test_searches_side_by_side_match_a_scan(histories, queries):
    expected = [len(history_of(EVENTS, node, time)) for node, time in zip(*queries, strict=True)]
    assert history_lengths(histories, *queries).tolist() == expected


@pytest.mark.parametrize("stop", [0, 1, 433, len(EVENTS)])
def test_a_search_by_event_can_end_within_an_instant(histories, queries, stop):
    nodes = queries[0]
    expected = [sum(node in event[:2] for event in EVENTS[:stop]) for node in nodes]
    assert entries_before_event(histories, nodes, np.full_like(nodes, stop)).tolist() == expected


@pytest.mark.parametrize("walks", [1, 7, 255])
def test_a_root_walks_among_many_as_it_does_alone(histories, queries, walks):
    def walks_from(node, time):
        return np.stack(
            backward_walks(histories, BY_RANK, pasts_of(histories, node, time), 5, walks, 3)
        )

    alone = [walks_from(*np.array([[node], [time]])) for node, time in zip(*queries, strict=True)]
    assert (walks_from(*queries) == np.concatenate(alone, axis=1)).all()


def test_a_query_has_the_outer_circle_among_many_that_it_has_alone(histories, queries):
    def outer_circles(node, time):
        around = circles(histories, pasts_of(histories, node, time), 20, 3, 5)
        return [
            [around.outer[a:b].tolist() for a, b in pairwise(row)] for row in around.first_outer
        ]

    node, time = queries[0], np.sort(queries[1])  # so that later blocks need more room
    alone = [outer_circles(node[at : at + 1], time[at : at + 1])[0] for at in range(len(node))]
    assert outer_circles(node, time) == alone
