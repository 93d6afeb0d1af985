"""Runs a task on every trainer, through the launcher that the options name."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import torch

from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Programme
from distgraph.progress import Progress
from distgraph.run_folder import RunFolder
from distgraph.training.engine import Engine

type Task = Callable[[Engine], Metrics]  # the leader's result counts

_MODULES = {"local": "distgraph.cluster.local", "ray": "distgraph.cluster.ray_launcher"}


def launch(
    config: RunConfig,
    programme: Programme,
    folder: RunFolder,
    progress: Progress,
    task: Task,
    saves: bool = False,
) -> Metrics:
    """A task that `saves` is given time to, when the user interrupts it."""
    launcher = import_module(_MODULES[config.cluster.name])  # a local run imports no Ray
    return launcher.launch(config, programme, folder, progress, partial(_explained, task), saves)


def _explained(task: Task, engine: Engine) -> Metrics:
    try:
        return task(engine)
    except torch.OutOfMemoryError:
        raise DistgraphError(
            f"Trainer {engine.group.rank} ran out of GPU memory. Lower train.batch_size, or set "
            "memory.placement=host."
        ) from None
