"""The histories of appended events. They follow from the stream, so each machine builds its own."""

import shutil
from pathlib import Path

import numpy as np
from numba import njit

from distgraph.store.history_builder import build_histories
from distgraph.store.index import Histories, TemporalIndex, degree, history_length, map_npy
from distgraph.store.location import Location, cache_folder, flush, locked
from distgraph.store.mapped_files import npy_files

_ARRAYS = ("offsets", "entries", "hub_payments")


def cached_tail(base: TemporalIndex, start: int, base_key: str, key: str) -> Histories:
    """Return the tail for the events from `start` on. The cache keeps one for each base."""
    folder = cache_folder(f"tail-{base_key}")
    with Location.of(folder).explaining_failure("index the appended events"), locked(folder):
        if not (folder / key).exists():
            for other in folder.iterdir():
                shutil.rmtree(other)  # whoever has it mapped keeps it
            (folder / "partial").mkdir()
            build_tail(base, start, folder / "partial")
            flush(*(folder / "partial").iterdir())
            (folder / "partial").rename(folder / key)
        return Histories(*(map_npy(folder / key, name) for name in _ARRAYS))


def build_tail(base: TemporalIndex, start: int, folder: Path) -> Histories:
    stream = base.src[start:], base.dst[start:], base.time[start:]
    tail = build_histories(*stream, base.node_count, npy_files(folder), folder)
    _continue_from(base.histories, start, base.time[start - 1], tail.entries)
    return tail


@njit(cache=True, nogil=True)
def _continue_from(base: Histories, start: int, last_time: int, entries: np.ndarray) -> None:
    """Count events and earlier entries from the stream's beginning, not the tail's."""
    for entry in entries:
        entry.link += 4 * start
        if entry.time > last_time:
            entry.neighbour_history += degree(base, entry.neighbour)
        else:
            entry.neighbour_history += history_length(base, entry.neighbour, entry.time)
