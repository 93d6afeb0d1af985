"""Finds the events whose messages a node's memory row holds, or is about to."""

import numpy as np
from numba import njit

from distgraph.sampling.neighbours import Links, padding, record
from distgraph.sampling.prefetch import prefetch_latest
from distgraph.sampling.search import entries_before_event, history_lengths
from distgraph.store.index import Histories, entry_at


@njit(cache=True, nogil=True)
def latest_messages(
    histories: Histories, step_times: np.ndarray, node: np.ndarray, stop: np.ndarray, count: int
) -> Links:
    """Return each node's latest `count` events before its event `stop`, all of one memory update.

    The result is [Q, count], newest first. Ages run from the node's previous update, and are 0
    in its first. `step_times` is each step's first time: the parts of one instant share theirs,
    and so make one update.
    """
    ends, step_time = entries_before_event(histories, node, stop), np.zeros(len(node), np.int64)
    for query, end in enumerate(ends):
        prefetch_latest(histories, node, ends, query, count)
        if end:
            latest = entry_at(histories, node[query], end - 1).time
            step_time[query] = step_times[np.searchsorted(step_times, latest, side="right") - 1]

    links = padding((len(node), count))
    for query, begin in enumerate(history_lengths(histories, node, step_time)):
        prefetch_latest(histories, node, ends, query, count)
        for rank in range(min(count, ends[query] - begin)):
            entry = entry_at(histories, node[query], ends[query] - 1 - rank)
            updated = entry_at(histories, node[query], begin - 1).time if begin else entry.time
            record(links, (query, rank), entry, entry.time - updated)
    return links
