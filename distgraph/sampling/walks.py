"""Backward temporal walks (equation 1 of the NEF-TGN paper)."""

import math
import tempfile

import numpy as np
from numba import njit

from distgraph.sampling.neighbours import Links, history_lengths, padding, record
from distgraph.sampling.prefetch import prefetch
from distgraph.sampling.random import fold, uniform
from distgraph.store.index import Histories, degree, entries_before_node, entry_at, lookup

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
    # A root's walks take each hop together, so that their cache misses overlap.
    at, now, length, position = np.empty((4, walks), np.int64)
    for query, query_length in enumerate(history_lengths(histories, node, time)):
        query_key = fold(fold(key, node[query]), time[query])
        at[:], now[:], length[:] = node[query], time[query], query_length
        for hop in range(hops if query_length else 0):
            for walk in range(walks):
                if length[walk]:
                    draw = uniform(fold(query_key, walk * hops + hop))
                    position[walk] = _pick(histories, decay_table, at[walk], length[walk], draw)
                    prefetch(histories.entries, histories.offsets[at[walk]] + position[walk])
            for walk in range(walks):
                if length[walk]:
                    entry = entry_at(histories, at[walk], position[walk])
                    record(links, (query, walk, hop), entry, now[walk] - entry.time)
                    at[walk], now[walk] = entry.neighbour, entry.time
                    length[walk] = entry.neighbour_history
                    prefetch(histories.offsets, entry.neighbour)
    return links


@lookup
def _pick(
    histories: Histories, decay_table: np.ndarray, node: int, length: int, draw: float
) -> int:
    if not len(decay_table):
        # The r-th latest entry has weight log(1 + 1/r), which needs no time scale.
        return length - min(int(math.exp(draw * math.log(length + 1))), length)
    low = first = entries_before_node(histories, node)
    target = decay_table[first + length - 1] + math.log(1 - draw)
    while length > 1:  # a search without branches, which a CPU could not predict
        half = length >> 1
        low += half * (decay_table[low + half - 1] < target)
        length -= half
    return low - first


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
