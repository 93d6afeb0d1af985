"""Backward temporal walks (equation 1 of the NEF-TGN paper)."""

import math
import tempfile

import numpy as np
from numba import njit

from distgraph.sampling.neighbours import Links, padding, record
from distgraph.sampling.random import fold, uniform
from distgraph.store.index import Histories, degree, entries_before_node, entry_at, history_length

BY_RANK = np.empty(0)  # in place of a decay table


@njit(cache=True, nogil=True)
def backward_walks(
    histories: Histories,
    decay_table: np.ndarray,
    node: np.ndarray,
    time: np.ndarray,
    key: int,
    walks: int,
    hops: int,
) -> Links:
    """Return [Q, walks, hops] entries, each strictly earlier than the one before.

    node, time: int64 [Q]. Ages run from the previous hop, and a dead end is padded. A walk
    depends on its node and time, not on its place among the queries.
    """
    links = padding((len(node), walks, hops))
    for query in range(len(node)):
        query_key = fold(fold(key, node[query]), time[query])
        query_length = history_length(histories, node[query], time[query])
        for walk in range(walks):
            at, now, length = node[query], time[query], query_length
            for hop in range(hops):
                if length == 0:
                    break
                draw = uniform(fold(query_key, walk * hops + hop))
                if len(decay_table):
                    first = entries_before_node(histories, at)
                    position = _pick_by_decay(decay_table, first, length, draw)
                else:
                    position = _pick_by_rank(length, draw)
                entry = entry_at(histories, at, position)
                record(links, (query, walk, hop), entry, now - entry.time)
                at, now, length = entry.neighbour, entry.time, entry.neighbour_history
    return links


@njit(cache=True, nogil=True, inline="always")
def _pick_by_rank(length: int, draw: float) -> int:
    """The r-th latest entry has weight log(1 + 1/r), which needs no time scale."""
    return length - min(int(math.exp(draw * math.log(length + 1))), length)


@njit(cache=True, nogil=True, inline="always")
def _pick_by_decay(decay_table: np.ndarray, first: int, length: int, draw: float) -> int:
    totals = decay_table[first : first + length]
    return np.searchsorted(totals, totals[-1] + math.log1p(-draw))


def decay_table(histories: Histories, decay_per_tick: float) -> np.ndarray:
    """Return each node's running log-sum-exp of decay * time, float64, one value an entry.

    exp(-decay * age) is exp(decay * time) over a factor that all of a hop's choices share, so
    one table serves every query time, exactly.
    """
    entries = entries_before_node(histories, len(histories.offsets) - 1)
    with tempfile.TemporaryFile() as file:
        table = np.asarray(np.memmap(file, np.float64, "w+", shape=entries))
    _accumulate(histories, decay_per_tick, table)
    return table


@njit(cache=True, nogil=True)
def _accumulate(histories: Histories, decay_per_tick: float, table: np.ndarray) -> None:
    for node in range(len(histories.offsets) - 1):
        total = -np.inf
        for position in range(degree(histories, node)):
            ticks = entry_at(histories, node, position).time - entry_at(histories, node, 0).time
            total = np.logaddexp(total, decay_per_tick * ticks)
            table[entries_before_node(histories, node) + position] = total
