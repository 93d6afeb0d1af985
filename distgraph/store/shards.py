"""Writes the sorted stream as Parquet shards, on its way to the index."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distgraph.store.features import LABEL
from distgraph.store.index_builder import EventBatch

EVENTS_PER_SHARD = 1 << 20
_CELLS_PER_GROUP = 1 << 22
_CELLS_PER_BATCH = 1 << 19  # the index builder makes several copies of a batch's features


class ShardWriter:
    """Also hashes the values, which unlike a Parquet file's bytes do not depend on its writer."""

    def __init__(
        self, folder: Path, numbers: list[str], categories: list[str], labels: np.ndarray | None
    ) -> None:
        """`labels`, int32 for each event, is filled as the events pass."""
        self._folder, self._numbers, self._categories = folder, numbers, categories
        self._labels = labels
        # One hash per array, so that the shards' boundaries do not matter.
        self._hashes = [hashlib.sha256() for _ in EventBatch._fields]

    def write(self, events: pa.RecordBatchReader) -> Iterator[EventBatch]:
        size = rows_per_group(len(events.schema))
        groups = zip(count(0, size), _in_equal_parts(events, size))
        for number, shard in groupby(groups, lambda group: group[0] // EVENTS_PER_SHARD):
            with self._opened(number, events.schema) as file, ThreadPoolExecutor(1) as beside:
                for first, group in shard:
                    writing = beside.submit(file.write_table, group)
                    yield from self._batches(first, group)
                    writing.result()

    def _batches(self, first: int, group: pa.Table) -> Iterator[EventBatch]:
        if self._labels is not None:
            self._labels[first : first + len(group)] = group[LABEL.name].fill_null(-1).to_numpy()
        size = _CELLS_PER_BATCH // group.num_columns
        for start in range(0, len(group), size):
            yield self._hashed_batch(group.slice(start, size))

    def _opened(self, number: int, schema: pa.Schema) -> pq.ParquetWriter:
        return pq.ParquetWriter(
            self._folder / f"{number:06}.parquet",
            schema,
            compression="zstd",
            use_dictionary=self._categories,
            column_encoding={"time": "DELTA_BINARY_PACKED"},
        )

    def _hashed_batch(self, events: pa.Table) -> EventBatch:
        batch = EventBatch(
            events["src"].to_numpy(),
            events["dst"].to_numpy(),
            events["time"].to_numpy(),
            _matrix(events, self._numbers, np.float64, np.nan),
            _matrix(events, self._categories, np.int32, -1),
        )
        for digest, values in zip(self._hashes, batch, strict=True):
            digest.update(values.ravel().data)
        return batch

    def digest(self) -> str:
        return hashlib.sha256(b"".join(part.digest() for part in self._hashes)).hexdigest()


def rows_per_group(columns: int) -> int:
    """A wide table's shard would not fit in memory, so it is written in equal parts."""
    rows = EVENTS_PER_SHARD
    while rows * columns > _CELLS_PER_GROUP:
        rows //= 2
    return rows


def fingerprint(meaning: list[Any], nodes_file: Path, arrays: list[np.ndarray]) -> str:
    """Identify events, together with their ids and whatever gives them meaning."""
    digest = hashlib.sha256(json.dumps(meaning).encode())
    for array in arrays:
        digest.update(hashlib.sha256(array.ravel().data).digest())
    for ids in pq.ParquetFile(nodes_file).iter_batches(columns=["account_id"]):
        digest.update("\0".join([*ids["account_id"].to_pylist(), ""]).encode())
    return digest.hexdigest()[:32]


def _in_equal_parts(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """DuckDB's batches vary with its threads, and shards should not."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        while sum(map(len, waiting)) >= size:
            table = pa.Table.from_batches(waiting)
            yield table.slice(0, size)
            waiting = table.slice(size).to_batches()
    if sum(map(len, waiting)):
        yield pa.Table.from_batches(waiting)


def _matrix(shard: pa.Table, names: list[str], dtype: type, blank: float) -> np.ndarray:
    matrix: np.ndarray = np.empty((len(shard), len(names)), dtype)
    for column, name in enumerate(names):
        matrix[:, column] = shard[name].fill_null(blank).to_numpy()
    return matrix
