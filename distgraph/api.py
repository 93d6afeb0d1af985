"""The jobs as Python functions. The command line calls these too.

Options are those of the command line: dotted keys in a mapping, or nested keyword arguments.

    distgraph.train(data={"path": "payments.csv"}, model="tgn", out="runs/first")
    distgraph.train({"model": "tgn", "model.width": 64, "train.epochs": 5})

In place of a path, `data`, `data.path`, `data.node_table`, `nodes`, `pairs` and `labels.path` take
a table in memory.

Each job imports its own code only once its options hold, so a mistake in them is named at once.
"""

import os
import pkgutil
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Any

from distgraph.cluster.ray_job import inside_ray_job, lasting_path, readable_path
from distgraph.cluster.tuning import quick_imports, tune_torch, usual_tensors
from distgraph.config.bench import ON_ANY_CLUSTER, BenchConfig
from distgraph.config.compose import compose, validate
from distgraph.config.ignored import idle_options, refuse_ignored
from distgraph.config.ingest import IngestConfig
from distgraph.config.report import ReportConfig
from distgraph.config.run import ClusterOptions, RunConfig, new_run_name
from distgraph.config.sweep import variations
from distgraph.config.use import (
    ClassifyConfig,
    EmbedConfig,
    EvaluateConfig,
    PredictConfig,
    UpdateConfig,
    UseConfig,
)
from distgraph.errors import DistgraphError
from distgraph.options import flattened
from distgraph.progress import SILENT, Progress
from distgraph.reporting.console import console_progress

type Settings = Mapping[str, Any] | None

_LISTS = ("nodes", "pairs", "labels.path")


def ingest(
    options: Settings = None,
    /,
    *,
    quiet: bool = False,
    config_dir: str | None = None,
    **more: Any,
) -> dict[str, Any]:
    """Turn CSV or Parquet events into a store. Returns its manifest, or a dry run's estimate."""
    given, tables = _gathered(options, more)
    config = compose(IngestConfig, "ingest", given, config_dir)
    with quick_imports():
        from distgraph.store.ingest import ingest as run
        from distgraph.store.preview import preview
        from distgraph.store.spooling import spooled

    with _progress(quiet) as progress, spooled(config.data, tables, config.store, progress) as data:
        if config.dry_run:
            return preview(data, config.store, progress)
        return run(data, config.store, progress, append=True).manifest.model_dump()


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
    given, tables = _gathered(options, more, default_out=True)
    if inside_ray_job():
        given.setdefault("cluster", "ray")
    runs = [
        (varied, compose(RunConfig, "train", given | varied, config_dir))
        for varied in variations(given, multirun, config_dir)
    ]
    chosen, configs = given | runs[0][0], [config for _, config in runs]
    refuse_ignored(chosen, configs)
    first, inputs = configs[0], [config.data for config in configs]
    if (tables or any(data.query for data in inputs)) and inputs.count(first.data) < len(inputs):
        raise DistgraphError(
            "The runs of a sweep share one query or table, and so its data options. Train them "
            "one by one, or leave those options out of the sweep."
        )
    with usual_tensors(), ExitStack() as stack:
        with quick_imports():
            stack.enter_context(_early_start([config.cluster for config in configs]))
            from distgraph.jobs.sweep import sweep
            from distgraph.jobs.train import train as run
            from distgraph.store.spooling import spooled

        progress = stack.enter_context(_progress(quiet))
        for warning in idle_options(chosen, configs):
            progress.warn(warning)
        data = stack.enter_context(spooled(first.data, tables, first.store or first.out, progress))
        if data != first.data:
            runs = [(varied, config.model_copy(update={"data": data})) for varied, config in runs]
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
    """Time training against PyG's TGN, measure scaling, or size a run. Returns bench.json."""
    given, tables = _gathered(options, more, default_out=True)
    # A file in configs/scaling names its own suite.
    if inside_ray_job() and (given.get("suite") in ON_ANY_CLUSTER or "scaling" in given):
        given.setdefault("cluster", "ray")
    config = compose(BenchConfig, "bench", given, config_dir)
    tune_torch()
    from distgraph.bench.suites import run_suite
    from distgraph.store.spooling import spooled

    with (
        usual_tensors(),
        _progress(quiet) as progress,
        spooled(config.data, tables, config.out, progress) as data,
    ):
        return run_suite(config.model_copy(update={"data": data}), progress)


