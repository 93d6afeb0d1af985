"""Copies one generation of a store, so that events can be appended without touching it."""

from pathlib import Path

from distgraph.store.generations import manifest_file
from distgraph.store.location import Location
from distgraph.store.store import Store


def fork(store: Store, url: str) -> None:
    """Stored files never change, so a local copy only links to them."""
    source, target = Location.of(store.url), Location.of(url)
    with target.explaining_failure("copy the store there"):
        for name in store.manifest.files:
            copy = target / name
            copy.make_parent()
            if target.is_local:
                Path(copy.path).symlink_to(store.path(name))
            else:
                copy.fs.put_file(str(store.path(name)), copy.path)
        for generation in range(1, store.generation + 1):
            original, copy = manifest_file(source, generation), manifest_file(target, generation)
            copy.make_parent()
            copy.fs.pipe_file(copy.path, original.fs.cat_file(original.path))
