"""Plain facts about accounts and pairs, from their whole history before a time."""

import numpy as np
from numba import njit

from distgraph.sampling.distinct import distinct
from distgraph.sampling.meetings import NEVER
from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.node_table import find, insert
from distgraph.sampling.overlap import Circles, table_for
from distgraph.sampling.search import history_lengths
from distgraph.store.index import (
    RECEIVED,
    SENT,
    Histories,
    degree,
    direction_of,
    entry_at,
    event_of,
    history_length,
)

AGGREGATES = [
    f"{name}_{way}"
    for way in ("out", "in")
    for name in ("count", "sum", "mean", "age_of_last", "partners")
]


@njit(cache=True, nogil=True)
def event_counts(histories: Histories, node: np.ndarray, time: int | np.ndarray) -> np.ndarray:
    return history_lengths(histories, node, np.zeros_like(node) + time)


@njit(cache=True, nogil=True)
def receives_first(histories: Histories, node: np.ndarray) -> np.ndarray:
    """In a bipartite store, this tells the recipients' side."""
    found = np.zeros(len(node), np.bool_)
    for at in range(len(node)):
        if degree(histories, node[at]):
            found[at] = direction_of(entry_at(histories, node[at], 0).link) == RECEIVED
    return found


@njit(cache=True, nogil=True)
def aggregates(
    histories: Histories, numbers: np.ndarray, node: np.ndarray, time: np.ndarray
) -> np.ndarray:
    """Return float64 [n, AGGREGATES], NaN without an event. The amount is the first number."""
    found = np.full((len(node), 2, 5), np.nan)
    lengths, order = history_lengths(histories, node, time), np.argsort(node, kind="mergesort")
    start = 0
    for stop in range(1, len(node) + 1):
        own = node[order[start]]
        if stop < len(node) and node[order[stop]] == own:
            continue
        # One pass serves all of an account's times, since a hub may have a label for each event.
        asked, start = order[start:stop], stop
        longest = lengths[asked].max()
        for way, bit in enumerate((SENT, RECEIVED)):
            position, partner, totals = _one_way(histories, numbers, own, longest, bit)
            firsts = distinct(partner, partner)[0]
            for at in asked:
                count, row = np.searchsorted(position, lengths[at]), found[at, way]
                row[0], row[1], row[4] = count, totals[count], np.searchsorted(firsts, count)
                if count:
                    last = entry_at(histories, own, position[count - 1]).time
                    row[2], row[3] = totals[count] / count, time[at] - last
    return found.reshape(len(node), 10)


@njit(cache=True, nogil=True, inline="always")
def _one_way(
    histories: Histories, numbers: np.ndarray, node: int, length: int, bit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the positions and partners of that direction's events, and running totals from 0."""
    positions, partners = np.empty((2, length), np.int64)
    totals, count = np.zeros(length + 1), 0
    for position in range(length):
        entry = entry_at(histories, node, position)
        if direction_of(entry.link) & bit:
            log = np.float64(numbers[event_of(entry.link), 0]) if numbers.shape[1] else 0.0
            amount = 0.0 if np.isnan(log) else np.sign(log) * np.expm1(abs(log))
            positions[count], partners[count] = position, entry.neighbour
            totals[count + 1] = totals[count] + amount
            count += 1
    return positions[:count], partners[:count], totals


@njit(cache=True, nogil=True)
def payments(histories: Histories, src: np.ndarray, dst: np.ndarray, time: int) -> np.ndarray:
    """Return int64 [P, 3]: payments from src to dst, payments back, and the last of the former."""
    found = np.zeros((len(src), 3), np.int64)
    found[:, 2] = NEVER
    for pair in range(len(src)):
        node, other, forth, back = src[pair], dst[pair], SENT, RECEIVED
        if degree(histories, other) < degree(histories, node):  # one of them may be a hub
            node, other, forth, back = other, node, back, forth
        for position in range(history_length(histories, node, time)):
            entry = entry_at(histories, node, position)
            if entry.neighbour == other:
                found[pair, 1] += direction_of(entry.link) == back
                if direction_of(entry.link) & forth:
                    found[pair, 0] += 1
                    found[pair, 2] = entry.time
    return found


@njit(cache=True, nogil=True)
def shared_partners(
    around: Circles, ends: np.ndarray, examples: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return how many partners each pair shares, and the source's latest of them, or NO_NODE."""
    counts, shown = np.zeros(len(ends), np.int64), np.full((len(ends), examples), NO_NODE)
    table = table_for(around)
    for pair, (src, dst) in enumerate(ends):
        for partner in around.partner[around.first[dst] : around.first[dst + 1]]:
            insert(table, partner, pair)
        for partner in around.partner[around.first[src] : around.first[src + 1]]:
            if find(table, partner, pair)[1]:
                if counts[pair] < examples:
                    shown[pair, counts[pair]] = partner
                counts[pair] += 1
    return counts, shown
