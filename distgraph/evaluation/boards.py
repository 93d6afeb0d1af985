"""Scoreboards: each trainer adds its own scores, and the tallies are summed at the end."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from distgraph.evaluation.metrics import (
    BINS,
    Metrics,
    bin_of,
    of_histogram,
    of_scores,
    precision_recall,
    reciprocal_ranks,
)
from distgraph.sampling.candidates import HISTORICAL, NEGATIVE, POSITIVE, RANKED, Candidates

BATCH = 200  # of the published protocols
type Total = Callable[[np.ndarray], np.ndarray]  # sums an array over all trainers


class Scored(NamedTuple):
    pairs: Candidates
    logits: np.ndarray  # float32 [P]
    src_embeddings: Callable[[], np.ndarray]  # float32 [P, D], fetched only if asked for


class Board(Protocol):
    def add(self, scored: Scored) -> None: ...

    def summary(self, total: Total) -> dict[str, Metrics]:
        """Return metrics by their key in metrics.json. All trainers must call this in step."""


def contenders(split: str, scored: Scored) -> dict[str, np.ndarray]:
    """The model's scores, and in the test EdgeBank's for the same pairs."""
    scores = {split: scored.logits}
    if split == "test" and scored.pairs.banked is not None:
        scores["baseline"] = scored.pairs.banked.astype(np.float32)
    return scores


def _tallies(split: str, shape: tuple[int, ...], dtype: type) -> dict[str, np.ndarray]:
    """The split's own is there from the start, so that an empty split is still reported."""
    zeros = partial(np.zeros, shape, dtype)
    return defaultdict(zeros, {split: zeros()})


class PooledBoard:
    """Pools every score of a split, in memory that does not grow with it."""

    def __init__(self, split: str, known: np.ndarray) -> None:
        """`known` is bool [N]: whether each node has a training event."""
        self._split, self._known = split, known
        self._histograms = _tallies(split, (2, BINS), np.int64)
        self._ranks = _tallies(split, (2,), np.float64)  # the sum of 1 / rank, and the count

    def add(self, scored: Scored) -> None:
        pairs = scored.pairs
        positive, ranked = pairs.slot == POSITIVE, pairs.slot >= RANKED
        owner = positive.cumsum() - 1  # each pair's event, among this share's
        slices = self._slices(pairs, positive, owner)
        for name, scores in contenders(self._split, scored).items():
            bins = bin_of(scores)
            reciprocal = reciprocal_ranks(scores[positive], scores[ranked], owner[ranked])
            for suffix, (events, rival_slot) in slices.items():
                chosen = events[owner] & (positive | (pairs.slot == rival_slot))
                histogram = self._histograms[name + suffix]
                np.add.at(histogram, (positive[chosen].astype(int), bins[chosen]), 1)
                if rival_slot == NEGATIVE:
                    sample = reciprocal[events & ~np.isnan(reciprocal)]
                    self._ranks[name + suffix] += sample.sum(), len(sample)

    def _slices(
        self, pairs: Candidates, positive: np.ndarray, owner: np.ndarray
    ) -> dict[str, tuple[np.ndarray, int]]:
        """Return which events each slice holds, and the slot of the negative that they face."""

        def events_with(pair_test: np.ndarray) -> np.ndarray:
            return np.bincount(owner[pair_test], minlength=positive.sum()) > 0

        slices = {"": (events_with(positive), NEGATIVE)}
        if self._split == "test" and pairs.met is not None:
            new_node = ~(self._known[pairs.src] & self._known[pairs.dst])
            slices["_new_nodes"] = events_with(positive & new_node), NEGATIVE
            # The negative must be a stranger too, or the rule "never met" would separate them.
            slices["_new_pairs"] = ~events_with(pairs.met & (pairs.slot <= NEGATIVE)), NEGATIVE
            slices["_historical"] = events_with(pairs.slot == HISTORICAL), HISTORICAL
        return slices

    def summary(self, total: Total) -> dict[str, Metrics]:
        metrics, curves = {}, {}
        for key, own in self._histograms.items():
            counts = total(own)
            metrics[key] = of_histogram(*counts)
            if key in ("test", "baseline") and metrics[key]["ap"] is not None:
                curves[key] = precision_recall(*counts)
        for key, ranks in self._ranks.items():
            reciprocal, sample = total(ranks)
            if sample:
                metrics[key] |= {"mrr": float(reciprocal / sample), "ranked_events": int(sample)}
        return metrics | ({"precision_recall": curves} if curves else {})


class BatchedBoard:
    """Averages AP and AUC over batches of events, unweighted, as published protocols do."""

    def __init__(self, split: str, listed: Candidates, suffixes: dict[int, str]) -> None:
        """Score those `listed` events that have a negative. `suffixes` names each rival slot."""
        self._split, self._suffixes = split, suffixes
        self._events = np.unique(listed.event[listed.slot == NEGATIVE])
        self._scores = _tallies(split, (len(self._events), max(suffixes) + 1), np.float32)

    def add(self, scored: Scored) -> None:
        pairs = scored.pairs
        counted = np.isin(pairs.event, self._events)
        at = np.searchsorted(self._events, pairs.event[counted]), pairs.slot[counted]
        for name, scores in contenders(self._split, scored).items():
            self._scores[name][at] = scores[counted]

    def summary(self, total: Total) -> dict[str, Metrics]:
        tables = {name: total(scores) for name, scores in self._scores.items()}
        return {
            name + suffix: batch_average(table[:, slot], table[:, POSITIVE])
            for name, table in tables.items()
            for slot, suffix in self._suffixes.items()
        }


def batch_average(negatives: np.ndarray, positives: np.ndarray) -> Metrics:
    cuts = range(BATCH, len(positives), BATCH)
    batches = list(
        map(of_scores, np.split(negatives, cuts), np.split(positives, cuts), strict=True)
    )
    if not len(positives):
        return batches[0]
    means = {key: float(np.mean([batch[key] for batch in batches])) for key in ("ap", "auc")}
    return means | {"events": len(positives)}
