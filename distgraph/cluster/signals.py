"""Lets a run save a checkpoint before Ctrl-C or SIGTERM ends it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from distgraph.errors import DistgraphError, Stopped

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stop_requests(patient: bool) -> Iterator[Callable[[], bool]]:
    """Yield whether a signal has come. A second one, or unless `patient` the first, ends it."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        received.append(number)
        if len(received) > patient:
            raise Stopped

    # Only the main thread may handle signals.
    ours = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in ours}
    try:
        yield lambda: bool(received)
    # DuckDB's interrupt is a plain one. After an error in saving, a sweep would go on.
    except (KeyboardInterrupt, DistgraphError) as interrupt:
        if not received:
            raise
        stop = Stopped(*interrupt.args)
        stop.signal = received[0]
        raise stop from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
