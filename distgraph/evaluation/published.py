"""What the paper's and DyGLib's protocols share: negatives and EdgeBank by batches of 200.

The batches only group negatives and metrics. Memory still advances by whole instants.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from distgraph.evaluation.boards import BATCH, BatchedBoard, batch_average
from distgraph.evaluation.draft import Draft
from distgraph.evaluation.programme import Exam
from distgraph.sampling.candidates import (
    HISTORICAL,
    NEGATIVE,
    Candidates,
    ListedCandidates,
    positives,
)
from distgraph.sampling.meetings import NEVER, last_payments
from distgraph.store.index import TemporalIndex

# EdgeBank forgets nothing, or keeps the events after this quantile of its history.
BANK_QUANTILES = (0.0, 0.85)


def batches(events: np.ndarray) -> Iterator[np.ndarray]:
    return (events[start : start + BATCH] for start in range(0, len(events), BATCH))


def random_negatives(
    stream: TemporalIndex, events: np.ndarray, sources: int, pool: np.ndarray, seed: int
) -> Candidates:
    """Keep each source and draw its destination from `pool`, in DyGLib's very order of draws."""
    generator, drawn = np.random.RandomState(seed), [pool[:0]]
    for batch in batches(events):
        generator.randint(0, sources, len(batch))  # which DyGLib draws, and discards
        drawn.append(pool[generator.randint(0, len(pool), len(batch))])
    slot = np.full_like(events, NEGATIVE)
    return Candidates(events, slot, stream.src[events], np.concatenate(drawn))


def historical_negatives(
    stream: TemporalIndex, events: np.ndarray, whole: TemporalIndex, seed: int
) -> Candidates:
    """Draw distinct pairs from before each batch that do not recur within its time span."""
    generator, pairs = np.random.default_rng(seed), whole.src * whole.node_count + whole.dst
    first_seen = np.sort(np.unique(pairs, return_index=True)[1])
    known, known_since = pairs[first_seen], whole.time[first_seen]
    drawn = [pairs[:0]]
    for batch in batches(events):
        first, last = stream.time[batch[[0, -1]]]
        during = pairs[np.searchsorted(whole.time, first) : np.searchsorted(whole.time, last + 1)]
        past = known[: np.searchsorted(known_since, first, side="right")]
        # Enough that a whole batch is left, even if every recurring pair is among them.
        tried = generator.choice(past, min(len(past), len(batch) + len(during)), replace=False)
        chosen = tried[~np.isin(tried, during)][: len(batch)]
        drawn += [chosen, _random_pairs(whole, len(batch) - len(chosen), during, generator)]
    src, dst = np.divmod(np.concatenate(drawn), whole.node_count)
    return Candidates(events, np.full_like(events, HISTORICAL), src, dst)


def _random_pairs(
    whole: TemporalIndex, count: int, avoided: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    if not count:
        return avoided[:0]
    src = generator.choice(np.unique(whole.src), 32 * count)
    pairs = src * whole.node_count + generator.choice(whole.destinations, len(src))
    # Avoided pairs go last, and so are taken only in a graph that has no others.
    return pairs[np.argsort(np.isin(pairs, avoided), kind="stable")[:count]]


def listing(
    stream: TemporalIndex, split: range, negatives: list[Candidates], bank_quantile: float
) -> Candidates:
    """Join a split's events to their negatives, and look all of them up in EdgeBank."""
    parts = [positives(stream, np.arange(split.start, split.stop)), *negatives]
    pairs = Candidates(*(np.concatenate([part[at] for part in parts]) for at in range(4)))
    pairs = pairs.take(np.lexsort((pairs.slot, pairs.event)))

    banked = np.zeros(len(pairs.event), bool)
    for batch in batches(negatives[0].event):
        own = slice(*np.searchsorted(pairs.event, (batch[0], batch[-1] + 1)))
        now = stream.time[batch[0]]
        history = int(np.searchsorted(stream.time, now))
        src, dst = pairs.src[own], pairs.dst[own]
        paid = last_payments(stream.histories, src, dst, np.full_like(src, now))
        banked[own] = paid >= stream.time[int(np.ceil(bank_quantile * max(0, history - 1)))]
    return pairs._replace(banked=banked)


def best_bank_quantile(stream: TemporalIndex, validation: range, negatives: Candidates) -> float:
    """Give the baseline whichever of its two memories validates better."""

    def score(quantile: float) -> float:
        pairs = listing(stream, validation, [negatives], quantile)
        return rule_metrics(pairs, np.asarray(pairs.banked), NEGATIVE)["ap"] or 0.0

    return max(BANK_QUANTILES, key=score)


def recency_scores(stream: TemporalIndex, pairs: Candidates, whole: TemporalIndex) -> np.ndarray:
    """An untrained rule: the more recent the pair's last event, the higher its score."""
    time = stream.time[pairs.event]
    last = last_payments(whole.histories, pairs.src, pairs.dst, time)
    return np.where(last == NEVER, NEVER, last - time)


def rule_metrics(pairs: Candidates, scores: np.ndarray, slot: int) -> dict[str, float | None]:
    rival = pairs.slot == slot
    return batch_average(scores[rival], scores[np.searchsorted(pairs.event, pairs.event[rival])])


def batched_exam(
    draft: Draft, stream: str, split: str, pairs: Candidates, suffix: str = "", context: str = ""
) -> Exam:
    suffixes = {NEGATIVE: suffix}
    if (pairs.slot == HISTORICAL).any():
        suffixes[HISTORICAL] = "_historical"
    part = draft.part(stream, split, ListedCandidates(pairs), context or None)
    return Exam(part, partial(BatchedBoard, split, pairs, suffixes))
