"""A sampler as a Ray actor. It imports no torch, so it starts, and is replaced, quickly."""

import pickle
from contextlib import suppress
from typing import Any

import ray

from distgraph.cluster.tuning import work_in_the_background
from distgraph.errors import DistgraphError
from distgraph.sampling.course import Pass, Question
from distgraph.sampling.planner import Chunk, Planner
from distgraph.sampling.planners import planner_for


class SamplerActor:
    """Plans a chunk once for all trainers, and keeps it while they come for their shares.

    A plan depends on nothing that a sampler remembers, so its replacement makes the same ones.
    """

    def __init__(self, trainers: int) -> None:
        work_in_the_background()
        self._trainers = trainers
        self._planner: Planner | None = None
        self._uncollected: dict[tuple[Pass | Question, int], list[Chunk]] = {}

    def prepare(self, course: list[Any]) -> None:
        """Open the store while the trainers start. `plans` meets a fault again."""
        with suppress(Exception):
            self._planner_of(course)

    def plans(self, course: list[Any], part: Pass | Question, rank: int) -> Chunk:
        if (part, rank) not in self._uncollected:
            for trainer, share in enumerate(self._planner_of(course).chunk(part)):
                self._uncollected.setdefault((part, trainer), []).append(share)
        shares = self._uncollected[part, rank]
        if len(shares) == 1:
            del self._uncollected[part, rank]
        return shares.pop()

    def _planner_of(self, course: list[Any]) -> Planner:
        """Made at a request, so that a fault reaches a trainer and does not kill the actor."""
        if self._planner is None:
            self._planner = planner_for(unpacked(ray.get(course[0]), "A sampler"), self._trainers)
        return self._planner


def unpacked(sent: bytes, who: str) -> Any:
    """Unpack what this job's driver sent. That opens the store, which may fail on this machine."""
    try:
        return pickle.loads(sent)
    except DistgraphError as error:
        raise DistgraphError(
            f"{who} cannot open the store. Set store to a shared folder or a URL. {error}"
        ) from None
