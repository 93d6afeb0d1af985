"""A trainer's share of its machine's cores."""

from typing import NamedTuple

from distgraph.config.run import ClusterOptions
from distgraph.sampling.course import Course

MOST_SAMPLERS = 32  # for a trainer by default; more would only wait for it


class Threads(NamedTuple):
    number: int
    helped: bool  # whether as many more may make a step's rows, while these take its gradients


def trainer_threads(
    cluster: ClusterOptions, course: Course, cores: int, trainers: int, samplers: int
) -> Threads:
    """`cores` and `trainers` are those of the trainer's machine."""
    if cluster.threads:
        return Threads(cluster.threads, helped=False)
    useful = course.useful_threads(cluster.trainers)
    if useful and useful <= cores:  # steps so small gain little from taking a sampler's core
        samplers = max(1, samplers)
    apart = min(samplers, int(cores * course.sampling_share))
    if cluster.name == "ray":  # where samplers cannot take turns with a trainer
        apart = max(1, apart)
    share = max(1, (cores - apart) // trainers)
    number = min(share, useful or share)
    return Threads(number, helped=2 * number * trainers <= cores)
