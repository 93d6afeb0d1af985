"""The report's line charts. Each seed is a line of its own, in its set-up's colour."""

from collections.abc import Callable, Sequence

from distgraph.reporting.geometry import Chart, Line, axis_over, thinned
from distgraph.reporting.runs import SavedRun
from distgraph.reporting.setups import Setup
from distgraph.reporting.summary import BASELINE, epochs_of

type Points = tuple[Sequence[float], Sequence[float]]


def training_charts(setups: Sequence[Setup]) -> list[Chart]:
    steps = _lines(setups, lambda run: thinned(range(1, len(run.losses) + 1), run.losses))
    longest = max(len(run.losses) for setup in setups for run in setup.runs)
    averaged = longest > max((len(line.x) for line in steps), default=0)
    note = "Each point is the mean of a stretch of steps." if averaged else ""
    epochs = _lines(setups, lambda run: _by_epoch(run, "loss"))
    return [
        *_chart("Training loss", note, "step", "loss", steps),
        *_validation_chart(setups),
        *_chart("Mean loss of each epoch", "", "epoch", "loss", [e for e in epochs if e.x[1:]]),
        *_snapshot_chart(setups, "validation"),
    ]


def held_out_charts(setups: Sequence[Setup]) -> list[Chart]:
    return [*_precision_recall_chart(setups), *_snapshot_chart(setups, "test")]


def _validation_chart(setups: Sequence[Setup]) -> list[Chart]:
    lines, criteria = [], set()
    for setup in setups:
        for run in setup.runs:
            x, y = _by_epoch(run, "validation")
            if x:
                lines.append(Line(setup.name, setup.style, x, y, run.metrics["best_epoch"]))
                criteria.add("AP" if "ap" in run.metrics.get("validation", {}) else "MRR")
    criterion = " or ".join(sorted(criteria))
    note = "A ring marks the epoch that was kept."
    return _chart(f"Validation {criterion}", note, "epoch", criterion, lines)


def _snapshot_chart(setups: Sequence[Setup], split: str) -> list[Chart]:
    lines = _lines(setups, lambda run: _by_snapshot(run, split))
    if split == "test":
        lines = _baselines(setups, lambda run: _by_snapshot(run, "baseline")) + lines
    note = "Each snapshot is scored before it is learnt from."
    return _chart(f"{split.capitalize()} MRR by snapshot", note, "snapshot", "MRR", lines)


def _precision_recall_chart(setups: Sequence[Setup]) -> list[Chart]:
    lines = _lines(setups, lambda run: _staircase(run, "test"))
    if not lines:
        return []
    lines = _baselines(setups, lambda run: _staircase(run, "baseline")) + lines
    x = axis_over("recall", [0, 1])
    y = axis_over("precision", [0.5, 1, *(min(line.y) for line in lines)])
    note = "One random negative an event, so chance is 0.5."
    return [Chart("Precision and recall on the test", note, x, y, lines, markers=False)]


def _chart(title: str, note: str, x_label: str, y_label: str, lines: list[Line]) -> list[Chart]:
    if not lines:
        return []
    x = axis_over(x_label, [value for line in lines for value in line.x], whole=True)
    y = axis_over(y_label, [value for line in lines for value in line.y])
    return [Chart(title, note, x, y, lines)]


def _lines(setups: Sequence[Setup], points: Callable[[SavedRun], Points]) -> list[Line]:
    lines = (Line(setup.name, setup.style, *points(run)) for setup in setups for run in setup.runs)
    return [line for line in lines if line.x]


def _baselines(setups: Sequence[Setup], points: Callable[[SavedRun], Points]) -> list[Line]:
    """One line for each distinct exam, from one seed."""
    of_exam = {setup.exam: own for setup in setups if (own := points(setup.runs[0]))[0]}
    return [Line(BASELINE, "baseline", *own) for own in of_exam.values()]


def _by_epoch(run: SavedRun, key: str) -> Points:
    epochs = enumerate(epochs_of(run.metrics), 1)
    values = {number: epoch[key] for number, epoch in epochs if epoch[key] is not None}
    return list(values), list(values.values())


def _by_snapshot(run: SavedRun, key: str) -> Points:
    scored = [one for one in run.metrics.get("snapshots", []) if key in one]
    return thinned([one["number"] for one in scored], [one[key]["mrr"] for one in scored])


def _staircase(run: SavedRun, key: str) -> Points:
    """Steps, whose area is the AP. Straight lines between thresholds would flatter ties."""
    curve = run.metrics.get("precision_recall", {}).get(key, {"recall": [], "precision": []})
    x = [0, *(recall for recall in curve["recall"] for _ in range(2))][:-1]
    return x, [precision for precision in curve["precision"] for _ in range(2)]
