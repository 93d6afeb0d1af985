"""Times each job on one synthetic bank, each in a process of its own."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distgraph.bench.fresh_process import measure
from distgraph.bench.machine import describe_machine
from distgraph.config.bench import BenchConfig, JobOptions
from distgraph.extras import require
from distgraph.progress import Progress
from distgraph.reporting.summary import aligned
from distgraph.run_folder import METRICS, RunFolder
from distgraph.store.store import Store
from distgraph.store.synthetic import SyntheticBank

_COLUMNS = {"items": ",", "seconds": ".1f", "private_gb": ".2f"}


def measure_jobs(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    require("faiss", "lightgbm", by="suite=jobs")
    sizes, results = config.jobs, {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, items, options in _jobs(sizes, Path(scratch)):
            progress.say(f"Timing {name}")
            job = name.partition(",")[0]
            figures = measure(
                "distgraph.bench.timed_job:time_job",
                progress,
                job=job,
                options=options
                | ({"cluster": "ray"} if sizes.through == "ray" and job != "ingest" else {}),
                as_command=sizes.through == "command",
            )
            results[name] = {"items": items} | {
                key: figures[key] for key in ("seconds", "private_gb")
            }
        training = RunFolder(f"{scratch}/run").read_mapping(METRICS)["train_events_per_second"]

    report = {"jobs": sizes.model_dump(), "train_events_per_second": training, "results": results}
    report["machine"] = describe_machine(config.cluster)
    RunFolder.at(config.out).write_json("bench.json", report)
    rows = [
        [name, *(format(one[key], spec) for key, spec in _COLUMNS.items())]
        for name, one in results.items()
    ]
    head = ["", "events, nodes or steps", "s", "private GB"]
    progress.say(f"\nTraining takes {training:,.0f} events/s\n{aligned([head, *rows])}")
    return report


def _jobs(sizes: JobOptions, folder: Path) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Yield each job's name, size and options. It must have run before the next is asked for."""
    bank, day = SyntheticBank(sizes.events, sizes.nodes), max(10, sizes.events // 100)
    store, run = {"store": f"{folder}/store"}, {"run": f"{folder}/run"}
    out = {"out": f"{folder}/out.parquet"}

    def payments(start: int) -> dict[str, Any]:
        bank.write_period(folder / f"{start}.parquet", start, start + day)
        return {"data.path": f"{folder}/{start}.parquet"}

    bank.write(folder / "events.parquet", folder / "labels.parquet")
    yield "ingest", sizes.events, store | {"data.path": f"{folder}/events.parquet"}
    briefly = store | {"train.max_steps": sizes.steps, "eval.enabled": False}
    yield "train, ROLAND", sizes.steps, briefly | {"model": "roland", "out": f"{folder}/roland"}
    yield "train", sizes.steps, briefly | {"model": sizes.model, "out": run["run"]}
    yield "update, replaying all", sizes.events, run | payments(sizes.events)
    later = run | payments(sizes.events + day)
    yield "evaluate", day, later | {"out": f"{folder}/evaluation"}
    yield "update", day, later

    grown = Store.open(store["store"])
    yield "embed", grown.index.node_count, run | out
    sources = np.random.default_rng(0).permutation(grown.index.node_count)[: sizes.sources]
    pq.write_table(pa.table({"node": grown.account_ids(sources)}), folder / "nodes.parquet")
    yield "predict", len(sources), run | out | {"nodes": f"{folder}/nodes.parquet"}
    labels = pq.read_table(folder / "labels.parquet")[: sizes.labels]
    pq.write_table(labels, folder / "some.parquet")
    labelled = {"labels.path": f"{folder}/some.parquet", "labels.label": "default"}
    yield "classify", len(labels), run | labelled | {"out": f"{folder}/classes"}
