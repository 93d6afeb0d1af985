"""Tells Numba where this package's compiled kernels go. Import it before defining one.

Numba keys its cache on a file's path, so each upload of a Ray job would compile anew. And it
watches only a kernel's own file, so after an upgrade it would run the old code of whatever the
kernel calls. Here the key is the content of that file and of all that it imports from the package.
"""

import hashlib
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

from numba.core import caching, event
from numba.core.registry import cpu_target

from distgraph.progress import compile_watchers
from distgraph.store.location import cache_folder

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^\s*(?:from|import) distgraph\b([\w.]*)", re.MULTILINE)


class ContentLocator(caching.InTreeCacheLocator):
    def get_cache_path(self) -> str:
        file = Path(self._py_file)
        return str(_root() / f"{file.stem}-{_digest(file)}")

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self | None:
        ours = Path(file).is_relative_to(_PACKAGE) and Path(file).exists()
        return cls(function, file) if ours else None


class _KernelFiles(caching.IndexDataCacheFile):
    """Two processes can take one number for two signatures, and leave one the other's code."""

    def _data_name(self, number: int) -> str:
        ours = Path(self._cache_path).parent == _root()
        return super()._data_name(uuid.uuid4().int if ours else number)


class _CacheMisses(event.Listener):
    def on_start(self, _: event.Event) -> None:
        for watcher in compile_watchers:
            watcher()

    on_end = on_start


@cache
def _root() -> Path:
    with suppress(OSError, RuntimeError):  # the latter for a user without a home
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or cache_folder("kernels")).absolute()
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
        return root
    # Not a fixed name: Numba would run whatever another user had put there.
    return Path(_temporary_folder().name)


_temporary_folder = cache(tempfile.TemporaryDirectory)  # kept until the process ends


@cache
def _digest(file: Path) -> str:
    sources, waiting = {}, [file]
    while waiting:
        if (source := waiting.pop()) not in sources and source.exists():
            sources[source] = source.read_bytes()
            waiting += _imported(sources[source])
    return hashlib.sha256(b"\0".join(sources[name] for name in sorted(sources))).hexdigest()[:20]


def _imported(code: bytes) -> Iterator[Path]:
    for name in _IMPORT.findall(code):
        path = _PACKAGE.joinpath(*name.decode().split("."))
        yield from path.glob("*.py") if path.is_dir() else [path.with_suffix(".py")]


caching.CacheImpl._locator_classes.insert(0, ContentLocator)
caching.IndexDataCacheFile = _KernelFiles
event.register("numba:compile", _CacheMisses())
# Numba makes its late imports now, in half the time, since jobs pause the garbage collector.
cpu_target.target_context.refresh()
