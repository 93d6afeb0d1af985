"""Describes pairs for a forecast over a longer time than the next event."""

import numpy as np

from distgraph.sampling.accounts import event_counts
from distgraph.sampling.overlap import circles, overlap, sizes
from distgraph.sampling.sampler import distinct_queries
from distgraph.sampling.search import pasts_of
from distgraph.sampling.statistics import node_statistics, pair_statistics
from distgraph.store.index import TemporalIndex

_WINDOW, _PATH_PARTNERS, _PATH_EVENTS = 256, 8, 16
_LATEST_SHARES = (0.003, 0.02, 0.1)  # of all events, within which a node's are counted


def outlook_features(
    index: TemporalIndex, src: np.ndarray, dst: np.ndarray, time: int
) -> np.ndarray:
    """Return float32 [P, features], from the events before `time`.

    An age is the share of all events that have happened since, which a change of pace leaves alone.
    """
    histories, events = index.histories, max(1, int(np.searchsorted(index.time, time)))

    def since(ages: np.ndarray) -> np.ndarray:
        shares, known = np.full(ages.shape, np.nan), ages > 0
        shares[known] = 1 - np.searchsorted(index.time, time - ages[known]) / events
        return shares

    node, now, ends = distinct_queries(src, dst, np.full_like(src, time))
    pasts = pasts_of(histories, node, now)
    around = circles(histories, pasts, _WINDOW, _PATH_PARTNERS, _PATH_EVENTS)
    counts, ages = node_statistics(histories, pasts, _WINDOW)
    lately = [
        counts[:, 0] - event_counts(histories, node, index.time[int(events * (1 - share))])
        for share in _LATEST_SHARES
    ]
    of_nodes = np.column_stack([counts, sizes(around), since(ages), *lately]).astype(np.float32)
    met, met_ages = pair_statistics(histories, pasts, ends, _WINDOW)
    paths, path_ages = overlap(around, node, ends)
    of_pairs = [met, paths, since(met_ages[:, :2]), since(path_ages), src == dst]
    return np.column_stack([of_nodes[ends[:, 0]], of_nodes[ends[:, 1]], *of_pairs]).astype(
        np.float32
    )
