"""The histories of appended events. They follow from the stream, so each machine builds its own."""

import shutil
from pathlib import Path

import numpy as np
from numba import njit
from pydantic import TypeAdapter

from distgraph.store.history_builder import build_histories
from distgraph.store.index import Histories, TemporalIndex, degree, history_length, map_npy
from distgraph.store.integrity import checksum_of_bytes, describe_file, fault_of
from distgraph.store.location import Location, cache_folder
from distgraph.store.locks import LOCK, locked
from distgraph.store.manifest import FORMAT_VERSION, StoredFile
from distgraph.store.mapped_files import npy_files

_ARRAYS = ("offsets", "entries", "hub_payments")
_LISTING = TypeAdapter(dict[str, StoredFile])


def tail_folder(store: Location) -> Path:
    return cache_folder(f"tail-{checksum_of_bytes(str(store).encode())}")


def cached_tail(base: TemporalIndex, start: int, store: Location, fingerprint: str) -> Histories:
    """Return the tail for the events from `start` on. The cache keeps one for each store."""
    folder = tail_folder(store)
    listing = folder / f"{FORMAT_VERSION}-{fingerprint}-{start}.json"
    with Location.of(folder).explaining_failure("index the appended events"), locked(folder):
        if not _is_sound(listing):
            for path in set(folder.iterdir()) - {folder / LOCK}:  # a mapped one lives on
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            _build_tail(base, start, folder)
            files = {path.name: describe_file(Location.of(path)) for path in folder.glob("*.npy")}
            listing.write_bytes(_LISTING.dump_json(files))
        return Histories(*(map_npy(folder, name) for name in _ARRAYS))


def _is_sound(listing: Path) -> bool:
    try:
        files = _LISTING.validate_json(listing.read_bytes())
    except FileNotFoundError, ValueError:
        return False
    return not any(fault_of(listing.parent / name, stored) for name, stored in files.items())


def _build_tail(base: TemporalIndex, start: int, folder: Path) -> None:
    stream = base.src[start:], base.dst[start:], base.time[start:]
    tail = build_histories(*stream, base.node_count, npy_files(folder), folder)
    _continue_from(base.histories, start, base.time[start - 1], tail.entries)


@njit(cache=True, nogil=True)
def _continue_from(base: Histories, start: int, last_time: int, entries: np.ndarray) -> None:
    """Count events and earlier entries from the stream's beginning, not the tail's."""
    for entry in entries:
        entry.link += 4 * start
        if entry.time > last_time:
            entry.neighbour_history += degree(base, entry.neighbour)
        else:
            entry.neighbour_history += history_length(base, entry.neighbour, entry.time)
