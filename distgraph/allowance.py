"""What this process may use of its machine. Libraries see all of it, even from a container."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    quotas = list(_limits("cpu.max"))
    for quota in _limits("cpu/cpu.cfs_quota_us"):  # cgroup v1, where -1 is no limit
        quotas += [quota + period for period in _limits("cpu/cpu.cfs_period_us")]
    cores = (math.ceil(quota / period) for quota, period in quotas if quota > 0)
    return min([os.process_cpu_count() or 1, *cores])


def available_memory() -> int:
    free = psutil.virtual_memory().available
    if limits := [limit for (limit,) in _limits("memory.max")]:
        return min(free, min(limits) - psutil.Process().memory_full_info().uss)
    return free


def _limits(name: str) -> Iterator[list[int]]:
    """A container's limit is on its root group. Slurm's and systemd's are on one further down."""
    group = Path()
    with suppress(OSError):  # no cgroups
        group = Path(_MEMBERSHIP.read_text().partition("0::/")[2].strip())
    for folder in (group, *group.parents):
        with suppress(OSError, ValueError):  # no limit
            yield [int(number) for number in (_CGROUPS / folder / name).read_text().split()]
