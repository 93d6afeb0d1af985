"""Gathers the runs that differ only in their seed, and names each such set-up."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from distgraph.reporting.runs import SavedRun
from distgraph.reporting.summary import Table, over_seeds, snapshots_reached

# The events are compared by their fingerprint, wherever they were read from.
_INCIDENTAL = re.compile(r"out$|store$|seeds?$|data\.")
_SEED_IN_NAME = re.compile(r"(^|[/,])seed[-=]\d+(?=$|[/,])")


class Setup(NamedTuple):
    name: str
    style: str  # the CSS class that colours it in every chart
    metrics: dict[str, Any]  # over its seeds
    runs: list[SavedRun]

    @property
    def exam(self) -> str:
        """Equal for set-ups whose scores can be compared."""
        run = self.runs[0]
        options = _options(run)
        settings = [options[key] for key in options if key.startswith(("protocol.", "eval.ranked"))]
        snapshot = "snapshots" in run.metrics and run.metrics["protocol"]["snapshot"]
        reached = [snapshots_reached(one.metrics) for one in self.runs]
        return repr((run.fingerprint, run.metrics["data"], settings, snapshot, min(reached)))


def setups_of(runs: Sequence[SavedRun]) -> list[Setup]:
    groups: dict[tuple[str, int], list[SavedRun]] = defaultdict(list)
    repeats: Counter[tuple[str, int]] = Counter()
    for run in runs:
        alike = repr((run.fingerprint, run.metrics["data"], _options(run)))
        # The same seed again is no new sample, and would shrink the deviation.
        seed = alike, run.metrics.get("seed", 0)
        repeats[seed] += 1
        groups[alike, repeats[seed]].append(run)
    root = common_folder(runs)
    return [
        Setup(
            _name(own, root) if len(groups) > 1 else own[0].metrics["model"],
            f"s{number}",
            over_seeds([run.metrics for run in own]) if len(own) > 1 else own[0].metrics,
            own,
        )
        for number, own in enumerate(groups.values())
    ]


def common_folder(runs: Sequence[SavedRun]) -> str:
    return posixpath.commonprefix([f"{run.place}/" for run in runs]).rpartition("/")[0]


def differences(setups: Sequence[Setup]) -> Table:
    """One row for each option on which the set-ups disagree."""
    options = [_options(setup.runs[0]) for setup in setups]
    keys = dict.fromkeys(key for own in options for key in own)
    rows = [[key, *(str(own.get(key, "")) for own in options)] for key in keys]
    rows = [row for row in rows if len(set(row[1:])) > 1]
    return [["", *(setup.name for setup in setups)], *rows] if rows else []


def _options(run: SavedRun) -> dict[str, Any]:
    return {key: value for key, value in run.options.items() if not _INCIDENTAL.match(key)}


def _name(runs: Sequence[SavedRun], root: str) -> str:
    names = [run.place.removeprefix(root).lstrip("/") for run in runs]
    if len(runs) > 1:
        names = [_SEED_IN_NAME.sub("", name).lstrip("/,") for name in names]
    name = " + ".join(filter(None, dict.fromkeys(names))) or posixpath.basename(root)
    return unquote(name).replace(",", ", ")
