"""Turns CSV or Parquet files, a benchmark's set or the synthetic bank into a store."""

import json
import os
from pathlib import Path

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.progress import SILENT, Progress
from distgraph.store.cells import stage_cells
from distgraph.store.features import LABEL
from distgraph.store.index import TemporalIndex
from distgraph.store.index_builder import build_index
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
from distgraph.store.origin import Origin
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
from distgraph.store.tgb_set import TgbSet


def ingest(data: DataOptions, store: str | os.PathLike[str], progress: Progress = SILENT) -> Store:
    """Make the store, or reuse it if it was made from the same input and options."""
    root = Location.of(store)
    origin = Origin.find(data, root, progress)
    with root.explaining_failure("write the store"), sole_writer(root):
        if not root.fs.exists((root / MANIFEST).path):
            with workspace(root) as scratch, open_session(scratch, data.memory_gb) as session:
                built = scratch / "store"
                (built / INDEX).mkdir(parents=True)
                publish(built, _build(session, origin, built, progress), root)
        elif difference := origin.difference(Store.open(store).manifest):
            raise DistgraphError(
                f"{root}: this store does not match, since {difference}. Set store to a new "
                "folder, or delete this one to rebuild it."
            )
        else:
            progress.say(f"Reusing the store in {root}")
    finished = Store.open(store)
    progress.say(describe_store(finished))
    return finished


def _generate_bank(data: DataOptions, scratch: Path, built: Path, progress: Progress) -> Location:
    events_file = scratch / "synthetic-bank.parquet"
    SyntheticBank(data.events, data.nodes, data.seed).write(events_file, built / LABELS, progress)
    return Location.of(events_file)


def _build(session: Session, origin: Origin, built: Path, progress: Progress) -> Manifest:
    """Run the stages, and leave every file but the manifest in `built`."""
    data, files, tgb_set = origin.data, origin.files, None
    if data.tgb:
        tgb_set = TgbSet(data.tgb, files, session.scratch / "tgb")
        file, data = tgb_set.write_events(data)
        files = [file]
    elif not files:
        files = [_generate_bank(data, session.scratch, built, progress)]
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
    if origin.node_files:
        node_table = join_node_table(
            origin.node_files, data, counts.nodes, session.scratch / "nodes", built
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
    benchmark = tgb_set.write_negatives(built) if tgb_set else None
    inputs = (tgb_set or cells).inputs if origin.files else []
    meaning = [parsed.scale.model_dump(), bipartite, list(category_values.values())]
    meaning += filter(None, [classes, node_table and node_table.features])
    arrays = sorted(
        path for path in (built / INDEX).iterdir() if path.name not in TemporalIndex.file_names()
    )
    paths = sorted(path for path in built.rglob("*") if path.is_file())
    return Manifest(
        fingerprint=writer.fingerprint(built / NODES, json.dumps(meaning), arrays),
        synthetic=not origin.files,
        bipartite=bipartite,
        data=counts,
        time=parsed.scale,
        numbers=numbers,
        categories=list(category_values),
        category_values=category_values,
        classes=classes,
        node_table=node_table,
        benchmark=benchmark,
        options=origin.shaping_options,
        inputs=inputs,
        files={path.relative_to(built).as_posix(): path.stat().st_size for path in paths},
    )
