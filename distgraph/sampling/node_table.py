"""A small hash table of nodes that stays in cache, and that a new tag empties at no cost."""

import numpy as np
from numba import njit

_NODE, _TAG = 0, 1


@njit(cache=True, nogil=True)
def new_table(most_nodes: int) -> np.ndarray:
    """At most an eighth full, so that a probe seldom takes a second step."""
    return np.full((1 << int(np.ceil(np.log2(8 * most_nodes))), 2), -1, np.int64)


@njit(cache=True, nogil=True, inline="always")
def find(table: np.ndarray, node: int, tag: int) -> tuple[int, bool]:
    """Return the node's cell, or the free one that it would take, and whether it is there."""
    cell = (node * 0x1E3779B97F4A7C15 >> 40) & (len(table) - 1)
    while table[cell, _TAG] == tag:
        if table[cell, _NODE] == node:
            return cell, True
        cell = (cell + 1) & (len(table) - 1)
    return cell, False


@njit(cache=True, nogil=True, inline="always")
def insert(table: np.ndarray, node: int, tag: int) -> tuple[int, bool]:
    """Return the node's cell, and whether it is new."""
    cell, present = find(table, node, tag)
    table[cell, _NODE], table[cell, _TAG] = node, tag
    return cell, not present
