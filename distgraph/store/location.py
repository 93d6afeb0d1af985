"""A path or URL on any file system that fsspec knows."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import fsspec
from fsspec.implementations.local import LocalFileSystem

from distgraph.errors import DistgraphError

# A secret key may hold slashes.
_USER_INFO = re.compile(r"(?<=://)/?([^/\s]+@|[^/\s:]+:[^\s@]*@)")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s=/]+=\S*")


def without_credentials(text: str) -> str:
    """Drop `user:password@` and signed queries from every URL in the text."""
    return _QUERY.sub(r"\1", _USER_INFO.sub("", text))


@dataclass(frozen=True)
class Location:
    """Prints without credentials, so it is safe in messages and in the manifest."""

    fs: fsspec.AbstractFileSystem
    path: str

    @classmethod
    def of(cls, url: str | os.PathLike[str]) -> Self:
        try:
            return cls(*fsspec.url_to_fs(os.fspath(url)))
        except (ImportError, ValueError, OSError) as error:
            raise DistgraphError(without_credentials(f"{url}: {error}")) from None

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def __truediv__(self, name: str) -> "Location":
        return Location(self.fs, f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        if self.is_local:
            return self.path
        return without_credentials(self.fs.unstrip_protocol(self.path))

    @contextmanager
    def explaining_failure(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError) as error:
            reason = getattr(error, "strerror", None) or error
            raise DistgraphError(
                without_credentials(f"{self}: cannot {action}: {reason}.")
            ) from None


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "distgraph", name)


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    """Create a local folder and take sole use of it. A killed holder lets go."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise DistgraphError(f"{folder} is in use by another process.") from None
        yield
    finally:
        os.close(descriptor)
