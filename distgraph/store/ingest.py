"""Turns CSV or Parquet files, a benchmark's set or the synthetic bank into a store."""

import os
from pathlib import Path

from distgraph.errors import NoEvents
from distgraph.progress import SILENT, Progress
from distgraph.store.building import Builder
from distgraph.store.generations import latest_manifest
from distgraph.store.location import Location
from distgraph.store.manifest import Manifest
from distgraph.store.options import DataOptions
from distgraph.store.origin import Origin
from distgraph.store.publishing import publish, require_no_other_files, tidy
from distgraph.store.store import Store
from distgraph.store.summary import describe_store
from distgraph.store.workspace import open_workspace, sole_writer


def ingest(
    data: DataOptions,
    store: str | os.PathLike[str],
    progress: Progress = SILENT,
    append: bool = False,
    on_trial: bool = False,
) -> Store:
    """Make the store, or return its generation that was made from the same input and options.

    With `append`, add the files that it lacks, and return its latest generation. Input without
    events then adds nothing. `on_trial`, the store is a passing copy, and events are required.
    """
    root = Location.of(store)
    origin = Origin.find(data, root, progress)
    with root.explaining_failure("write the store"), sole_writer(root) as folder:
        finished = None
        while finished is None:
            try:
                finished = _try_once(origin, store, folder, append, on_trial, progress)
            except NoEvents as reason:
                if on_trial or not (append and latest_manifest(root)):
                    raise
                progress.warn(f"nothing was appended. {reason}")
                finished = Store.open(store)
    progress.say(describe_store(finished))
    return finished


def _try_once(
    given: Origin,
    url: str | os.PathLike[str],
    folder: Path,
    append: bool,
    on_trial: bool,
    progress: Progress,
) -> Store | None:
    """Return None if a writer on another machine got ahead, which changes what is left to do."""
    root = given.store
    latest = latest_manifest(root)
    origin, held = given.sort_out(latest, progress)
    parent = None
    if latest is None:
        require_no_other_files(root)
    else:
        origin.require_same_options(latest, held, append, progress)
        generation = latest.generation if append else origin.generation_of(latest, held)
        parent = Store.open(url, generation)
        parent.check()
        if not origin.files:
            if given.files and not held:
                raise NoEvents(f"{given.files[0]}: no events, since it is empty.")
            # In daily use the table moves on, and has no say until there are new accounts.
            if not append or parent.generation == 1:
                origin.require_same_node_table(parent.manifest)
            if append:
                tidy(root, latest)
            if not on_trial:
                progress.say(f"Reusing the store in {root}")
            return parent
        origin = origin.continuing(latest)

    task = f"{latest and latest.fingerprint} {latest and latest.generation} {origin.signature}"
    with open_workspace(folder, task, origin.data.memory_gb, progress) as workspace:
        builder = Builder(workspace, origin, parent, progress)
        manifest = builder.build()
        is_published = publish(builder.draft, manifest, root, progress)
    finished = Store.open(url, manifest.generation)
    tidy(root, Store.open(url).manifest)
    if not is_published:
        progress.say(f"Another ingest wrote to {root} first; starting again from its result")
        return None
    if latest and not on_trial:
        progress.say(_describe_append(latest, manifest, len(held)))
    return finished


def _describe_append(parent: Manifest, manifest: Manifest, held_files: int) -> str:
    before, now = parent.data, manifest.data
    line = (
        f"Appended {now.events - before.events:,} events and {now.nodes - before.nodes:,} nodes "
        f"as generation {manifest.generation}"
    )
    if displaced := before.events - manifest.kept_events:
        line += f"; some are late, and precede {displaced:,} stored events"
    return line + (f"; {held_files:,} file(s) were in the store already" if held_files else "")
