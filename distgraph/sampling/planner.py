"""Turns steps into plans, one for each trainer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from distgraph.sampling.candidates import Candidates
from distgraph.sampling.course import Course, Pass
from distgraph.sampling.features import Features
from distgraph.sampling.plan import Plan
from distgraph.sampling.sampler import Sampler
from distgraph.sampling.snapshot_plan import SnapshotPlan
from distgraph.store.index_builder import subset

AnyPlan = Plan[np.ndarray] | SnapshotPlan[np.ndarray]


class Planner(ABC):
    """Keeps no state between steps: any planner of a course can make any step, again and again."""

    def __init__(self, course: Course, trainers: int) -> None:
        self.course, self.trainers = course, trainers
        self.store = course.store
        self.features = Features(course.scales, self.store.node_features)
        self.samplers = {
            name: Sampler(course, subset(self.store.index, stream.kept), self.features)
            for name, stream in course.streams.items()
        }

    def chunk(self, part: Pass) -> list[list[AnyPlan]]:
        """Return, for each trainer, its plans for the steps of `part`."""
        by_turn = [plans for step in part.steps for plans in self.turns(part, step)]
        return [[plans[rank] for plans in by_turn] for rank in range(self.trainers)]

    @abstractmethod
    def turns(self, part: Pass, step: int) -> Iterator[Sequence[AnyPlan]]:
        """Yield a plan for each trainer, for each turn that the step takes."""

    def candidate_turns(self, part: Pass, events: range) -> list[tuple[range, Candidates]]:
        """Ranking can give a step a thousand times the usual pairs, which then take turns."""
        assert part.source is not None
        source, index = self.course.sources[part.source], self.samplers[part.stream].index
        candidates = source.draw(index, events.start, events.stop, part.epoch)
        most = self.course.most_pairs
        cuts = np.unique([events.start, *candidates.event[most::most], events.stop]).tolist()
        return [(range(*cut), candidates.of_events(*cut)) for cut in pairwise(cuts)]

    def shares_of(self, events: range) -> Iterator[tuple[int, int]]:
        """Yield each trainer's first event, and its end."""
        cuts = events.start + len(events) * np.arange(self.trainers + 1) // self.trainers
        return pairwise(cuts.tolist())
