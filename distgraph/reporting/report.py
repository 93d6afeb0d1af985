"""One self-contained HTML page for a run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np

from distgraph.reporting.summary import headline, remarks, results_table

_MOST_POINTS = 200


class Curve(NamedTuple):
    title: str
    axis: str
    last: int
    low: float
    high: float
    points: str  # for an SVG polyline, in a box of 100 by 100


def render_report(metrics: dict[str, Any], losses: Sequence[float], config: str) -> str:
    validation = [epoch["validation"] for epoch in metrics.get("epochs", [])]
    snapshots = metrics.get("snapshots", [])
    series = [
        ("Training loss", "step", losses),
        ("Validation score", "epoch", [score for score in validation if score is not None]),
        ("Test MRR", "snapshot", [one["test"]["mrr"] for one in snapshots if "test" in one]),
    ]
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    return templates.get_template("report.html").render(
        headline=headline(metrics),
        table=results_table(metrics),
        remarks=remarks(metrics),
        curves=[_curve(*one) for one in series if len(one[2]) > 1],
        config=config,
    )


def _curve(title: str, axis: str, values: Sequence[float]) -> Curve:
    parts = np.array_split(np.asarray(values), min(len(values), _MOST_POINTS))
    means = np.array([part.mean() for part in parts])
    heights = (means.max() - means) / (np.ptp(means) or 1) * 100
    places = zip(np.linspace(0, 100, len(means)), heights, strict=True)
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
    return Curve(title, axis, len(values), means.min(), means.max(), points)
