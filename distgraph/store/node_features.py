"""Adds the node table's features to a draft. A stored node keeps those that it has."""

import shutil

import numpy as np

from distgraph.progress import Progress
from distgraph.store.draft import GenerationDraft
from distgraph.store.manifest import NODE_FEATURES, NODES, NodeTable
from distgraph.store.mapped_files import blocks
from distgraph.store.node_table import join_node_table
from distgraph.store.origin import Origin, mismatch
from distgraph.store.sql import Database, read_parquet
from distgraph.store.summary import describe_node_table


def add_node_features(
    database: Database, origin: Origin, draft: GenerationDraft, nodes: int, progress: Progress
) -> NodeTable | None:
    if not origin.node_files:
        return None
    parent, folder = draft.parent, database.scratch / "node-table"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    parts = [*(parent.paths(NODES) if parent else []), draft.part(NODES)]
    database.copy(f"FROM {read_parquet(*parts)}", folder / NODES)

    features, kept, absent = [], 0, 0
    if parent and parent.manifest.node_table:
        features, kept = parent.manifest.node_table.features, parent.manifest.data.nodes
        absent = parent.manifest.node_table.absent
        if origin.node_table_change(parent.manifest):
            progress.say(
                "data.node_table has changed. Only new accounts take their rows from it: the "
                "others keep theirs, or their past would show what was learnt later."
            )
    table = join_node_table(origin.node_files, origin.data, range(kept, nodes), folder, features)
    table = table.model_copy(update={"absent": absent + table.absent})
    if lacking := [name for name in features if name not in table.features]:
        raise mismatch(origin.store, f"data.node_table no longer gives {lacking[0]!r}")

    found = np.load(folder / NODE_FEATURES, "r")[kept:]
    stored = draft.after(kept)("node_features", np.float32, found.shape)
    for block in blocks(len(found)):
        stored[block] = found[block]
    shutil.rmtree(folder)
    progress.say(describe_node_table(table, nodes))
    return table
