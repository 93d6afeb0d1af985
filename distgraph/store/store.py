"""A finished store, opened for reading. Trainers and samplers import this, so it has no DuckDB."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from distgraph.errors import DistgraphError
from distgraph.store.index import TemporalIndex
from distgraph.store.location import Location, cache_folder, locked
from distgraph.store.manifest import (
    EVENT_LABELS,
    FORMAT_VERSION,
    INDEX,
    MANIFEST,
    NEGATIVE_OFFSETS,
    NEGATIVES,
    NODE_FEATURES,
    NODES,
    Manifest,
)


@dataclass(frozen=True)
class Store:
    url: str  # absolute if local, so that it holds in any working directory
    manifest: Manifest

    @classmethod
    def open(cls, url: str | os.PathLike[str]) -> Self:
        root = Location.of(url)
        return cls(root.path if root.is_local else os.fspath(url), _read_manifest(root))

    @cached_property
    def index(self) -> TemporalIndex:
        return TemporalIndex.open(self._index_folder)

    @cached_property
    def labels(self) -> np.ndarray | None:
        """int32 [E]: the sender's class at each event, as in `manifest.classes`; -1 blank."""
        return None if self.manifest.classes is None else self._array(EVENT_LABELS)

    @cached_property
    def node_features(self) -> np.ndarray:
        """float32 [N, V]: sign(x) * log(1 + |x|), or one-hot for a category; NaN unknown."""
        if self.manifest.node_table is None:
            return np.empty((self.manifest.data.nodes, 0), np.float32)
        return self._array(NODE_FEATURES)

    @cached_property
    def listed_negatives(self) -> tuple[np.ndarray, np.ndarray]:
        """A benchmark's negative destinations by event: int64 offsets [E+1], and int32 nodes."""
        return self._array(NEGATIVE_OFFSETS), self._array(NEGATIVES)

    def format_time(self, time: int) -> str:
        return self.manifest.time.format(time)

    def account_ids(self, nodes: ArrayLike) -> list[str]:
        """Return the user's id of each node, reading only the row groups that hold them."""
        nodes = np.asarray(nodes, np.int64).ravel()
        if ((nodes < 0) | (nodes >= self.manifest.data.nodes)).any():
            raise IndexError(f"the store's nodes are 0 to {self.manifest.data.nodes - 1}")
        ids = np.empty(len(nodes), object)
        location = self._checked(NODES)
        with location.fs.open(location.path) as stream:
            table = pq.ParquetFile(stream)
            sizes = [table.metadata.row_group(i).num_rows for i in range(table.num_row_groups)]
            starts = np.cumsum([0, *sizes])
            groups = np.searchsorted(starts, nodes, side="right") - 1
            for group in np.unique(groups):
                wanted = groups == group
                column = table.read_row_group(group, ["account_id"])["account_id"]
                ids[wanted] = column.take(nodes[wanted] - starts[group]).to_pylist()
        return ids.tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process maps the index for itself: pickling it would copy the whole graph.
        return type(self), (self.url, self.manifest)

    def _checked(self, name: str) -> Location:
        file = Location.of(self.url) / name
        if not file.fs.isfile(file.path) or file.fs.size(file.path) != self.manifest.files[name]:
            raise DistgraphError(
                f"{file}: missing, or not of the size that the manifest records. "
                "Copy the store again, or ingest into a new one."
            )
        return file

    def _array(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self._index_folder / Path(name).name, "r"))

    @cached_property
    def _index_folder(self) -> Path:
        """Arrays are mapped in place, or from this machine's cache if the store is remote."""
        root = Location.of(self.url)
        names = [name for name in self.manifest.files if name.startswith(f"{INDEX}/")]
        if not root.is_local:
            return self._cached(names)
        for name in names:
            self._checked(name)
        return Path(root.path, INDEX)

    def _cached(self, names: list[str]) -> Path:
        folder = cache_folder(f"index-{FORMAT_VERSION}-{self.manifest.fingerprint}")
        with (
            Location.of(self.url).explaining_failure(f"cache its index in {folder}"),
            locked(folder),
        ):
            for stored in names:
                copy = folder / Path(stored).name
                if not copy.exists() or copy.stat().st_size != self.manifest.files[stored]:
                    original = self._checked(stored)
                    original.fs.get_file(original.path, str(folder / "partial"))
                    (folder / "partial").replace(copy)
        return folder


def _read_manifest(root: Location) -> Manifest:
    file = root / MANIFEST
    with file.explaining_failure("read it"):
        if not file.fs.isfile(file.path):
            raise DistgraphError(
                f"{root}: no store here, since {MANIFEST} is missing. Check the path, or make "
                "one with `distgraph ingest data.path=FILE store=DIR`."
            )
        text = file.fs.cat_file(file.path)
    try:
        fields = json.loads(text)
        if fields["format_version"] != FORMAT_VERSION:
            raise DistgraphError(
                f"{root}: the store has format {fields['format_version']}, and this distgraph "
                f"reads format {FORMAT_VERSION}. Ingest into a new store."
            )
        return Manifest.model_validate(fields)
    except (ValueError, KeyError, TypeError):
        raise DistgraphError(
            f"{file}: damaged, or not a distgraph manifest. Choose another folder for store."
        ) from None
