"""Finds the events whose messages a node's memory row holds, or is about to."""

import numpy as np
from numba import njit

from distgraph.sampling.neighbours import Links, padding, record
from distgraph.sampling.prefetch import prefetch_histories
from distgraph.store.index import Histories, degree, entry_at, event_of, history_length, lookup


@njit(cache=True, nogil=True)
def latest_messages(
    histories: Histories, step_times: np.ndarray, node: np.ndarray, stop: int, count: int
) -> Links:
    """Return each node's latest `count` events before event `stop`, all from one memory update.

    The result is [Q, count], newest first. Ages run from the node's previous update, and are 0
    in its first. `step_times` is each step's first time: the parts of one instant share theirs,
    and so make one update.
    """
    links = padding((len(node), count))
    for query in range(len(node)):
        prefetch_histories(histories, node, query)
        end = _entries_before_event(histories, node[query], stop)
        if end == 0:
            continue
        latest = entry_at(histories, node[query], end - 1).time
        step_time = step_times[np.searchsorted(step_times, latest, side="right") - 1]
        begin = history_length(histories, node[query], step_time)
        for rank in range(min(count, end - begin)):
            entry = entry_at(histories, node[query], end - 1 - rank)
            updated = entry_at(histories, node[query], begin - 1).time if begin else entry.time
            record(links, (query, rank), entry, entry.time - updated)
    return links


@lookup
def _entries_before_event(histories: Histories, node: int, event: int) -> int:
    low, high = 0, degree(histories, node)
    while low < high:
        middle = (low + high) >> 1
        if event_of(entry_at(histories, node, middle).link) < event:
            low = middle + 1
        else:
            high = middle
    return low
