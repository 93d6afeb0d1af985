"""Answers when one node last paid another, over their whole history."""

import numpy as np
from numba import njit

from distgraph.store.index import (
    RECEIVED,
    SENT,
    Histories,
    direction_of,
    entry_at,
    history_length,
)

NEVER = np.iinfo(np.int64).min


@njit(cache=True, nogil=True)
def last_payment(histories: Histories, src: int, dst: int, since: int, before: int) -> int:
    """Return the latest time in [since, before) at which `src` paid `dst`, or NEVER."""
    node, other, direction = src, dst, SENT
    begin, end = history_length(histories, src, since), history_length(histories, src, before)
    if begin == end:
        return NEVER
    # Either list holds the answer, and one of them may be a hub's.
    dst_begin = history_length(histories, dst, since)
    dst_end = history_length(histories, dst, before)
    if dst_end - dst_begin < end - begin:
        node, other, direction, begin, end = dst, src, RECEIVED, dst_begin, dst_end
    for position in range(end - 1, begin - 1, -1):
        entry = entry_at(histories, node, position)
        if entry.neighbour == other and direction_of(entry.link) & direction:
            return entry.time
    return NEVER


@njit(cache=True, nogil=True)
def last_payments(
    histories: Histories, src: np.ndarray, dst: np.ndarray, before: np.ndarray
) -> np.ndarray:
    """Return `last_payment` at any earlier time, for arrays: all int64 [P]."""
    times = np.empty(len(src), np.int64)
    for pair in range(len(src)):
        times[pair] = last_payment(histories, src[pair], dst[pair], NEVER, before[pair])
    return times
