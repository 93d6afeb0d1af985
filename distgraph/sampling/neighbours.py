"""Reads each query's latest neighbours."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from distgraph.sampling.prefetch import prefetch_latest
from distgraph.sampling.search import Pasts
from distgraph.store.index import Histories, entry_at

NO_NODE = -1
NO_LINK = 0  # a real link has a direction bit set


class Links(NamedTuple):
    """Index entries picked by a kernel, in arrays of one shape."""

    neighbour: np.ndarray  # int64, NO_NODE in padding
    link: np.ndarray  # int64: event and direction, NO_LINK in padding
    age: np.ndarray  # int64 ticks, 0 in padding


@njit(cache=True, nogil=True)
def padding(shape: tuple[int, ...]) -> Links:
    return Links(
        np.full(shape, NO_NODE, np.int64),
        np.full(shape, NO_LINK, np.int64),
        np.zeros(shape, np.int64),
    )


@njit(cache=True, nogil=True, inline="always")
def record(links: Links, at: tuple[int, ...], entry: Any, age: int) -> None:
    links.neighbour[at] = entry.neighbour
    links.link[at] = entry.link
    links.age[at] = age


@njit(cache=True, nogil=True)
def latest_neighbours(histories: Histories, pasts: Pasts, count: int) -> Links:
    """Return [Q, count] entries, newest first. A query for NO_NODE gets padding."""
    node, time, lengths = pasts
    links = padding((len(node), count))
    for query, length in enumerate(lengths):
        prefetch_latest(histories, node, lengths, query, count)
        for rank in range(min(count, length)):
            entry = entry_at(histories, node[query], length - 1 - rank)
            record(links, (query, rank), entry, time[query] - entry.time)
    return links
