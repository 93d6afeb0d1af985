"""Backward temporal walks (equation 1 of the NEF-TGN paper)."""

import math

import numpy as np
from numba import njit

from distgraph.sampling.neighbours import Links, padding, record
from distgraph.sampling.prefetch import prefetch, prefetch_entry
from distgraph.sampling.random import fold, uniform
from distgraph.sampling.search import Pasts
from distgraph.store.index import Histories, degree, entries_before_node, entry_at, lookup
from distgraph.store.mapped_files import create_raw, scratch_folder

BY_RANK = np.empty(0)  # in place of a decay table
_TOGETHER = 256  # walks


@njit(cache=True, nogil=True)
def backward_walks(
    histories: Histories, decay_table: np.ndarray, pasts: Pasts, key: int, walks: int, hops: int
) -> Links:
    """Return [Q, walks, hops] entries, each strictly earlier than the one before.

    Ages run from the previous hop, and a dead end is padded. A walk depends on its node and time,
    not on its place among the queries.
    """
    node, time, lengths = pasts
    links = padding((len(node), walks, hops))
    flat = Links(links.neighbour.ravel(), links.link.ravel(), links.age.ravel())
    # The walks of several roots take each hop together, so that their cache misses overlap.
    roots = max(1, _TOGETHER // walks)
    # Of each walk that goes on. Its slot is that of its next hop, among these roots' links.
    slot, at, now, length, position = np.empty((5, roots * walks), np.int64)
    draws, draw = np.empty(roots * walks * hops), np.empty(roots * walks)
    for start in range(0, len(node), roots):
        going = 0
        for root in range(start, min(start + roots, len(node))):
            prefetch(histories.offsets, node[min(root + roots, len(node) - 1)])
            if not lengths[root]:
                continue
            first, own_key = (root - start) * walks * hops, fold(fold(key, node[root]), time[root])
            for number in range(walks * hops):
                draws[np.uint64(first + number)] = uniform(fold(own_key, number))
            for walk in range(walks):
                new = np.uint64(going + walk)
                slot[new], at[new], now[new] = first + walk * hops, node[root], time[root]
                length[new] = lengths[root]
            going += walks
        for _ in range(hops):
            for one in range(going):
                draw[one] = draws[np.uint64(slot[one])]
            if len(decay_table):
                _pick_by_decay(histories, decay_table, at, length[:going], draw, position)
            else:
                _pick_by_rank(length[:going], draw, position)
            for one in range(going):
                prefetch_entry(histories, at[one], position[one])
            before, going = going, 0
            for one in range(before):
                entry, kept = entry_at(histories, at[one], position[one]), np.uint64(going)
                place = np.uint64(start * walks * hops + slot[one])
                record(flat, (place,), entry, now[one] - entry.time)
                prefetch(histories.offsets, entry.neighbour)
                slot[kept], at[kept], now[kept] = slot[one] + 1, entry.neighbour, entry.time
                length[kept] = entry.neighbour_history
                going += entry.neighbour_history > 0  # a dead end is written over
    return links


@lookup
def _pick_by_rank(length: np.ndarray, draw: np.ndarray, position: np.ndarray) -> None:
    """The r-th latest entry has weight log(1 + 1/r), which needs no time scale."""
    for one, entries in enumerate(length):
        position[one] = entries - min(int(math.exp(draw[one] * math.log(entries + 1))), entries)


@njit(cache=True, nogil=True)
def _pick_by_decay(
    histories: Histories,
    decay_table: np.ndarray,
    node: np.ndarray,
    length: np.ndarray,
    draw: np.ndarray,
    position: np.ndarray,
) -> None:
    """Binary searches in step, without the branches that a CPU could not predict."""
    low, last = np.empty(len(length), np.uint64), np.empty(len(length), np.uint64)
    target, longest = np.empty(len(length)), 1
    for one, entries in enumerate(length):
        first, longest = entries_before_node(histories, node[one]), max(longest, entries)
        low[one], last[one] = first, first + entries - 1
        target[one] = math.log(1 - draw[one])
    for one in range(len(length)):
        target[one] += decay_table[last[one]]
    for bit in range(int(math.log2(longest)), -1, -1):
        reach = np.uint64((1 << bit) - 1)
        for one in range(len(length)):
            probe = min(low[one] + reach, last[one])  # the last is never below the target
            low[one] = probe + np.uint64(1) if decay_table[probe] < target[one] else low[one]
    for one, entries in enumerate(length):
        position[one] = entries - 1 - np.int64(last[one] - low[one])


def decay_table(histories: Histories, decay_per_tick: float) -> np.ndarray:
    """Return each node's running log-sum-exp of decay * time, float64, one value an entry.

    exp(-decay * age) is exp(decay * time) over a factor that all of a hop's choices share, so
    one table serves every query time, exactly.
    """
    entries = entries_before_node(histories, len(histories.offsets) - 1)
    with scratch_folder("keep the walks' table") as folder:
        table = create_raw(folder / "decay", np.float64, (entries,))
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
