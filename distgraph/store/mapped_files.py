"""Large arrays as mapped files, which take no private memory."""

import ctypes
import errno
import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from distgraph.store.location import Location

ALIGNMENT = 1 << 16  # a multiple of every usual page size
ROWS_PER_BLOCK = 1 << 20

# Gives a builder a zeroed array to fill, from its name, type and shape.
type Create = Callable[[str, DTypeLike, tuple[int, ...]], np.ndarray]

_MAP_FIXED = 0x10  # on Linux and macOS; Python's mmap cannot choose an address
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]


def blocks(stop: int, start: int = 0) -> Iterator[slice]:
    return (slice(at, min(at + ROWS_PER_BLOCK, stop)) for at in range(start, stop, ROWS_PER_BLOCK))


def byte_count(dtype: DTypeLike, shape: tuple[int, ...]) -> int:
    return math.prod(shape) * np.dtype(dtype).itemsize


@contextmanager
def scratch_folder(purpose: str) -> Iterator[Path]:
    """Its files live on while they are mapped, and no copy of the user's data stays behind."""
    with (
        Location.of(tempfile.gettempdir()).explaining_failure(f"{purpose} in TMPDIR"),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name,  # NFS keeps the folder
    ):
        yield Path(name)


def reserve(path: Path, size: int) -> None:
    """Writing to a mapped file on a full disk kills the process, with no error to catch."""
    free = shutil.disk_usage(path.parent).free
    if free < size:
        shortage = f"a file needs {size / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free"
        raise OSError(errno.ENOSPC, f"no space is left in {path.parent}: {shortage}")
    with path.open("r+b") as file:
        if size and hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            file.truncate(size)


def create_raw(
    path: Path, dtype: DTypeLike, shape: tuple[int, ...], lead: bytes = b""
) -> np.ndarray:
    """Return the zeroed array that follows `lead` in a new file."""
    path.write_bytes(lead)
    reserve(path, len(lead) + byte_count(dtype, shape))
    if not math.prod(shape):
        return np.empty(shape, dtype)
    return np.asarray(np.memmap(path, dtype, "r+", len(lead), shape))


def npy_files(folder: Path) -> Create:
    def create(name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> np.ndarray:
        path = folder / f"{name}.npy"
        array = np.lib.format.open_memmap(path, "w+", dtype, shape)
        reserve(path, path.stat().st_size)
        return np.asarray(array)

    return create


def scratch_files(folder: Path) -> Create:
    """The files have no name, and last while they are mapped."""

    def create(name: str, dtype: DTypeLike, shape: tuple[int, ...]) -> np.ndarray:
        with tempfile.NamedTemporaryFile(dir=folder, prefix=name) as file:
            return create_raw(Path(file.name), dtype, shape)

    return create


def map_joined(
    pieces: list[tuple[Path, int]], dtype: DTypeLike, shape: tuple[int, ...]
) -> np.ndarray:
    """Map files side by side as one read-only array, without copying them.

    Each comes with the byte at which it starts, a multiple of ALIGNMENT, and lasts to the next.
    """
    size = byte_count(dtype, shape)
    if not size:
        empty = np.empty(shape, dtype)
        empty.flags.writeable = False  # or Numba would compile its kernels again for it
        return empty
    # This only claims the addresses. Closing it, with the last view, also unmaps the files.
    span = mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
    array = np.frombuffer(span, dtype).reshape(shape)
    stops = [*(start for _, start in pieces[1:]), size]
    for (path, start), stop in zip(pieces, stops, strict=True):
        address, flags = array.ctypes.data + start, mmap.MAP_SHARED | _MAP_FIXED
        with path.open("rb") as file:
            if start % ALIGNMENT or not 0 < stop - start <= path.stat().st_size or stop > size:
                raise OSError(errno.EINVAL, f"{path} does not fit its place in the array")
            if (
                _libc.mmap(address, stop - start, mmap.PROT_READ, flags, file.fileno(), 0)
                != address
            ):
                raise OSError(ctypes.get_errno(), f"{path} cannot be mapped into memory")
    return array
