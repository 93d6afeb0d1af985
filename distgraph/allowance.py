"""What this process may use of its machine. Libraries see all of it, even from a container."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or no limit
        quota, period = map(int, (_CGROUP / "cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores


def available_memory() -> int:
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # likewise
        limit = int((_CGROUP / "memory.max").read_text())
        return min(free, limit - psutil.Process().memory_full_info().uss)
    return free
