"""One trainer in this process, with sampler threads beside it."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from distgraph.cluster.launchers import Task
from distgraph.cluster.signals import stop_requests
from distgraph.config.run import ClusterOptions, RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Programme
from distgraph.memory.group import Group
from distgraph.progress import Progress
from distgraph.run_folder import RunFolder
from distgraph.sampling.course import Pass, Question
from distgraph.sampling.planner import Chunk
from distgraph.sampling.planners import planner_for
from distgraph.training.engine import Engine

_MOST_SAMPLER_THREADS = 24


def launch(
    config: RunConfig,
    programme: Programme,
    folder: RunFolder,
    progress: Progress,
    task: Task,
    saves: bool,
) -> Metrics:
    with (
        stop_requests(saves) as stopping,
        local_engine(config, programme, progress, stopping) as engine,
    ):
        return task(engine)


@contextmanager
def local_engine(
    config: RunConfig, programme: Programme, progress: Progress, stopping: Callable[[], bool] = bool
) -> Iterator[Engine]:
    group, planner = Group(local_device(config.cluster)), planner_for(programme.course, trainers=1)
    count = config.cluster.samplers or _sampler_threads(group.device)
    cluster = config.cluster.model_copy(update={"samplers": count})
    config = config.model_copy(update={"cluster": cluster})
    # The kernels release the GIL.
    samplers = ThreadPoolExecutor(count, "sampler")

    def request(chunk: Pass | Question) -> Callable[[], Chunk]:
        future = samplers.submit(planner.chunk, chunk)
        return lambda: future.result()[0]

    try:
        with torch_threads(
            cluster.threads_among(torch.get_num_threads(), 1, programme.course.sampling_share)
        ):
            yield Engine(config, programme, group, request, progress, stopping)
    finally:
        samplers.shutdown(cancel_futures=True)


def _sampler_threads(device: torch.device) -> int:
    """A GPU leaves nearly all cores to the samplers. Beyond a point they only queue for the GIL."""
    cores = len(os.sched_getaffinity(0))
    return max(1, min(cores - 2 if device.type == "cuda" else cores // 4, _MOST_SAMPLER_THREADS))


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def local_device(cluster: ClusterOptions) -> torch.device:
    if cluster.device == "cuda" and not torch.cuda.is_available():
        raise DistgraphError("cluster.device=cuda, but torch finds no GPU. Use cluster.device=cpu.")
    return torch.device("cuda" if cluster.device != "cpu" and torch.cuda.is_available() else "cpu")
