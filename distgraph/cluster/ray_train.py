"""Ray Train around the trainers.

It is not `TorchTrainer`, for which two more processes would import torch before the trainers do.
"""

import gc
import os
from contextlib import suppress
from functools import partial
from typing import Any

import ray
import ray.train
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from distgraph.cluster.ray_crew import Order
from distgraph.cluster.tuning import quick_imports, trainer_environment
from distgraph.store.location import Location


def start_coordinator() -> None:
    """The controller of a cluster's first run would start this process, and wait for it."""
    with suppress(ImportError, AttributeError):  # private, and only a shortcut
        from ray.data._internal.cluster_autoscaler import default_autoscaling_coordinator as module

        module.get_or_create_autoscaling_coordinator()


def train_with_ray(order: Order) -> None:
    """Ray Train starts the group anew if it loses a trainer, and the task then resumes."""
    storage = Location.of(order.scratch)
    options: dict[str, Any] = {  # mypy sees the classes of Ray Train 1, which do not run
        "scaling_config": ray.train.ScalingConfig(
            num_workers=order.trainers, use_gpu=order.gpus, resources_per_worker=order.resources
        ),
        "run_config": ray.train.RunConfig(  # type: ignore[call-arg]
            name="distgraph",
            worker_runtime_env={"env_vars": trainer_environment()},
            storage_path=storage.path,
            storage_filesystem=PyFileSystem(FSSpecHandler(storage.fs)),
            failure_config=ray.train.FailureConfig(max_failures=order.restarts),
            callbacks=[_ReportLosses(order.conductor)],  # type: ignore[list-item]
        ),
    }
    if order.one_node:
        # Spares a process: trainers on the only node have nowhere to go if it is taken away.
        os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    _LeanTrainer(partial(_work, order), backend_config=_SharedGpus(), **options).fit()


def _work(order: Order) -> None:
    order.conductor.post.remote("placed", ray.util.get_current_placement_group())
    with quick_imports():
        from distgraph.cluster.ray_workers import work

    gc.freeze()  # searching the modules for garbage would take as long as 50 steps
    work(ray.get(order.crew), order.gpus)


class _LeanTrainer(DataParallelTrainer):
    """Spares two processes: no trainer reads Ray Data, and the driver frees the trainers' place."""

    def _create_default_callbacks(self) -> list[Any]:
        spared = ("DatasetsCallback", "PlacementGroupCleanerCallback")
        callbacks = super()._create_default_callbacks()
        return [one for one in callbacks if type(one).__name__ not in spared]


class _SharedGpus(BackendConfig):
    """NCCL is fastest if a trainer can see the GPUs of the others on its machine."""

    class backend_cls(Backend):
        share_cuda_visible_devices = True


class _ReportLosses(ray.train.UserCallback):
    def __init__(self, conductor: Any) -> None:
        self._conductor = conductor

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        # A trainer that has died is the cause of whatever the others raise.
        dead = [
            rank for rank, error in worker_exceptions.items() if "HealthCheck" in repr(type(error))
        ]
        ray.get(self._conductor.post.remote("lost", dead))
