"""Where a trainer's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._phase, self._since = "other", time.perf_counter()

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """A phase within another is counted for itself alone."""
        outer = self._switch(phase)
        try:
            yield
        finally:
            self._switch(outer)

    @property
    def seconds(self) -> dict[str, float]:
        self._switch(self._phase)
        return dict(self._seconds)

    def _switch(self, phase: str) -> str:
        before, now = self._phase, time.perf_counter()
        self._seconds[before] += now - self._since
        self._phase, self._since = phase, now
        return before
