"""Ray Train around the trainers.

It is not `TorchTrainer`, for which two more processes would import torch before the trainers do.
"""

import os
from functools import partial
from typing import Any

import ray
import ray.train
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from distgraph.cluster.ray_crew import Crew
from distgraph.cluster.tuning import quick_imports, trainer_environment
from distgraph.store.location import Location


def train_with_ray(crew: Crew, resources: dict[str, float], scratch: str) -> None:
    """Ray Train starts the group anew if it loses a trainer, and the task then resumes."""
    cluster, storage = crew.config.cluster, Location.of(scratch)
    options: dict[str, Any] = {  # mypy sees the classes of Ray Train 1, which do not run
        "scaling_config": ray.train.ScalingConfig(
            num_workers=cluster.trainers, use_gpu=crew.gpus, resources_per_worker=resources
        ),
        "run_config": ray.train.RunConfig(  # type: ignore[call-arg]
            name="distgraph",
            worker_runtime_env={"env_vars": trainer_environment()},
            storage_path=storage.path,
            storage_filesystem=PyFileSystem(FSSpecHandler(storage.fs)),
            failure_config=ray.train.FailureConfig(max_failures=cluster.restarts),
            callbacks=[_ReportLosses(crew.conductor)],  # type: ignore[list-item]
        ),
    }
    if cluster.placement != "resources" and len(ray.nodes()) == 1:
        # Spares a process: trainers on the only node have nowhere to go if it is taken away.
        os.environ.setdefault("RAY_TRAIN_ENABLE_PREEMPTION_WATCHER", "0")
    _WithoutDatasets(partial(_work, crew), backend_config=_SharedGpus(), **options).fit()


def _work(crew: Crew) -> None:
    with quick_imports():
        from distgraph.cluster.ray_workers import work

    work(crew)


class _WithoutDatasets(DataParallelTrainer):
    """Spares the process that would serve Ray Data to the trainers."""

    def _create_default_callbacks(self) -> list[Any]:
        callbacks = super()._create_default_callbacks()
        return [one for one in callbacks if type(one).__name__ != "DatasetsCallback"]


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
