"""Counts and ages within a window of a node's latest events, for nodes and for pairs."""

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

NODE_COUNTS, NODE_AGES = 3, 6
PAIR_COUNTS, PAIR_AGES = 6, 4


@njit(cache=True, nogil=True)
def node_statistics(
    histories: Histories, node: np.ndarray, time: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 counts [Q, NODE_COUNTS] and ages [Q, NODE_AGES]; an age of 0 means never.

    Counts: all earlier events, and those sent and received in the window.
    Ages: the last sent, the last received, and the 4th, 16th, 64th and oldest in the window.
    """
    counts = np.zeros((len(node), NODE_COUNTS), np.int64)
    ages = np.zeros((len(node), NODE_AGES), np.int64)
    for query in range(len(node)):
        length = history_length(histories, node[query], time[query])
        sent = received = sent_age = received_age = 0
        for position in range(max(0, length - window), length):
            entry = entry_at(histories, node[query], position)
            if direction_of(entry.link) & SENT:
                sent, sent_age = sent + 1, time[query] - entry.time
            if direction_of(entry.link) & RECEIVED:
                received, received_age = received + 1, time[query] - entry.time
        counts[query] = length, sent, received
        ages[query, :2] = sent_age, received_age
        for column, rank in enumerate((4, 16, 64, min(length, window))):
            if 0 < rank <= min(length, window):
                entry = entry_at(histories, node[query], length - rank)
                ages[query, 2 + column] = time[query] - entry.time
    return counts, ages


@njit(cache=True, nogil=True)
def pair_statistics(
    histories: Histories, src: np.ndarray, dst: np.ndarray, time: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 counts [P, PAIR_COUNTS] and ages [P, PAIR_AGES]; an age of 0 means never.

    Counts, in the source's window and then the destination's: events sent to the other node,
    events received from it, and the recency rank of the latest of either.
    Ages: the last from source to destination, the last the other way, the gap between the pair's
    two latest instants, and how far the query is from one more such gap, as in a standing order.
    """
    counts = np.zeros((len(src), PAIR_COUNTS), np.int64)
    ages = np.zeros((len(src), PAIR_AGES), np.int64)
    for pair in range(len(src)):
        for side, (node, other) in enumerate(((src[pair], dst[pair]), (dst[pair], src[pair]))):
            length = history_length(histories, node, time[pair])
            latest = 0
            for rank in range(1, min(length, window) + 1):
                entry = entry_at(histories, node, length - rank)
                if entry.neighbour != other:
                    continue
                age = time[pair] - entry.time
                if latest == 0:
                    latest, counts[pair, 3 * side + 2] = age, rank
                for way, bit in enumerate((SENT, RECEIVED)):
                    if direction_of(entry.link) & bit:
                        counts[pair, 3 * side + way] += 1
                        if ages[pair, way ^ side] == 0:
                            ages[pair, way ^ side] = age
                if ages[pair, 2] == 0 and age > latest:
                    gap = age - latest
                    ages[pair, 2], ages[pair, 3] = gap, abs(latest - gap)
    return counts, ages
