"""A live bar in a terminal, and an occasional line in a log."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib.util import find_spec

import rich.progress
from rich.console import Console

from distgraph.progress import Progress, compile_watchers

_SECONDS_BETWEEN_DRAWS = 0.2
_SECONDS_BETWEEN_LINES = 10.0


class ConsoleProgress(Progress):
    def __init__(self, bar: rich.progress.Progress) -> None:
        self._bar, self._row = bar, bar.add_task("", visible=False, pace="")
        self._task, self._started, self._shown = "", 0.0, 0.0
        self._first = self._done = 0  # a resumed task does not start from nothing
        self._process, self._has_compiled = os.getpid(), False
        self._pause = _SECONDS_BETWEEN_LINES if bar.disable else _SECONDS_BETWEEN_DRAWS

    def advance(self, task: str, done: int, total: int) -> None:
        now, self._done = time.monotonic(), done
        if task != self._task or done == 0:
            self._task, self._started, self._shown, self._first = task, now, now, done
        elif done >= total:
            self._bar.update(self._row, visible=False, refresh=True)
        elif now > self._shown + self._pause:
            self._shown, rate = now, max(1, done - self._first) / (now - self._started)
            left = timedelta(seconds=round((total - done) / rate))
            pace = f"{done / total:4.0%}   {rate:,.0f} events/s   {left} left"
            if self._bar.disable:
                self.say(f"{task} {pace}")
            shown = {"description": task, "completed": done, "total": total, "pace": pace}
            self._bar.update(self._row, visible=True, refresh=True, **shown)  # type: ignore[arg-type]

    def say(self, text: str) -> None:
        self._bar.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def note_compiling(self) -> None:
        """Explain the pause, and keep it out of the pace."""
        self._started = self._shown = time.monotonic()
        self._first = self._done
        if not self._has_compiled and os.getpid() == self._process:  # and not a forked sampler
            self._has_compiled = True
            self.say("Compiling kernels, which are kept for later jobs")


@contextmanager
def console_progress() -> Iterator[Progress]:
    console = Console()
    draws = find_spec("ipywidgets") if console.is_jupyter else console.is_terminal
    with rich.progress.Progress(
        "{task.description}",
        rich.progress.BarColumn(),
        "{task.fields[pace]}",
        console=console,
        auto_refresh=False,  # a drawing thread would take the GIL from the trainer
        transient=True,
        disable=not draws,
    ) as bar:
        progress = ConsoleProgress(bar)
        compile_watchers.append(progress.note_compiling)
        try:
            yield progress
        finally:
            compile_watchers.remove(progress.note_compiling)
