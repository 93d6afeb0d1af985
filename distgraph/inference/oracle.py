"""A trained model at one moment. Every trainer asks the same questions, and gets whole answers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.evaluation.programme import Exam
from distgraph.inference.columns import batches
from distgraph.inference.trained import Trained
from distgraph.inference.versions import Memory, folder_of
from distgraph.models.base import Output
from distgraph.run_folder import WEIGHTS
from distgraph.sampling.course import ALL, Pass, Question
from distgraph.sampling.routes import firsts_by_owner
from distgraph.sampling.surroundings import surroundings
from distgraph.training.engine import Engine, finite
from distgraph.training.tensor_files import DamagedFile, load_rows, read_tensors

_NODES_PER_QUESTION, _PAIRS_PER_QUESTION = 2048, 8192  # for each trainer
_MESSAGES_PER_QUESTION = 1 << 19
_REMEDY = "Copy the run again."


class Oracle:
    def __init__(self, engine: Engine, trained: Trained) -> None:
        self.engine, self.trained, self.time = engine, trained, 0
        self.index = engine.programme.course.index  # with the strangers, if there are any
        self.loaded: Memory | None = None
        self.unread = ["pending"]  # only training reads it, and it is most of a row
        self._steps_taken: int | None = None
        self._serial = count()
        weights = trained.version.weights
        name = f"{folder_of(weights.version)}/{WEIGHTS}"
        try:
            with _explaining_damage():
                engine.model.load_state_dict(
                    read_tensors(trained.folder, name, weights.fingerprint)
                )
        except RuntimeError:
            raise DistgraphError(
                f"{trained.folder}: config.yaml no longer describes the weights. {_REMEDY}"
            ) from None

    def advance(self, steps: int) -> None:
        """Bring memory to the end of so many steps, from the nearest saved version if possible."""
        if self._steps_taken is None:
            self.loaded = self.trained.memory_within(steps)
            self._steps_taken = self.loaded.position.steps if self.loaded else 0
            for version in self.loaded.versions if self.loaded else []:
                with _explaining_damage():
                    load_rows(
                        self.trained.folder, folder_of(version), self.engine.memory, self.unread
                    )
        if steps > self._steps_taken:
            self.engine.replay([Exam(Pass(ALL, range(self._steps_taken, steps)))], "Replaying")
            self._steps_taken = steps

    def advance_to(self, time: int) -> None:
        """Be ready for questions about the events before `time`. Time must not go back."""
        self.advance(self.trained.timeline.steps_before(time))
        self.time = time

    def described(self, nodes: np.ndarray, times: np.ndarray | None = None) -> np.ndarray:
        """Return what users get as embeddings: the model's, and then each node's surroundings."""
        group, index = self.engine.group, self.index
        times, own = self._or_now(times, nodes), group.share(len(nodes))
        with ThreadPoolExecutor(1) as beside:
            around = beside.submit(
                surroundings, index.histories, index.numbers, nodes[own], times[own]
            )
            return np.hstack([self.embeddings(nodes, times), group.gather(around.result())])

    def embeddings(self, nodes: np.ndarray, times: np.ndarray | None = None) -> np.ndarray:
        """Return the model's, float32 [n, D]. Any `times` need no more steps than now does."""
        group, times = self.engine.group, self._or_now(times, nodes)
        model, size = self.engine.config.model, _NODES_PER_QUESTION
        if model.snapshot and (times != self.time).any():  # no neighbourhood is then shared
            size = min(size, 1 + _MESSAGES_PER_QUESTION // model.neighbours**model.block_hops)
        # Grouped so, both families keep the order in which they were asked.
        first, place = firsts_by_owner(nodes, times, group.size)
        parts = []
        for output in self._answers(size, times[first], nodes[first], None):
            if output.embeddings is None:
                raise DistgraphError(f"model={self.engine.config.model.name} has no embeddings.")
            parts.append(group.gather(output.embeddings.cpu().numpy()))
        return np.concatenate(parts)[place]

    def logits(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """Return float32 [P]."""
        outputs = self._answers(_PAIRS_PER_QUESTION, self._or_now(None, src), src, dst)
        return np.concatenate([self.engine.group.gather(finite(output)) for output in outputs])

    def _or_now(self, times: np.ndarray | None, nodes: np.ndarray) -> np.ndarray:
        return np.full(len(nodes), self.time) if times is None else times

    def _answers(
        self, size: int, time: np.ndarray, src: np.ndarray, dst: np.ndarray | None
    ) -> Iterator[Output]:
        return self.engine.answer(
            Question(
                next(self._serial),
                self.time,
                time[rows],
                src[rows],
                None if dst is None else dst[rows],
            )
            for rows in batches(len(src), size * self.engine.group.size)
        )


@contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
    except DamagedFile as damage:
        raise DistgraphError(f"{damage} {_REMEDY}") from None
