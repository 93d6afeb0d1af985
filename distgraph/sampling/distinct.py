"""Deduplicates without sorting, and without the GIL."""

import numpy as np
from numba import njit

from distgraph.sampling.prefetch import AHEAD, prefetch
from distgraph.sampling.random import fold


@njit(cache=True, nogil=True)
def distinct(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each distinct (left, right) first stands, and each item's place among those.

    left, right: int64 [n]. Returns int64 [distinct] and int32 [n].
    """
    capacity = 1 << int(np.ceil(np.log2(4 * len(left) + 2)))
    cells = np.full(capacity, -1, np.int32)
    first, place = np.empty(len(left), np.int64), np.empty(len(left), np.int32)
    found = 0
    for item in range(len(left)):
        soon = min(item + AHEAD, len(left) - 1)
        prefetch(cells, fold(left[soon], right[soon]) & (capacity - 1))
        cell = fold(left[item], right[item]) & (capacity - 1)
        while cells[cell] >= 0:
            held = first[cells[cell]]
            if left[held] == left[item] and right[held] == right[item]:
                break
            cell = (cell + 1) & (capacity - 1)
        else:
            cells[cell], first[found] = found, item
            found += 1
        place[item] = cells[cell]
    return first[:found], place
