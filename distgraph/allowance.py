"""What this process may use of its machine. Libraries see all of it, even from a container."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    quotas = [*_limits("cpu", "max"), *_limits("cpu", "cfs_quota_us", "cfs_period_us")]
    cores = (math.ceil(quota / period) for quota, period in quotas if quota > 0)  # -1 is no limit
    return min([os.process_cpu_count() or 1, *cores])


def available_memory() -> int:
    free = psutil.virtual_memory().available
    if limits := [*_limits("memory", "max"), *_limits("memory", "limit_in_bytes")]:
        return min(free, min(limits)[0] - psutil.Process().memory_full_info().uss)
    return free


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """Yield the numbers in these files, for each group that has them."""
    for group in _groups(controller):
        with suppress(OSError, ValueError):  # no limit
            text = " ".join((group / f"{controller}.{name}").read_text() for name in names)
            yield [int(number) for number in text.split()]


def _groups(controller: str) -> Iterator[Path]:
    """A container's limit is on its root group. Slurm's and systemd's are on one further down."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        mount = controller if controllers else ""  # version 1 has a tree for each controller
        if mount in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (_CGROUPS / mount / group for group in (own, *own.parents))
