"""Finds the events whose messages a node's memory row holds, or is about to."""

import numpy as np
from numba import njit

from distgraph.sampling.neighbours import Links, padding, record
from distgraph.sampling.prefetch import prefetch_latest
from distgraph.sampling.search import entries_before_event
from distgraph.store.index import Histories, entry_at, history_length_within


@njit(cache=True, nogil=True)
def latest_messages(
    histories: Histories, step_times: np.ndarray, node: np.ndarray, stop: np.ndarray, count: int
) -> Links:
    """Return each node's latest `count` events before its event `stop`, all of one memory update.

    The result is [Q, count], newest first. Ages run from the node's previous update, and are 0
    in its first. `step_times` is each step's first time: the parts of one instant share theirs,
    and so make one update.
    """
    links, ends = padding((len(node), count)), entries_before_event(histories, node, stop)
    for query, end in enumerate(ends):
        prefetch_latest(histories, node, ends, query, count + 1)
        if not end:
            continue
        own, back = node[query], 2
        latest = entry_at(histories, own, end - 1).time
        since = step_times[np.searchsorted(step_times, latest, side="right") - 1]
        # An update holds few of a node's events, so its start is looked for from the end.
        while back <= end and entry_at(histories, own, end - back).time >= since:
            back *= 2
        begin = history_length_within(histories, own, since, max(0, end - back + 1), end - 1)
        for rank in range(min(count, end - begin)):
            entry = entry_at(histories, own, end - 1 - rank)
            updated = entry_at(histories, own, begin - 1).time if begin else entry.time
            record(links, (query, rank), entry, entry.time - updated)
    return links
