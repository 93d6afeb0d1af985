"""A run's state, and the passes that it can stop in and resume. Both training loops use these."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice

import numpy as np
from torch import Tensor

from distgraph.evaluation.programme import Exam
from distgraph.sampling.course import Pass
from distgraph.training.checkpoints import Checkpoints
from distgraph.training.engine import Engine
from distgraph.training.history import STEPS_BETWEEN_CHECKS, Place
from distgraph.training.learner import Learner

REPLAYED_BETWEEN_CHECKS = 256


class Session:
    """A `Place` that is passed in belongs to the history, so each checkpoint records it."""

    def __init__(self, engine: Engine, checkpoints: Checkpoints) -> None:
        self.engine, self.checkpoints = engine, checkpoints
        with engine.clock.timing("starting"):
            self.history, saved = checkpoints.resume()
            self._trained: dict[str, Tensor] | None = None if engine.learns else {}
            if engine.learns:
                # The best epoch's weights, or under a live protocol Reptile's.
                self.kept = saved.pop("kept", self.learner.average.clone())
                if saved:
                    self.learner.restore(saved, len(self.history.losses))

    @cached_property
    def learner(self) -> Learner:
        return Learner(self.engine.model, self.engine.config.train, self.engine.group)

    @property
    def out_of_steps(self) -> bool:
        return self.history.out_of_steps(self.engine.config.train)

    def state(self) -> dict[str, Tensor]:
        if self._trained is not None:
            return self._trained
        return self.learner.state() | {"kept": self.kept}

    def save_if_due(self) -> None:
        self.checkpoints.save_if_due(self.history, self.state)

    def learn(
        self, whole: Pass, place: Place, task: str | None, earlier: int = 0, saving: bool = True
    ) -> None:
        """Train on what is left of `whole`, up to train.max_steps.

        `place` counts the steps that learn, of which `earlier` belong to passes before this one.
        """
        engine, history, taken = self.engine, self.history, place.steps - earlier
        most = engine.config.train.max_steps
        allowed = None if most is None else taken + max(0, most - len(history.losses))
        ends = self.learning_ends(whole)[:allowed]
        if taken < len(ends):
            first = ends[taken - 1] if taken else whole.steps.start
            whole = whole._replace(steps=range(whole.steps.start, ends[-1]))
            part = whole._replace(steps=range(first, ends[-1]))
            steps, goal = engine.train(part, self.learner, task, whole), earlier + len(ends)
            while place.steps < goal:
                place.steps = min(place.steps + self._take_some(steps), goal)
                if saving and place.steps < goal:
                    self.save_if_due()
            history.record(steps)  # ends the progress bar

    def learning_ends(self, whole: Pass) -> np.ndarray:
        """Return the end of each step to learn from. The others only commit a snapshot."""
        bounds = self.engine.programme.course.streams[whole.stream].steps.bounds
        sizes = np.diff(bounds[whole.steps.start : whole.steps.stop + 1])
        return whole.steps.start + 1 + np.flatnonzero(sizes)

    def _take_some(self, steps: Iterator[tuple[Tensor, int]]) -> int:
        """Returns how many were asked for."""
        if not self.engine.is_warm:  # the first step compiles the kernels, so it is not timed
            with self.engine.clock.timing("training"):
                self.history.record(islice(steps, 1))
            return 1
        every = self.engine.config.checkpoint.every_steps
        count = min(STEPS_BETWEEN_CHECKS, every or STEPS_BETWEEN_CHECKS)
        with self.timed():
            self.history.current_epoch.events += self.history.record(islice(steps, count))
        return count

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Count this towards train_events_per_second."""
        started = time.perf_counter()
        with self.engine.clock.timing("training"):
            yield
        self.history.current_epoch.seconds += time.perf_counter() - started

    def pieces(self, whole: Pass, place: Place) -> Iterator[Pass]:
        """Yield what is left of a replay, with the chance of a checkpoint between two pieces."""
        while piece := whole.steps[place.steps :][:REPLAYED_BETWEEN_CHECKS]:
            yield whole._replace(steps=piece)
            place.steps += len(piece)
            if place.steps < len(whole.steps):
                self.save_if_due()

    def finish_training(self) -> None:
        """Give the model its final weights. Checkpoints keep those to go on training from."""
        if self.engine.learns:
            self._trained = {name: tensor.clone() for name, tensor in self.state().items()}
            self.learner.load(self.learner.average if self.engine.programme.rounds else self.kept)

    def close(self) -> None:
        """Replay each closing list of exams from empty memory, or from where a checkpoint stood."""
        history, engine = self.history, self.engine
        if history.place is None:
            history.place, history.scores = Place(), {}
        place = history.place
        exams = [(exam, at == 0) for one in engine.programme.closing for at, exam in enumerate(one)]
        for (whole, board), afresh in exams[place.exam :]:
            if afresh and not place.steps:
                engine.forget()
            # A board's tallies are not saved, so a scored part is taken in one piece.
            for piece in [whole] if board else self.pieces(whole, place):
                history.scores |= engine.replay([Exam(piece, board)], "Testing", whole)
            place.end_exam()
            self.save_if_due()
