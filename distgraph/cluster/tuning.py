"""Settings of the process that a job needs, or that make its start and a CPU's steps faster."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

# By default glibc hands a step's memory back, and the next one loses a quarter of its time to page
# faults. Each has its number in `mallopt`, and bytes.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": (-1, 512 << 20), "MALLOC_MMAP_THRESHOLD_": (-3, 128 << 20)}
# Before 2.35 it refuses a higher threshold, and would then map every tensor anew.
_OLD_MALLOC = _MALLOC | {"MALLOC_MMAP_THRESHOLD_": (-3, 32 << 20)}


def tune_torch() -> dict[str, str]:
    """Set what the user has not, before torch is imported. Returns the settings, for workers."""
    settings, (library, version) = {}, platform.libc_ver()
    if library == "glibc":
        is_old = [int(number) for number in version.split(".")] < [2, 35]
        for name, (number, size) in (_OLD_MALLOC if is_old else _MALLOC).items():
            settings[name] = str(size)
            if name not in os.environ:
                ctypes.CDLL(None).mallopt(number, size)
    # By default a thread spins for milliseconds on one that has lost its core, which makes training
    # ten times slower beside other work. A short wait costs little on an idle machine.
    policy = os.environ.get("OMP_WAIT_POLICY")
    settings |= {"OMP_WAIT_POLICY": policy} if policy else {"GOMP_SPINCOUNT": "3000"}
    return {name: os.environ.setdefault(name, value) for name, value in settings.items()}


def trainer_environment() -> dict[str, str]:
    """Ray Train computes in a second thread, whose own arena would hand its memory back anyway."""
    return tune_torch() | {"MALLOC_ARENA_MAX": os.environ.get("MALLOC_ARENA_MAX", "1")}


def work_in_the_background() -> None:
    """This thread keeps its share of the cores, but no longer displaces a trainer when it wakes."""
    with suppress(AttributeError, OSError):  # only Linux has this, and a sandbox may refuse it
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@contextmanager
def quick_imports() -> Iterator[None]:
    """Looking for garbage among new modules, which hold none, takes a quarter of their time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # or this would undo the caller's
            gc.freeze()  # and back: they then count as old, without having been searched twice
            gc.unfreeze()
        if collecting:
            gc.enable()


@contextmanager
def usual_tensors() -> Iterator[None]:
    """Set aside a default type or device that the caller has given torch."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
            if torch.get_default_device().type != "cpu":  # such a context slows every call
                stack.enter_context(torch.device("cpu"))
        yield


def peer_environment() -> dict[str, str]:
    """A benchmark's peer keeps its memory as we do, but waits long, which is faster alone."""
    return {name: value for name, value in os.environ.items() if name != "GOMP_SPINCOUNT"}
