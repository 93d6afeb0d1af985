"""Writes one page for any set of finished runs."""

from typing import Any

from distgraph.config.report import ReportConfig
from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.reporting.report import render_runs, require_replaceable
from distgraph.reporting.runs import find_runs
from distgraph.run_folder import METRICS, RunFolder
from distgraph.store.location import Location, without_credentials


def report(config: ReportConfig, progress: Progress) -> dict[str, Any]:
    """Return where the page is, the runs that it shows, and the unfinished ones left out."""
    parent, slash, name = config.out.rpartition("/")
    folder = RunFolder(parent if slash else ".")
    require_replaceable(folder, name)
    runs, unfinished = find_runs(config.runs)
    if not runs:
        raise DistgraphError(
            f"runs={without_credentials(config.runs)} holds no finished run. "
            f"Name the out folder of a training; it has {METRICS} once that has ended."
        )
    for place in unfinished:
        progress.say(f"Left out {place}, which has not finished.")
    folder.write(name, render_runs(runs))
    out = str(Location.of(config.out))
    progress.say(f"The report on {len(runs)} run{'s' * (len(runs) > 1)} is in {out}")
    return {"out": out, "runs": [run.place for run in runs], "unfinished": unfinished}
