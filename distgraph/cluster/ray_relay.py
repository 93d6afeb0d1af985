"""Carries news from the trainers to the user's terminal, and the user's wish to stop back."""

import os
import socket
import threading
import time
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

import ray

from distgraph.cluster.ray_crew import Order
from distgraph.cluster.tuning import quick_imports
from distgraph.progress import Progress

if TYPE_CHECKING:  # the conductor has no use for torch
    from distgraph.memory.group import Group

_SECONDS_BETWEEN_POSTS, _SECONDS_BETWEEN_PULSES = 0.2, 0.5
SILENT_SECONDS = 3.0  # without a pulse for so long, a trainer of a failed group counts as lost


class Pulse(NamedTuple):
    """A trainer's sign of life."""

    rank: int
    place: str
    exchanges: int  # those that it has entered: whoever is waited for has entered fewer


class Conductor:
    """An actor. It runs Ray Train's controller, so ending it ends every trainer too."""

    def __init__(self) -> None:
        self._letters: list[tuple[str, Any]] = []
        self._stopping = False
        # A handle in the driver's hands would make it import Ray Train, which takes a second.
        self._trainers: dict[int, Any] = {}
        self._orders: SimpleQueue[Order] = SimpleQueue()
        threading.Thread(target=self._conduct, daemon=True).start()

    def start(self, order: Order) -> None:
        self._orders.put(order)

    def enlist(self, rank: int, trainer: Any) -> None:
        self._trainers[rank] = trainer

    def end(self, rank: int) -> None:
        ray.kill(self._trainers[rank])

    def post(self, kind: str, content: Any) -> bool:
        """Return whether the user wants the run to stop."""
        self._letters.append((kind, content))
        return self._stopping

    def collect(self, stopping: bool) -> list[tuple[str, Any]]:
        letters, self._letters, self._stopping = self._letters, [], stopping
        return letters

    def _conduct(self) -> None:
        try:
            with quick_imports():
                from distgraph.cluster.ray_train import train_with_ray

            train_with_ray(self._orders.get())
        except Exception as error:
            self.post("failure", str(error))


class Relay(Progress):
    """A trainer's line to the conductor. Only the leader's progress is passed on."""

    def __init__(self, conductor: Any, group: Group) -> None:
        self._conductor, self._group, self._posted = conductor, group, 0.0
        self.stopping = False
        conductor.enlist.remote(group.rank, ray.get_runtime_context().current_actor)
        threading.Thread(target=self._beat, daemon=True).start()

    def advance(self, task: str, done: int, total: int) -> None:
        due = done in (0, total) or time.monotonic() > self._posted + _SECONDS_BETWEEN_POSTS
        if self._group.leads and due:
            self._conductor.post.remote("advance", (task, done, total))
            self._posted = time.monotonic()

    def say(self, text: str) -> None:
        if self._group.leads:
            self.post("say", text)

    def post(self, kind: str, content: Any) -> None:
        self.stopping = ray.get(self._conductor.post.remote(kind, content))

    def _beat(self) -> None:
        group, place = self._group, f"process {os.getpid()} on {socket.gethostname()}"
        while True:
            self.post("pulse", Pulse(group.rank, place, group.exchanges))
            time.sleep(_SECONDS_BETWEEN_PULSES)
