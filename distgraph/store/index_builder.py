"""Writes the temporal index in two streaming passes. Every large array is a mapped file."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import DTypeLike

from distgraph.errors import DistgraphError
from distgraph.progress import SILENT, Progress
from distgraph.store.index import ENTRY, RECEIVED, SENT, Histories, TemporalIndex

_EVENTS_PER_BLOCK = 1 << 20

_CURSOR = np.dtype(
    [
        ("length", np.int64),  # entries written so far
        ("time", np.int64),  # of the latest of them
        ("earlier", np.int64),  # how many of them are strictly before that time
        ("first_received", np.int64),  # event + 1, or 0 if the node never receives
    ],
    align=True,
)


class EventBatch(NamedTuple):
    """Consecutive events of the time-sorted stream."""

    src: np.ndarray  # int64 [E]
    dst: np.ndarray  # int64 [E]
    time: np.ndarray  # int64 [E]
    numbers: np.ndarray  # float64 [E, A]: raw values, NaN blank
    codes: np.ndarray  # int32 [E, C]: -1 blank


def build_index(
    folder: Path,
    batches: Iterable[EventBatch],
    *,
    events: int,
    nodes: int,
    numbers: int = 0,
    categories: int = 0,
    progress: Progress = SILENT,
) -> None:
    """Write the files of `TemporalIndex` into a local folder."""
    folder.mkdir(parents=True, exist_ok=True)
    event_bytes = 24 + 4 * (numbers + categories) + 2 * ENTRY.itemsize
    _require_space(folder, events * event_bytes + nodes * (24 + _CURSOR.itemsize))

    def create(name: str, dtype: DTypeLike, *shape: int) -> np.ndarray:
        return np.asarray(np.lib.format.open_memmap(folder / f"{name}.npy", "w+", dtype, shape))

    stream = EventBatch(
        create("src", np.int64, events),
        create("dst", np.int64, events),
        create("time", np.int64, events),
        create("numbers", np.float32, events, numbers),
        create("codes", np.int32, events, categories),
    )
    offsets = create("offsets", np.int64, nodes + 1)
    with tempfile.TemporaryFile(dir=folder) as scratch:
        cursors = np.asarray(np.memmap(scratch, _CURSOR, "w+", shape=(nodes,)))

    progress.advance("Indexing", 0, events)
    start = destination_count = 0
    for batch in batches:
        stop = start + len(batch.time)
        batch = batch._replace(numbers=np.sign(batch.numbers) * np.log1p(np.abs(batch.numbers)))
        for column, values in zip(stream, batch, strict=True):
            column[start:stop] = values
        destination_count += _count_entries(stream.src, stream.dst, start, stop, offsets, cursors)
        start = stop
        progress.advance("Indexing", stop // 2, events)
    if start != events:
        raise ValueError(f"expected {events} events, but the batches held {start}")
    np.cumsum(offsets, out=offsets)

    histories = Histories(offsets, create("entries", ENTRY, int(offsets[-1])))
    destinations = create("destinations", np.int64, destination_count)
    first_received = create("first_received", np.int64, destination_count)
    listed = 0
    for start in range(0, events, _EVENTS_PER_BLOCK):
        stop = min(start + _EVENTS_PER_BLOCK, events)
        _fill_entries(stream.src, stream.dst, stream.time, start, stop, histories, cursors)
        block = np.arange(start, stop)
        firsts = block[cursors["first_received"][stream.dst[start:stop]] == block + 1]
        destinations[listed : listed + len(firsts)] = stream.dst[firsts]
        first_received[listed : listed + len(firsts)] = firsts
        listed += len(firsts)
        progress.advance("Indexing", (events + stop) // 2, events)


def subset(index: TemporalIndex, kept: np.ndarray | None) -> TemporalIndex:
    """Index only the kept events (bool [E]; None keeps all). Nodes keep their numbers."""
    if kept is None:
        return index

    def batches() -> Iterator[EventBatch]:
        for start in range(0, index.event_count, _EVENTS_PER_BLOCK):
            event = start + np.flatnonzero(kept[start : start + _EVENTS_PER_BLOCK])
            logs = index.numbers[event].astype(np.float64)
            raw = np.sign(logs) * np.expm1(np.abs(logs))
            yield EventBatch(
                index.src[event], index.dst[event], index.time[event], raw, index.codes[event]
            )

    # The files live on while they are mapped, and no copy of the user's data stays behind.
    with tempfile.TemporaryDirectory() as folder:
        build_index(
            Path(folder),
            batches(),
            events=int(kept.sum()),
            nodes=index.node_count,
            numbers=index.numbers.shape[1],
            categories=index.codes.shape[1],
        )
        return TemporalIndex.open(Path(folder))


def _require_space(folder: Path, needed: int) -> None:
    # Writing to a mapped file on a full disk kills the process, with no error to catch.
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise DistgraphError(
            f"{folder}: the index needs {needed / 1e9:.1f} GB and the disk has {free / 1e9:.1f} GB "
            "free. Free some space, or put the store on a larger disk."
        )


@njit(cache=True, nogil=True)
def _count_entries(
    src: np.ndarray,
    dst: np.ndarray,
    start: int,
    stop: int,
    counts: np.ndarray,
    cursors: np.ndarray,
) -> int:
    """Add each node's entries to `counts[node + 1]`. Return how many nodes first receive here."""
    new_destinations = 0
    for event in range(start, stop):
        counts[src[event] + 1] += 1
        if dst[event] != src[event]:
            counts[dst[event] + 1] += 1
        cursor = cursors[dst[event]]
        if cursor.first_received == 0:
            cursor.first_received = event + 1
            new_destinations += 1
    return new_destinations


@njit(cache=True, nogil=True)
def _fill_entries(
    src: np.ndarray,
    dst: np.ndarray,
    time: np.ndarray,
    start: int,
    stop: int,
    histories: Histories,
    cursors: np.ndarray,
) -> None:
    """Append each event to both of its nodes' lists, and a self-transfer once."""
    for event in range(start, stop):
        sender, recipient = src[event], dst[event]
        for node in (sender, recipient):
            cursor = cursors[node]
            if cursor.time != time[event]:
                cursor.time, cursor.earlier = time[event], cursor.length
        for node, neighbour in ((sender, recipient), (recipient, sender)):
            entry = histories.entries[histories.offsets[node] + cursors[node].length]
            entry.neighbour = neighbour
            entry.time = time[event]
            entry.link = event * 4 + SENT * (node == sender) + RECEIVED * (node == recipient)
            entry.neighbour_history = cursors[neighbour].earlier
            cursors[node].length += 1
            if sender == recipient:
                break
