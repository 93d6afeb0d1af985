"""What a protocol hands to the trainers: what to learn from, and which exams to sit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from distgraph.config.run import RunConfig, TrainOptions
from distgraph.evaluation.boards import Board
from distgraph.evaluation.metrics import Metrics
from distgraph.sampling.candidates import TrainingCandidates
from distgraph.sampling.course import Course, Pass
from distgraph.sampling.scales import Scales, currency_of, fit_scales
from distgraph.sampling.steps import Steps, cut_steps
from distgraph.store.index import TemporalIndex
from distgraph.store.store import Store
from distgraph.store.time_scale import TimeScale


def most_pairs(config: RunConfig) -> int:
    """Twice a training step's, which also has gradients to keep."""
    return 2 * (1 + config.train.negatives) * config.events_per_step


def stream_steps(train: TrainOptions, time: np.ndarray, scale: TimeScale, cuts: list[int]) -> Steps:
    window = train.batch_seconds and max(1, round(train.batch_seconds / scale.seconds_per_tick))
    return cut_steps(time, train.batch_size, cuts, int(window or 0))


def training_candidates(config: RunConfig, pool_end: int) -> TrainingCandidates:
    train = config.train
    return TrainingCandidates(config.seed, pool_end, train.historical_share, train.negatives)


def scales_of(store: Store, stream: TemporalIndex, end: int) -> Scales:
    """Fit on the stream's events before `end`."""
    tick, currency = store.manifest.time.seconds_per_tick, currency_of(store.manifest)
    return fit_scales(stream, end, store.node_features, tick, currency)


class Exam(NamedTuple):
    part: Pass
    board: Callable[[], Board] | None = None  # without one, the pass only advances memory


class Round(NamedTuple):
    """One snapshot of a live protocol. Its steps are those of the training pass."""

    number: int
    start: str
    commits: range  # bring the states up to date
    steps: range
    exams: list[Exam]  # sat before anything is learnt from it


@dataclass(frozen=True, eq=False)
class Programme:
    course: Course
    training: Pass
    validation: Exam  # sat after each epoch, and a replay of its events
    criterion: str  # the validation metric that picks the best epoch
    closing: list[list[Exam]]  # each list starts from empty memory; the last covers the store
    facts: Metrics = field(default_factory=dict)  # for metrics.json
    rounds: list[Round] = field(default_factory=list)  # in place of epochs
    cuts: tuple[int, ...] = ()  # the first stored events of validation and of the test
