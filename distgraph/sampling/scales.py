"""Scalers, vocabularies and time scales, fitted on training events alone."""

from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel

from distgraph.store.index import TemporalIndex

VALUES_PER_CATEGORY = 64
_VALUES_PER_BLOCK = 1 << 22


class Scaler(BaseModel, frozen=True):
    mean: list[float]
    deviation: list[float]


class Scales(BaseModel, frozen=True):
    numbers: Scaler
    node_features: Scaler
    vocabularies: list[list[int]]  # for each category, the store's codes that get a one-hot column
    seconds_per_tick: float
    shortest_age: float  # in seconds, as are the rest
    longest_age: float
    mean_gap: float  # between two events of one node

    @property
    def one_hot_width(self) -> int:
        return sum(map(len, self.vocabularies))

    @property
    def edge_width(self) -> int:
        """Sent, received, numbers and one-hot categories."""
        return 2 + len(self.numbers.mean) + self.one_hot_width

    @property
    def node_width(self) -> int:
        return len(self.node_features.mean)


def fit_scales(
    stream: TemporalIndex, train_end: int, node_features: np.ndarray, seconds_per_tick: float
) -> Scales:
    """Fit on the events before `train_end` and on their nodes, a block at a time."""
    time = stream.time[:train_end]
    span = max(1, int(time[-1] - time[0]))
    shortest = span
    for block in _blocks(time):
        gaps = np.diff(time[max(0, block.start - 1) : block.stop])
        shortest = int(gaps.min(initial=shortest, where=gaps > 0))

    trained_on = training_nodes(stream, train_end)
    return Scales(
        numbers=_fit_scaler(stream.numbers[:train_end]),
        node_features=_fit_scaler(node_features, trained_on),
        vocabularies=[_commonest(codes) for codes in stream.codes[:train_end].T],
        seconds_per_tick=seconds_per_tick,
        shortest_age=shortest * seconds_per_tick,
        longest_age=span * seconds_per_tick,
        mean_gap=span * seconds_per_tick * np.count_nonzero(trained_on) / (2 * train_end),
    )


def training_nodes(stream: TemporalIndex, train_end: int) -> np.ndarray:
    """Return bool [N]: whether each node has an event before `train_end`."""
    seen = np.zeros(stream.node_count, bool)
    for block in _blocks(stream.time[:train_end]):
        seen[stream.src[block]] = seen[stream.dst[block]] = True
    return seen


def _blocks(rows: np.ndarray) -> Iterator[slice]:
    size = max(1, _VALUES_PER_BLOCK // max(1, rows[:1].size))
    return (slice(start, min(start + size, len(rows))) for start in range(0, len(rows), size))


def _fit_scaler(values: np.ndarray, rows: np.ndarray | None = None) -> Scaler:
    count, total, squares = np.zeros((3, values.shape[1]))
    for block in _blocks(values):
        taken = (values[block] if rows is None else values[block][rows[block]]).astype(np.float64)
        count += np.isfinite(taken).sum(axis=0)
        total += np.nansum(taken, axis=0)
        squares += np.nansum(taken**2, axis=0)
    mean = total / count.clip(1)
    deviation = np.sqrt((squares / count.clip(1) - mean**2).clip(0))
    return Scaler(mean=mean.tolist(), deviation=np.where(deviation > 1e-5, deviation, 1).tolist())


def _commonest(codes: np.ndarray) -> list[int]:
    counts = np.zeros(codes.max() + 1, np.int64)
    for block in _blocks(codes):
        counts += np.bincount(codes[block] + 1, minlength=len(counts) + 1)[1:]
    order = np.argsort(-counts, kind="stable")[:VALUES_PER_CATEGORY]
    return sorted(order[counts[order] > 0].tolist())
