"""The most private memory that this process holds while some work runs."""

import resource
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil

from distgraph.bench.fresh_process import private_bytes

_SECONDS_BETWEEN_LOOKS = 0.05


@contextmanager
def peak_memory() -> Iterator[Callable[[], int]]:
    """Yield a function that tells the peak so far, in bytes."""
    process, done = psutil.Process(), threading.Event()
    peak, mark = 0, _high_water_mark()

    def look() -> int:
        nonlocal peak, mark
        before, mark = mark, _high_water_mark()
        # The system's mark counts the mapped index too, but it sees a spike between two looks.
        spike = mark - process.memory_info().rss if mark > before else 0
        peak = max(peak, private_bytes(process) + max(0, spike))
        return peak

    def watch() -> None:
        while not done.wait(_SECONDS_BETWEEN_LOOKS):
            look()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield look
    finally:
        done.set()


def _high_water_mark() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
