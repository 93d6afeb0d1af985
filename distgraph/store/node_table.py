"""Joins a table of accounts to the nodes by id, and writes their features as one array."""

from pathlib import Path

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.store.cells import Cells, stage_cells
from distgraph.store.columns import assign_node_roles
from distgraph.store.features import Feature, find_features
from distgraph.store.location import Location
from distgraph.store.manifest import NODE_FEATURES, NODES, NodeTable
from distgraph.store.options import DataOptions
from distgraph.store.sql import literal, open_session, read_parquet

MAX_NODE_CATEGORY_VALUES = 100  # each takes a column


def join_node_table(
    files: list[Location], data: DataOptions, nodes: int, scratch: Path, built: Path
) -> NodeTable:
    # The table passes through the events' own first stage, so it needs a session to itself.
    reading = data.model_copy(
        update={"header": None, "skip_lines": None, "currency": None, "bad_rows": "stop"}
        | {"categories": data.node_categories}
    )
    scratch.mkdir()
    with open_session(scratch, data.memory_gb) as session:
        cells = stage_cells(session, files, reading, assign_node_roles)
        features = find_features(cells, reading)
        _require_sound_rows(cells, features)
        joined = _join(cells, built / NODES)
        columns = dict(column for feature in features for column in _columns(cells, feature))
        array = np.lib.format.open_memmap(
            built / NODE_FEATURES, "w+", np.float32, (nodes, len(columns))
        )
        array[:] = np.nan
        query = f"SELECT node, {', '.join(columns.values())} FROM joined"
        for batch in session.db.sql(query).to_arrow_reader():
            node, *values = (column.to_numpy(zero_copy_only=False) for column in batch.columns)
            array[node] = np.column_stack(values)
    return NodeTable(features=list(columns), absent=nodes - joined, inputs=cells.inputs)


def _require_sound_rows(cells: Cells, features: list[Feature]) -> None:
    repeated = "position IN (SELECT max(position) FROM linked GROUP BY src HAVING count(*) > 1)"
    if cells.has(repeated):
        fault = "an earlier row has the same id. Keep one row for each account."
        raise cells.error(repeated, "src", cells.name(cells.roles.src), fault)
    for feature in features:
        if cells.has(unreadable := feature.is_unreadable(feature.value)):
            remedy = "Correct the row, or set data.decimal or data.node_categories."
            fault = f"expected {feature.expected}. {remedy}"
            raise cells.error(unreadable, feature.cell, feature.name, fault)


def _join(cells: Cells, nodes_file: Path) -> int:
    """Stage `joined`, the rows that describe a node, and count them."""
    # In a bipartite store a sender and a recipient may share an id. The row is then the sender's.
    cells.session.stage(
        "joined",
        "SELECT * FROM linked JOIN (SELECT account_id, arg_max(node, side = 'src') AS node "
        f"FROM {read_parquet(nodes_file)} GROUP BY account_id) ON src = account_id",
    )
    (count,) = cells.session.row("SELECT count(*) FROM joined")
    if not count:
        (example,) = cells.session.row(f"SELECT account_id FROM {read_parquet(nodes_file)} LIMIT 1")
        raise DistgraphError(
            f"{cells.table.name}: no id in {cells.name(cells.roles.src)!r} belongs to an event, "
            f"where ids look like {example!r}. Check data.node_table and data.node_id."
        )
    return count


def _columns(cells: Cells, feature: Feature) -> list[tuple[str, str]]:
    """Return the name and SQL of each column that a feature takes: a category is one-hot."""
    if not feature.is_category:
        return [(feature.name, f"sign({feature.value}) * ln(1 + abs({feature.value}))")]
    values = cells.session.rows(
        f"SELECT DISTINCT {feature.cell} FROM joined WHERE NOT {feature.is_blank} "
        f"ORDER BY ALL LIMIT {MAX_NODE_CATEGORY_VALUES + 1}"
    )
    if not 0 < len(values) <= MAX_NODE_CATEGORY_VALUES:
        raise DistgraphError(
            f"{cells.table.name}: the category {feature.name!r} must have 1 to "
            f"{MAX_NODE_CATEGORY_VALUES} different values. Group them, or leave the column out."
        )
    return [
        (f"{feature.name}={value}", f"({feature.cell} = {literal(value)})::DOUBLE")
        for (value,) in values
    ]
