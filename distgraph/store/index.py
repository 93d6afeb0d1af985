"""The memory-mapped temporal index: the event stream, and each node's history in time order.

Shapes: N nodes, E events, A numeric features, C categorical features, D distinct destinations.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit

# Bits of an entry's direction, as the list's node sees it. A self-transfer has both.
SENT, RECEIVED = 1, 2

# 32 bytes, so that a hop reads one cache line of one page.
ENTRY = np.dtype(
    [
        ("neighbour", np.int64),
        ("time", np.int64),
        ("link", np.int64),  # event * 4 + direction
        ("neighbour_history", np.int64),  # how many of the neighbour's entries are strictly earlier
    ],
    align=True,
)


class Histories(NamedTuple):
    """A CSR of both directions. Kernels read it only through the functions below."""

    offsets: np.ndarray  # int64 [N+1]
    entries: np.ndarray  # ENTRY, in event order within each node


@dataclass(frozen=True)
class TemporalIndex:
    """One `.npy` file per field, mapped read-only."""

    src: np.ndarray  # int64 [E]
    dst: np.ndarray  # int64 [E]
    time: np.ndarray  # int64 [E], ascending
    numbers: np.ndarray  # float32 [E, A]: sign(x) * log(1 + |x|), which holds any amount; NaN blank
    codes: np.ndarray  # int32 [E, C]: category codes from 0, -1 blank
    offsets: np.ndarray
    entries: np.ndarray
    destinations: np.ndarray  # int64 [D], in the order in which they first receive
    first_received: np.ndarray  # int64 [D]: that event

    @classmethod
    def file_names(cls) -> list[str]:
        return [f"{field.name}.npy" for field in fields(cls)]

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(*(np.asarray(np.load(folder / name, "r")) for name in cls.file_names()))

    @property
    def event_count(self) -> int:
        return len(self.time)

    @property
    def node_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def histories(self) -> Histories:
        return Histories(self.offsets, self.entries)


@njit(cache=True, nogil=True, inline="always")
def entry_at(histories: Histories, node: int, position: int) -> Any:
    """Return the node's entry number `position`, counted from its oldest."""
    return histories.entries[histories.offsets[node] + position]


@njit(cache=True, nogil=True, inline="always")
def degree(histories: Histories, node: int) -> int:
    return histories.offsets[node + 1] - histories.offsets[node]


@njit(cache=True, nogil=True, inline="always")
def event_of(link: Any) -> Any:
    return link >> 2


@njit(cache=True, nogil=True, inline="always")
def direction_of(link: Any) -> Any:
    return link & 3


@njit(cache=True, nogil=True)
def history_length(histories: Histories, node: int, time: int) -> int:
    """Count the node's entries strictly before `time`: an event must not see its own instant."""
    low, high = 0, degree(histories, node)
    while low < high:
        middle = (low + high) >> 1
        if entry_at(histories, node, middle).time < time:
            low = middle + 1
        else:
            high = middle
    return low
