"""What a protocol hands to the trainers: what to learn from, and which exams to sit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.boards import Board
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.node_labels import LabelBoard
from distgraph.sampling.candidates import CandidateSource, Positives, TrainingCandidates
from distgraph.sampling.course import Course, Pass, Stream
from distgraph.sampling.scales import Scales, fit_scales, training_nodes
from distgraph.sampling.steps import cut_steps
from distgraph.store.index import TemporalIndex
from distgraph.store.index_builder import subset
from distgraph.store.store import Store

_PAIRS_PER_EVENT = 4  # twice a training step's, which also has gradients to keep


class Exam(NamedTuple):
    part: Pass
    board: Callable[[], Board] | None = None  # without one, the pass only advances memory


@dataclass(frozen=True, eq=False)
class Programme:
    course: Course
    node_count: int
    training: Pass
    validation: Exam  # sat after each epoch, on the memory that it leaves
    criterion: str  # the validation metric that picks the best epoch
    closing: list[list[Exam]]  # each list starts from empty memory; the last covers the store
    facts: Metrics = field(default_factory=dict)  # for metrics.json


class Draft:
    """Collects a protocol's streams and candidate sources, and names its passes."""

    SPLITS = ("train", "validation", "test")

    def __init__(self, store: Store, config: RunConfig, cuts: tuple[int, int]) -> None:
        """`cuts` are the first stored events of validation and of the test."""
        self.store, self.config, self.cuts = store, config, cuts
        # A counter's unit stands in for the second.
        scale = store.manifest.time
        self._seconds_per_tick = 1 / (scale.ticks_per_second or 10**scale.decimals)
        self._streams: dict[str, Stream] = {}
        self._sources: dict[str, CandidateSource] = {}
        self._indexes: dict[str, TemporalIndex] = {}
        self._bounds: dict[str, list[int]] = {}

    def add_stream(self, name: str, kept: np.ndarray | None = None) -> TemporalIndex:
        """`kept` is bool for each stored event; None keeps all."""
        bounds = [0, *self.cuts, self.store.index.event_count]
        if kept is not None:
            bounds = [int(kept[:bound].sum()) for bound in bounds]
        if not bounds[1]:
            raise DistgraphError(
                f"protocol={self.config.protocol.name} hides every training event of this data. "
                "Use more events, smaller masks, or protocol=holdout."
            )
        train, index = self.config.train, subset(self.store.index, kept)
        window = None
        if train.batch_seconds:
            window = max(1, round(train.batch_seconds / self._seconds_per_tick))
        steps = cut_steps(index.time, train.batch_size, bounds[1:3], window)
        self._streams[name], self._bounds[name] = Stream(steps, kept), bounds
        self._indexes[name] = index
        return index

    def index(self, stream: str) -> TemporalIndex:
        return self._indexes[stream]

    def events(self, stream: str, split: str) -> range:
        """Return a split's events, as the stream numbers them."""
        at = self.SPLITS.index(split)
        return range(*self._bounds[stream][at : at + 2])

    def part(
        self,
        stream: str,
        split: str,
        source: CandidateSource | None = None,
        context: str | None = None,
    ) -> Pass:
        events = self.events(stream, split)
        steps = self._streams[stream].steps.between(events.start, events.stop)
        name = None
        if source is not None:
            name = f"{stream} {split} {len(self._sources)}"
            self._sources[name] = source
        return Pass(stream, steps, name, context=context)

    def replay(self, stream: str, context: str | None = None) -> list[Exam]:
        """Return a pass for each split that only advances memory. Training has no context."""
        contexts = zip(self.SPLITS, (None, context, context), strict=True)
        return [Exam(self.part(stream, split, context=own)) for split, own in contexts]

    def finish(
        self,
        stream: str,
        validation: Exam,
        closing: list[list[Exam]],
        facts: Metrics,
        criterion: str = "ap",
    ) -> Programme:
        """Complete a programme that trains on `stream`."""
        config, train_end = self.config, self.events(stream, "train").stop
        candidates = TrainingCandidates(config.seed, train_end, config.train.historical_share)
        training = self.part(stream, "train", candidates)
        if self.store.labels is not None:
            closing = [[self._label_exam(stream, self.store.labels)], *closing]
        course = Course(
            self.store.url,
            config.model,
            self._scales(stream, train_end),
            config.seed,
            _PAIRS_PER_EVENT * config.train.batch_size,
            self._streams,
            self._sources,
        )
        sizes = {split: len(self.events(stream, split)) for split in self.SPLITS}
        facts = facts | {"protocol": {"name": config.protocol.name, **sizes, **facts["protocol"]}}
        nodes = self.store.index.node_count
        return Programme(course, nodes, training, validation, criterion, closing, facts)

    def _label_exam(self, stream: str, labels: np.ndarray) -> Exam:
        index, kept = self.index(stream), self._streams[stream].kept
        _, train_end, validation_end, _ = self._bounds[stream]
        board = partial(
            LabelBoard,
            labels if kept is None else labels[kept],
            ~training_nodes(index, train_end)[index.src],
            (train_end, validation_end),
            self.config.seed,
        )
        test = self.part(stream, "test", Positives())
        return Exam(test._replace(steps=range(test.steps.stop)), board)

    def _scales(self, stream: str, train_end: int) -> Scales:
        return fit_scales(
            self.index(stream), train_end, self.store.node_features, self._seconds_per_tick
        )
