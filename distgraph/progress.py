"""How long work tells the user where it stands."""

import logging
from collections.abc import Callable

_WARNING = "Warning: "

compile_watchers: list[Callable[[], None]] = []  # called before and after a kernel is compiled


class Progress:
    """A listener that ignores everything. Subclasses draw what they hear, or pass it on."""

    def advance(self, task: str, done: int, total: int) -> None:
        """`done` of the task's `total` events are finished. Call with 0 when the task starts."""

    def say(self, text: str) -> None:
        """Keep a line of plain text on the screen."""

    def warn(self, text: str) -> None:
        """Say what even a quiet job must not keep back."""
        self.say(f"{_WARNING}{text}")


class _Quiet(Progress):
    """Logs only the warnings. They go by their prefix, since a trainer on Ray sends plain lines."""

    def say(self, text: str) -> None:
        if text.startswith(_WARNING):
            logging.getLogger("distgraph").warning(text)


SILENT = _Quiet()
