"""A plan: all of one trainer's share of a step that does not depend on the weights.

Samplers fill it with NumPy arrays, and the trainer reads the same fields as tensors.

Shapes: P pairs, Q queries (distinct node and time), U rows read, W rows written, K neighbours or
walks, M hops, L = M + 1 positions, m events in a message, A numbers, C categories, V node features.
Ages are in seconds, or in the store's own unit where times are a counter; 0 means none.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from distgraph.sampling.candidates import Candidates


class Edges[Array](NamedTuple):
    """Events as one of their nodes sees them, in any leading shape. Padding is all zeros."""

    real: Array  # bool [...]
    age: Array  # float32 [...]
    values: Array  # float32 [..., 2 + A]: sent, received, scaled numbers
    categories: Array  # int16 [..., C]: a one-hot column from 1, or 0 if blank or not in training


class Walks[Array](NamedTuple):
    """Anonymous walks from both nodes of each pair. Pairs share the walks of their roots."""

    ends: Array  # int32 [P, 2]: into the roots
    hops: Edges[Array]  # [roots, K, M]
    node_features: Array  # float32 [roots, K, L, V]
    counts: Array  # uint8 [P, 2, K, L, 2, L]: see `position_counts`


class SlotWalks[Array](NamedTuple):
    """The walks of each slot of some `Edges`. Slots with the same pair and time share them."""

    pair: Array  # int32 [...]: into the walks' pairs, from 1; 0 in padding
    walks: Walks[Array]


class Statistics[Array](NamedTuple):
    counts: Array  # float32 [n, counts]: log(1 + count)
    ages: Array  # float32 [n, ages]


class Messages[Array](NamedTuple):
    """The events of one memory update a node, newest first."""

    edges: Edges[Array]  # [n, m]; ages run from the node's previous update
    walks: SlotWalks[Array] | None


class Neighbours[Array](NamedTuple):
    """One hop of latest neighbours: n is Q at the first hop, and K times more at each next."""

    row: Array  # int32 [n, K]: into the `current` rows
    edges: Edges[Array]  # [n, K]
    walks: SlotWalks[Array] | None


class Queries[Array](NamedTuple):
    """The nodes to embed."""

    row: Array  # int32 [Q]: into the `current` rows
    pending_row: Array | None  # int32 [Q], in training: into the `pending` rows from 1; 0 has none
    idle: Array  # float32 [Q]: age of the node's latest event
    statistics: Statistics[Array] | None
    neighbours: list[Neighbours[Array]]  # one a hop


class Pairs[Array](NamedTuple):
    """The pairs to score."""

    ends: Array  # int32 [P, 2]: source and destination, into the queries
    label: Array  # float32 [P]
    banked: Array | None  # bool [P]: EdgeBank's answer, in evaluation
    statistics: Statistics[Array] | None
    walks: Walks[Array] | None
    weight: Array | None = None  # float32 [P]: in the loss, where the plan may be padded


class Writes[Array](NamedTuple):
    """One new row for each node whose last event of the step fell to this trainer."""

    pair: Array  # int32 [W]: that event, into the pairs
    ends: Array  # int32 [W, 2]: the node and the event's other node, into the queries
    peers: Array  # int32 [W, m]: the other node of each of the message's events, as `current` rows
    messages: Messages[Array]


class Route[Array](NamedTuple):
    """One trainer's part in one all-to-all, known in advance so that no sizes are exchanged."""

    rows: Array  # int64: those of its own rows that are read or written, grouped by who does
    served: list[int]  # how many of them each trainer reads or writes
    wanted: list[int]  # how many rows it reads from, or writes to, each owner


class Exchange[Array](NamedTuple):
    time: int  # of the step's first event: rows are read as they stood before it
    reads: dict[str, Route[Array]]  # by row field: `current`, and in training `pending`
    write: Route[Array] | None = None
    write_times: Array | None = None  # int64: the latest event of each of `write.rows`


class Plan[Array](NamedTuple):
    scored: bool  # if not, the step only advances memory
    candidates: Candidates  # the pairs by node and event; they stay on the host
    pairs: Pairs[Array]
    queries: Queries[Array]
    node_features: Array  # float32 [U, V]: of the `current` rows
    pending: Messages[Array] | None  # in training: the message behind each `pending` row
    writes: Writes[Array]
    exchange: Exchange[Array]
    step_events: int  # over all trainers
    step_pairs: int


def with_arrays(part: Any, convert: Callable[[np.ndarray], Any]) -> Any:
    """Rebuild a plan of either kind, or a part of one, with each array converted, in order."""
    if isinstance(part, np.ndarray):
        return convert(part)
    if isinstance(part, Candidates):
        return part
    if isinstance(part, tuple):
        return type(part)(*[with_arrays(field, convert) for field in part])
    if isinstance(part, list):
        return [with_arrays(item, convert) for item in part]
    if isinstance(part, dict):
        return {key: with_arrays(item, convert) for key, item in part.items()}
    return part


def arrays_of(part: Any) -> list[np.ndarray]:
    arrays: list[np.ndarray] = []
    with_arrays(part, arrays.append)
    return arrays
