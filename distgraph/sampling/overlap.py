"""Counts exactly what walks only sample: the short paths between the two nodes of a pair."""

from typing import NamedTuple

import numpy as np
from numba import njit

from distgraph.sampling.node_table import find, insert, new_table
from distgraph.store.index import Histories, entry_at, history_length

CIRCLE_SIZES = 3
OVERLAP_COUNTS, OVERLAP_AGES = 7, 2


class Circles(NamedTuple):
    """Whom each query's node has dealt with. Rows are filled from the left, newest first."""

    partner: np.ndarray  # int64 [Q, window]: distinct, within the window
    age: np.ndarray  # int64 [Q, window]: of the latest event with that partner
    events: np.ndarray  # int64 [Q, window]: with that partner
    partners: np.ndarray  # int64 [Q]: how many there are
    outer: np.ndarray  # int64 [Q, fan * reach]: the other nodes of its partners' latest events
    via: np.ndarray  # int64 [Q, fan * reach]: that partner
    outers: np.ndarray  # int64 [Q]


@njit(cache=True, nogil=True)
def circles(
    histories: Histories, node: np.ndarray, time: np.ndarray, window: int, fan: int, reach: int
) -> Circles:
    """The outer circle comes from the latest `reach` events of the latest `fan` partners."""
    partner, age, events = np.empty((3, len(node), window), np.int64)
    outer, via = np.empty((2, len(node), fan * reach), np.int64)
    partners, outers = np.zeros((2, len(node)), np.int64)
    table = new_table(window)
    place = np.empty(len(table), np.int64)
    for query in range(len(node)):
        length, found = history_length(histories, node[query], time[query]), 0
        for rank in range(min(length, window)):
            entry = entry_at(histories, node[query], length - 1 - rank)
            if entry.neighbour == node[query]:
                continue
            cell, new = insert(table, entry.neighbour, query)
            if new:
                place[cell], partner[query, found] = found, entry.neighbour
                age[query, found], events[query, found] = time[query] - entry.time, 0
                found += 1
            events[query, place[cell]] += 1
        partners[query], reached = found, 0
        for middle in partner[query, : min(found, fan)]:
            length = history_length(histories, middle, time[query])
            for position in range(max(0, length - reach), length):
                beyond = entry_at(histories, middle, position).neighbour
                outer[query, reached], via[query, reached] = beyond, middle
                reached += (beyond != node[query]) & (beyond != middle)
        outers[query] = reached
    return Circles(partner, age, events, partners, outer, via, outers)


def sizes(around: Circles) -> np.ndarray:
    """Return int64 [Q, CIRCLE_SIZES]: partners, two-step paths, events with the latest partner."""
    with_latest = np.where(around.partners > 0, around.events[:, 0], 0)
    return np.column_stack([around.partners, around.outers, with_latest])


@njit(cache=True, nogil=True)
def overlap(around: Circles, node: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 counts [P, OVERLAP_COUNTS] and ages [P, OVERLAP_AGES] for `ends` [P, 2].

    Counts: common partners; the events that both had with them; those that both last met at one
    instant; then from each side, the two-step paths tried, and those that reach a partner of
    the other side. Ages: each side's, of the common partner that both have met most recently.
    """
    counts = np.zeros((len(ends), OVERLAP_COUNTS), np.int64)
    ages = np.zeros((len(ends), OVERLAP_AGES), np.int64)
    table = new_table(around.partner.shape[1])
    place = np.empty(len(table), np.int64)
    for pair, side in np.ndindex(len(ends), 2):
        own, other, tag = ends[pair, side], ends[pair, 1 - side], 2 * pair + side
        for at in range(around.partners[other]):
            place[insert(table, around.partner[other, at], tag)[0]] = at

        tried = reached = 0
        for at in range(around.outers[own]):
            if around.via[own, at] != node[other]:
                tried += 1
                reached += find(table, around.outer[own, at], tag)[1]
        counts[pair, 3 + 2 * side], counts[pair, 4 + 2 * side] = tried, reached

        for at in range(around.partners[own] if side == 0 else 0):
            cell, common = find(table, around.partner[own, at], tag)
            if common:
                own_age, other_age = around.age[own, at], around.age[other, place[cell]]
                if counts[pair, 0] == 0 or max(own_age, other_age) < ages[pair].max():
                    ages[pair, 0], ages[pair, 1] = own_age, other_age
                counts[pair, 0] += 1
                counts[pair, 1] += min(around.events[own, at], around.events[other, place[cell]])
                counts[pair, 2] += own_age == other_age
    return counts, ages
