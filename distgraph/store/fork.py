"""Copies one generation of a store, so that events can be appended without touching it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distgraph.store.generations import manifest_file
from distgraph.store.location import Location
from distgraph.store.store import Store
from distgraph.store.tail import tail_folder


@contextmanager
def forked(store: Store, url: str) -> Iterator[None]:
    """Keep a copy at `url` for a while. What this machine has cached of its tail goes with it."""
    target = Location.of(url)
    try:
        with target.explaining_failure("copy the store there"):
            _copy(store, target)
        yield
    finally:
        shutil.rmtree(tail_folder(target), ignore_errors=True)
        target.remove_folder()


def _copy(store: Store, target: Location) -> None:
    """Stored files never change, so a local copy only links to them."""
    for name in store.manifest.files:
        copy = target / name
        copy.make_parent()
        if target.is_local:
            Path(copy.path).symlink_to(store.path(name))
        else:
            copy.fs.put_file(str(store.path(name)), copy.path)
    source = Location.of(store.url)
    for generation in range(1, store.generation + 1):
        original, copy = manifest_file(source, generation), manifest_file(target, generation)
        copy.make_parent()
        copy.fs.pipe_file(copy.path, original.fs.cat_file(original.path))
