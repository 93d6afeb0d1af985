"""What samplers are told once, and what they are then asked for."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from distgraph.config.model import ModelOptions
from distgraph.sampling.candidates import CandidateSource, TrainingCandidates
from distgraph.sampling.scales import Scales
from distgraph.sampling.steps import Steps
from distgraph.store.index import TemporalIndex
from distgraph.store.store import Store

ALL = "all"  # the stream of every stored event
_SMALL_SNAPSHOT = 250  # events
_FLOATS_FOR_A_THREAD = 20_000  # pairs times width; with so many each, two are at most 20% faster
_BLOCK_PAIRS_AS_ONE = 8  # they have no walks, and share their nodes' neighbours


@dataclass(frozen=True, eq=False)
class Stream:
    """The store's events, or some of them, cut into steps."""

    steps: Steps
    kept: np.ndarray | None = None  # bool for each stored event; None keeps all


@dataclass(frozen=True, eq=False)
class Course:
    """With a `Pass` and a step number, this fixes a plan, whichever sampler makes it."""

    store: Store
    model: ModelOptions
    scales: Scales
    seed: int
    most_pairs: int  # scored at once, give or take one event's
    streams: dict[str, Stream]
    sources: dict[str, CandidateSource]
    staged: bool  # whether memory must keep two versions of each row
    strangers: bool = False  # whether two more nodes, without events, stand in for unknown ids

    @cached_property
    def index(self) -> TemporalIndex:
        index = self.store.index
        if not self.strangers:
            return index
        tail = index.tail and index.tail._replace(offsets=_two_more(index.tail.offsets))
        return replace(index, offsets=_two_more(index.offsets), tail=tail)

    @property
    def sampling_share(self) -> float:
        """Roughly, of a step's work."""
        return 0.5 if self.model.statistics else 0.25

    def useful_threads(self, trainers: int) -> int | None:
        """Where steps are small, more of a trainer's threads would only wait for each other."""
        if self._has_blocks:
            bounds = self.streams[ALL].steps.bounds
            return 1 if bounds[-1] < _SMALL_SNAPSHOT * np.count_nonzero(np.diff(bounds)) else None
        trains = any(isinstance(source, TrainingCandidates) for source in self.sources.values())
        if not (trains and self.model.has_light_steps):  # other jobs ask large questions
            return None
        pairs, width = self.most_pairs / 2 / trainers, self.model.width + self.scales.edge_width
        return max(1, round(pairs * width / _FLOATS_FOR_A_THREAD))

    def weight_of_an_event(self, source: str | None) -> float:
        """In a plan, counted in a stream model's pairs."""
        pairs = 1.0 if source is None else self.sources[source].pairs_per_event
        return max(1, pairs / _BLOCK_PAIRS_AS_ONE if self._has_blocks else pairs)

    @property
    def _has_blocks(self) -> bool:
        """Whether a step reads a part of a snapshot."""
        return bool(self.model.snapshot) and not self.model.roland.updates_all

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}  # not the index


def _two_more(offsets: np.ndarray) -> np.ndarray:
    longer = np.pad(offsets, (0, 2), "edge")
    longer.flags.writeable = False  # like the mapped one, or Numba would compile every kernel again
    return longer


class Pass(NamedTuple):
    """Consecutive steps of one stream."""

    stream: str
    steps: range
    source: str | None = None  # of candidates; without one, the pass only advances memory
    epoch: int = 0  # from 1 in training, and otherwise 0, so that evaluation repeats
    context: str | None = None  # the stream that neighbours and walks come from, if another
    latest: str | None = None  # the stream of the previous snapshot's messages, if yet another


@dataclass(frozen=True)
class Question:
    """Pairs to score, or without `dst` distinct nodes and times to embed.

    Each is answered from the events before its time. All the times need the same whole steps.
    """

    serial: int
    earliest: int  # no time is earlier
    time: np.ndarray = field(compare=False)
    src: np.ndarray = field(compare=False)
    dst: np.ndarray | None = field(compare=False)
