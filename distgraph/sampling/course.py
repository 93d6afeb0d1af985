"""What samplers are told once, and what they are then asked for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from distgraph.config.model import ModelOptions
from distgraph.sampling.candidates import CandidateSource
from distgraph.sampling.scales import Scales
from distgraph.sampling.steps import Steps
from distgraph.store.store import Store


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


class Pass(NamedTuple):
    """Consecutive steps of one stream."""

    stream: str
    steps: range
    source: str | None = None  # of candidates; without one, the pass only advances memory
    epoch: int = 0  # from 1 in training, and otherwise 0, so that evaluation repeats
    context: str | None = None  # the stream that neighbours and walks come from, if another
    latest: str | None = None  # the stream of the previous snapshot's messages, if yet another
