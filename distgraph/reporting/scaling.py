"""A scaling sweep as text, as CSV and as a page."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from distgraph.options import flattened
from distgraph.reporting.geometry import Axis, Chart, Line, axis_over
from distgraph.reporting.report import render_page
from distgraph.reporting.summary import Table, aligned
from distgraph.reporting.timing import duration

type Report = dict[str, Any]  # as in bench.json
type Row = dict[str, Any]
type Figure = Callable[[Row], float]

_AXES = {
    "events": ("Graph size", "events"),
    "trainers": ("Trainers", "trainers"),
    "samplers": ("Samplers", "samplers"),
    "batch_size": ("Batch size", "batch size"),
    "launcher": ("Local and Ray", "launcher"),
}
_PHASES = ("compute", "exchange", "waiting")  # these make up a trainer's time
_PLAN_AHEAD = "Plans were made before the clock started, so nobody waits for samplers."


class Section(NamedTuple):
    title: str
    held: str  # what does not vary in it
    table: Table
    charts: list[Chart]


def as_text(report: Report) -> str:
    parts = [f"{one.title}: {one.held}\n{aligned(one.table)}" for one in _sections(report)]
    return "\n\n".join([*parts, *_notices(report)])


def as_csv(report: Report) -> str:
    rows = [
        {key: value for key, value in row.items() if key != "machine"} for row in report["rows"]
    ]
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_page(report: Report) -> str:
    settings = report["settings"]
    return render_page(
        "scaling.html",
        settings=settings,
        options=[f"{key}={value}" for key, value in flattened(settings["options"])],
        machine=report["rows"][0]["machine"],
        notices=_notices(report),
        sections=list(_sections(report)),
    )


def _notices(report: Report) -> list[str]:
    notices = [f"{point} failed: {error}" for point, error in report["failures"].items()]
    cores = report["rows"][0]["machine"]["cores"]
    samplers_work = not report["settings"]["plan_ahead"]
    if any(
        row["trainers"] * row["threads"] + row["samplers"] * samplers_work > cores * row["machines"]
        for row in report["rows"]
    ):
        notices.append(
            f"Some set-ups have more threads than their trainers' machines have cores ({cores} "
            "each). Whatever shares a core with a trainer is counted in that trainer's time."
        )
    if any(row["machine"] != report["rows"][0]["machine"] for row in report["rows"]):
        notices.append("The points were measured on machines that differ; see bench.json.")
    return notices + [_PLAN_AHEAD] * (not samplers_work)


def _sections(report: Report) -> Iterator[Section]:
    for axis, (title, label) in _AXES.items():
        if rows := [row for row in report["rows"] if row["axis"] == axis]:
            held = [
                f"{name} {_text(rows[0][key])}"
                for key, (_, name) in _AXES.items()
                if key != axis and len({row[key] for row in rows}) == 1
            ]
            x = [_text(row[axis]) for row in rows]
            charts = _charts(axis, Axis(label, dict(enumerate(x))), rows) if rows[1:] else []
            yield Section(title, ", ".join(held), _table(label, x, rows), charts)


def _table(label: str, names: Sequence[str], rows: Sequence[Row]) -> Table:
    def share(key: str) -> Callable[[Row], str]:
        return lambda row: f"{row[key] / row['epoch_seconds']:.0%}"

    columns: dict[str, Callable[[Row], str]] = {
        "events/s": lambda row: f"{row['events_per_second']:,.0f}",
        "speed-up": lambda row: f"{row['speedup']:.2f}",
        "efficiency": lambda row: f"{row['efficiency']:.0%}",
        "epoch": lambda row: duration(row["epoch_seconds"]),
        **{phase: share(f"{phase}_seconds") for phase in _PHASES},
        "sampling": share("sampling_cpu_seconds"),
        "trainers' CPU": share("trainer_cpu_seconds"),
        "plans B/event": lambda row: f"{_per_event('plan_gb', 1e9)(row):,.0f}",
        "sent B/event": lambda row: f"{_per_event('exchange_gb', 1e9)(row):,.0f}",
        "trainer GB": lambda row: f"{row['trainer_gb']:.2f}",
    }
    if any(row["gpu_gb"] for row in rows):
        columns["GPU GB"] = lambda row: f"{row['gpu_gb']:.2f}"
    cells = ([cell(row) for cell in columns.values()] for row in rows)
    return [[label, *columns], *([name, *own] for name, own in zip(names, cells, strict=True))]


def _charts(axis: str, x: Axis, rows: Sequence[Row]) -> list[Chart]:
    def chart(title: str, note: str, unit: str, figures: dict[str, Figure]) -> Chart:
        lines = [
            Line(name, "baseline" if name == "ideal" else f"figure{at}", list(x.ticks), values)
            for at, (name, figure) in enumerate(figures.items())
            if any(values := [figure(row) for row in rows])
        ]
        y = axis_over(unit, [0, *(value for line in lines for value in line.y)])
        return Chart(title, note, x, y, lines)

    speed: dict[str, Figure] = {"measured": lambda row: row["events_per_second"]}
    if axis in ("trainers", "samplers"):
        speed["ideal"] = lambda row: row["events_per_second"] / row["efficiency"]
    times = {phase: _per_event(f"{phase}_seconds", 1e6) for phase in _PHASES}
    times["sampling, CPU"] = _per_event("sampling_cpu_seconds", 1e6)
    sent = {
        "plans": _per_event("plan_gb", 1e6),
        "rows and gradients": _per_event("exchange_gb", 1e6),
    }
    memory: dict[str, Figure] = {"host": lambda row: row["trainer_gb"]}
    memory["GPU"] = lambda row: row["gpu_gb"]
    return [
        chart("Throughput", "Over all trainers.", "events/s", speed),
        chart("Time", "Samplers work beside the trainers.", "µs an event", times),
        chart("Bytes sent", "To trainers, and between them.", "kB an event", sent),
        chart("Peak memory", "Of the largest trainer, without the mapped index.", "GB", memory),
    ]


def _per_event(key: str, unit: float) -> Figure:
    return lambda row: row[key] * unit / row["epoch_events"]


def _text(value: int | str) -> str:
    return value if isinstance(value, str) else f"{value:,}"
