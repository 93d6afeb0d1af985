"""Replaces the nodes on a pair's walks by where they occur (equations 3 and 4)."""

import numpy as np
from numba import njit

from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.node_table import insert, new_table


@njit(cache=True, nogil=True)
def position_counts(visited: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Count how often each visited node stands at each position of each side's walks.

    visited: int64 [Q, K, L], the root first and NO_NODE past a dead end. ends: [P, 2], into Q.
    Returns uint8 [P, 2, K, L, 2, L]: for side, walk and position, the node's counts among its
    own side's walks and then among the other's. Padding counts nothing and gets zeros.
    """
    _, walks, length = visited.shape
    counts = np.zeros((len(ends), 2, walks, length, 2, length), np.uint8)

    table = new_table(2 * walks * length)
    tally = np.empty((len(table), 2, length), np.uint8)
    cell_of = np.empty((2, walks, length), np.int64)

    for pair in range(len(ends)):
        for side, walk, position in np.ndindex(2, walks, length):
            node = visited[ends[pair, side], walk, position]
            cell = -1
            if node != NO_NODE:
                cell, new = insert(table, node, pair)
                if new:
                    for at in range(length):
                        tally[cell, 0, at] = tally[cell, 1, at] = 0
                tally[cell, side, position] += 1
            cell_of[side, walk, position] = cell
        for side, walk, position in np.ndindex(2, walks, length):
            cell = int(cell_of[side, walk, position])
            if cell >= 0:
                for at in range(length):
                    counts[pair, side, walk, position, 0, at] = tally[cell, side, at]
                    counts[pair, side, walk, position, 1, at] = tally[cell, 1 - side, at]
    return counts
