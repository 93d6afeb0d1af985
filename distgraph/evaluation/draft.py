"""Helps a protocol that splits in time to draw up its programme."""

from functools import partial

import numpy as np

from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.node_labels import LabelBoard
from distgraph.evaluation.programme import (
    Exam,
    Programme,
    most_pairs,
    scales_of,
    stream_steps,
    training_candidates,
)
from distgraph.sampling.candidates import CandidateSource, Positives
from distgraph.sampling.course import Course, Pass, Stream
from distgraph.sampling.scales import training_nodes
from distgraph.sampling.snapshots import cut_snapshots, settled, snapshot_steps
from distgraph.sampling.steps import Steps
from distgraph.store.index import TemporalIndex
from distgraph.store.index_builder import subset
from distgraph.store.store import Store


class Draft:
    """Collects a protocol's streams and candidate sources, and names its passes."""

    SPLITS = ("train", "validation", "test")

    def __init__(self, store: Store, config: RunConfig, cuts: tuple[int, int]) -> None:
        """`cuts` are the first stored events of validation and of the test."""
        self.store, self.config, self.cuts = store, config, cuts
        time, scale = store.index.time, store.manifest.time
        self._snapshot_facts: Metrics = {}
        if config.model.snapshot:
            snapshot = settled(config.model.snapshot, time, scale, by_calendar=False)
            self._starts = cut_snapshots(snapshot, time, scale).start
            self._snapshot_facts = {"snapshot": snapshot, "snapshots": len(self._starts)}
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
        index = subset(self.store.index, kept)
        steps = self._steps(index.time, bounds[1:3])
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
        training = self.part(stream, "train", training_candidates(config, train_end))
        if self.store.labels is not None:
            closing = [[self._label_exam(stream, self.store.labels)], *closing]
        course = Course(
            self.store,
            config.model,
            scales_of(self.store, self.index(stream), train_end),
            config.seed,
            most_pairs(config),
            self._streams,
            self._sources,
            any(stream.steps.staged for stream in self._streams.values()),
        )
        sizes = {split: len(self.events(stream, split)) for split in self.SPLITS}
        facts = facts | {
            "protocol": {
                "name": config.protocol.name,
                **sizes,
                **self._snapshot_facts,
                **facts["protocol"],
            }
        }
        return Programme(course, training, validation, criterion, closing, facts, cuts=self.cuts)

    def _steps(self, time: np.ndarray, cuts: list[int]) -> Steps:
        if self.config.model.snapshot:
            return snapshot_steps(time, self._starts, self.config.events_per_step, cuts)
        return stream_steps(self.config.train, time, self.store.manifest.time, cuts)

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
