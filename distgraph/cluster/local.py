"""One trainer in this process, with samplers beside it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import torch

from distgraph.allowance import usable_cores
from distgraph.cluster.cores import MOST_SAMPLERS, trainer_threads
from distgraph.cluster.launchers import Task
from distgraph.cluster.local_samplers import SamplerProcesses, SamplersInTurn, SamplerThreads
from distgraph.cluster.signals import stop_requests
from distgraph.config.run import ClusterOptions, RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Programme
from distgraph.memory.group import Group
from distgraph.progress import Progress
from distgraph.run_folder import RunFolder
from distgraph.sampling.planners import planner_for
from distgraph.training.engine import Engine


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
    on_gpu, cores = group.device.type == "cuda", usable_cores()
    count = config.cluster.samplers or min(cores - 1 if on_gpu else cores // 4, MOST_SAMPLERS)
    threads = trainer_threads(config.cluster, programme.course, torch_cores(), 1, count)
    count = max(1, count)  # even if it has no core of its own
    samplers: SamplerThreads | SamplerProcesses
    if on_gpu:
        samplers = SamplerProcesses(planner, count)
    elif threads.number < cores or config.cluster.samplers:
        samplers = SamplerThreads(planner, count)
    else:
        samplers = SamplersInTurn(planner, cores)
    cluster = config.cluster.model_copy(update={"samplers": count})
    config = config.model_copy(update={"cluster": cluster})
    with closing(samplers), torch_threads(threads.number):
        yield Engine(config, programme, group, samplers.request, progress, stopping, threads.helped)


def torch_cores() -> int:
    """The user may have given torch fewer than there are."""
    return min(torch.get_num_threads(), usable_cores())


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
