"""Sampler actors that feed Ray Train workers: Gloo between CPUs, NCCL between GPUs."""

import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import cycle
from typing import Any

import ray
import ray.train.torch
import torch
from pyarrow.fs import FSSpecHandler, PyFileSystem

from distgraph.cluster.launchers import Task
from distgraph.cluster.ray_relay import Mailbox, RelayedProgress, deliver
from distgraph.cluster.ray_session import allot, cores_of_this_node, ray_session
from distgraph.cluster.threads import spin_briefly
from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Programme
from distgraph.memory.group import Group
from distgraph.progress import SILENT, Progress
from distgraph.run_folder import ORIGIN, RunFolder
from distgraph.sampling.course import Course, Pass, Question
from distgraph.sampling.planner import AnyPlan
from distgraph.sampling.planners import planner_for
from distgraph.store.location import Location
from distgraph.training.engine import Engine

_POLL_SECONDS = 0.2


class SamplerActor:
    """Plans a chunk once for all trainers, and keeps it while they come for their shares."""

    def __init__(self, course: Course, trainers: int) -> None:
        # Made at the first request, so that a fault reaches a trainer and does not kill the actor.
        self._planner = lru_cache(lambda: planner_for(course, trainers))
        self._uncollected: dict[tuple[Pass | Question, int], list[list[AnyPlan]]] = {}

    def plans(self, part: Pass | Question, rank: int) -> list[AnyPlan]:
        if (part, rank) not in self._uncollected:
            for trainer, share in enumerate(self._planner().chunk(part)):
                self._uncollected.setdefault((part, trainer), []).append(share)
        shares = self._uncollected[part, rank]
        if len(shares) == 1:
            del self._uncollected[part, rank]
        return shares.pop()


def launch(
    config: RunConfig, programme: Programme, folder: RunFolder, progress: Progress, task: Task
) -> Metrics:
    cluster = config.cluster
    # Off the main thread, Ray Train leaves Ctrl-C to us. The actors then end first, which stops
    # the trainers, and with them that thread.
    with (
        ray_session(cluster),
        _ray_train_config(folder) as run_config,
        ThreadPoolExecutor(1) as background,
        _actors() as start,
    ):
        allotment = allot(cluster)
        progress.say(
            f"Starting {cluster.trainers} {'GPU' if allotment.gpus else 'CPU'} trainer(s) and "
            f"{cluster.samplers} sampler(s) on Ray"
        )
        mailbox = start(Mailbox, 0)
        samplers = [
            start(SamplerActor, allotment.cpus, programme.course, cluster.trainers)
            for _ in range(cluster.samplers)
        ]
        trainer = ray.train.torch.TorchTrainer(
            partial(_work, config, ray.put((programme, task)), folder, samplers, mailbox),
            scaling_config=ray.train.ScalingConfig(
                num_workers=cluster.trainers,
                use_gpu=allotment.gpus,
                resources_per_worker={"CPU": allotment.cpus},
            ),
            run_config=run_config,
        )
        return _watch(background.submit(trainer.fit), mailbox, progress)


def _work(
    config: RunConfig,
    job: Any,
    folder: RunFolder,
    samplers: list[Any],
    mailbox: Any,
) -> None:
    """One trainer. All of them ask the samplers in the same turn, so a chunk is planned once."""
    beside = ray.train.get_context().get_local_world_size()
    torch.set_num_threads(config.cluster.threads_among(cores_of_this_node(), beside))
    group, turns = Group.joined(ray.train.torch.get_device(), beside), cycle(samplers)

    def request(chunk: Pass | Question) -> Callable[[], list[AnyPlan]]:
        return partial(ray.get, next(turns).plans.remote(chunk, group.rank))

    try:
        if not folder.has(ORIGIN):
            raise DistgraphError(
                f"Trainer {group.rank} cannot see {folder}. Set out to a shared folder or a URL."
            )
        progress = RelayedProgress(mailbox) if group.leads else SILENT
        programme, task = ray.get(job)
        engine = Engine(config, programme, group, request, progress)
        metrics = task(engine)
    except DistgraphError as error:
        # A sampler's error arrives wrapped in its traceback.
        ray.get(mailbox.post.remote("error", str(getattr(error, "cause", error))))
        raise
    if group.leads:
        ray.get(mailbox.post.remote("result", metrics))


def _watch(training: Future[Any], mailbox: Any, progress: Progress) -> Metrics:
    """Show the trainers' progress until they end."""
    outcome: dict[str, Any] = {}
    finished = False
    while not finished:
        finished = bool(wait([training], _POLL_SECONDS).done)
        deliver(mailbox, progress, outcome)
    if "error" in outcome:
        raise DistgraphError(outcome["error"])
    training.result()  # raises any fault that is not the user's
    return dict(outcome["result"])


@contextmanager
def _actors() -> Iterator[Callable[..., Any]]:
    """Yield a function that starts an actor, and end them all afterwards."""
    started: list[Any] = []

    def start(kind: type, cpus: float, *arguments: Any) -> Any:
        started.append(ray.remote(num_cpus=cpus)(kind).remote(*arguments))
        return started[-1]

    try:
        yield start
    finally:
        for actor in started:
            ray.kill(actor)


@contextmanager
def _ray_train_config(folder: RunFolder) -> Iterator[ray.train.RunConfig]:
    """Ray Train wants a folder that all workers see, and resumes any name that it has met."""
    scratch = Location.of(folder / f".ray-{uuid.uuid4().hex}")
    try:
        # mypy sees the class of Ray Train 1, which is not the one that runs.
        yield ray.train.RunConfig(  # type: ignore[call-arg]
            name="distgraph",
            worker_runtime_env={"env_vars": spin_briefly()},
            storage_path=scratch.path,
            storage_filesystem=PyFileSystem(FSSpecHandler(scratch.fs)),
        )
    finally:
        with suppress(OSError):
            scratch.fs.rm(scratch.path, recursive=True)
