"""The store that a suite measures on, and stores like it of other sizes."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq

from distgraph.config.bench import BenchConfig
from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.run_folder import STORE, RunFolder
from distgraph.store.generations import latest_manifest
from distgraph.store.ingest import ingest
from distgraph.store.location import Location
from distgraph.store.manifest import EVENTS
from distgraph.store.options import DataOptions
from distgraph.store.store import Store


class GraphSizes:
    """The stores of other sizes are kept in `out`, where a repeated command finds them."""

    def __init__(
        self, config: BenchConfig, progress: Progress, begun_on: int | None = None
    ) -> None:
        """`begun_on` is the store's generation, if an earlier command has measured it."""
        self._folder, self._data, self._progress = RunFolder.at(config.out), config.data, progress
        if config.store is not None and not config.data.names_events:
            latest = Store.open(config.store).generation
            self.whole = Store.open(config.store, min(begun_on or latest, latest))
        else:
            self.whole = ingest(config.data, config.store or self._folder / STORE, progress)

    def require(self, events: int, nodes: int | None = None) -> None:
        """Refuse a size that cannot be made, before anything is measured."""
        manifest = self.whole.manifest
        if manifest.synthetic and (nodes or 0) > events:
            raise DistgraphError(f"A bank of {events:,} events cannot have {nodes:,} accounts.")
        if not manifest.synthetic and (nodes or events > manifest.data.events):
            raise DistgraphError(
                f"Another size of this store is a part of its {manifest.data.events:,} events, "
                "with the nodes that those have. Ask for no more events, and no number of nodes."
            )

    def of(self, events: int, nodes: int | None = None) -> Store:
        """Return a synthetic bank in the same proportions, or the store's first events."""
        self.require(events, nodes)
        manifest = self.whole.manifest
        if events == manifest.data.events and nodes in (None, manifest.data.nodes):
            return self.whole
        if manifest.synthetic:
            nodes = nodes or max(2, events * manifest.data.nodes // manifest.data.events)
            bank = self._options(events=events, nodes=nodes, seed=self._data.seed)
            return ingest(bank, self._folder / f"{STORE}-{events}-{nodes}", self._progress)
        url = self._folder / f"{STORE}-{events}-{manifest.fingerprint[:8]}"
        if latest_manifest(Location.of(url)):
            return Store.open(url)
        with tempfile.TemporaryDirectory() as scratch:
            return ingest(self._first_events(events, Path(scratch)), url, self._progress)

    def _first_events(self, count: int, scratch: Path) -> DataOptions:
        """Write them out, with node numbers for ids and codes for categories."""
        store, manifest, last_node = self.whole, self.whole.manifest, 0
        shards = pyarrow.dataset.dataset(list(map(str, store.paths(EVENTS))))
        with pq.ParquetWriter(scratch / "events.parquet", shards.schema) as writer:
            for batch in shards.to_batches(use_threads=False):
                writer.write_batch(batch := batch[:count])
                last_node = max(last_node, *(np.max(batch[end]) for end in ("src", "dst")))
                if not (count := count - len(batch)):
                    break
        of_nodes = {}
        if (rows := store.node_features[: last_node + 1]).size:
            columns = {f"feature_{at}": column for at, column in enumerate(rows.T)}
            table = pa.table({"node": np.arange(len(rows))} | columns)
            pq.write_table(table, file := scratch / "nodes.parquet")
            of_nodes = {"node_table": file, "node_id": "node", "node_features": list(columns)}
        return self._options(
            path=scratch / "events.parquet",
            **{column: column for column in ("src", "dst", "time")},
            time_format=manifest.time.unit,
            features=manifest.numbers,
            categories=manifest.categories,
            **of_nodes,
        )

    def _options(self, **options: Any) -> DataOptions:
        return DataOptions(memory_gb=self._data.memory_gb, **options)
