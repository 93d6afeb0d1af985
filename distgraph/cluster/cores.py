"""Counts the cores that this process may use, and a trainer's share of them."""

import psutil

from distgraph.config.run import ClusterOptions
from distgraph.sampling.course import Course


def usable_cores() -> int:
    process = psutil.Process()
    allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None  # not on macOS
    return len(allowed) if allowed else psutil.cpu_count() or 1


def trainer_threads(cluster: ClusterOptions, course: Course, cores: int, trainers: int) -> int:
    """`cores` and `trainers` are those of the trainer's machine."""
    if course.has_small_steps:
        return cluster.threads or 1
    return cluster.threads_among(cores, trainers, course.sampling_share)
