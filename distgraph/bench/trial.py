"""Trains one set-up in fresh processes, so that its memory and its caches are its own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from distgraph.bench.fresh_process import measure
from distgraph.bench.trial_tasks import short_run, whole_epoch
from distgraph.cluster.launchers import launch
from distgraph.cluster.tuning import tune_torch
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import compose
from distgraph.config.run import RunConfig
from distgraph.evaluation.protocols import draw_up
from distgraph.options import flattened
from distgraph.progress import Progress
from distgraph.run_folder import RunFolder
from distgraph.store.store import Store

type Figures = dict[str, Any]

_SCRATCH = ".trial"  # in `out`, which all trainers see


class Setup(NamedTuple):
    launcher: str
    trainers: int
    samplers: int
    batch_size: int

    @classmethod
    def of(cls, config: BenchConfig) -> Setup:
        cluster = config.cluster
        return cls(cluster.name, cluster.trainers, cluster.sampler_count, config.batch_size)

    def __str__(self) -> str:
        return (
            f"{self.trainers} trainer(s) and {self.samplers} sampler(s), {self.launcher}, "
            f"batch {self.batch_size:,}"
        )


def run_config(config: BenchConfig, setup: Setup) -> RunConfig:
    cluster = config.cluster.model_dump() | {"trainers": setup.trainers, "samplers": setup.samplers}
    # A restart would be timed as if it were training.
    cluster |= {"name": setup.launcher, "restarts": 0}
    if setup.launcher == "local":
        cluster["address"] = None
    options = {
        "model": config.scaling.model,
        "protocol": "holdout",
        **dict(flattened(config.scaling.options)),
        **dict(flattened({"cluster": cluster})),
        "train.batch_size": setup.batch_size,
        "train.epochs": 1,
        "eval.enabled": False,
        "out": RunFolder.at(config.out) / _SCRATCH,
    }
    return compose(RunConfig, "train", options)


def time_short_run(config: BenchConfig, store: Store, setup: Setup, progress: Progress) -> Figures:
    """Time `rounds` stretches of `events` events, spread over the training period."""
    stretches = {"rounds": config.rounds, "events": config.events}
    stretches["plan_ahead"] = config.scaling.plan_ahead
    return _in_fresh_process(config, store, setup, progress, stretches)


def time_whole_epoch(
    config: BenchConfig, store: Store, setup: Setup, progress: Progress
) -> Figures:
    return _in_fresh_process(config, store, setup, progress, None)


def _in_fresh_process(
    config: BenchConfig,
    store: Store,
    setup: Setup,
    progress: Progress,
    stretches: dict[str, Any] | None,
) -> Figures:
    tune_torch()
    folder = RunFolder.at(config.out)
    folder.remove(_SCRATCH)  # or a killed trial's checkpoint would be resumed
    try:
        figures = measure(
            f"{__name__}:drive",
            progress,
            options=run_config(config, setup).model_dump(mode="json"),
            store=store.url,
            generation=store.generation,
            stretches=stretches,
        )
    finally:
        folder.remove(_SCRATCH)
    figures["driver_gb"] = figures.pop("private_gb")
    return figures


def drive(
    options: dict[str, Any],
    store: str,
    generation: int,
    stretches: dict[str, Any] | None,
    progress: Progress,
) -> Figures:
    config, opened = RunConfig.model_validate(options), Store.open(store, generation)
    folder = RunFolder.at(config.out)
    task: Callable[..., Figures] = (
        partial(short_run, **stretches) if stretches else partial(whole_epoch, folder)
    )
    programme = draw_up(opened, config)
    folder.begin(config, opened)
    figures = launch(config, programme, folder, progress, task)
    return opened.manifest.data.model_dump(include={"events", "nodes"}) | figures
