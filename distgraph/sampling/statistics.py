"""Counts and ages within a window of a node's latest events, for nodes and for pairs."""

import numpy as np
from numba import njit

from distgraph.sampling.prefetch import prefetch_latest
from distgraph.sampling.search import Pasts
from distgraph.store.index import RECEIVED, SENT, Histories, direction_of, entry_at

NODE_COUNTS, NODE_AGES = 3, 6
PAIR_COUNTS, PAIR_AGES = 6, 4


@njit(cache=True, nogil=True)
def node_statistics(
    histories: Histories, pasts: Pasts, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 counts [Q, NODE_COUNTS] and ages [Q, NODE_AGES]; an age of 0 means never.

    Counts: all earlier events, and those sent and received in the window.
    Ages: the last sent, the last received, and the 4th, 16th, 64th and oldest in the window.
    """
    node, time, lengths = pasts
    counts = np.zeros((len(node), NODE_COUNTS), np.int64)
    ages = np.zeros((len(node), NODE_AGES), np.int64)
    for query, length in enumerate(lengths):
        prefetch_latest(histories, node, lengths, query, window)
        sent = received = 0
        last_sent = last_received = time[query]
        for position in range(max(0, length - window), length):
            entry = entry_at(histories, node[query], position)
            # Written so as to need no branch, which a CPU could not predict.
            direction, then = direction_of(entry.link), entry.time
            sends, receives = direction & SENT > 0, direction & RECEIVED > 0
            sent, last_sent = sent + sends, then if sends else last_sent
            received, last_received = received + receives, then if receives else last_received
        counts[query, 0], counts[query, 1], counts[query, 2] = length, sent, received
        ages[query, 0], ages[query, 1] = time[query] - last_sent, time[query] - last_received
        for column, rank in enumerate((4, 16, 64, min(length, window))):
            if 0 < rank <= min(length, window):
                entry = entry_at(histories, node[query], length - rank)
                ages[query, 2 + column] = time[query] - entry.time
    return counts, ages


@njit(cache=True, nogil=True)
def pair_statistics(
    histories: Histories, pasts: Pasts, ends: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 counts [P, PAIR_COUNTS] and ages [P, PAIR_AGES]; an age of 0 means never.

    ends: [P, 2], the source and destination among `pasts`, both as of one time.
    Counts, in the source's window and then the destination's: events sent to the other node,
    events received from it, and the recency rank of the latest of either.
    Ages: the last from source to destination, the last the other way, the gap between the pair's
    two latest instants, and how far the query is from one more such gap, as in a standing order.
    """
    counts = np.zeros((len(ends), PAIR_COUNTS), np.int64)
    ages = np.zeros((len(ends), PAIR_AGES), np.int64)
    time = pasts.time[ends[:, 0]]
    for side in range(2):
        nodes, others = pasts.node[ends[:, side]], pasts.node[ends[:, 1 - side]]
        lengths = pasts.length[ends[:, side]]
        for pair, length in enumerate(lengths):
            prefetch_latest(histories, nodes, lengths, pair, window)
            node, other = nodes[pair], others[pair]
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
