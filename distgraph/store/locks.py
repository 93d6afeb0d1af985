"""Keeps other processes out of a folder, and on NFS other machines too."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from distgraph.errors import FolderTaken

LOCK = ".lock"


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Create a folder and take sole use of it. A killed holder lets go."""
    file = folder / LOCK
    is_new_folder, is_new_file = not folder.exists(), not file.exists()
    with _locks(folder, wait):
        try:
            yield
        except BaseException:
            # Only now: on NFS, removing a file that others await leaves a hidden one for a while.
            with suppress(OSError):  # as when there is work to resume in the folder
                if is_new_file:
                    file.unlink()
                if is_new_folder:
                    folder.rmdir()
            raise


def _locks(folder: Path, wait: bool) -> ExitStack:
    """NFS passes on only a writable file's lock. The folder's serves users who cannot write it."""
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            take = partial(_take, folder, wait=wait, stack=stack)
            is_held = take(".", os.O_RDONLY)
            with suppress(OSError):  # what cannot be written may still be read
                is_held = is_held and take(LOCK, os.O_WRONLY | os.O_CREAT)
            if is_held:
                return stack.pop_all()


def _take(folder: Path, name: str, flags: int, wait: bool, stack: ExitStack) -> bool:
    """Return False if the last holder removed it, since a lock on that keeps nobody out."""
    try:
        stack.callback(os.close, descriptor := os.open(folder / name, flags, 0o666))
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        return os.path.samestat(os.fstat(descriptor), (folder / name).stat())
    except BlockingIOError:
        raise FolderTaken(f"{folder} is in use by another process.") from None
    except FileNotFoundError:
        return False
