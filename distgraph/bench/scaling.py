"""Sweeps graph size, trainers, samplers, batch size and launcher, one at a time."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from distgraph.bench.graph_sizes import GraphSizes
from distgraph.bench.trial import Figures, Setup, run_config, time_short_run
from distgraph.config.bench import BenchConfig
from distgraph.config.scaling import ScalingOptions
from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.reporting import scaling as shown
from distgraph.reporting.report import require_replaceable
from distgraph.run_folder import RunFolder

RESULTS, TABLE, PAGE = "bench.json", "scaling.csv", "scaling.html"

_AXES = {"events", "trainers", "samplers", "batch_sizes", "launchers"}
_ADDING_PROCESSES = ("trainers", "samplers")


class Point(NamedTuple):
    events: int
    setup: Setup

    @property
    def key(self) -> str:
        return f"{self.events:,} events, {self.setup}"


def sweep_scaling(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    folder = RunFolder.at(config.out)
    run_config(config, Setup.of(config))  # a mistake should not wait for an ingest
    require_replaceable(folder, PAGE)
    with folder.sole_use():
        earlier = _earlier_report(folder)
        graphs = GraphSizes(config, progress, earlier.get("store_generation"))
        sweep = _Sweep(config, graphs, folder, earlier)
        for number, point in enumerate(waiting := sweep.unmeasured(), 1):
            if point.key not in sweep.failures:
                store = graphs.of(point.events)
                progress.say(f"Measuring {number} of {len(waiting)}: {point.key}")
                try:
                    figures = time_short_run(config, store, point.setup, progress)
                    sweep.measured.setdefault(point.key, []).append(figures)
                except DistgraphError as error:  # finding what does not fit is part of a sweep
                    sweep.failures[point.key] = str(error)
                    progress.say(f"That failed: {error}")
                sweep.save()
        report = sweep.save()
    if not report["rows"]:
        raise DistgraphError(f"Nothing could be measured. {next(iter(sweep.failures.values()))}")
    progress.say(f"\n{shown.as_text(report)}\n\nResults are in {folder}")
    return report


def require_no_sweep(folder: RunFolder) -> None:
    """Other suites write a file of the same name as that which holds a sweep's measurements."""
    if folder.has(TABLE) and folder.has(RESULTS):
        raise DistgraphError(
            f"{folder} holds a sweep. Add suite=scaling to resume it, or set out to a new folder."
        )


def _earlier_report(folder: RunFolder) -> dict[str, Any]:
    if folder.has(RESULTS):
        return dict(json.loads(folder.read(RESULTS)))
    if folder.has(TABLE):
        raise DistgraphError(f"A sweep would overwrite {folder}/{TABLE}. Move it, or change out.")
    return {}


def points(
    config: BenchConfig, events: int, earlier: Sequence[Figures] = ()
) -> dict[str, list[Point]]:
    """Return each axis's points, with those at the values of `earlier` rows.

    All else stays as in the options and the whole store.
    """
    base, axes = Setup.of(config), config.scaling
    if not any(getattr(axes, name) for name in _AXES):
        axes = ScalingOptions(
            events=(events // 10, events) if events >= 10_000 else (),
            trainers=(base.trainers, 2 * base.trainers) if base.launcher == "ray" else (),
            samplers=(base.samplers, 2 * base.samplers),
            batch_sizes=(base.batch_size, 10 * base.batch_size),
        )

    def with_trainers(count: int) -> Setup:
        times = count if config.scaling.weak else 1
        return Setup("ray", count, times * base.samplers, times * base.batch_size)

    def values(axis: str, asked: Sequence[Any]) -> list[Any]:
        return sorted({*asked, *(row[axis] for row in earlier if row["axis"] == axis)})

    setups = {"trainers": list(map(with_trainers, values("trainers", axes.trainers)))}
    for axis, asked, start in (
        ("samplers", axes.samplers, base),
        ("batch_size", axes.batch_sizes, base),
        ("launcher", axes.launchers, base._replace(trainers=1)),
    ):
        setups[axis] = [start._replace(**{axis: value}) for value in values(axis, asked)]
    found = {"events": [Point(size, base) for size in values("events", axes.events)]}
    found |= {axis: [Point(events, setup) for setup in own] for axis, own in setups.items()}
    return {axis: own for axis, own in found.items() if own}


def rows_of(axes: dict[str, list[Point]], measured: dict[str, list[Figures]]) -> Iterator[Figures]:
    """Yield each point's median repeat, compared with the first point of its axis."""
    for axis, own in axes.items():
        first = None
        for point in (point for point in own if point.key in measured):
            repeats = sorted(measured[point.key], key=lambda one: one["events_per_second"])
            row: Figures = {"axis": axis} | point.setup._asdict() | repeats[(len(repeats) - 1) // 2]
            first = first or row
            speedup = row["events_per_second"] / first["events_per_second"]
            added = row[axis] / first[axis] if axis in _ADDING_PROCESSES else 1
            rounds = [rate for one in repeats for rate in one["rounds"]]
            del row["rounds"]
            yield row | {
                "speedup": speedup,
                "efficiency": speedup / added,
                "slowest_round": min(rounds),
                "fastest_round": max(rounds),
            }


class _Sweep:
    """What has been measured in a folder, by this command or by an earlier one like it."""

    def __init__(
        self, config: BenchConfig, graphs: GraphSizes, folder: RunFolder, earlier: dict[str, Any]
    ) -> None:
        self._folder, self._repeats = folder, config.scaling.repeats
        manifest, self._generation = graphs.whole.manifest, graphs.whole.generation
        for size in config.scaling.events:
            graphs.require(size)
        self._settings = {
            **config.scaling.model_dump(mode="json", exclude=_AXES | {"weak", "repeats"}),
            **config.model_dump(include={"rounds", "events"}),
            **config.cluster.model_dump(include={"threads", "device"}),
            **config.cluster.model_dump(include={"cuda_graphs"}, exclude_defaults=True),
            "synthetic": manifest.synthetic,
            "store_fingerprint": manifest.fingerprint,
        }
        if earlier and earlier.get("settings") != self._settings:
            raise DistgraphError(
                f"{folder} holds a benchmark with other events or settings. Repeat its command "
                "to finish it, or set out to a new folder."
            )
        self._asked = points(config, manifest.data.events)
        self._shown = points(config, manifest.data.events, earlier.get("rows", ()))
        self.measured: dict[str, list[Figures]] = earlier.get("measured", {})
        self.failures: dict[str, str] = {}  # not read back: a repeated command tries them again

    def unmeasured(self) -> list[Point]:
        """Repeats go round all points in turn, so that a slow minute does not fall on one."""
        distinct = dict.fromkeys(point for own in self._asked.values() for point in own)
        return [
            point
            for repeat in range(self._repeats)
            for point in distinct
            if len(self.measured.get(point.key, ())) <= repeat
        ]

    def save(self) -> dict[str, Any]:
        report = {
            "settings": self._settings,
            "store_generation": self._generation,
            "rows": list(rows_of(self._shown, self.measured)),
            "failures": self.failures,
            "measured": self.measured,
        }
        if self.measured:
            self._folder.write_json(RESULTS, report)
        if report["rows"]:
            self._folder.write(TABLE, shown.as_csv(report))
            self._folder.write(PAGE, shown.as_page(report))
        return report
