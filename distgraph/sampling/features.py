"""Gathers scaled edge and node features for whatever a kernel picked."""

import numpy as np
from numba import njit

from distgraph.sampling.neighbours import NO_LINK, Links
from distgraph.sampling.plan import Edges
from distgraph.sampling.prefetch import AHEAD, prefetch
from distgraph.sampling.scales import Scaler, Scales
from distgraph.store.index import RECEIVED, SENT, TemporalIndex, direction_of, event_of

_MOST_DEVIATIONS = 10.0  # so that one freak amount cannot swamp a state


class Features:
    def __init__(self, scales: Scales, node_features: np.ndarray) -> None:
        self._seconds_per_tick = np.float32(scales.seconds_per_tick)
        self._number_scalers = _scalers_by_code(scales)
        self._currency = -1 if scales.currency is None else scales.currency
        self._node_columns = np.array(scales.node_columns, np.int64)
        self._node_scaler = _as_array(scales.node_features)
        self._node_features = node_features
        self._columns = _one_hot_columns(scales.vocabularies)

    def seconds(self, ticks: np.ndarray) -> np.ndarray:
        return ticks.astype(np.float32) * self._seconds_per_tick

    def edges(self, index: TemporalIndex, links: Links, bare: bool = False) -> Edges[np.ndarray]:
        """`bare` leaves only age and direction."""
        scalers, columns = self._number_scalers, self._columns
        if bare:
            scalers, columns = scalers[:0], columns[:0]
        shape = links.link.shape
        values, categories = _gather_edges(
            links.link.ravel(), index.numbers, index.codes, scalers, self._currency, columns
        )
        return Edges(
            real=links.link != NO_LINK,
            age=self.seconds(links.age),
            values=values.reshape(*shape, 2 + len(scalers)),
            categories=categories.reshape(*shape, len(columns)),
        )

    def nodes(self, node: np.ndarray, bare: bool = False) -> np.ndarray:
        scaler = self._node_scaler[:0] if bare else self._node_scaler
        if not len(scaler):
            return np.empty((*node.shape, 0), np.float32)
        values = _gather_nodes(node.ravel(), self._node_features, self._node_columns, scaler)
        return values.reshape(*node.shape, len(scaler))


def _as_array(scaler: Scaler) -> np.ndarray:
    return np.column_stack([scaler.mean, scaler.deviation]).astype(np.float32)


def _scalers_by_code(scales: Scales) -> np.ndarray:
    """Return float32 [A, codes + 1, 2]. The last scaler is for any other currency, or none."""
    codes = range(max(scales.by_currency, default=-1) + 2)
    scalers = (scales.by_currency.get(code, scales.numbers) for code in codes)
    return np.stack(list(map(_as_array, scalers)), axis=1)


def _one_hot_columns(vocabularies: list[list[int]]) -> np.ndarray:
    """Return int16 [C, codes]: each code's one-hot column from 1, or 0."""
    codes = max((max(known, default=0) for known in vocabularies), default=0) + 1
    columns = np.zeros((len(vocabularies), codes), np.int16)
    first = 1
    for category, known in zip(columns, vocabularies, strict=True):
        category[known] = np.arange(first, first + len(known))
        first += len(known)
    return columns


@njit(cache=True, nogil=True, inline="always")
def _scaled(value: float, mean: float, deviation: float) -> float:
    """A blank becomes the training mean."""
    if np.isnan(value):
        return 0.0
    return min(max((value - mean) / deviation, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)


@njit(cache=True, nogil=True)
def _gather_edges(
    links: np.ndarray,
    numbers: np.ndarray,
    codes: np.ndarray,
    scalers: np.ndarray,
    currency: int,
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    values = np.zeros((len(links), 2 + len(scalers)), np.float32)
    categories = np.zeros((len(links), len(columns)), np.int16)
    for at, link in enumerate(links):
        if at + AHEAD < len(links):
            prefetch(numbers, event_of(links[at + AHEAD]))
            prefetch(codes, event_of(links[at + AHEAD]))
        if link == NO_LINK:
            continue
        event = event_of(link)
        values[at, 0] = direction_of(link) & SENT != 0
        values[at, 1] = direction_of(link) & RECEIVED != 0
        code = -1 if currency < 0 else min(codes[event, currency], scalers.shape[1] - 1)
        for number in range(len(scalers)):
            mean, deviation = scalers[number, code, 0], scalers[number, code, 1]
            values[at, 2 + number] = _scaled(numbers[event, number], mean, deviation)
        for category in range(len(columns)):
            if 0 <= codes[event, category] < columns.shape[1]:
                categories[at, category] = columns[category, codes[event, category]]
    return values, categories


@njit(cache=True, nogil=True)
def _gather_nodes(
    nodes: np.ndarray, features: np.ndarray, columns: np.ndarray, scaler: np.ndarray
) -> np.ndarray:
    values = np.zeros((len(nodes), len(scaler)), np.float32)
    for at, node in enumerate(nodes):
        if 0 <= node < len(features):  # neither padding nor a stranger
            for feature in range(len(scaler)):
                mean, deviation = scaler[feature, 0], scaler[feature, 1]
                values[at, feature] = _scaled(features[node, columns[feature]], mean, deviation)
    return values
