"""The report's scores: bars beside the baseline, and tables of runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from distgraph.reporting.setups import Setup
from distgraph.reporting.summary import (
    METRIC_NAMES,
    SET_NAMES,
    Table,
    baseline_of,
    figure,
    main_scores,
    sweep_table,
)

_TEST_SETS = [key for key in SET_NAMES if key.startswith("test")]


class Bar(NamedTuple):
    label: str
    style: str
    text: str
    score: float | None
    deviation: float
    baseline: float | None


def headline_bars(setup: Setup) -> list[Bar]:
    return [
        _bar(f"Test {label}", setup, "test", name)
        for name, label in METRIC_NAMES.items()
        if name in setup.metrics.get("test", {})
    ]


def bar_charts(setups: Sequence[Setup]) -> dict[str, list[Bar]]:
    """By title. One set-up has a chart for each metric, and several have one for each slice."""
    charts: dict[str, list[Bar]] = {}
    for setup in setups:
        for key in _TEST_SETS:
            names = [name for name in METRIC_NAMES if name in setup.metrics.get(key, {})]
            for name in names if len(setups) == 1 or key == "test" else names[:1]:
                title, label = f"{METRIC_NAMES[name]} by slice", SET_NAMES[key]
                if len(setups) > 1:
                    title, label = f"{METRIC_NAMES[name]} on {label}", setup.name
                charts.setdefault(title, []).append(_bar(label, setup, key, name))
    return charts


def comparison_table(setups: Sequence[Setup]) -> Table:
    return _with_speed(
        [
            {"options": {"": setup.name, "seeds": seed_count(setup)}, "metrics": setup.metrics}
            for setup in setups
        ]
    )


def best_figures(setups: Sequence[Setup]) -> set[tuple[int, str]]:
    """Return the highest figure of each score, with its column in `comparison_table`."""
    every = [setup.metrics for setup in setups]
    best = set()
    for column, (key, name) in enumerate(main_scores(every), 2):
        scored = [own[key] for own in every if own.get(key, {}).get(name) is not None]
        if len(scored) > 1:
            best.add((column, figure(max(scored, key=lambda scores: scores[name]), name)))
    return best


def seeds_table(setup: Setup) -> Table:
    if len(setup.runs) == 1:
        return []
    rows = [(run.metrics["seed"], run.metrics) for run in setup.runs] + [("mean", setup.metrics)]
    return _with_speed([{"options": {"seed": seed}, "metrics": own} for seed, own in rows])


def seed_count(setup: Setup) -> int:
    return len(setup.metrics.get("seeds", setup.runs))


def _with_speed(rows: list[dict[str, Any]]) -> Table:
    speeds = (row["metrics"]["train_events_per_second"] for row in rows)
    column = ["events/s", *(f"{speed:,.0f}" if speed else "" for speed in speeds)]
    return [[*row, cell] for row, cell in zip(sweep_table(rows), column, strict=True)]


def _bar(label: str, setup: Setup, key: str, name: str) -> Bar:
    scores = setup.metrics[key]
    deviation = scores.get(f"{name}_deviation", 0)
    baseline = baseline_of(setup.metrics, key).get(name)
    return Bar(label, setup.style, figure(scores, name), scores[name], deviation, baseline)
