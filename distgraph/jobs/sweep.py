"""Trains the runs of a sweep in turn, and tabulates them."""

import json
from typing import Any
from urllib.parse import quote

from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError, FolderTaken
from distgraph.evaluation.metrics import Metrics
from distgraph.jobs.train import open_store, train_on
from distgraph.progress import Progress
from distgraph.reporting.report import render_runs, require_replaceable
from distgraph.reporting.runs import runs_in
from distgraph.reporting.summary import aligned, sweep_table
from distgraph.run_folder import ORIGIN, REPORT, STORE, SWEEP, RunFolder


def sweep(runs: list[tuple[dict[str, Any], RunConfig]], progress: Progress) -> Metrics:
    """Each run is what varies in it, and its configuration. Finished runs are not repeated."""
    folder = RunFolder.at(runs[0][1].out)
    if folder.has(ORIGIN) and not folder.has(SWEEP):
        raise DistgraphError(f"{folder} holds a run. Set the sweep's out to a new folder.")
    require_replaceable(folder, REPORT)
    results: list[dict[str, Any]] = []
    failures = []
    for number, (varied, config) in enumerate(runs, 1):
        name = ",".join(f"{key}={quote(str(value), safe='')}" for key, value in varied.items())
        progress.say(f"\nRun {number} of {len(runs)}: {name}")
        own = RunFolder(folder / name)
        store_name = f"{STORE}-{varied['data']}" if "data" in varied else STORE
        store = open_store(config, [own, *_runs_of(folder)], folder / store_name, progress)
        _record(folder, results)  # by which a report knows a sweep, even one that is cut short
        try:
            results.append({"options": varied, "metrics": train_on(store, config, own, progress)})
        except FolderTaken:
            raise
        except DistgraphError as error:  # a rate that diverges should not stop the others
            failures.append(f"{name} failed: {error}")
            progress.say(failures[-1])

    if results:
        _record(folder, results)
        folder.write(REPORT, render_runs(runs_in(folder)))
        progress.say(f"\n{aligned(sweep_table(results))}\nResults are in {folder}")
    if failures:
        raise DistgraphError("\n".join(failures))
    return {"out": str(folder), "runs": results}


def _runs_of(sweep: RunFolder) -> list[RunFolder]:
    return [run for run in sweep.subfolders() if "=" in run.url.rpartition("/")[2]]


def _record(folder: RunFolder, results: list[dict[str, Any]]) -> None:
    earlier = json.loads(folder.read(SWEEP)) if folder.has(SWEEP) else []
    by_place = {run["metrics"]["out"]: run for run in earlier + results}
    folder.write_json(SWEEP, list(by_place.values()))
