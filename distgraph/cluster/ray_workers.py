"""What runs in Ray's processes: a trainer, and Ray Train around the trainers."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import ray
import ray.train.torch
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem

from distgraph.cluster.ray_relay import SILENT_SECONDS, Relay
from distgraph.cluster.ray_resources import Allotment, cores_of_this_node
from distgraph.cluster.ray_sampler import unpacked
from distgraph.cluster.tuning import tune_torch
from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError, Stopped
from distgraph.memory.group import Group
from distgraph.run_folder import ORIGIN, RunFolder
from distgraph.sampling.course import Pass, Question
from distgraph.sampling.planner import Chunk
from distgraph.store.location import Location
from distgraph.training.engine import Engine

_ATTEMPTS = 2  # to get a chunk from a sampler that hangs


@dataclass(frozen=True)
class Crew:
    config: RunConfig
    folder: RunFolder
    job: Any  # a reference to the pickled programme and task
    course: list[Any]  # likewise; Ray fetches an argument for each call, unless it is in a list
    samplers: list[Any]
    conductor: Any


def train_with_ray(crew: Crew, allotment: Allotment, scratch: str) -> None:
    """Ray Train starts the group anew if it loses a trainer, and the task then resumes."""
    cluster, storage = crew.config.cluster, Location.of(scratch)
    ray.train.torch.TorchTrainer(
        partial(_work, crew),
        scaling_config=ray.train.ScalingConfig(
            num_workers=cluster.trainers,
            use_gpu=allotment.gpus,
            resources_per_worker=allotment.trainer,
        ),
        # The driver's watch comes first, since it can name who hangs.
        torch_config=ray.train.torch.TorchConfig(timeout_s=3 * cluster.timeout_seconds + 60),
        # mypy sees the classes of Ray Train 1, which are not those that run.
        run_config=ray.train.RunConfig(  # type: ignore[call-arg]
            name="distgraph",
            worker_runtime_env={"env_vars": tune_torch()},
            storage_path=storage.path,
            storage_filesystem=PyFileSystem(FSSpecHandler(storage.fs)),
            failure_config=ray.train.FailureConfig(max_failures=cluster.restarts),
            callbacks=[_ReportLosses(crew.conductor)],  # type: ignore[list-item]
        ),
    ).fit()


class _ReportLosses(ray.train.UserCallback):
    def __init__(self, conductor: Any) -> None:
        self._conductor = conductor

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        # A trainer that has died is the cause of whatever the others raise.
        dead = [
            rank for rank, error in worker_exceptions.items() if "HealthCheck" in repr(type(error))
        ]
        ray.get(self._conductor.post.remote("lost", dead))


def _work(crew: Crew) -> None:
    beside = ray.train.get_context().get_local_world_size()
    group = Group.joined(ray.train.torch.get_device(), beside)
    relay = Relay(crew.conductor, group)
    try:
        if not crew.folder.has(ORIGIN):
            raise DistgraphError(
                f"Trainer {group.rank} cannot see {crew.folder}. "
                "Set out to a shared folder or a URL."
            )
        programme, task = unpacked(ray.get(crew.job), f"Trainer {group.rank}")
        share = programme.course.sampling_share
        torch.set_num_threads(
            crew.config.cluster.threads_among(cores_of_this_node(), beside, share)
        )
        request = partial(_request, crew, relay, group.rank, cycle(range(len(crew.samplers))))
        result = task(Engine(crew.config, programme, group, request, relay, lambda: relay.stopping))
        group.wait()  # the result ends the job, so all must have finished
        if group.leads:
            relay.post("result", result)
    except Stopped as stop:
        relay.post("stopped", str(stop))
    except DistgraphError as error:
        # A sampler's error arrives wrapped in its traceback. The driver ends the other trainers.
        relay.post("error", str(getattr(error, "cause", error)))
    except RuntimeError:
        # Most likely a peer has died. Its silence then tells the driver which one.
        time.sleep(SILENT_SECONDS + 1)
        raise


def _request(
    crew: Crew, relay: Relay, rank: int, turns: Any, chunk: Pass | Question
) -> Callable[[], Chunk]:
    """All trainers ask the samplers in the same turn, so a chunk is planned once."""
    number, seconds = next(turns), crew.config.cluster.timeout_seconds
    plans = crew.samplers[number].plans.remote(crew.course, chunk, rank)

    def wait() -> Chunk:
        for _ in range(_ATTEMPTS):
            try:
                return ray.get(plans, timeout=seconds)
            except ray.exceptions.GetTimeoutError:
                relay.post("hung sampler", number)
            except ray.exceptions.RayActorError:
                break
        raise DistgraphError(
            f"Sampler {number} keeps dying or hanging. Give its machine more memory, lower "
            "train.batch_size, or raise cluster.timeout_seconds."
        )

    return wait
