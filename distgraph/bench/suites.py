"""Runs the benchmark that `suite` names."""

from typing import Any

from distgraph.bench.capacity import estimate_capacity
from distgraph.bench.jobs import measure_jobs
from distgraph.bench.race import race
from distgraph.bench.scale import measure_scale
from distgraph.bench.scaling import require_no_sweep, sweep_scaling
from distgraph.bench.snapshots import measure_snapshots
from distgraph.bench.throughput import compare_throughput
from distgraph.bench.walks import compare_walks
from distgraph.config.bench import BenchConfig
from distgraph.progress import Progress
from distgraph.run_folder import RunFolder

_SUITES = {
    "throughput": compare_throughput,
    "race": race,
    "walks": compare_walks,
    "scale": measure_scale,
    "snapshots": measure_snapshots,
    "jobs": measure_jobs,
    "scaling": sweep_scaling,
    "capacity": estimate_capacity,
}


def run_suite(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    if config.suite not in ("scaling", "capacity"):
        require_no_sweep(RunFolder.at(config.out))
    return _SUITES[config.suite](config, progress)
