"""Trains the runs of a sweep in turn, and tabulates them."""

import json
from typing import Any
from urllib.parse import quote

from distgraph.config.run import RunConfig
from distgraph.evaluation.metrics import Metrics
from distgraph.jobs.train import open_store, train_on
from distgraph.progress import Progress
from distgraph.reporting.report import render_runs, require_replaceable
from distgraph.reporting.runs import runs_in
from distgraph.reporting.summary import aligned, sweep_table
from distgraph.run_folder import REPORT, STORE, SWEEP, RunFolder


def sweep(runs: list[tuple[dict[str, Any], RunConfig]], progress: Progress) -> Metrics:
    """Each run is what varies in it, and its configuration. Finished runs are not repeated."""
    folder = RunFolder.at(runs[0][1].out)
    require_replaceable(folder, REPORT)
    results: list[dict[str, Any]] = []
    for varied, config in runs:
        name = ",".join(f"{key}={quote(str(value), safe='')}" for key, value in varied.items())
        progress.say(f"\nRun {len(results) + 1} of {len(runs)}: {name}")
        own = RunFolder(folder / name)
        store_name = f"{STORE}-{varied['data']}" if "data" in varied else STORE
        store = open_store(config, own, folder / store_name, progress)
        results.append({"options": varied, "metrics": train_on(store, config, own, progress)})

    earlier = json.loads(folder.read(SWEEP)) if folder.has(SWEEP) else []
    folder.write_json(
        SWEEP, list({run["metrics"]["out"]: run for run in earlier + results}.values())
    )
    folder.write(REPORT, render_runs(runs_in(folder)))
    progress.say(f"\n{aligned(sweep_table(results))}\nResults are in {folder}")
    return {"out": str(folder), "runs": results}
