"""Sampler actors that feed Ray Train workers: Gloo between CPUs, NCCL between GPUs."""

from contextlib import ExitStack
from typing import Any

import ray
from ray import cloudpickle

from distgraph.cluster.launchers import Task
from distgraph.cluster.ray_crew import Crew, Order
from distgraph.cluster.ray_resources import Allotment, allot
from distgraph.cluster.ray_sampler import SamplerActor
from distgraph.cluster.ray_session import ray_session
from distgraph.cluster.ray_standby import take_conductor
from distgraph.cluster.ray_watch import Watch
from distgraph.cluster.signals import stop_requests
from distgraph.config.run import ClusterOptions, RunConfig
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Programme
from distgraph.progress import Progress
from distgraph.run_folder import RunFolder

_SAMPLER_RESTARTS, _CHUNK_RETRIES = 100, 5


def launch(
    config: RunConfig,
    programme: Programme,
    folder: RunFolder,
    progress: Progress,
    task: Task,
    saves: bool,
) -> Metrics:
    cluster = config.cluster
    # Ray sets a handler of its own for SIGTERM when it connects, so ours comes after.
    with ray_session(cluster), stop_requests(saves) as stopping, ExitStack() as ending:
        streams = programme.course.streams.values()
        allotment = allot(cluster, copies_index=any(one.kept is not None for one in streams))
        cluster = cluster.model_copy(update={"samplers": allotment.samplers})
        config = config.model_copy(update={"cluster": cluster})
        progress.say(
            f"Starting {cluster.trainers} {'GPU' if allotment.gpus else 'CPU'} trainer(s) and "
            f"{allotment.samplers} sampler(s) on Ray"
        )
        course, job = (
            ray.put(cloudpickle.dumps(one)) for one in (programme.course, (programme, task))
        )
        samplers = _samplers(cluster, allotment)
        placings = [sampler.__ray_ready__.remote() for sampler in samplers]
        for sampler in samplers:
            ending.callback(ray.kill, sampler)
            sampler.prepare.remote([course])
        conductor = take_conductor()
        crew = Crew(config, folder, job, [course], samplers, conductor)
        watch = Watch(crew, allotment, placings, progress)
        ending.callback(watch.dismiss)
        order = Order(
            trainers=cluster.trainers,
            resources=allotment.trainer,
            gpus=allotment.gpus,
            restarts=cluster.restarts,
            one_node=cluster.placement != "resources" and len(ray.nodes()) == 1,
            conductor=conductor,
            crew=ray.put(crew),
        )
        ray.get(conductor.start.remote(order))
        return watch.until_done(stopping)


def _samplers(cluster: ClusterOptions, allotment: Allotment) -> list[Any]:
    resources = dict(allotment.sampler)
    kind: Any = ray.remote(
        num_cpus=resources.pop("CPU"),
        resources=resources,
        max_restarts=_SAMPLER_RESTARTS,
        max_task_retries=_CHUNK_RETRIES,
    )(SamplerActor)
    return [kind.remote(cluster.trainers) for _ in range(allotment.samplers)]
