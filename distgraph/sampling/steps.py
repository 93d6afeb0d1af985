"""Cuts a stream into steps. A step holds whole instants, or a part of one instant."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

_NO_WINDOW = 0


class Steps(NamedTuple):
    """S steps over one stream."""

    bounds: np.ndarray  # int64 [S+1]: step s holds events bounds[s] to bounds[s+1]
    first_time: np.ndarray  # int64 [S]

    def between(self, start: int, stop: int) -> range:
        """Return the steps that hold events `start` to `stop`, which must both be bounds."""
        first, last = np.searchsorted(self.bounds, (start, stop))
        return range(first, last)

    def event_count(self, steps: range) -> int:
        return int(self.bounds[steps.stop] - self.bounds[steps.start])

    @property
    def split_instants(self) -> bool:
        return bool((self.first_time[1:] == self.first_time[:-1]).any())


def cut_steps(
    time: np.ndarray, batch_size: int, cuts: Sequence[int] = (), window: int | None = None
) -> Steps:
    """Cut at most `batch_size` events apart, at each of `cuts`, and between time windows."""
    parts = [
        _step_starts(time, start, stop, batch_size, window or _NO_WINDOW)
        for start, stop in pairwise([0, *cuts, len(time)])
    ]
    starts = np.concatenate(parts)
    return Steps(np.append(starts, len(time)), time[starts])


@njit(cache=True, nogil=True)
def _step_starts(
    time: np.ndarray, start: int, stop: int, batch_size: int, window: int
) -> np.ndarray:
    starts = []
    inside_instant = False
    while start < stop:
        starts.append(start)
        ahead = time[start : min(start + batch_size + 1, stop)]
        size = len(ahead)
        if inside_instant:
            # Memory cannot take in this instant until it ends, so no later one may join it.
            size = np.searchsorted(ahead, ahead[0], side="right")
        elif window != _NO_WINDOW:
            size = np.searchsorted(ahead, (ahead[0] // window + 1) * window)
        if size > batch_size:
            size = np.searchsorted(ahead, ahead[batch_size])
        inside_instant = size == 0
        start += batch_size if inside_instant else size
    return np.array(starts, dtype=np.int64)
