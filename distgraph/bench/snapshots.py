"""Measures a ROLAND snapshot in a small graph and in a large one, and a very large snapshot."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distgraph.bench.fresh_process import measure
from distgraph.bench.machine import describe_machine
from distgraph.config.bench import BenchConfig
from distgraph.options import flattened
from distgraph.progress import SILENT, Progress
from distgraph.reporting.summary import aligned
from distgraph.run_folder import RunFolder
from distgraph.store.ingest import ingest
from distgraph.store.options import DataOptions

_HISTORY = 3  # snapshots before the first that is timed, after the one that names every node


def measure_snapshots(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    sizes, folder = config.snapshots, RunFolder.at(config.out)
    cases = {
        "small_graph": (sizes.small_nodes, sizes.edges, config.rounds, "auto"),
        "large_graph": (sizes.large_nodes, sizes.edges, config.rounds, "auto"),
        # On disk, the node states are no part of the private memory.
        "large_snapshot": (sizes.large_nodes, sizes.large_edges, 1, "disk"),
    }
    results = {}
    for name, (nodes, edges, rounds, placement) in cases.items():
        progress.say(f"Snapshots of {edges:,} edges among {nodes:,} nodes")
        with tempfile.TemporaryDirectory() as scratch:
            file, store = Path(scratch, "events.parquet"), Path(scratch, "store")
            _write_random_snapshots(file, nodes, edges, _HISTORY + rounds)
            ingest(DataOptions(path=str(file), time_format="counter"), store, SILENT)
            options = dict(flattened({"cluster": config.cluster.model_dump()}))
            results[name] = {"nodes": nodes, "edges": edges} | measure(
                "distgraph.bench.timed_snapshots:time_snapshots",
                progress,
                store=str(store),
                options=options | {"memory.placement": placement},
                rounds=rounds,
            )
    ratio = results["large_graph"]["seconds"] / results["small_graph"]["seconds"]
    report = {"results": results, "ratio": ratio, "machine": describe_machine(config.cluster)}
    folder.write_json("bench.json", report)
    rows = [
        [f"{one['edges']:,}", f"{one['nodes']:,}"]
        + [f"{one[key]:.2f}" for key in ("seconds", "training_seconds", "private_gb")]
        for one in results.values()
    ]
    table = aligned([["edges", "nodes", "s a snapshot", "without ranking", "private GB"], *rows])
    progress.say(f"\n{table}\nResults are in {folder}")
    return report


def _write_random_snapshots(file: Path, nodes: int, edges: int, snapshots: int) -> None:
    """Uniform edges, which no cache helps with. Snapshot 0 names every node."""
    generator = np.random.default_rng(0)
    ends = [np.arange(nodes // 2 * 2).reshape(-1, 2).T]
    ends += [generator.integers(nodes, size=(2, edges)) for _ in range(snapshots)]
    time = np.arange(len(ends)).repeat([part.shape[1] for part in ends])
    (src, dst), amount = np.hstack(ends), generator.lognormal(size=len(time))
    pq.write_table(pa.table({"src": src, "dst": dst, "time": time, "amount": amount}), file)
