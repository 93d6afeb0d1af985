"""Counts the cores that this process may use, and a trainer's share of them."""

import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from distgraph.config.run import ClusterOptions
from distgraph.sampling.course import Course

MOST_SAMPLERS = 32  # for a trainer by default; more would only wait for it
_QUOTA = Path("/sys/fs/cgroup/cpu.max")


class Threads(NamedTuple):
    number: int
    helped: bool  # whether as many more may make a step's rows, while these take its gradients


def usable_cores() -> int:
    """torch sees every core of the machine, and a container may have the time of a few."""
    process = psutil.Process()
    allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None  # not on macOS
    cores = len(allowed) if allowed else psutil.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or no limit
        quota, period = map(int, _QUOTA.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def trainer_threads(
    cluster: ClusterOptions, course: Course, cores: int, trainers: int, samplers: int
) -> Threads:
    """`cores` and `trainers` are those of the trainer's machine."""
    if cluster.threads:
        return Threads(cluster.threads, helped=False)
    least = 1 if cluster.name == "ray" else 0  # where samplers cannot take turns with a trainer
    useful = course.useful_threads(cluster.trainers)
    if useful and useful <= cores:  # a last thread would gain less than a sampler beside the rest
        samplers = max(1, samplers)
    apart = min(samplers, max(least, int(cores * course.sampling_share)))
    share = max(1, (cores - apart) // trainers)
    number = min(share, useful or share)
    return Threads(number, helped=2 * number * trainers <= cores)
