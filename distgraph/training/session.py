"""A run's state, from the start or from its checkpoint."""

from functools import cached_property

from torch import Tensor

from distgraph.evaluation.programme import Exam
from distgraph.training.checkpoints import Checkpoints
from distgraph.training.engine import Engine
from distgraph.training.history import Place
from distgraph.training.learner import Learner

REPLAYED_BETWEEN_CHECKS = 256


class Session:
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

    def state(self) -> dict[str, Tensor]:
        if self._trained is not None:
            return self._trained
        return self.learner.state() | {"kept": self.kept}

    def save_if_due(self) -> None:
        self.checkpoints.save_if_due(self.history, self.state)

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
        exams = [(exam, at == 0) for one in engine.programme.closing for at, exam in enumerate(one)]
        while history.place.exam < len(exams):
            place = history.place
            (part, board), afresh = exams[place.exam]
            if afresh and not place.steps:
                engine.forget()
            # A board's tallies are not saved, so a scored part is taken in one piece.
            piece = part.steps[place.steps :][: None if board else REPLAYED_BETWEEN_CHECKS]
            history.scores |= engine.replay(
                [Exam(part._replace(steps=piece), board)], "Testing", part
            )
            place.steps += len(piece)
            if place.steps == len(part.steps):
                place.exam, place.steps = place.exam + 1, 0
            self.save_if_due()