def evaluate(options: Settings = None, /, *, quiet: bool = False, **more: Any) -> dict[str, Any]:
    """Test a run's frozen weights on later events, by period. Returns metrics.json."""
    return _use(EvaluateConfig, "evaluate:evaluate", options, more, quiet)


def embed(options: Settings = None, /, *, quiet: bool = False, **more: Any) -> dict[str, Any]:
    """Write accounts' embeddings, now or as of a time. Returns what the file records."""
    return _use(EmbedConfig, "answers:embed", options, more, quiet)


def predict(options: Settings = None, /, *, quiet: bool = False, **more: Any) -> dict[str, Any]:
    """Score pairs, or list likely next counterparties. Returns what the file records."""
    return _use(PredictConfig, "answers:predict", options, more, quiet)


def update(options: Settings = None, /, *, quiet: bool = False, **more: Any) -> dict[str, Any]:
    """Take new events into a run, as its next version. Returns that version's facts."""
    return _use(UpdateConfig, "update:update", options, more, quiet)


def classify(options: Settings = None, /, *, quiet: bool = False, **more: Any) -> dict[str, Any]:
    """Learn accounts' labels from embeddings, and score all accounts. Returns metrics.json."""
    return _use(ClassifyConfig, "classify:classify", options, more, quiet)


def report(options: Settings = None, /, *, quiet: bool = False, **more: Any) -> dict[str, Any]:
    """Write one HTML page for a run, a sweep or several. Returns which runs it shows."""
    config = validate(ReportConfig, _gathered(options, more)[0])
    from distgraph.jobs.report import report as run

    with _progress(quiet) as progress:
        return run(config, progress)


def _use(
    schema: type[UseConfig], job: str, options: Settings, more: dict[str, Any], quiet: bool
) -> dict[str, Any]:
    given, tables = _gathered(options, more)
    if launcher := given.pop("cluster", "ray" if inside_ray_job() else None):
        given.setdefault("cluster.name", launcher)
    lists = {key: given[key] for key in _LISTS if not _is_path(given.get(key))}
    with usual_tensors(), ExitStack() as stack:
        for key, table in lists.items():
            from distgraph.store.in_memory import write_table

            given[key] = Path(stack.enter_context(tempfile.TemporaryDirectory()), f"{key}.parquet")
            write_table(table, given[key], key)
        config = validate(schema, given)
        progress = stack.enter_context(_progress(quiet))
        with quick_imports():
            stack.enter_context(_early_start([config.cluster]))
            run = pkgutil.resolve_name(f"distgraph.jobs.{job}")
        if isinstance(config, EvaluateConfig | UpdateConfig):
            from distgraph.store.spooling import spooled

            data = stack.enter_context(spooled(config.data, tables, config.run, progress))
            config = config.model_copy(update={"data": data})
        return dict(run(config, progress))


def _early_start(clusters: list[ClusterOptions]) -> AbstractContextManager[None]:
    """Before torch is imported, tune it, and connect to Ray if all runs take the same one."""
    tune_torch()
    if {(one.name, one.address) for one in clusters} != {("ray", clusters[0].address)}:
        return nullcontext()
    from distgraph.cluster.ray_standby import standing_by

    return standing_by(clusters[0])


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | None)


def _gathered(
    options: Settings, more: dict[str, Any], default_out: bool = False
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options, and apart from them the tables in memory, for `spooled`."""
    given = dict(flattened(options or {})) | dict(flattened(more))
    if not isinstance(given.get("data", ""), str):
        given["data.path"] = given.pop("data")
    tables = {
        option: table
        for option in ("path", "node_table")
        if not _is_path(table := given.get(f"data.{option}"))
    }
    given |= {f"data.{option}": "a table" for option in tables}
    if default_out and given.get("out") is None:
        given["out"] = new_run_name()
    resolvers = dict.fromkeys(("out", "store", "run"), lasting_path)
    resolvers |= dict.fromkeys(("data.path", "data.node_table", "runs", *_LISTS), readable_path)
    paths = {
        key: find(str(given[key]))
        for key, find in resolvers.items()
        if _is_path(given.get(key)) and given.get(key)
    }
    return given | paths, tables


def _progress(quiet: bool) -> AbstractContextManager[Progress]:
    return nullcontext(SILENT) if quiet else console_progress()
