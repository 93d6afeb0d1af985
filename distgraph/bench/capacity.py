"""Sizes runs from a short one, and on request checks those estimates against the real runs."""

import math
from typing import Any

from distgraph.bench.estimate import Estimate, Size, count_periods
from distgraph.bench.graph_sizes import GraphSizes
from distgraph.bench.load import Loads
from distgraph.bench.trial import Figures, Setup, run_config, time_short_run, time_whole_epoch
from distgraph.config.bench import BenchConfig
from distgraph.config.scaling import Target
from distgraph.progress import Progress
from distgraph.reporting.summary import aligned
from distgraph.reporting.timing import duration
from distgraph.run_folder import RunFolder

RESULTS = "capacity.json"
TOLERANCE = 0.25

_GIGABYTES = {
    "rows_gb": "rows of a trainer",
    "trainer_gb": "memory of a trainer",
    "index_gb": "index",
    "store_gb": "store",
    "saved_gb": "one saved copy of the rows",
    "plan_gb": "plans in an epoch",
    "exchange_gb": "rows and gradients in an epoch",
}
_CHECKED = ("trainer_gb", "store_gb", "saved_gb", "plan_gb", "exchange_gb", "epoch_seconds")


def estimate_capacity(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    folder, options, setup = RunFolder.at(config.out), config.capacity, Setup.of(config)
    run = run_config(config, setup)
    with folder.sole_use():
        graphs = GraphSizes(config, progress)
        for target in options.targets if options.check else ():
            graphs.require(target.events, target.nodes)
        store = graphs.of(options.fit_events) if options.fit_events else graphs.whole
        progress.say(f"The short run: {store.manifest.data.events:,} events, {setup}")
        short = time_short_run(config, store, setup, progress)
        periods = count_periods(graphs.whole, run.model)
        estimate = Estimate(short, setup, store.manifest, periods, Loads(config, store, setup))
        trained = config.scaling.model_dump(mode="json", include={"model", "options"})
        report: dict[str, Any] = {"short_run": trained | setup._asdict() | short, "targets": []}
        for target in options.targets:
            size = _completed(target, estimate)
            if options.check:
                result = _checked(config, graphs, estimate, size, target.nodes, progress)
            else:
                beside = min(size.trainers, options.trainers_per_machine)
                link = options.network_gbit / beside if size.trainers > beside else math.inf
                result = size._asdict() | estimate.needs(size, link_gbit=link)._asdict()
                result["fills"] = estimate.fills(size, options, run.memory.placement == "disk")
            report["targets"].append(result | {"batch_size": estimate.batch_size(size)})
            folder.write_json(RESULTS, report)
    shown = _checks if options.check else _projections
    progress.say(f"\n{shown(report['targets'])}\nResults are in {folder}")
    return report


def _completed(target: Target, estimate: Estimate) -> Size:
    setup, counts = estimate.setup, estimate.manifest.data
    trainers = target.trainers or setup.trainers
    return Size(
        target.events,
        target.nodes or max(2, target.events * counts.nodes // counts.events),
        trainers,
        target.samplers or math.ceil(trainers * setup.samplers / setup.trainers),
    )


def _checked(
    config: BenchConfig,
    graphs: GraphSizes,
    estimate: Estimate,
    size: Size,
    nodes: int | None,
    progress: Progress,
) -> Figures:
    """The estimate learns nothing from the real run but its number of nodes and of cores."""
    store = graphs.of(size.events, nodes)
    size = size._replace(nodes=store.manifest.data.nodes)
    setup = Setup(estimate.setup.launcher, size.trainers, size.samplers, estimate.batch_size(size))
    progress.say(f"A whole epoch: {size.events:,} events, {setup}")
    real = time_whole_epoch(config, store, setup, progress)
    real["store_gb"] = sum(file.size for file in store.manifest.files.values()) / 1e9
    needs = estimate.needs(size, cores=real["machine"]["cores"] * real["machines"])._asdict()
    errors = {key: needs[key] / real[key] - 1 for key in _CHECKED if real[key]}
    return size._asdict() | needs | {"measured": real, "errors": errors}


def _sizes(targets: list[Figures]) -> list[list[str]]:
    keys = (*Size._fields, "batch_size", "row_versions")
    return [[key.replace("_", " "), *(f"{one[key]:,}" for one in targets)] for key in keys]


def _projections(targets: list[Figures]) -> str:
    rows = [
        *_sizes(targets),
        *([_label(key), *(_figure(one, key) for one in targets)] for key in _GIGABYTES),
        ["epoch", *(_figure(one, "epoch_seconds") for one in targets)],
        ["its pace is set by", *(one["pace"] for one in targets)],
        *(
            [f"share of a machine: {need}", *(f"{one['fills'][need]:,.0%}" for one in targets)]
            for need in targets[0]["fills"]
        ),
        ["gives out first", *(max(one["fills"], key=one["fills"].get) for one in targets)],
    ]
    return f"Projections, not measurements:\n{aligned(rows)}"


def _checks(targets: list[Figures]) -> str:
    def cell(target: Figures, key: str) -> str:
        if (error := target["errors"].get(key)) is None:
            return ""
        both = f"{_figure(target, key)} / {_figure(target['measured'], key)}"
        return f"{both} ({error:+.0%}{', missed' * (abs(error) > TOLERANCE)})"

    rows = [[_label(key), *(cell(one, key) for one in targets)] for key in _CHECKED]
    errors = [error for one in targets for error in one["errors"].values()]
    within = sum(abs(error) <= TOLERANCE for error in errors)
    table = aligned([*_sizes(targets), *(row for row in rows if any(row[1:]))])
    return f"Estimated / measured:\n{table}\n{within} of {len(errors)} are within {TOLERANCE:.0%}."


def _label(key: str) -> str:
    return _GIGABYTES.get(key, "epoch")


def _figure(figures: Figures, key: str) -> str:
    if key not in _GIGABYTES:
        return duration(figures[key])
    size = figures[key]
    scale, unit = (1e6, "PB") if size >= 1e6 else (1e3, "TB") if size >= 1e3 else (1, "GB")
    return f"{size / scale:.3g} {unit}"
