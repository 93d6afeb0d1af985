"""Cuts a stream into steps. A step holds whole instants, or a part of one instant."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numba import njit

_NO_WINDOW = 0


@dataclass(frozen=True, eq=False)
class Steps:
    """S steps over one stream."""

    bounds: np.ndarray  # int64 [S+1]: step s holds events bounds[s] to bounds[s+1]
    first_time: np.ndarray  # int64 [S]; for a snapshot model, the start of the step's snapshot
    committed: np.ndarray | None = None  # like `bounds`: the events that a snapshot model commits

    @cached_property
    def work(self) -> np.ndarray:
        """int64 [S+1]: the events that the steps before each one hold or commit."""
        return self.bounds if self.committed is None else self.bounds + self.committed

    @property
    def all(self) -> range:
        return range(len(self.first_time))

    def between(self, start: int, stop: int) -> range:
        """Return the steps that hold events `start` to `stop`, which must both be bounds."""
        first, last = np.searchsorted(self.bounds, (start, stop))
        return range(first, last)

    def holding(self, event: int) -> int:
        """Return the step that holds the event, or the number of steps if it is past the last."""
        return int(np.searchsorted(self.bounds, event, side="right")) - 1

    def event_count(self, steps: range) -> int:
        return int(self.bounds[steps.stop] - self.bounds[steps.start])

    def start_before(self, start: int) -> int:
        """Return the start of the snapshot before this one, or the first snapshot's own."""
        return int(self.first_time[max(0, int(np.searchsorted(self.first_time, start)) - 1)])

    def start_after(self, time: int) -> int:
        """Return the start of the first snapshot after `time`, or the next tick if none follows."""
        later = self.first_time[np.searchsorted(self.first_time, time, side="right") :]
        return int(later[0]) if len(later) else int(time) + 1

    def of_snapshot(self, start: int) -> tuple[range, range]:
        """Return a snapshot's steps: those that commit an earlier one, and its own."""
        first, end = np.searchsorted(self.first_time, (start, start + 1)).tolist()
        middle = self.holding(self.bounds[first])
        return range(first, middle), range(middle, end)

    @property
    def staged(self) -> bool:
        """Whether some instant or snapshot is written in several steps."""
        times = self.first_time
        if self.committed is not None:
            times = times[np.diff(self.committed) > 0]
        return bool((times[1:] == times[:-1]).any())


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
