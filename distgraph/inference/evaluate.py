"""Scores events that the weights never learnt from, one by one and by period."""

from functools import partial
from typing import Any

import numpy as np

from distgraph.evaluation.boards import PooledBoard, Scored, Total, contenders
from distgraph.evaluation.metrics import BINS, Metrics, bin_of, of_histogram
from distgraph.evaluation.programme import Exam
from distgraph.inference.columns import ROWS_PER_BATCH, ids_of, probability, times_of
from distgraph.inference.destination import Destination, Write
from distgraph.inference.oracle import Oracle
from distgraph.sampling.candidates import NEGATIVE, POSITIVE
from distgraph.sampling.course import ALL, Pass
from distgraph.sampling.scales import training_nodes

SOURCE = "evaluation"
_PERIOD_BINS = 4096


def evaluate(oracle: Oracle, first: int, starts: np.ndarray, out: Destination) -> Metrics:
    """Score the events from number `first` on. `starts` are the times at which periods start."""
    trained, engine = oracle.trained, oracle.engine
    steps = trained.timeline.steps
    begin = steps.holding(first)
    oracle.advance(begin)
    with out.opened(engine.group.leads) as write:
        board = partial(_Backtest, oracle, first, starts, write)
        part = Pass(ALL, steps.all[begin:], SOURCE)
        metrics: Metrics = engine.replay([Exam(part, board)], "Scoring")
    return metrics | {"periods": list(metrics["periods"].values())}


class _Backtest:
    """A board that pools all scores, tallies each period's, and writes each event's."""

    def __init__(self, oracle: Oracle, first: int, starts: np.ndarray, write: Write) -> None:
        self._store, self._group = oracle.trained.store, oracle.engine.group
        self._first, self._starts, self._write = first, starts, write
        index = self._store.index
        learnt = np.searchsorted(index.time, oracle.trained.version.weights.learnt_before)
        self._pooled = PooledBoard("test", training_nodes(index, int(learnt)))
        self._periods = np.zeros((len(starts), 2, 2, _PERIOD_BINS), np.int64)
        self._unwritten: list[np.ndarray] = []
        self._waiting = 0

    def add(self, scored: Scored) -> None:
        later = scored.pairs.event >= self._first
        pairs = scored.pairs.take(later)
        scored = scored._replace(pairs=pairs, logits=scored.logits[later])
        self._pooled.add(scored)

        positive, counted = pairs.slot == POSITIVE, pairs.slot <= NEGATIVE
        period = np.searchsorted(self._starts, self._store.index.time[pairs.event], "right") - 1
        for model, scores in enumerate(contenders("test", scored).values()):
            cell = (period, np.full_like(period, model), positive.astype(int), bin_of(scores))
            cell = (*cell[:3], cell[3] // (BINS // _PERIOD_BINS))
            np.add.at(self._periods, tuple(axis[counted] for axis in cell), 1)

        rows = np.zeros(positive.sum(), [("event", int), ("logit", float), ("rival", float)])
        rows["event"], rows["logit"] = pairs.event[positive], scored.logits[positive]
        negative, rows["rival"] = pairs.slot == NEGATIVE, np.nan
        rows["rival"][positive.cumsum()[negative] - 1] = scored.logits[negative]
        self._unwritten.append(self._group.gather(rows))
        self._waiting += len(self._unwritten[-1])
        if self._waiting >= ROWS_PER_BATCH:
            self._flush()

    def summary(self, total: Total) -> dict[str, Any]:
        self._flush()
        periods = {
            at: {"start": self._store.format_time(self._starts[at])}
            | of_histogram(*model)
            | {"baseline_ap": of_histogram(*baseline)["ap"]}
            for at, (model, baseline) in enumerate(total(self._periods))
        }
        return self._pooled.summary(total) | {"periods": periods}

    def _flush(self) -> None:
        if self._unwritten and self._group.leads:
            rows, index = np.concatenate(self._unwritten), self._store.index
            self._write(
                {
                    "src": ids_of(self._store, index.src[rows["event"]]),
                    "dst": ids_of(self._store, index.dst[rows["event"]]),
                    "time": times_of(self._store, index.time[rows["event"]]),
                    "score": probability(rows["logit"]),
                    "negative_score": probability(rows["rival"]),
                }
            )
        self._unwritten, self._waiting = [], 0
