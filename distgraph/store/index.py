"""The memory-mapped temporal index: the event stream, and each node's history in time order.

Shapes: N nodes, E events, A numeric features, C categorical features, D distinct destinations.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit

import distgraph.store.kernel_cache  # noqa: F401

# Bits of an entry's direction, as the list's node sees it. A self-transfer has both.
SENT, RECEIVED = 1, 2

# 32 bytes, so that a hop reads one cache line of one page.
ENTRY = np.dtype(
    [
        ("neighbour", np.int64),
        ("time", np.int64),
        ("link", np.int64),  # event * 4 + direction
        ("neighbour_history", np.int64),  # how many of the neighbour's entries are strictly earlier
    ]
)

# A node with more entries than this is a hub, whose list is too long to scan for one partner.
HUB_DEGREE = 128
PAYMENT = np.dtype([("src", np.int64), ("dst", np.int64), ("time", np.int64)])

# For kernels that allocate nothing. Numba would otherwise count references to each array at each
# call, which made reading a store with a tail ten times slower.
lookup = njit(cache=True, nogil=True, forceinline=True, _nrt=False)


class Histories(NamedTuple):
    """A CSR of both directions. Kernels read it only through the functions below."""

    offsets: np.ndarray  # int64 [N+1]
    entries: np.ndarray  # ENTRY, in event order within each node
    hub_payments: np.ndarray = np.empty(0, PAYMENT)  # those between two hubs, sorted
    # The `Histories` of appended events, which continue each node's list. Numba compiles a kernel
    # apart for None, so a store without a tail does not pay for it.
    tail: Any = None


@dataclass(frozen=True)
class TemporalIndex:
    """Every array is contiguous, and mapped read-only."""

    src: np.ndarray  # int64 [E]
    dst: np.ndarray  # int64 [E]
    time: np.ndarray  # int64 [E], ascending
    numbers: np.ndarray  # float32 [E, A]: sign(x) * log(1 + |x|), which holds any amount; NaN blank
    codes: np.ndarray  # int32 [E, C]: category codes from 0, -1 blank
    destinations: np.ndarray  # int64 [D], in the order in which they first receive
    first_received: np.ndarray  # int64 [D]: that event
    offsets: np.ndarray  # this and the rest as in `Histories`
    entries: np.ndarray
    hub_payments: np.ndarray
    tail: Histories | None = None

    @classmethod
    def array_names(cls) -> list[str]:
        return [field.name for field in fields(cls) if field.name != "tail"]

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Map the files of `build_index`."""
        return cls(**{name: map_npy(folder, name) for name in cls.array_names()})

    @property
    def event_count(self) -> int:
        return len(self.time)

    @property
    def node_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def histories(self) -> Histories:
        return Histories(self.offsets, self.entries, self.hub_payments, self.tail)


def map_npy(folder: Path, name: str) -> Any:
    return np.asarray(np.load(folder / f"{name}.npy", "r"))


@njit(cache=True, nogil=True, inline="always")
def entry_at(histories: Histories, node: int, position: int) -> Any:
    """Return the node's entry number `position`, counted from its oldest."""
    return _entry(histories.offsets, histories.entries, histories.tail, node, position)


@njit(cache=True, nogil=True, inline="always")
def degree(histories: Histories, node: int) -> int:
    return _span(histories.offsets, node) + _tail_degree(histories.tail, node)


@njit(cache=True, nogil=True, inline="always")
def entries_before_node(histories: Histories, node: int) -> int:
    """Where the node's part starts in a table that has a value for each entry, node by node."""
    return histories.offsets[node] + _tail_offset(histories.tail, node)


@njit(cache=True, nogil=True, inline="always")
def _span(offsets: np.ndarray, node: int) -> int:
    return offsets[node + 1] - offsets[node]


@lookup
def _entry(offsets: np.ndarray, entries: np.ndarray, tail: Any, node: int, position: int) -> Any:
    if tail is None:  # unsigned, which spares the checks for an index that counts from the end
        return entries[np.uint64(offsets[np.uint64(node)] + position)]
    beyond = position - _span(offsets, node)
    if beyond < 0:
        return entries[offsets[node] + position]
    return tail.entries[tail.offsets[node] + beyond]


@lookup
def _tail_degree(tail: Any, node: int) -> int:
    return 0 if tail is None else _span(tail.offsets, node)


@lookup
def _tail_offset(tail: Any, node: int) -> int:
    return 0 if tail is None else tail.offsets[node]


@njit(cache=True, nogil=True, inline="always")
def event_of(link: Any) -> Any:
    return link >> 2


@njit(cache=True, nogil=True, inline="always")
def direction_of(link: Any) -> Any:
    return link & 3


@lookup
def history_length(histories: Histories, node: int, time: int) -> int:
    """Count the node's entries strictly before `time`: an event must not see its own instant."""
    return history_length_within(histories, node, time, 0, degree(histories, node))


@lookup
def history_length_within(histories: Histories, node: int, time: int, low: int, high: int) -> int:
    """The same, if it is known to be from `low` to `high`."""
    while low < high:
        middle = (low + high) >> 1
        if entry_at(histories, node, middle).time < time:
            low = middle + 1
        else:
            high = middle
    return low
