"""AP, AUC and reciprocal ranks. Tied scores form one threshold, and share the middle rank."""

from typing import Any

import numpy as np

type Metrics = dict[str, Any]

# Bins are 1/65,536 of a logit wide near 0 and four times that at 8. Scores in one bin tie.
BINS = 1 << 20
_HALF_WAY = 8.0
_CURVE_POINTS = 100


def bin_of(logits: np.ndarray) -> np.ndarray:
    """Histograms of these pool any number of scores, in fixed memory, and add across trainers."""
    squashed = logits / (np.abs(logits, dtype=np.float64) + _HALF_WAY)
    return ((squashed + 1) * (BINS / 2)).astype(np.int64).clip(max=BINS - 1)


def of_histogram(negatives: np.ndarray, positives: np.ndarray) -> Metrics:
    """Return AP and AUC from the counts at each score, lowest score first."""
    events, others = int(positives.sum()), int(negatives.sum())
    if not events or not others:
        reason = "no negative could be drawn" if events else "no event falls in this set"
        return {"ap": None, "auc": None, "events": events, "undefined": reason}
    occupied = np.flatnonzero(negatives + positives)
    negatives, positives = negatives[occupied], positives[occupied]
    hits, misses = _at_or_above(positives), _at_or_above(negatives)
    ap = (positives * hits.astype(np.float64) / (hits + misses)).sum() / events
    auc = (positives * (others - misses + negatives / 2)).sum() / events / others
    return {"ap": float(ap), "auc": float(auc), "events": events}


def precision_recall(negatives: np.ndarray, positives: np.ndarray) -> Metrics:
    """Return the thresholds that first reach each hundredth of recall, highest first.

    Takes the counts of `of_histogram`, with at least one positive.
    """
    hits, misses = _at_or_above(positives)[::-1], _at_or_above(negatives)[::-1]
    wanted = np.arange(1, _CURVE_POINTS + 1) * hits[-1] / _CURVE_POINTS
    at = np.unique(np.searchsorted(hits, wanted))
    return {
        "recall": (hits[at] / hits[-1]).round(5).tolist(),
        "precision": (hits[at] / (hits[at] + misses[at])).round(5).tolist(),
    }


def _at_or_above(counts: np.ndarray) -> np.ndarray:
    return counts[::-1].cumsum()[::-1]


def of_scores(negatives: np.ndarray, positives: np.ndarray) -> Metrics:
    """Return the exact AP and AUC of scores that fit in memory."""
    distinct, place = np.unique(np.concatenate([negatives, positives]), return_inverse=True)
    parts = np.split(place, [len(negatives)])
    return of_histogram(*(np.bincount(part, minlength=len(distinct)) for part in parts))


def reciprocal_ranks(positive: np.ndarray, negative: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Rank each positive among the negatives whose `owner` it is; NaN if it has none."""
    ahead = (negative > positive[owner]) + (negative == positive[owner]) / 2
    rank = 1 + np.bincount(owner, ahead, minlength=len(positive))
    return np.where(np.bincount(owner, minlength=len(positive)), 1 / rank, np.nan)
