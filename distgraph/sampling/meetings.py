"""Answers when one node last paid another, over their whole history."""

import numpy as np
from numba import njit

from distgraph.store.index import (
    HUB_DEGREE,
    RECEIVED,
    SENT,
    Histories,
    degree,
    direction_of,
    entry_at,
    history_length,
    lookup,
)

NEVER = np.iinfo(np.int64).min


@lookup
def last_payment(histories: Histories, src: int, dst: int, since: int, before: int) -> int:
    """Return the latest time in [since, before) at which `src` paid `dst`, or NEVER."""
    time = _last_within(histories.tail, src, dst, since, before)
    if time != NEVER:
        return time
    base = Histories(histories.offsets, histories.entries, histories.hub_payments, None)
    return _last_within(base, src, dst, since, before)


@lookup
def _last_within(part: Histories | None, src: int, dst: int, since: int, before: int) -> int:
    """Search the base or the tail alone, since each has its own hubs."""
    if part is None:
        return NEVER
    # Either list holds the answer, and one of them may be a hub's.
    node, other, direction = src, dst, SENT
    if degree(part, dst) < degree(part, src):
        node, other, direction = dst, src, RECEIVED
    if degree(part, node) > HUB_DEGREE:
        time = _last_between_hubs(part.hub_payments, src, dst, before)
        return time if time >= since else NEVER
    for position in range(history_length(part, node, before) - 1, -1, -1):
        entry = entry_at(part, node, position)
        if entry.time < since:
            break
        if entry.neighbour == other and direction_of(entry.link) & direction:
            return entry.time
    return NEVER


@lookup
def _last_between_hubs(payments: np.ndarray, src: int, dst: int, before: int) -> int:
    low, high = 0, len(payments)
    while low < high:
        middle = (low + high) >> 1
        payment = payments[middle]
        if (payment.src, payment.dst, payment.time) < (src, dst, before):
            low = middle + 1
        else:
            high = middle
    if low and payments[low - 1].src == src and payments[low - 1].dst == dst:
        return payments[low - 1].time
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
