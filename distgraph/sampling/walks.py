"""Backward temporal walks (equation 1 of the NEF-TGN paper)."""

import math
import tempfile

import numpy as np
from numba import njit

from distgraph.sampling.neighbours import Links, padding, record
from distgraph.sampling.prefetch import prefetch, prefetch_entry
from distgraph.sampling.random import fold, uniform
from distgraph.sampling.search import history_lengths
from distgraph.store.index import Histories, degree, entries_before_node, entry_at, lookup

BY_RANK = np.empty(0)  # in place of a decay table
_TOGETHER = 256  # walks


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
    lengths = history_lengths(histories, node, time)
    # The walks of several roots take each hop together, so that their cache misses overlap.
    roots = max(1, _TOGETHER // walks)
    query, walk, at, now, length, position = np.empty((6, roots * walks), np.int64)
    for start in range(0, len(node), roots):
        going = 0
        for root in range(start, min(start + roots, len(node))):
            prefetch(histories.offsets, node[min(root + roots, len(node) - 1)])
            for number in range(walks if lengths[root] else 0):
                query[going], walk[going] = root, number
                at[going], now[going], length[going] = node[root], time[root], lengths[root]
                going += 1
        for hop in range(hops):
            for one in range(going):
                query_key = fold(fold(key, node[query[one]]), time[query[one]])
                draw = uniform(fold(query_key, walk[one] * hops + hop))
                position[one] = _pick(histories, decay_table, at[one], length[one], draw)
                prefetch_entry(histories, at[one], position[one])
            before, going = going, 0
            for one in range(before):
                entry = entry_at(histories, at[one], position[one])
                record(links, (query[one], walk[one], hop), entry, now[one] - entry.time)
                prefetch(histories.offsets, entry.neighbour)
                query[going], walk[going] = query[one], walk[one]
                at[going], now[going] = entry.neighbour, entry.time
                length[going] = entry.neighbour_history
                going += entry.neighbour_history > 0  # a dead end is written over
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
