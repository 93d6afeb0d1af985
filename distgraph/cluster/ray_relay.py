"""Carries progress, the result and errors from the trainers to the user's terminal."""

import time
from typing import Any

import ray

from distgraph.progress import Progress

_SECONDS_BETWEEN_POSTS = 0.2


class Mailbox:
    """An actor."""

    def __init__(self) -> None:
        self._letters: list[tuple[str, Any]] = []

    def post(self, kind: str, content: Any) -> None:
        self._letters.append((kind, content))

    def collect(self) -> list[tuple[str, Any]]:
        letters, self._letters = self._letters, []
        return letters


class RelayedProgress(Progress):
    def __init__(self, mailbox: Any) -> None:
        self._mailbox, self._posted = mailbox, 0.0

    def advance(self, task: str, done: int, total: int) -> None:
        if done in (0, total) or time.monotonic() > self._posted + _SECONDS_BETWEEN_POSTS:
            self._mailbox.post.remote("advance", (task, done, total))
            self._posted = time.monotonic()

    def say(self, text: str) -> None:
        self._mailbox.post.remote("say", text)


def deliver(mailbox: Any, progress: Progress, outcome: dict[str, Any]) -> None:
    """Show the waiting progress, and put the first `result` and `error` into `outcome`."""
    for kind, content in ray.get(mailbox.collect.remote()):
        if kind == "advance":
            progress.advance(*content)
        elif kind == "say":
            progress.say(content)
        else:
            outcome.setdefault(kind, content)
