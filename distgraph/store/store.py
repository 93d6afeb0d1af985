"""One generation of a store, opened for reading. Trainers import this, so it has no DuckDB."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from distgraph.errors import DistgraphError
from distgraph.store.generations import read_manifest
from distgraph.store.index import TemporalIndex
from distgraph.store.integrity import describe_file, difference, require_sound, sound_path
from distgraph.store.location import Location, absolute
from distgraph.store.manifest import ARRAY_TYPES, NODES, Manifest
from distgraph.store.mapped_files import map_joined
from distgraph.store.tail import cached_tail


@dataclass(frozen=True)
class Store:
    url: str
    manifest: Manifest

    @classmethod
    def open(cls, url: str | os.PathLike[str], generation: int | None = None) -> Self:
        """Open the latest generation, or the one given. Later appends do not change it."""
        return cls(absolute(url), read_manifest(Location.of(url), generation))

    @property
    def generation(self) -> int:
        return self.manifest.generation

    @cached_property
    def index(self) -> TemporalIndex:
        self.check()
        manifest = self.manifest
        arrays: dict[str, Any] = {name: self.array(name) for name in TemporalIndex.array_names()}
        index = TemporalIndex(**arrays)
        if manifest.indexed_events == index.event_count:
            return index
        root = Location.of(self.url)
        tail = cached_tail(index, manifest.indexed_events, root, manifest.fingerprint)
        return replace(index, tail=tail)

    @cached_property
    def labels(self) -> np.ndarray | None:
        """int32 [E]: the sender's class at each event, as in `manifest.classes`; -1 blank."""
        return None if self.manifest.classes is None else self.array("labels")

    @cached_property
    def node_features(self) -> np.ndarray:
        """float32 [N, V]: sign(x) * log(1 + |x|), or one-hot for a category; NaN unknown."""
        if self.manifest.node_table is None:
            return np.empty((self.manifest.data.nodes, 0), np.float32)
        return self.array("node_features")

    @cached_property
    def listed_negatives(self) -> tuple[np.ndarray, np.ndarray]:
        """A benchmark's negative destinations by event: int64 offsets [E+1], and int32 nodes."""
        return self.array("negative_offsets"), self.array("negatives")

    def unchanged_since(self, generation: int) -> int:
        """Count the first events that have kept their numbers since an earlier generation."""
        starts = [source.earliest_time for source in self.manifest.sources[generation:]]
        if not starts:
            return self.manifest.data.events
        # No append displaces more than the first of those that reach back furthest.
        furthest = generation + 1 + starts.index(min(starts))
        return Store.open(self.url, furthest).manifest.kept_events

    def format_time(self, time: int) -> str:
        return self.manifest.time.format(time)

    def account_ids(self, nodes: ArrayLike) -> list[str]:
        """Return the user's id of each node, reading only the row groups that hold them."""
        nodes = np.asarray(nodes, np.int64).ravel()
        if ((nodes < 0) | (nodes >= self.manifest.data.nodes)).any():
            raise IndexError(f"the store's nodes are 0 to {self.manifest.data.nodes - 1}")
        ids, order, start = np.empty(len(nodes), object), np.argsort(nodes), 0
        ascending = nodes[order]
        for path in self.paths(NODES):
            with pq.ParquetFile(path) as table:
                for group in range(table.num_row_groups):
                    stop = start + table.metadata.row_group(group).num_rows
                    wanted = order[slice(*np.searchsorted(ascending, (start, stop)))]
                    if len(wanted):
                        column = table.read_row_group(group, ["account_id"])["account_id"]
                        ids[wanted] = column.take(nodes[wanted] - start).to_pylist()
                    start = stop
        return ids.tolist()

    def array(self, name: str) -> np.ndarray:
        stored = self.manifest.arrays[name]
        pieces = [(self.path(file), start) for file, start in stored.pieces]
        with Location.of(self.url).explaining_failure("map its index"):
            return map_joined(pieces, ARRAY_TYPES[name], stored.shape)

    def path(self, name: str) -> Path:
        """Return a checked file of the store: in place, or from this machine's cache if remote."""
        return sound_path(Location.of(self.url) / name, self.manifest.files[name])

    def paths(self, table: str) -> list[Path]:
        """Return this generation's parts of a table, such as NODES, in order."""
        return [self.path(name) for name in self.manifest.parts(table)]

    def check(self, read_all: bool = False) -> None:
        """Name any file that differs from the manifest.

        Without `read_all`, a local file is trusted if it has not been written since it was last
        read here, and a remote one if it has its size. That one is checked when it is fetched.
        """
        root, files = Location.of(self.url), self.manifest.files
        if root.is_local and not read_all:
            for name in files:
                self.path(name)
            return
        with root.explaining_failure("check it"):
            sizes = {
                path: info["size"] for path, info in root.fs.find(root.path, detail=True).items()
            }
            for name, expected in files.items():
                file, found = root / name, None
                with suppress(FileNotFoundError):  # a web server lists no sizes
                    size = sizes.get(file.path) or file.fs.size(file.path)
                    found = expected.model_copy(update={"size": size})
                if found == expected and read_all:
                    found = describe_file(file)
                require_sound(file, difference(found, expected))

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process maps the index for itself: pickling it would copy the whole graph.
        return _reopen, (self.url, self.generation, self.manifest.fingerprint)


def _reopen(url: str, generation: int, fingerprint: str) -> Store:
    store = Store.open(url, generation)
    if store.manifest.fingerprint != fingerprint:
        raise DistgraphError(f"{Location.of(url)}: the store was replaced while it was in use.")
    return store
