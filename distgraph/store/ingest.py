"""Turns CSV or Parquet files, or the synthetic bank, into a store."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.progress import SILENT, Progress
from distgraph.store.cells import stage_cells
from distgraph.store.features import LABEL
from distgraph.store.index import TemporalIndex
from distgraph.store.index_builder import build_index
from distgraph.store.inputs import find_files, first_change
from distgraph.store.location import Location
from distgraph.store.manifest import (
    EVENT_LABELS,
    EVENTS,
    INDEX,
    LABELS,
    MANIFEST,
    NODES,
    SKIPPED,
    Counts,
    Manifest,
)
from distgraph.store.node_table import join_node_table
from distgraph.store.numbering import code_categories, number_nodes, retyped_id, sorted_events
from distgraph.store.options import DataOptions
from distgraph.store.parsing import EVENT, SKIP_REASONS, stage_events
from distgraph.store.publishing import publish, sole_writer, workspace
from distgraph.store.shards import ShardWriter
from distgraph.store.sql import Session, open_session
from distgraph.store.store import Store
from distgraph.store.summary import (
    describe_label,
    describe_node_table,
    describe_reading,
    describe_store,
)
from distgraph.store.synthetic import SyntheticBank


def ingest(data: DataOptions, store: str | os.PathLike[str], progress: Progress = SILENT) -> Store:
    """Make the store, or reuse it if it was made from the same input and options."""
    root = Location.of(store)
    files = find_files(data.path, root) if data.path else []
    node_files = find_files(data.node_table, root, "data.node_table") if data.node_table else []
    with root.explaining_failure("write the store"), sole_writer(root):
        if root.fs.exists((root / MANIFEST).path):
            _require_same_origin(Store.open(store).manifest, data, files, node_files, root)
            progress.say(f"Reusing the store in {root}")
        else:
            with workspace(root) as scratch, open_session(scratch, data.memory_gb) as session:
                built = scratch / "store"
                (built / INDEX).mkdir(parents=True)
                files = files or [_generate_bank(data, scratch, built, progress)]
                publish(built, _build(session, files, node_files, data, built, progress), root)
    finished = Store.open(store)
    progress.say(describe_store(finished))
    return finished


def _generate_bank(data: DataOptions, scratch: Path, built: Path, progress: Progress) -> Location:
    events_file = scratch / "synthetic-bank.parquet"
    SyntheticBank(data.events, data.nodes, data.seed).write(events_file, built / LABELS, progress)
    return Location.of(events_file)


def _build(
    session: Session,
    files: list[Location],
    node_files: list[Location],
    data: DataOptions,
    built: Path,
    progress: Progress,
) -> Manifest:
    """Run the stages, and leave every file but the manifest in `built`."""
    cells = stage_cells(session, files, data)
    # The total is known only now. Of the work up to the sort, parsing is about a third.
    progress.advance("Ingesting", 0, cells.row_count)
    parsed = stage_events(cells, data, built / SKIPPED)
    for line in describe_reading(cells, parsed):
        progress.say(line)
    progress.advance("Ingesting", cells.row_count // 3, cells.row_count)
    category_values = code_categories(session, parsed.carried)
    classes = category_values.pop(LABEL.name) if data.label else None
    if classes is not None:
        progress.say(describe_label(cells, classes))
    bipartite = data.bipartite or cells.table.is_jodie
    counts = Counts(
        events=parsed.fates[EVENT],
        nodes=number_nodes(session, bipartite, built / NODES),
        skipped=sum(parsed.fates.get(reason, 0) for reason in SKIP_REASONS),
    )
    progress.advance("Ingesting", cells.row_count, cells.row_count)
    if account_id := retyped_id(session, built / NODES):
        progress.say(
            f"Warning: ids like {account_id!r} were saved as numbers, which can split or merge "
            "accounts. Export them as text."
        )
    node_table = None
    if node_files:
        node_table = join_node_table(
            node_files, data, counts.nodes, session.scratch / "nodes", built
        )
        progress.say(describe_node_table(node_table, counts.nodes))

    labels = None
    if data.label:
        labels = np.lib.format.open_memmap(built / EVENT_LABELS, "w+", np.int32, (counts.events,))
    numbers = [feature.name for feature in parsed.features if not feature.is_category]
    writer = ShardWriter(built / EVENTS, numbers, list(category_values), labels)
    build_index(
        built / INDEX,
        writer.write(sorted_events(session, parsed.carried)),
        events=counts.events,
        nodes=counts.nodes,
        numbers=len(numbers),
        categories=len(category_values),
        progress=progress,
    )
    meaning = [parsed.scale.model_dump(), bipartite, list(category_values.values())]
    meaning += filter(None, [classes, node_table and node_table.features])
    arrays = sorted(
        path for path in (built / INDEX).iterdir() if path.name not in TemporalIndex.file_names()
    )
    paths = sorted(path for path in built.rglob("*") if path.is_file())
    return Manifest(
        fingerprint=writer.fingerprint(built / NODES, json.dumps(meaning), arrays),
        synthetic=not data.path,
        bipartite=bipartite,
        data=counts,
        time=parsed.scale,
        numbers=numbers,
        categories=list(category_values),
        category_values=category_values,
        classes=classes,
        node_table=node_table,
        options=_shaping_options(data),
        inputs=cells.inputs if data.path else [],
        files={path.relative_to(built).as_posix(): path.stat().st_size for path in paths},
    )


def _shaping_options(data: DataOptions) -> dict[str, Any]:
    """Files are compared by content instead of by path, which may hold credentials."""
    unused = {"path", "node_table", "memory_gb"} | ({"seed"} if data.path else set())
    return data.model_dump(mode="json", exclude=unused, exclude_defaults=True)


def _require_same_origin(
    manifest: Manifest,
    data: DataOptions,
    files: list[Location],
    node_files: list[Location],
    root: Location,
) -> None:
    before, now = manifest.options, _shaping_options(data)
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    if manifest.synthetic != (not data.path):
        origin = "the synthetic bank" if manifest.synthetic else manifest.inputs[0].name
        difference: str | None = f"it was made from {origin}"
    elif changed:
        was, wanted = (options.get(changed[0], "its default") for options in (before, now))
        difference = f"it was made with data.{changed[0]} set to {was}, not {wanted}"
    else:
        node_inputs = manifest.node_table.inputs if manifest.node_table else []
        difference = first_change(files, manifest.inputs) or first_change(
            node_files, node_inputs, "data.node_table"
        )
    if difference:
        raise DistgraphError(
            f"{root}: this store does not match, since {difference}. Set store to a new folder, "
            "or delete this one to rebuild it."
        )
