"""Counts exactly what walks only sample: the short paths between the two nodes of a pair."""

from typing import NamedTuple

import numpy as np
from numba import njit

from distgraph.sampling.node_table import find, insert, new_table
from distgraph.sampling.prefetch import prefetch_latest
from distgraph.sampling.search import STILL_CACHED, Pasts, history_lengths
from distgraph.store.index import Histories, entry_at

CIRCLE_SIZES = 3
OVERLAP_COUNTS, OVERLAP_AGES = 7, 2


class Circles(NamedTuple):
    """Whom each query's node has dealt with, newest first. All is int64."""

    first: np.ndarray  # [Q + 1]: a query's partners stand from its own to the next query's
    partner: np.ndarray  # distinct, within the window
    age: np.ndarray  # of the latest event with that partner
    events: np.ndarray  # with that partner
    first_outer: np.ndarray  # [Q, fan + 1]: likewise, for each of its latest partners
    outer: np.ndarray  # the other nodes of that partner's latest events


def circles(histories: Histories, pasts: Pasts, window: int, fan: int, reach: int) -> Circles:
    """The outer circle comes from the latest `reach` events of the latest `fan` partners."""
    first, partner, age, events = _inner_circles(histories, pasts, window)
    outer = _outer_circles(histories, pasts.node, pasts.time, first, partner, fan, reach)
    return Circles(first, partner, age, events, *outer)


@njit(cache=True, nogil=True)
def _inner_circles(
    histories: Histories, pasts: Pasts, window: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    node, time, lengths = pasts
    partner, age, events = np.empty((3, np.minimum(lengths, window).sum()), np.int64)
    first, found = np.zeros(len(node) + 1, np.int64), 0
    table = new_table(window)
    place = np.empty(len(table), np.int64)
    for query, length in enumerate(lengths):
        prefetch_latest(histories, node, lengths, query, window)
        for rank in range(min(length, window)):
            entry = entry_at(histories, node[query], length - 1 - rank)
            if entry.neighbour == node[query]:
                continue
            cell, new = insert(table, entry.neighbour, query)
            if new:
                place[cell], partner[found] = found, entry.neighbour
                age[found], events[found] = time[query] - entry.time, 0
                found += 1
            events[place[cell]] += 1
        first[query + 1] = found
    return first, partner[:found], age[:found], events[:found]


@njit(cache=True, nogil=True)
def _outer_circles(
    histories: Histories,
    node: np.ndarray,
    time: np.ndarray,
    first: np.ndarray,
    partner: np.ndarray,
    fan: int,
    reach: int,
) -> tuple[np.ndarray, np.ndarray]:
    middle, now = np.empty((2, min(len(partner), STILL_CACHED * fan)), np.int64)
    first_outer = np.empty((len(node), fan + 1), np.int64)
    outer, found = np.empty(0, np.int64), 0
    for start in range(0, len(node), STILL_CACHED):
        queries, count = range(start, min(start + STILL_CACHED, len(node))), 0
        for query in queries:
            for at in range(first[query], min(first[query] + fan, first[query + 1])):
                middle[count], now[count] = partner[at], time[query]
                count += 1
        middles = middle[:count]
        lengths = history_lengths(histories, middles, now[:count])
        most = found + np.minimum(lengths, reach).sum()
        if len(outer) < most:
            kept, outer = outer[:found], np.empty(3 * most, np.int64)
            outer[:found] = kept

        at = 0
        for query in queries:
            for rank in range(fan + 1):
                first_outer[query, rank] = found
                if rank < min(fan, first[query + 1] - first[query]):
                    prefetch_latest(histories, middles, lengths, at, reach)
                    own, through = node[query], middle[at]
                    for position in range(max(0, lengths[at] - reach), lengths[at]):
                        outer[found] = beyond = entry_at(histories, through, position).neighbour
                        found += (beyond != own) & (beyond != through)
                    at += 1
    return first_outer, outer[:found]


def sizes(around: Circles) -> np.ndarray:
    """Return int64 [Q, CIRCLE_SIZES]: partners, two-step paths, events with the latest partner."""
    partners = np.diff(around.first)
    with_latest, known = np.zeros_like(partners), partners > 0
    with_latest[known] = around.events[around.first[:-1][known]]
    paths = around.first_outer[:, -1] - around.first_outer[:, 0]
    return np.column_stack([partners, paths, with_latest])


@njit(cache=True, nogil=True)
def table_for(around: Circles) -> np.ndarray:
    """Return a node table that holds any one query's partners."""
    return new_table(np.append(np.diff(around.first), 1).max())


@njit(cache=True, nogil=True)
def overlap(around: Circles, node: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 counts [P, OVERLAP_COUNTS] and ages [P, OVERLAP_AGES] for `ends` [P, 2].

    Counts: common partners; the events that both had with them; those that both last met at one
    instant; then from each side, the two-step paths tried, and those that reach a partner of
    the other side. Ages: each side's, of the common partner that both have met most recently.
    """
    counts = np.zeros((len(ends), OVERLAP_COUNTS), np.int64)
    ages = np.zeros((len(ends), OVERLAP_AGES), np.int64)
    first, partner, age, events, first_outer, outer = around
    table = table_for(around)
    place = np.empty(len(table), np.int64)
    for pair, side in np.ndindex(len(ends), 2):
        own, other, tag = ends[pair, side], ends[pair, 1 - side], 2 * pair + side
        for at in range(first[other], first[other + 1]):
            place[insert(table, partner[at], tag)[0]] = at

        tried = reached = 0
        for rank in range(min(first_outer.shape[1] - 1, first[own + 1] - first[own])):
            if partner[first[own] + rank] != node[other]:
                for at in range(first_outer[own, rank], first_outer[own, rank + 1]):
                    tried += 1
                    reached += find(table, outer[at], tag)[1]
        counts[pair, 3 + 2 * side], counts[pair, 4 + 2 * side] = tried, reached

        for at in range(first[own], first[own + 1] if side == 0 else 0):
            cell, common = find(table, partner[at], tag)
            if common:
                own_age, other_age = age[at], age[place[cell]]
                if not counts[pair, 0] or max(own_age, other_age) < max(
                    ages[pair, 0], ages[pair, 1]
                ):
                    ages[pair, 0], ages[pair, 1] = own_age, other_age
                counts[pair, 0] += 1
                counts[pair, 1] += min(events[at], events[place[cell]])
                counts[pair, 2] += own_age == other_age
    return counts, ages
