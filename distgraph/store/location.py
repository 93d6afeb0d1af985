"""A path or URL on any file system that fsspec knows."""

import errno
import glob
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
from distgraph.extras import require

_S3_SCHEMES = ("s3://", "s3a://")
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
        is_s3 = os.fspath(url).startswith(_S3_SCHEMES)
        if is_s3:
            require("s3fs", by=without_credentials(f"{url}: S3"))
        if is_s3 and "@" in os.fspath(url) and without_credentials(str(url)) != str(url):
            raise DistgraphError(
                f"{without_credentials(str(url))}: an S3 URL cannot hold credentials. Set "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            )
        # A remembered listing would hide what other processes have written since.
        settings = {"use_listings_cache": False} if is_s3 else {}
        try:
            return cls(*fsspec.url_to_fs(os.fspath(url), **settings))
        except (ImportError, ValueError, OSError) as error:
            raise DistgraphError(without_credentials(f"{url}: {error}")) from None

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def __truediv__(self, name: str) -> Location:
        return Location(self.fs, f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        if self.is_local:
            return self.path
        return without_credentials(self.fs.unstrip_protocol(self.path))

    def exists(self) -> bool:
        with self.explaining_failure("look for it"):
            return bool(self.fs.exists(self.path))

    def make_parent(self) -> None:
        if "s3" not in self.fs.protocol:  # S3 has no folders, and would create a mistyped bucket
            self.fs.makedirs(self.path.rpartition("/")[0], exist_ok=True)

    def move_to(self, target: Location) -> None:
        if self.is_local:
            self.fs.mv(self.path, target.path)
        else:  # where `mv` would take a bracket in the name for a pattern
            self.fs.cp_file(self.path, target.path)
            self.fs.rm_file(self.path)

    def remove_folder(self) -> None:
        if not self.exists():
            return
        with self.explaining_failure("remove it"):
            if self.is_local or not glob.has_magic(self.path):
                self.fs.rm(self.path, recursive=True)
            else:  # where `rm` would take run[1] for a pattern, and remove run1
                for path in self.fs.find(self.path):
                    self.fs.rm_file(path)

    @contextmanager
    def explaining_failure(self, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # s3fs lets through botocore's own errors, as for missing credentials or no connection.
            is_from_s3 = type(error).__module__.startswith(("botocore.", "aiobotocore."))
            if not (is_from_s3 or isinstance(error, OSError | EOFError)):
                raise
            reason = getattr(error, "strerror", None) or error
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                reason = f"{reason}. Free some, or choose a place on a larger disk"
            raise DistgraphError(
                without_credentials(f"{self}: cannot {action}: {reason}.")
            ) from None


def absolute(url: str | os.PathLike[str]) -> str:
    """Return a name for the place that holds in any working directory, as Ray's workers need."""
    location = Location.of(url)
    return location.path if location.is_local else os.fspath(url)


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "distgraph", name)


def flush(*paths: Path) -> None:
    """Put files or folders on the disk, so that a power cut cannot undo what builds on them."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
