"""Turns steps into plans, one for each trainer."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from distgraph.sampling.candidates import POSITIVE, Candidates
from distgraph.sampling.course import ALL, Course, Pass, Question
from distgraph.sampling.features import Features
from distgraph.sampling.meetings import NEVER, last_payments
from distgraph.sampling.plan import Plan, arrays_of
from distgraph.sampling.sampler import Asked, Sampler, distinct_queries
from distgraph.sampling.snapshot_plan import SnapshotPlan
from distgraph.store.index_builder import subset

type AnyPlan = Plan[np.ndarray] | SnapshotPlan[np.ndarray]


class Chunk(NamedTuple):
    """One trainer's plans for some steps, or for a question."""

    plans: list[AnyPlan]
    seconds: float  # of CPU time that it took to make them, and the other trainers' too
    size: int  # in bytes


class Planner(ABC):
    """Keeps no state between steps: any planner of a course can make any step, again and again."""

    def __init__(self, course: Course, trainers: int) -> None:
        self.course, self.trainers = course, trainers
        self.store = course.store
        self.features = Features(course.scales, self.store.node_features)
        self.samplers = {
            name: Sampler(course, subset(course.index, stream.kept), self.features)
            for name, stream in course.streams.items()
        }

    def chunk(self, part: Pass | Question) -> list[Chunk]:
        """Return each trainer's chunk."""
        started = time.thread_time()
        if isinstance(part, Question):
            by_turn = list(self.answer(part))
        else:
            by_turn = [plans for step in part.steps for plans in self.turns(part, step)]
        seconds = time.thread_time() - started
        shares = [[plans[rank] for plans in by_turn] for rank in range(self.trainers)]
        return [
            Chunk(own, seconds, sum(array.nbytes for array in arrays_of(own))) for own in shares
        ]

    @abstractmethod
    def turns(self, part: Pass, step: int) -> Iterator[Sequence[AnyPlan]]:
        """Yield a plan for each trainer, for each turn that the step takes."""

    @abstractmethod
    def answer(self, question: Question) -> Iterator[Sequence[AnyPlan]]:
        """Like `turns`. The last scores or embeds each trainer's share, and none writes."""

    def question_shares(self, question: Question) -> Iterator[tuple[Candidates, Asked]]:
        """Yield each trainer's pairs, and the nodes to embed for them or by themselves."""
        histories, none = self.samplers[ALL].index.histories, np.arange(0)
        for first, end in self.shares_of(range(len(question.src))):
            src, time = question.src[first:end].copy(), question.time[first:end].copy()
            if question.dst is None:
                ends = np.empty((0, 2), np.int32)
                yield Candidates(none, none, none, none), Asked(src, time, ends)
                continue
            dst, event = question.dst[first:end].copy(), np.arange(first, end)
            paid = last_payments(histories, src, dst, time) != NEVER
            pairs = Candidates(event, np.full_like(src, POSITIVE), src, dst, paid)
            yield pairs, distinct_queries(src, dst, time)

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
