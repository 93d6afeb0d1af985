"""One self-contained HTML page for a run, its seeds, or many runs side by side."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from distgraph.errors import DistgraphError
from distgraph.reporting import curves, scores, summary, timing
from distgraph.reporting.runs import SavedRun, options_in
from distgraph.reporting.setups import common_folder, differences, setups_of
from distgraph.run_folder import RunFolder
from distgraph.store.location import Location

_SIGNATURE = '<meta name="generator" content="distgraph report">'
_SIGNED_WITHIN_BYTES = 256


def render_report(
    metrics: dict[str, Any], losses: Sequence[float], config: str, seeds: Sequence[SavedRun] = ()
) -> str:
    """A run's own page. The curves of a run over several seeds come from `seeds`."""
    own = SavedRun(metrics.get("out", ""), metrics, losses, config, options_in(config))
    return render_runs(seeds or [own])


def render_runs(runs: Sequence[SavedRun]) -> str:
    setups = setups_of(runs)
    return render_page(
        "page.html",
        folder=common_folder(runs),
        setups=setups,
        comparable=len({setup.exam for setup in setups}) == 1,
        differences=differences(setups),
        training_charts=curves.training_charts(setups),
        held_out_charts=curves.held_out_charts(setups),
        timings=timing.timings_of(setups),
    )


def render_page(template: str, **content: Any) -> str:
    return _templates().get_template(template).render(signature=_SIGNATURE, **content)


def require_replaceable(folder: RunFolder, name: str) -> None:
    """A report may replace an earlier report, and nothing else."""
    file = Location.of(folder / name)
    with file.explaining_failure("read it"):
        if not file.fs.exists(file.path):
            return
        start = file.fs.head(file.path, _SIGNED_WITHIN_BYTES) if file.fs.isfile(file.path) else b""
    if _SIGNATURE.encode() not in start:
        raise DistgraphError(f"{file} exists and is no distgraph report. Move it, or change out.")


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"scores": scores, "summary": summary, "timing": timing, "zip": zip}
    return templates
