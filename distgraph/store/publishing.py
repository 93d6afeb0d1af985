"""Moves a draft into the store, manifest last.

A file's name holds its generation and its checksum. So no writer overwrites another's file with
other content, and what a killed or overtaken writer has left can be told from the rest.
"""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PurePosixPath

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.draft import GenerationDraft
from distgraph.store.generations import commit, read_manifest, refresh_copy
from distgraph.store.integrity import cached_path, describe_file, vouch_for
from distgraph.store.location import Location, flush
from distgraph.store.locks import LOCK, locked
from distgraph.store.manifest import (
    GENERATIONS,
    INDEX,
    MANIFEST,
    PART_FOLDERS,
    Manifest,
    StoredArray,
    StoredFile,
)
from distgraph.store.workspace import UNFINISHED

_PART = re.compile(r"(\d{6,})-\w+-[0-9a-f]{16}\.(parquet|bin)")


def require_no_other_files(root: Location) -> None:
    """A first ingest needs a folder that is empty, but for the work of other tries."""
    if root.fs.isfile(root.path):
        raise DistgraphError(f"{root}: this is a file. Set store to a new or empty folder.")
    paths = root.fs.ls(root.path, detail=False) if root.fs.exists(root.path) else []
    names = {PurePosixPath(path).name for path in paths if path.rstrip("/") != root.path}
    foreign = names - {LOCK, UNFINISHED, GENERATIONS, MANIFEST, *PART_FOLDERS}
    foreign = foreign or {name for name in _parts(root) if _generation(name) is None}
    if foreign:
        raise DistgraphError(
            f"{root}: this folder is no store, and holds other files such as {min(foreign)!r}. "
            "Set store to a new or empty folder."
        )


def publish(draft: GenerationDraft, manifest: Manifest, root: Location, progress: Progress) -> bool:
    """Add the manifest's generation, unless another writer adds one of its number first."""
    described = {name: describe_file(Location.of(draft.folder / name)) for name in draft.files()}
    names = {name: _stored_name(name, manifest.generation, described[name]) for name in described}
    arrays = {
        name: StoredArray(
            shape=array.shape, pieces=[(names.get(f, f), at) for f, at in array.pieces]
        )
        for name, array in draft.arrays.items()
    }
    mapped = {file for array in arrays.values() for file, _ in array.pieces}
    files = {
        name: stored
        for name, stored in (draft.parent.manifest.files if draft.parent else {}).items()
        if name in mapped or not name.startswith(f"{INDEX}/")
    } | {names[name]: stored for name, stored in described.items()}

    done, total = 0, sum(stored.size for stored in described.values())
    for name, stored in described.items():
        progress.advance("Publishing", manifest.data.events * done // total, manifest.data.events)
        _place(draft.folder / name, root / names[name], stored)
        done += stored.size
    progress.advance("Publishing", manifest.data.events, manifest.data.events)
    if root.is_local:
        flush(*{Path(root.path, name).parent for name in names.values()}, Path(root.path))
    is_first = commit(root, manifest.model_copy(update={"arrays": arrays, "files": files}))
    if is_first and not root.is_local:
        for name, stored in described.items():
            _keep_in_cache(draft.folder / name, stored)
    return is_first


def tidy(root: Location, latest: Manifest) -> None:
    """Bring the manifest's copy up to date, and remove files that no generation will ever list."""
    refresh_copy(root, latest)
    unlisted = defaultdict(set)
    for name in _parts(root) - latest.files.keys():
        unlisted[_generation(name)].add(name)
    for generation, names in unlisted.items():
        # A later one may be another writer's, still at work. An earlier one's own index is often
        # unlisted by now, but a writer that failed has also left a table: those are placed first.
        tables = {name for name in names if not name.startswith(f"{INDEX}/")}
        is_earlier = generation and generation < latest.generation
        if generation == latest.generation or (is_earlier and tables):
            listed = read_manifest(root, generation).files
            for name in sorted(names - listed.keys(), key=tables.__contains__):
                with suppress(FileNotFoundError):
                    root.fs.rm_file((root / name).path)


def _stored_name(name: str, generation: int, stored: StoredFile) -> str:
    path = PurePosixPath(name)
    return str(path.with_stem(f"{generation:06}-{path.stem}-{stored.checksum[:16]}"))


def _generation(name: str) -> int | None:
    match = _PART.fullmatch(name.partition("/")[2])
    return int(match[1]) if match else None


def _parts(root: Location) -> set[str]:
    paths = (path for folder in PART_FOLDERS for path in root.fs.find((root / folder).path))
    return {path.removeprefix((root / "").path) for path in paths}


def _place(source: Path, target: Location, stored: StoredFile) -> None:
    if target.is_local:
        Path(target.path).parent.mkdir(exist_ok=True)
        vouch_for(source.replace(target.path), stored)
    elif not target.fs.exists(target.path) or target.fs.size(target.path) != stored.size:
        target.fs.makedirs(str(PurePosixPath(target.path).parent), exist_ok=True)
        target.fs.put_file(str(source), target.path)


def _keep_in_cache(source: Path, stored: StoredFile) -> None:
    """Spare this machine from fetching what it has just written."""
    copy = cached_path(stored)
    with suppress(OSError), locked(copy.parent):
        vouch_for(source.replace(copy), stored)
