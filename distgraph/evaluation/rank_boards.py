"""The scoreboards of one snapshot under ROLAND's protocols."""

import numpy as np

from distgraph.evaluation.boards import Scored, Total, contenders
from distgraph.evaluation.metrics import Metrics
from distgraph.sampling.candidates import POSITIVE


class SourceRankBoard:
    """Averages reciprocal ranks over sources.

    With `best_only`, a source's best edge ranks among its negatives, and ties count against it.
    Otherwise each edge ranks among all nodes, and takes the mean over the places that it ties for.
    """

    def __init__(self, split: str, best_only: bool) -> None:
        self._split, self._best_only = split, best_only
        keys = (split, "baseline") if split == "test" else (split,)
        self._sums = {key: np.zeros(3) for key in keys}  # of reciprocal ranks, sources and edges

    def add(self, scored: Scored) -> None:
        pairs = scored.pairs
        changes = (np.diff(pairs.event, prepend=-1) != 0) | (np.diff(pairs.src, prepend=-1) != 0)
        starts = np.flatnonzero(changes)
        if not len(starts):
            return
        edges = np.add.reduceat(pairs.slot == POSITIVE, starts, dtype=np.int64)
        rank = best_reciprocal_rank if self._best_only else mean_reciprocal_rank
        for key, scores in contenders(self._split, scored).items():
            of_sources = map(rank, np.split(scores, starts[1:]), edges, strict=True)
            self._sums[key] += sum(of_sources), len(starts), edges.sum()

    def summary(self, total: Total) -> dict[str, Metrics]:
        sums = {key: total(own) for key, own in self._sums.items()}
        return {
            key: {"mrr": float(reciprocal / sources), "events": int(edges)}
            for key, (reciprocal, sources, edges) in sums.items()
            if sources
        }


def best_reciprocal_rank(scores: np.ndarray, edges: int) -> float:
    """The first `edges` of one source's scores are its edges'."""
    return 1 / (1 + np.count_nonzero(scores[edges:] >= scores[:edges].max()))


def mean_reciprocal_rank(scores: np.ndarray, edges: int) -> float:
    order = np.sort(-scores)
    above, through = (np.searchsorted(order, -scores[:edges], side) for side in ("left", "right"))
    harmonic = np.append(0, 1 / np.arange(1, len(scores) + 1)).cumsum()
    return float(np.mean((harmonic[through] - harmonic[above]) / (through - above)))


class LossBoard:
    """The mean binary cross-entropy, which stops a snapshot's training."""

    def __init__(self) -> None:
        self._sums = np.zeros(2)

    def add(self, scored: Scored) -> None:
        against = np.where(scored.pairs.slot == POSITIVE, -scored.logits, scored.logits)
        self._sums += np.logaddexp(0, against, dtype=np.float64).sum(), len(against)

    def summary(self, total: Total) -> dict[str, Metrics]:
        loss, pairs = total(self._sums)
        return {"validation": {"loss": float(loss / max(1, pairs))}}
