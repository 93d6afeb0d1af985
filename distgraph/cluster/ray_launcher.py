"""Sampler actors that feed Ray Train workers: Gloo between CPUs, NCCL between GPUs."""

import uuid
from contextlib import ExitStack
from typing import Any

import ray
from ray import cloudpickle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distgraph.cluster.launchers import Task
from distgraph.cluster.ray_crew import Crew
from distgraph.cluster.ray_relay import Conductor
from distgraph.cluster.ray_resources import allot
from distgraph.cluster.ray_sampler import SamplerActor
from distgraph.cluster.ray_session import ray_session
from distgraph.cluster.ray_watch import Watch
from distgraph.cluster.signals import stop_requests
from distgraph.config.run import RunConfig
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Programme
from distgraph.progress import Progress
from distgraph.run_folder import RunFolder

_SCRATCH = ".ray"  # Ray Train wants a folder that all workers see, and resumes a name it has met
_SAMPLER_RESTARTS, _CHUNK_RETRIES = 100, 5


def launch(
    config: RunConfig,
    programme: Programme,
    folder: RunFolder,
    progress: Progress,
    task: Task,
    saves: bool,
) -> Metrics:
    cluster, scratch = config.cluster, f"{_SCRATCH}-{uuid.uuid4().hex}"
    # Ray sets a handler of its own for SIGTERM when it connects, so ours comes after.
    with ray_session(cluster), stop_requests(saves) as stopping, ExitStack() as ending:

        def start(kind: type, options: dict[str, Any], *arguments: Any) -> Any:
            actor: Any = ray.remote(**options)(kind).remote(*arguments)
            ending.callback(ray.kill, actor)
            return actor

        allotment = allot(cluster)
        progress.say(
            f"Starting {cluster.trainers} {'GPU' if allotment.gpus else 'CPU'} trainer(s) and "
            f"{cluster.sampler_count} sampler(s) on Ray"
        )
        ending.callback(folder.remove, scratch)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        conductor = start(Conductor, {"num_cpus": 0, "scheduling_strategy": here})
        resources = dict(allotment.sampler)
        options = {"num_cpus": resources.pop("CPU"), "resources": resources}
        options |= {"max_restarts": _SAMPLER_RESTARTS, "max_task_retries": _CHUNK_RETRIES}
        course = ray.put(cloudpickle.dumps(programme.course))
        samplers = [
            start(SamplerActor, options, cluster.trainers) for _ in range(cluster.sampler_count)
        ]
        for sampler in samplers:
            sampler.prepare.remote([course])
        crew = Crew(
            config,
            allotment.gpus,
            ray.put(folder),
            ray.put(cloudpickle.dumps((programme, task))),
            [course],
            samplers,
            conductor,
        )
        ray.get(conductor.start.remote(crew, allotment.trainer, folder / scratch))
        return Watch(cluster, allotment, samplers, progress).until_done(conductor, stopping)
