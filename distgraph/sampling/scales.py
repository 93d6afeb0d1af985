"""Scalers, vocabularies and time scales, fitted on training events alone."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numba import njit
from pydantic import BaseModel

from distgraph.store.index import TemporalIndex
from distgraph.store.manifest import Manifest

VALUES_PER_CATEGORY = 64
FEWEST_PER_CURRENCY = 20  # with fewer training amounts, a currency is scaled like all together
_VALUES_PER_BLOCK = 1 << 22
_SQUARES = 2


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
    currency: int | None = None  # the category within whose values the numbers are scaled
    by_currency: dict[int, Scaler] = {}  # by the store's code; any other takes `numbers`
    node_columns: list[int] = []  # the store's columns that `node_features` describes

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

    def with_node_columns(self, count: int) -> Self:
        """Take all the store's columns. Those that were not fitted stay unscaled."""
        mean, deviation = np.zeros(count), np.ones(count)
        mean[self.node_columns] = self.node_features.mean
        deviation[self.node_columns] = self.node_features.deviation
        scaler = Scaler(mean=mean.tolist(), deviation=deviation.tolist())
        return self.model_copy(update={"node_features": scaler, "node_columns": [*range(count)]})


def fit_scales(
    stream: TemporalIndex,
    train_end: int,
    node_features: np.ndarray,
    seconds_per_tick: float,
    currency: int | None = None,
) -> Scales:
    """Fit on the events before `train_end` and on their nodes, a block at a time."""
    time = stream.time[:train_end]
    span = max(1, int(time[-1] - time[0]))
    shortest = span
    for block in _blocks(time):
        gaps = np.diff(time[max(0, block.start - 1) : block.stop])
        shortest = int(gaps.min(initial=shortest, where=gaps > 0))

    trained_on = training_nodes(stream, train_end)
    numbers, codes = stream.numbers[:train_end], stream.codes[:train_end]
    overall = _moments(numbers)[0]
    of_nodes = _moments(node_features, trained_on)[1]
    # A category value that no training account has must not become an input.
    node_columns = np.flatnonzero(of_nodes[_SQUARES])
    return Scales(
        numbers=_scaler(overall),
        currency=currency,
        by_currency={} if currency is None else _by_currency(numbers, codes[:, currency], overall),
        node_features=_scaler(of_nodes[:, node_columns]),
        node_columns=node_columns.tolist(),
        vocabularies=[_commonest(category) for category in codes.T],
        seconds_per_tick=seconds_per_tick,
        shortest_age=shortest * seconds_per_tick,
        longest_age=span * seconds_per_tick,
        mean_gap=span * seconds_per_tick * np.count_nonzero(trained_on) / (2 * train_end),
    )


def currency_of(manifest: Manifest) -> int | None:
    """Return the category that `fit_scales` takes as the currency, if the store has one."""
    name = manifest.sources[0].settled.get("currency")
    return None if name is None else manifest.categories.index(name)


def training_nodes(stream: TemporalIndex, train_end: int) -> np.ndarray:
    """Return bool [N]: whether each node has an event before `train_end`."""
    seen = np.zeros(stream.node_count, bool)
    for block in _blocks(stream.time[:train_end]):
        seen[stream.src[block]] = seen[stream.dst[block]] = True
    return seen


def _blocks(rows: np.ndarray) -> Iterator[slice]:
    size = max(1, _VALUES_PER_BLOCK // max(1, rows[:1].size))
    return (slice(start, min(start + size, len(rows))) for start in range(0, len(rows), size))


def _moments(values: np.ndarray, group: np.ndarray | None = None, groups: int = 2) -> np.ndarray:
    """Return float64 [groups, 3, A]: each column's count, sum and squares. Group -1 is none."""
    moments = np.zeros((groups, 3, values.shape[1]))
    for block in _blocks(values):
        own = np.zeros(len(values[block]), np.int32) if group is None else group[block]
        _add_moments(moments, values[block], own.astype(np.int32))
    return moments


@njit(cache=True, nogil=True)
def _add_moments(moments: np.ndarray, values: np.ndarray, group: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = np.float64(values[row, column])
            if group[row] >= 0 and not np.isnan(value):
                moments[group[row], 0, column] += 1
                moments[group[row], 1, column] += value
                moments[group[row], _SQUARES, column] += value * value


def _scaler(moments: np.ndarray) -> Scaler:
    count, total, squares = moments
    mean = total / count.clip(1)
    deviation = np.sqrt((squares / count.clip(1) - mean**2).clip(0))
    return Scaler(mean=mean.tolist(), deviation=np.where(deviation > 1e-5, deviation, 1).tolist())


def _by_currency(
    numbers: np.ndarray, currency: np.ndarray, overall: np.ndarray
) -> dict[int, Scaler]:
    moments = _moments(numbers, currency, int(currency.max()) + 1)
    is_enough = moments[:, :1] >= FEWEST_PER_CURRENCY
    moments = np.where(is_enough, moments, overall)
    return {int(code): _scaler(moments[code]) for code in np.flatnonzero(is_enough.any((1, 2)))}


def _commonest(codes: np.ndarray) -> list[int]:
    counts = np.zeros(codes.max() + 1, np.int64)
    for block in _blocks(codes):
        counts += np.bincount(codes[block] + 1, minlength=len(counts) + 1)[1:]
    order = np.argsort(-counts, kind="stable")[:VALUES_PER_CATEGORY]
    return sorted(order[counts[order] > 0].tolist())
