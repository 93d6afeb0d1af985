"""Builds the temporal index in streaming passes. Every large array is a mapped file."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit

from distgraph.store.history_builder import build_histories
from distgraph.store.index import TemporalIndex
from distgraph.store.mapped_files import Create, blocks, npy_files, scratch_files, scratch_folder


class EventBatch(NamedTuple):
    """Consecutive events of the time-sorted stream."""

    src: np.ndarray  # int64 [E]
    dst: np.ndarray  # int64 [E]
    time: np.ndarray  # int64 [E]
    numbers: np.ndarray  # [E, A]: raw float64 on the way in, then as in `TemporalIndex`
    codes: np.ndarray  # int32 [E, C]: -1 blank


def build_index(
    folder: Path,
    batches: Iterable[EventBatch],
    *,
    events: int,
    nodes: int,
    numbers: int = 0,
    categories: int = 0,
) -> None:
    """Write an index that belongs to no store into a local folder, for `TemporalIndex.open`."""
    folder.mkdir(parents=True, exist_ok=True)
    stream = create_stream(npy_files(folder), events, numbers, categories)
    fill_stream(stream, batches)
    _index_stream(stream, nodes, folder)


def subset(index: TemporalIndex, kept: np.ndarray | None) -> TemporalIndex:
    """Index only the kept events (bool [E]; None keeps all). Nodes keep their numbers."""
    if kept is None:
        return index
    with scratch_folder("index the protocol's events") as folder:
        widths = index.numbers.shape[1], index.codes.shape[1]
        stream, start = create_stream(npy_files(folder), int(kept.sum()), *widths), 0
        for block in blocks(index.event_count):
            event = block.start + np.flatnonzero(kept[block])
            for field, column in stream._asdict().items():
                column[start : start + len(event)] = getattr(index, field)[event]
            start += len(event)
        _index_stream(stream, index.node_count, folder)
        return TemporalIndex.open(folder)


def create_stream(create: Create, events: int, numbers: int, categories: int) -> EventBatch:
    return EventBatch(
        create("src", np.int64, (events,)),
        create("dst", np.int64, (events,)),
        create("time", np.int64, (events,)),
        create("numbers", np.float32, (events, numbers)),
        create("codes", np.int32, (events, categories)),
    )


def fill_stream(stream: EventBatch, batches: Iterable[EventBatch]) -> None:
    start = 0
    for batch in batches:
        batch = batch._replace(numbers=np.sign(batch.numbers) * np.log1p(np.abs(batch.numbers)))
        for column, values in zip(stream, batch, strict=True):
            column[start : start + len(values)] = values
        start += len(batch.time)
    if start != len(stream.time):
        raise ValueError(f"expected {len(stream.time)} events, but the batches held {start}")


def list_destinations(
    dst: np.ndarray, start: int, known: np.ndarray, nodes: int, create: Create, scratch: Path
) -> None:
    """Create the rows of `destinations` and `first_received` for the events from `start` on.

    `known` are the destinations of the events before.
    """
    has_received = scratch_files(scratch)("has_received", bool, (nodes,))
    is_first = scratch_files(scratch)("is_first", bool, (len(dst) - start,))
    for block in blocks(len(known)):
        has_received[known[block]] = True
    _mark_firsts(dst[start:], has_received, is_first)
    shape, listed = (int(np.count_nonzero(is_first)),), 0
    destinations = create("destinations", np.int64, shape)
    first_received = create("first_received", np.int64, shape)
    for block in blocks(len(is_first)):
        event = start + block.start + np.flatnonzero(is_first[block])
        destinations[listed : listed + len(event)] = dst[event]
        first_received[listed : listed + len(event)] = event
        listed += len(event)


@njit(cache=True, nogil=True)
def _mark_firsts(dst: np.ndarray, has_received: np.ndarray, is_first: np.ndarray) -> None:
    for event, node in enumerate(dst):
        if not has_received[node]:
            has_received[node] = is_first[event] = True


def _index_stream(stream: EventBatch, nodes: int, folder: Path) -> None:
    list_destinations(stream.dst, 0, stream.dst[:0], nodes, npy_files(folder), folder)
    build_histories(stream.src, stream.dst, stream.time, nodes, npy_files(folder), folder)
