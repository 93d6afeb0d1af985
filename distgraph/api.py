"""The jobs as Python functions. The command line calls these too.

Options are those of the command line: dotted keys in a mapping, or nested keyword arguments.

    distgraph.train(data={"path": "payments.csv"}, model="tgn", out="runs/first")
    distgraph.train({"model": "tgn", "model.width": 64, "train.epochs": 5})

Each job imports its own code only once its options hold, so that a mistake is named at once.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from distgraph.cluster.ray_job import inside_ray_job, lasting_path, readable_path
from distgraph.cluster.threads import spin_briefly
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import compose
from distgraph.config.ingest import IngestConfig
from distgraph.config.run import RunConfig, new_run_name
from distgraph.config.sweep import variations
from distgraph.options import flattened
from distgraph.progress import SILENT, Progress
from distgraph.reporting.console import console_progress

Settings = Mapping[str, Any] | None


def ingest(
    options: Settings = None,
    /,
    *,
    quiet: bool = False,
    config_dir: str | None = None,
    **more: Any,
) -> dict[str, Any]:
    """Turn CSV or Parquet events into a store. Returns its manifest."""
    config = compose(IngestConfig, "ingest", _gathered(options, more), config_dir)
    from distgraph.store.ingest import ingest as run

    with _progress(quiet) as progress:
        return run(config.data, config.store, progress, append=True).manifest.model_dump()


def train(
    options: Settings = None,
    /,
    *,
    quiet: bool = False,
    config_dir: str | None = None,
    multirun: bool = False,
    **more: Any,
) -> dict[str, Any]:
    """Train and test a model, ingesting first if need be. Returns metrics.json."""
    given = _gathered(options, more, default_out=True)
    if inside_ray_job():
        given.setdefault("cluster", "ray")
    runs = [
        (varied, compose(RunConfig, "train", given | varied, config_dir))
        for varied in variations(given, multirun, config_dir)
    ]
    spin_briefly()
    from distgraph.jobs.sweep import sweep
    from distgraph.jobs.train import train as run

    with _progress(quiet) as progress:
        varied, config = runs[0]
        return sweep(runs, progress) if varied else run(config, progress)


def benchmark(
    options: Settings = None,
    /,
    *,
    quiet: bool = False,
    config_dir: str | None = None,
    **more: Any,
) -> dict[str, Any]:
    """Time training side by side with PyTorch Geometric's TGN. Returns bench.json."""
    config = compose(BenchConfig, "bench", _gathered(options, more, default_out=True), config_dir)
    from distgraph.bench.throughput import compare_throughput

    with _progress(quiet) as progress:
        return compare_throughput(config, progress)


def _gathered(options: Settings, more: dict[str, Any], default_out: bool = False) -> dict[str, Any]:
    given = dict(flattened(options or {})) | dict(flattened(more))
    if default_out and given.get("out") is None:
        given["out"] = new_run_name()
    resolvers = dict.fromkeys(("out", "store"), lasting_path)
    resolvers |= dict.fromkeys(("data.path", "data.node_table"), readable_path)
    return given | {key: find(str(given[key])) for key, find in resolvers.items() if given.get(key)}


def _progress(quiet: bool) -> AbstractContextManager[Progress]:
    return nullcontext(SILENT) if quiet else console_progress()
