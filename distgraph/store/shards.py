"""Writes the sorted stream as Parquet shards, on its way to the index."""

import hashlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distgraph.store.index_builder import EventBatch


class ShardWriter:
    """Also hashes the values, which unlike a Parquet file's bytes do not depend on its writer."""

    def __init__(self, folder: Path, numbers: list[str], categories: list[str]) -> None:
        folder.mkdir()
        self._folder, self._numbers, self._categories = folder, numbers, categories
        self._written = 0
        # One hash per array, so that the shards' boundaries do not matter.
        self._hashes = [hashlib.sha256() for _ in EventBatch._fields]

    def write(self, shard: pa.RecordBatch) -> EventBatch:
        pq.write_table(
            pa.Table.from_batches([shard]),
            self._folder / f"{self._written:06}.parquet",
            compression="zstd",
            use_dictionary=self._categories,
            column_encoding={"time": "DELTA_BINARY_PACKED"},
        )
        self._written += 1
        batch = EventBatch(
            shard["src"].to_numpy(),
            shard["dst"].to_numpy(),
            shard["time"].to_numpy(),
            _matrix(shard, self._numbers, np.float64, np.nan),
            _matrix(shard, self._categories, np.int32, -1),
        )
        for digest, values in zip(self._hashes, batch, strict=True):
            digest.update(values.ravel().data)
        return batch

    def fingerprint(self, nodes_file: Path, meaning: str) -> str:
        """Identify the events so far, together with their ids and whatever gives them meaning."""
        digest = hashlib.sha256(meaning.encode())
        for part in self._hashes:
            digest.update(part.digest())
        for ids in pq.ParquetFile(nodes_file).iter_batches(columns=["account_id"]):
            digest.update("\0".join([*ids["account_id"].to_pylist(), ""]).encode())
        return digest.hexdigest()[:32]


def _matrix(shard: pa.RecordBatch, names: list[str], dtype: type, blank: float) -> np.ndarray:
    matrix: np.ndarray = np.empty((len(shard), len(names)), dtype)
    for column, name in enumerate(names):
        matrix[:, column] = shard[name].fill_null(blank).to_numpy()
    return matrix
