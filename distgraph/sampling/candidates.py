"""The pairs that a step scores: its events, and their negatives."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from distgraph.sampling.meetings import NEVER, last_payments
from distgraph.sampling.negatives import (
    FORMER_PAIR,
    FORMER_RECIPIENT,
    RANDOM,
    draw_negatives,
    event_draws,
)
from distgraph.sampling.neighbours import NO_NODE
from distgraph.sampling.random import Purpose, root_key
from distgraph.store.index import TemporalIndex

# A pair's slot is its role for its event. Every slot from RANKED on is one more negative to rank.
POSITIVE, NEGATIVE, HISTORICAL, RANKED = range(4)


class Candidates(NamedTuple):
    """P pairs, ordered by event and then slot. Every event has its POSITIVE."""

    event: np.ndarray  # int64 [P]: its number in the stream, which gives the pair its time
    slot: np.ndarray  # int64 [P]
    src: np.ndarray  # int64 [P]
    dst: np.ndarray  # int64 [P]
    # For evaluation only:
    banked: np.ndarray | None = None  # bool [P]: EdgeBank's answer
    met: np.ndarray | None = None  # bool [P]: the nodes have an earlier event, in either direction

    def take(self, pairs: np.ndarray | slice) -> Candidates:
        return Candidates(*(None if column is None else column[pairs] for column in self))  # type: ignore[arg-type]

    def of_events(self, start: int, stop: int) -> Candidates:
        return self.take(slice(*np.searchsorted(self.event, (start, stop))))


class CandidateSource(Protocol):
    @property
    def pairs_per_event(self) -> float:
        """On average. It sizes the chunks that samplers ship."""

    def draw(self, stream: TemporalIndex, start: int, stop: int, epoch: int) -> Candidates:
        """Return the candidates of events `start` to `stop`, however the stream is cut."""


@dataclass(frozen=True)
class Positives:
    """The events alone."""

    pairs_per_event = 1.0

    def draw(self, stream: TemporalIndex, start: int, stop: int, epoch: int) -> Candidates:
        return positives(stream, np.arange(start, stop))


@dataclass(frozen=True)
class TrainingCandidates:
    """Each negative is mostly any destination, and now and then a pair from the past."""

    seed: int
    pool_end: int  # destinations come from the events before this one
    historical_share: float
    negatives: int = 1

    @property
    def pairs_per_event(self) -> float:
        return 1 + self.negatives

    def draw(self, stream: TemporalIndex, start: int, stop: int, epoch: int) -> Candidates:
        key = root_key(self.seed, Purpose.NEGATIVES, epoch)
        event = np.arange(start, stop).repeat(1 + self.negatives)
        slots = (POSITIVE, NEGATIVE, *range(RANKED, RANKED + self.negatives - 1))
        slot = np.tile(slots, stop - start)
        kind = np.where(event_draws(event, key) < self.historical_share, FORMER_PAIR, RANDOM)
        return _with_negatives(stream, self.pool_end, event, slot, kind, key)


@dataclass(frozen=True)
class EvaluationCandidates:
    """One random negative an event; on request a historical one, and many for a sample."""

    seed: int
    pool_end: int
    historical: bool = False
    ranked_share: float = 0.0
    ranked_negatives: int = 0

    @property
    def pairs_per_event(self) -> float:
        return 2 + self.historical + self.ranked_share * self.ranked_negatives

    def draw(self, stream: TemporalIndex, start: int, stop: int, epoch: int) -> Candidates:
        events = np.arange(start, stop)
        wanted = np.ones((len(events), RANKED + self.ranked_negatives), bool)
        wanted[:, HISTORICAL] = self.historical
        draws = event_draws(events, root_key(self.seed, Purpose.RANKED_SAMPLE, epoch))
        wanted[draws >= self.ranked_share, RANKED:] = False
        offset, slot = np.divmod(np.flatnonzero(wanted), wanted.shape[1])
        kind = np.where(slot == HISTORICAL, FORMER_RECIPIENT, RANDOM)
        key = root_key(self.seed, Purpose.NEGATIVES, epoch)
        pairs = _with_negatives(stream, self.pool_end, start + offset, slot, kind, key)
        return with_past(stream, pairs)


@dataclass(frozen=True, eq=False)
class ListedCandidates:
    """Pairs that a published protocol fixes in advance."""

    pairs: Candidates

    @property
    def pairs_per_event(self) -> float:
        return len(self.pairs.slot) / max(1, int((self.pairs.slot == POSITIVE).sum()))

    def draw(self, stream: TemporalIndex, start: int, stop: int, epoch: int) -> Candidates:
        return self.pairs.of_events(start, stop)


def positives(stream: TemporalIndex, event: np.ndarray) -> Candidates:
    return Candidates(event, np.full_like(event, POSITIVE), stream.src[event], stream.dst[event])


def with_past(stream: TemporalIndex, pairs: Candidates) -> Candidates:
    """Fill in `banked` and `met` from every event strictly before each pair's time."""
    time = stream.time[pairs.event]
    paid = last_payments(stream.histories, pairs.src, pairs.dst, time) != NEVER
    # A search that finds nothing reads a whole history, so it is not made where it is not needed.
    met, unpaid = paid.copy(), pairs.take(~paid)
    met[~paid] = last_payments(stream.histories, unpaid.dst, unpaid.src, time[~paid]) != NEVER
    return pairs._replace(banked=paid, met=met)


def _with_negatives(
    stream: TemporalIndex,
    pool_end: int,
    event: np.ndarray,
    slot: np.ndarray,
    kind: np.ndarray,
    key: int,
) -> Candidates:
    # The pool spans the whole split: one of nodes seen so far would make "no history" a giveaway.
    pool = stream.destinations[: np.searchsorted(stream.first_received, pool_end)]
    src, dst, negative = stream.src[event], stream.dst[event], slot != POSITIVE
    src[negative], dst[negative] = draw_negatives(
        stream.histories,
        (stream.src, stream.dst, stream.time),
        pool,
        event[negative],
        slot[negative],
        kind[negative],
        key,
    )
    return Candidates(event, slot, src, dst).take(dst != NO_NODE)
