"""Reads and writes a store's manifests. A generation exists once its manifest does."""

import json
import os
from pathlib import Path
from typing import Any

from distgraph.errors import DistgraphError
from distgraph.store.integrity import checksum_of_bytes
from distgraph.store.location import Location, flush
from distgraph.store.manifest import FORMAT_VERSION, GENERATIONS, MANIFEST, Manifest


def manifest_file(root: Location, generation: int) -> Location:
    return root / f"{GENERATIONS}/{generation:06}.json"


def latest_manifest(root: Location) -> Manifest | None:
    """Start from the copy, which a killed or overtaken writer may have left behind."""
    latest = _read(root / MANIFEST)
    while later := _read(manifest_file(root, latest.generation + 1 if latest else 1)):
        latest = later
    return latest


def read_manifest(root: Location, generation: int | None) -> Manifest:
    if generation is not None and (pinned := _read(manifest_file(root, generation))):
        return pinned
    latest = latest_manifest(root)
    if latest is None:
        raise DistgraphError(
            f"{root}: no store here, since {MANIFEST} is missing. Check the path, or make "
            "one with `distgraph ingest data.path=FILE store=DIR`."
        )
    if generation not in (None, latest.generation):
        raise DistgraphError(
            f"{root}: the store has no generation {generation}; its latest is {latest.generation}."
        )
    return latest


def commit(root: Location, manifest: Manifest) -> bool:
    """Make the generation exist, unless another writer has made one of its number."""
    file = manifest_file(root, manifest.generation)
    try:
        _write(file, _text(manifest), replace=False)
    except OSError:
        # Servers word the refusal differently, and a repeated request may meet its own result.
        if (winner := _read(file)) is None:
            raise
        return winner == manifest
    return True


def refresh_copy(root: Location, manifest: Manifest) -> None:
    if _read(root / MANIFEST) != manifest:
        _write(root / MANIFEST, _text(manifest), replace=True)


def _text(manifest: Manifest) -> bytes:
    fields = manifest.model_dump(mode="json")
    return json.dumps(fields | {"checksum": _checksum(fields)}, indent=2).encode()


def _checksum(fields: dict[str, Any]) -> str:
    return checksum_of_bytes(json.dumps(fields, sort_keys=True).encode())


def _write(file: Location, text: bytes, replace: bool) -> None:
    """A reader finds all of the text or none."""
    if not file.is_local:
        # On S3, "create" is a conditional write, which only one of two writers wins.
        file.fs.pipe_file(file.path, text, mode="overwrite" if replace else "create")
        return
    path = Path(file.path)
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.unlink(missing_ok=True)
    try:
        draft.write_bytes(text)
        flush(draft)
        (os.replace if replace else _rename_if_absent)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    flush(path.parent)


def _rename_if_absent(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError:
        if path.exists():
            raise
        draft.rename(path)  # this file system has no hard links, and the folder's lock must do


def _read(file: Location) -> Manifest | None:
    with file.explaining_failure("read it"):
        try:
            text = file.fs.cat_file(file.path)
        except FileNotFoundError, NotADirectoryError:
            return None
    try:
        fields = json.loads(text)
        if fields["format_version"] != FORMAT_VERSION:
            raise DistgraphError(
                f"{file}: the store has format {fields['format_version']}, and this distgraph "
                f"reads format {FORMAT_VERSION}. Ingest into a new store."
            )
        if fields.pop("checksum") == _checksum(fields):
            return Manifest.model_validate(fields)
    except ValueError, KeyError, TypeError:
        pass
    raise DistgraphError(
        f"{file}: damaged, or not a distgraph manifest. Copy the store again, or choose another "
        "folder for store."
    )
