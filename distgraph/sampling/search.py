"""Searches many histories side by side, since each step of one search waits for memory."""

from typing import NamedTuple

import numpy as np
from numba import njit

from distgraph.sampling.prefetch import prefetch, prefetch_entry
from distgraph.store.index import Histories, degree, entry_at, event_of

STILL_CACHED = 256  # so many queries can be searched for, and then read without waiting again
_TOGETHER = 128


class Pasts(NamedTuple):
    """Nodes as of some times, so that one search serves every kernel. All is int64 [Q]."""

    node: np.ndarray
    time: np.ndarray
    length: np.ndarray  # the node's entries strictly before that time


def pasts_of(histories: Histories, node: np.ndarray, time: np.ndarray) -> Pasts:
    return Pasts(node, time, history_lengths(histories, node, time))


@njit(cache=True, nogil=True)
def history_lengths(histories: Histories, node: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Return `history_length` for arrays, all int64 [Q]; 0 for NO_NODE."""
    return _entries_before(histories, node, time, False)


@njit(cache=True, nogil=True)
def entries_before_event(histories: Histories, node: np.ndarray, event: np.ndarray) -> np.ndarray:
    return _entries_before(histories, node, event, True)


@njit(cache=True, nogil=True, inline="always")
def _entries_before(
    histories: Histories, node: np.ndarray, bound: np.ndarray, by_event: bool
) -> np.ndarray:
    counts = np.zeros(len(node), np.int64)
    # Of each search that is still open. A search that ends is written over, which takes no branch.
    queries, in_doubt = np.empty(_TOGETHER, np.uint64), np.empty(_TOGETHER, np.int64)
    for start in range(0, len(node), _TOGETHER):
        searches = 0
        for query in range(start, min(start + _TOGETHER, len(node))):
            prefetch(histories.offsets, node[min(query + _TOGETHER, len(node) - 1)])
            if node[query] >= 0:
                size = degree(histories, node[query])
                prefetch_entry(histories, node[query], size >> 1)
                queries[searches], in_doubt[searches] = query, size
                searches += size > 0
        while searches:
            before, searches = searches, 0
            for search in range(before):
                asked, size = queries[search], in_doubt[search]
                own, count, half = node[asked], counts[asked], size >> 1
                entry = entry_at(histories, own, count + half)
                earlier = (event_of(entry.link) if by_event else entry.time) < bound[asked]
                count, size = count + earlier * (half + 1), (size - earlier) >> 1
                prefetch_entry(histories, own, count + (size >> 1))
                counts[asked], queries[searches], in_doubt[searches] = count, asked, size
                searches += size > 0
    return counts
