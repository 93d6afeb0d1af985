"""Lets a run save a checkpoint before Ctrl-C or SIGTERM ends it."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from distgraph.errors import DistgraphError, Stopped

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SECONDS_TO_REMIND = 1


@contextmanager
def stop_requests(patient: bool) -> Iterator[Callable[[], bool]]:
    """Yield whether a signal has come. A second one, or unless `patient` the first, ends it."""
    received: list[int] = []
    ended = threading.Event()

    def note(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if len(received) > patient:
            threading.Thread(
                target=_remind, args=(number, _place(frame), ended), daemon=True
            ).start()
            raise Stopped

    # Only the main thread may handle signals.
    ours = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in ours}
    try:
        yield lambda: bool(received)
        if received:  # too late to be heeded there, but the next run must not start
            raise Stopped
    except (KeyboardInterrupt, Exception) as error:
        # After an error in saving, a sweep would go on.
        is_ours = isinstance(error, KeyboardInterrupt | DistgraphError)
        # Native code that `note` interrupts may raise an error of its own instead.
        if len(received) <= (0 if is_ours else patient):
            raise
        stop = Stopped(*error.args) if is_ours else Stopped()
        stop.signal = received[0]
        raise stop from None
    finally:
        ended.set()
        for number, handler in before.items():
            signal.signal(number, handler)


def _remind(number: int, landed: object, ended: threading.Event) -> None:
    """An interrupt is lost if it lands in a finaliser, or in an import that a library tries."""
    main = threading.main_thread().ident or 0
    while not ended.wait(_SECONDS_TO_REMIND):
        # It is still on its way while native code winds down, and while Python cleans up.
        has_moved_on = _place(sys._current_frames()[main]) != landed
        if has_moved_on and sys._current_exceptions()[main] is None:
            signal.pthread_kill(main, number)
            return


def _place(frame: FrameType | None) -> object:
    return frame and (frame.f_code, frame.f_lasti)
