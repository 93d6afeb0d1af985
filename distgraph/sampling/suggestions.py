"""Suggests a source's next counterparties from the graph alone."""

import numpy as np

from distgraph.sampling.accounts import receives_first
from distgraph.sampling.course import Course
from distgraph.sampling.distinct import distinct
from distgraph.sampling.meetings import NEVER, last_payments
from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.overlap import circles
from distgraph.sampling.random import Purpose, root_key
from distgraph.sampling.search import pasts_of
from distgraph.sampling.walks import BY_RANK, backward_walks

_HISTORY_EVENTS, _HOPS = 256, 3
_LATEST_SHARE, _FEWEST_LATEST = 0.01, 1000  # of the events, in which popularity is counted


class Suggestions:
    """About `size` each of the source's partners, of nodes on its walks, and of popular ones."""

    def __init__(self, course: Course, time: int, size: int) -> None:
        self._course, self._time, self._size = course, time, size
        paid = course.index.dst[: np.searchsorted(course.index.time, time)]
        latest = paid[-max(_FEWEST_LATEST, int(_LATEST_SHARE * len(paid))) :]
        nodes, counts = np.unique(latest, return_counts=True)
        self._popular = nodes[np.argsort(-counts, kind="stable")[:size]]

    def of(
        self, src: np.ndarray, more: np.ndarray | None = None, new_only: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each distinct candidate's source, as an ascending place in `src`, and itself.

        `more` is int64 [sources, any]: further candidates.
        """
        histories, size = self._course.index.histories, self._size
        time, key = np.full_like(src, self._time), root_key(self._course.seed, Purpose.WALKS, 0)
        pasts = pasts_of(histories, src, time)
        around = circles(histories, pasts, max(_HISTORY_EVENTS, size), 0, 0)
        latest = around.first[:-1, None] + np.arange(size)
        latest[latest >= around.first[1:, None]] = -1
        walks = backward_walks(histories, BY_RANK, pasts, key, size // 2, _HOPS)
        found = np.column_stack(
            [
                src,
                np.append(around.partner, NO_NODE)[latest],
                walks.neighbour.reshape(len(src), size // 2 * _HOPS),
                np.broadcast_to(self._popular, (len(src), len(self._popular))),
                *([] if more is None else [more]),
            ]
        )
        place, column = np.nonzero(found != NO_NODE)
        first, _ = distinct(place.copy(), found[place, column])
        place, dst = place[first], found[place[first], column[first]]

        paid = last_payments(histories, src[place], dst, time[place]) != NEVER
        wanted = paid | (src[place] != dst)  # a source itself, only if it has paid itself before
        if self._course.store.manifest.bipartite:
            wanted &= receives_first(histories, dst)
        if new_only:
            wanted &= ~paid
        return place[wanted], dst[wanted]
