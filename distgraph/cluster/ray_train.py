"""Ray Train around the trainers.

It is not `TorchTrainer`, for which two more processes would import torch before the trainers do.
"""

import asyncio
import gc
import os
from functools import partial
from typing import Any

import ray
import ray.train
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api import data_parallel_trainer

from distgraph.cluster.ray_crew import Order
from distgraph.cluster.tuning import quick_imports, trainer_environment


def train_with_ray(order: Order) -> None:
    """Ray Train starts the group anew if it loses a trainer, and the task then resumes."""
    options: dict[str, Any] = {  # mypy sees the classes of Ray Train 1, which do not run
        "scaling_config": ray.train.ScalingConfig(
            num_workers=order.trainers, use_gpu=order.gpus, resources_per_worker=order.resources
        ),
        "run_config": ray.train.RunConfig(  # type: ignore[call-arg]
            name="distgraph",
            worker_runtime_env={"env_vars": trainer_environment()},
            # It wants a folder, though the trainers keep their checkpoints in the run.
            storage_path="/unused",
            storage_filesystem=PyFileSystem(FSSpecHandler(MemoryFileSystem())),
            failure_config=ray.train.FailureConfig(max_failures=order.restarts),
            callbacks=[_ReportLosses(order.conductor)],  # type: ignore[list-item]
        ),
    }
    kind = _OneNodeTrainer if order.one_node else _LeanTrainer
    kind(partial(_work, order), backend_config=_SharedGpus(), **options).fit()


def _work(order: Order) -> None:
    order.conductor.post.remote("placed", ray.util.get_current_placement_group())
    with quick_imports():
        from distgraph.cluster.ray_workers import work

    gc.freeze()  # searching the modules for garbage would take as long as 50 steps
    work(ray.get(order.crew), order.gpus)


class _LeanTrainer(data_parallel_trainer.DataParallelTrainer):
    """Spares three processes, each of which would take a second or two to import Ray Train."""

    def _initialize_and_run_controller(self, **parts: Any) -> Any:
        """Here, since this process is already an actor that is there for the job alone."""
        controller = data_parallel_trainer.TrainController(**parts)
        asyncio.run(controller.run())
        return controller.get_result()

    def _create_default_callbacks(self) -> list[Any]:
        """No trainer reads Ray Data, and the driver frees the trainers' place."""
        spared = ("DatasetsCallback", "PlacementGroupCleanerCallback")
        callbacks = super()._create_default_callbacks()
        return [one for one in callbacks if type(one).__name__ not in spared]


class _OneNodeTrainer(_LeanTrainer):
    """Spares two more, which watch for the loss of a node, and ask an autoscaler for others."""

    def _initialize_and_run_controller(self, **parts: Any) -> Any:
        os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
        for action in ("send", "maybe_send", "cancel"):
            setattr(parts["scaling_policy"], f"_{action}_resource_request", lambda: None)
        return super()._initialize_and_run_controller(**parts)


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
