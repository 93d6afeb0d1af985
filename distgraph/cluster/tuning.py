"""Settings of the process that make a CPU's steps faster."""

import ctypes
import os
import platform

# By default glibc hands a step's memory back, and the next one loses a quarter of its time to page
# faults. Each has its number in `mallopt`, and bytes.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": (-1, 512 << 20), "MALLOC_MMAP_THRESHOLD_": (-3, 128 << 20)}


def tune_torch() -> dict[str, str]:
    """Set what the user has not, before torch is imported. Returns the settings, for workers."""
    settings = {name: str(size) for name, (_, size) in _MALLOC.items()}
    for name, (number, size) in _MALLOC.items():
        if name not in os.environ and platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).mallopt(number, size)
    # By default a thread spins for milliseconds on one that has lost its core, which makes training
    # ten times slower beside other work. A short wait costs little on an idle machine.
    policy = os.environ.get("OMP_WAIT_POLICY")
    settings |= {"OMP_WAIT_POLICY": policy} if policy else {"GOMP_SPINCOUNT": "3000"}
    return {name: os.environ.setdefault(name, value) for name, value in settings.items()}


def peer_environment() -> dict[str, str]:
    """A benchmark's peer keeps its memory as we do, but waits long, which is faster alone."""
    return {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
