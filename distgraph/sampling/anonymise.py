"""Replaces the nodes on a pair's walks by where they occur (equations 3 and 4)."""

import numpy as np
from numba import njit

from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.node_table import insert, new_table

_BYTES = 8  # of a word


@njit(cache=True, nogil=True)
def position_counts(visited: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Count how often each visited node stands at each position of each side's walks.

    visited: int64 [Q, K, L], the root first and NO_NODE past a dead end. ends: [P, 2], into Q.
    Returns uint8 [P, 2, K, L, 2, L]: for side, walk and position, the node's counts among its
    own side's walks and then among the other's. Padding counts nothing and gets zeros.
    """
    roots, walks, length = visited.shape
    nodes = visited.reshape(roots, walks * length)
    counts = np.empty((len(ends), 2 * walks * length * 2, length), np.uint8)
    for first in range(0, length, _BYTES):
        positions = range(first, min(first + _BYTES, length))
        one_visit = np.zeros((walks, length), np.uint64)
        for position in positions:
            one_visit[:, position] = 1 << 8 * (position - first)
        _count(nodes, ends, one_visit.ravel(), positions, counts)
    return counts.reshape(len(ends), 2, walks, length, 2, length)


@njit(cache=True, nogil=True)
def _count(
    nodes: np.ndarray, ends: np.ndarray, one_visit: np.ndarray, positions: range, counts: np.ndarray
) -> None:
    """Fill in some `positions`, as the bytes of one word for each node and side."""
    visits = len(one_visit)
    table = new_table(2 * visits)
    tally, padding = np.zeros((len(table) + 1, 2), np.uint64), len(table)
    cell_of, words = np.empty((2, visits), np.uint64), np.empty(counts.shape[1], np.uint64)
    for pair in range(len(ends)):
        for side in range(2):
            for visit, node in enumerate(nodes[ends[pair, side]]):
                cell_of[side, visit] = padding if node == NO_NODE else insert(table, node, pair)[0]
                tally[cell_of[side, visit], side] += one_visit[visit]
        tally[padding] = 0
        for side in range(2):
            for visit in range(visits):
                at, cell = 2 * (side * visits + visit), cell_of[side, visit]
                words[at], words[at + 1] = tally[cell, side], tally[cell, 1 - side]
        for cell in cell_of.flat:
            tally[cell, 0] = tally[cell, 1] = 0
        for byte, position in enumerate(positions):
            for at in range(len(words)):
                counts[pair, at, position] = words[at] >> np.uint64(8 * byte)
