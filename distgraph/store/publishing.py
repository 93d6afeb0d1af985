"""Gives an ingest a place to work, and moves its result into the store, manifest last."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from distgraph.errors import DistgraphError
from distgraph.store.location import Location, locked
from distgraph.store.manifest import EVENTS, INDEX, LABELS, MANIFEST, NODES, SKIPPED, Manifest

# Holds the work of a local ingest. Wherever it is, the store's files beside it are leftovers.
_UNFINISHED = "unfinished-ingest"
_OURS = {_UNFINISHED, EVENTS, INDEX, NODES, SKIPPED, LABELS}


@contextmanager
def sole_writer(root: Location) -> Iterator[None]:
    """Make a second ingest on this machine wait, and then find the store finished."""
    if not root.is_local:
        yield
        return
    folder = Path(root.path)
    is_new = not folder.exists()
    with locked(folder):
        try:
            yield
        finally:
            if is_new:
                with suppress(OSError):  # only a failed ingest leaves it empty
                    folder.rmdir()


@contextmanager
def workspace(root: Location) -> Iterator[Path]:
    """Yield an empty local folder: on the store's own disk if it has one."""
    _clear_leftovers(root)
    if root.is_local:
        folder = Path(root.path, _UNFINISHED)
        folder.mkdir(parents=True)
    else:
        folder = Path(tempfile.mkdtemp(prefix="distgraph-"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def publish(built: Path, manifest: Manifest, root: Location) -> None:
    (built / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    marker = root / _UNFINISHED / "publishing"
    root.fs.makedirs((root / _UNFINISHED).path, exist_ok=True)
    root.fs.pipe_file(marker.path, b"")
    try:
        for name in [*manifest.files, MANIFEST]:
            target = (root / name).path
            root.fs.makedirs(str(PurePosixPath(target).parent), exist_ok=True)
            if root.is_local:
                (built / name).replace(target)
            else:
                root.fs.put_file(str(built / name), target)
    except BaseException:
        _clear_leftovers(root)
        raise
    root.fs.rm_file(marker.path)


def _clear_leftovers(root: Location) -> None:
    if root.fs.isfile(root.path):
        raise DistgraphError(f"{root}: this is a file. Set store to a new or empty folder.")
    paths = root.fs.ls(root.path, detail=False) if root.fs.exists(root.path) else []
    names = {PurePosixPath(path).name for path in paths}
    if foreign := (names - _OURS if _UNFINISHED in names else names):
        raise DistgraphError(
            f"{root}: this folder is no store, and holds other files such as {min(foreign)!r}. "
            "Set store to a new or empty folder."
        )
    # The marker goes last, in case this too is interrupted.
    for name in sorted(names, key=lambda name: name == _UNFINISHED):
        _remove(root / name)


def _remove(leftover: Location) -> None:
    if leftover.is_local and Path(leftover.path).is_dir():
        shutil.rmtree(leftover.path)
    else:
        for path in leftover.fs.find(leftover.path):
            leftover.fs.rm_file(path)
