"""Times each job on one synthetic bank, against the pace of training on it."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from distgraph.bench.fresh_process import measure
from distgraph.bench.machine import describe_machine
from distgraph.config.bench import BenchConfig
from distgraph.progress import Progress
from distgraph.reporting.summary import aligned
from distgraph.run_folder import RunFolder
from distgraph.store.store import Store
from distgraph.store.synthetic import SyntheticBank

_COLUMNS = {
    "items": ",",
    "seconds": ".1f",
    "per_second": ",.0f",
    "times_training": ".3g",
    "private_gb": ".2f",
}


def measure_jobs(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    sizes, results = config.jobs, {}
    bank, day = SyntheticBank(sizes.events, sizes.nodes), max(10, sizes.events // 100)
    with tempfile.TemporaryDirectory() as scratch:
        folder, run = Path(scratch), f"{scratch}/run"

        def timed(name: str, job: str, items: int, options: dict[str, Any]) -> dict[str, Any]:
            progress.say(f"Timing {name}")
            options |= {"out": run} if job == "train" else {"run": run}
            figures = measure(
                "distgraph.bench.timed_job:time_job", folder, progress, job=job, options=options
            )
            results[name] = {"items": items, "per_second": items / figures["seconds"]}
            results[name] |= {key: figures[key] for key in ("seconds", "private_gb")}
            return dict(figures["returned"])

        def payments(start: int, count: int) -> dict[str, Any]:
            bank.write_period(folder / f"{start}.parquet", start, start + count)
            return {"data.path": f"{scratch}/{start}.parquet"}

        short = {"model": sizes.model, "train.max_steps": sizes.steps, "eval.enabled": False}
        pace = timed("train, briefly", "train", 0, payments(0, sizes.events) | short)
        timed("update, replaying all", "update", sizes.events, payments(sizes.events, day))
        later = payments(sizes.events + day, day)
        timed("evaluate", "evaluate", day, later | {"out": f"{scratch}/evaluation"})
        timed("update", "update", day, later)

        store = Store.open(f"{run}/store")
        nodes, out = store.index.node_count, {"out": f"{scratch}/out.parquet"}
        embedding = timed("embed", "embed", nodes, dict(out))["nodes_per_second"]
        # Like training's pace, this leaves out starting and loading.
        results["embed, once started"] = results["embed"] | {
            "per_second": embedding,
            "seconds": nodes / embedding,
        }
        sources = np.random.default_rng(0).permutation(nodes)[: sizes.sources]
        pq.write_table(pa.table({"node": store.account_ids(sources)}), folder / "nodes.parquet")
        timed("predict", "predict", len(sources), out | {"nodes": f"{scratch}/nodes.parquet"})

    training = pace["train_events_per_second"]
    for one in results.values():
        one["times_training"] = one["per_second"] / training
    report = {"jobs": sizes.model_dump(), "train_events_per_second": training, "results": results}
    report["machine"] = describe_machine(config.cluster)
    RunFolder.at(config.out).write_json("bench.json", report)
    rows = [
        [name, *(format(one[key], spec) for key, spec in _COLUMNS.items())]
        for name, one in results.items()
        if one["items"]
    ]
    head = ["", "events or nodes", "s", "a second", "times training", "private GB"]
    progress.say(f"\nTraining takes {training:,.0f} events/s\n{aligned([head, *rows])}")
    return report
