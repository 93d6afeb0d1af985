"""Describes an account by what its partners do, as recursive features do (Henderson et al., 2011).

A link loss has no use for amounts, so a learnt embedding forgets most of them.
"""

import numpy as np
from numba import njit

from distgraph.store.index import (
    RECEIVED,
    SENT,
    Histories,
    direction_of,
    entry_at,
    event_of,
    history_length,
)

_OWN_EVENTS, _PARTNER_EVENTS = 16, 16
_FACTS = 4  # of a partner: its events, the share that it sent, its least and its greatest amount
SURROUNDINGS_WIDTH = 2 * 2 * _FACTS


@njit(cache=True, nogil=True)
def surroundings(
    histories: Histories, numbers: np.ndarray, node: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """Return float32 [n, SURROUNDINGS_WIDTH]: each fact's range among latest payees, and payers.

    Counts and amounts are logarithms, the amount is the first number, and 0 stands for none.
    """
    ranges = np.empty((len(node), 2, _FACTS, 2), np.float32)
    ranges[..., 0], ranges[..., 1] = np.inf, -np.inf
    for at in range(len(node)):
        length = history_length(histories, node[at], time[at])
        for position in range(max(0, length - _OWN_EVENTS), length):
            entry = entry_at(histories, node[at], position)
            side = int(direction_of(entry.link) == RECEIVED)
            for fact, value in enumerate(_facts(histories, numbers, entry.neighbour, time[at])):
                if np.isfinite(value):
                    ranges[at, side, fact, 0] = min(ranges[at, side, fact, 0], value)
                    ranges[at, side, fact, 1] = max(ranges[at, side, fact, 1], value)
    found = ranges.reshape(len(node), SURROUNDINGS_WIDTH)
    return np.where(np.isfinite(found), found, np.float32(0))


@njit(cache=True, nogil=True, inline="always")
def _facts(
    histories: Histories, numbers: np.ndarray, node: int, time: int
) -> tuple[float, float, float, float]:
    length = history_length(histories, node, time)
    count, sent, least, greatest = min(length, _PARTNER_EVENTS), 0, np.inf, -np.inf
    for position in range(length - count, length):
        link = entry_at(histories, node, position).link
        sent += direction_of(link) & SENT
        amount = numbers[event_of(link), 0] if numbers.shape[1] else np.nan
        least = amount if amount < least else least  # a blank fails both comparisons
        greatest = amount if amount > greatest else greatest
    return np.log1p(length), sent / count, least, greatest
