"""Joins a table of accounts to the nodes by id, and writes their features as one array."""

import re
from itertools import islice
from pathlib import Path

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.store.cells import Cells
from distgraph.store.columns import MAX_FEATURES, assign_node_roles, named_side
from distgraph.store.features import Feature, find_features
from distgraph.store.location import Location
from distgraph.store.manifest import NODE_FEATURES, NODES, NodeTable
from distgraph.store.names import plain
from distgraph.store.options import DataOptions
from distgraph.store.shards import rows_per_group
from distgraph.store.spellings import plain_category
from distgraph.store.sql import literal, open_database, read_parquet
from distgraph.store.staging import stage_cells

MAX_NODE_CATEGORY_VALUES = 100  # each takes a column


def join_node_table(
    files: list[Location], data: DataOptions, new: range, built: Path, kept: list[str]
) -> NodeTable:
    """`kept` are the store's columns, if it has any. Those that the table lacks are left out.

    Only the `new` nodes count as absent.
    """
    scratch = built / "scratch"
    # The table passes through the events' own first stage, so it needs a database to itself.
    reading = data.model_copy(
        update={"header": None, "skip_lines": None, "currency": None, "bad_rows": "stop"}
        | {"categories": data.node_categories}
    )
    scratch.mkdir()
    with open_database(scratch, data.memory_gb) as database:
        cells = stage_cells(database, files, reading, assign_node_roles)
        features = find_features(cells, reading)
        _require_sound_rows(cells, features)
        _join(cells, built / NODES, data, is_append=bool(new.start))
        (joined,) = database.row(f"SELECT count(*) FROM joined WHERE node >= {new.start}")
        columns = _kept_columns(features, kept) if kept else _columns(cells, features)
        array = np.lib.format.open_memmap(
            built / NODE_FEATURES, "w+", np.float32, (new.stop, len(columns))
        )
        array[:] = np.nan
        query = f"SELECT node, {', '.join(columns.values())} FROM joined"
        for batch in database.db.sql(query).to_arrow_reader(rows_per_group(1 + len(columns))):
            node, *values = (column.to_numpy(zero_copy_only=False) for column in batch.columns)
            array[node] = np.column_stack(values)
    return NodeTable(features=list(columns), absent=len(new) - joined, inputs=cells.inputs)


def _require_sound_rows(cells: Cells, features: list[Feature]) -> None:
    repeated = "position IN (SELECT max(position) FROM linked GROUP BY src HAVING count(*) > 1)"
    if cells.has(repeated):
        fault = "an earlier row has the same id. Keep one row for each account."
        raise cells.error(repeated, "src", cells.name(cells.roles.src), fault)
    for feature in features:
        if cells.has(unreadable := feature.is_unreadable(feature.value)):
            remedy = "Correct the row, or set data.decimal or data.node_categories."
            fault = f"expected {feature.expected}. {remedy}"
            raise cells.error(unreadable, feature.text, feature.name, fault)


def _join(cells: Cells, nodes_file: Path, data: DataOptions, is_append: bool) -> None:
    """Stage `joined`, the rows that describe a node."""
    database, nodes, side = cells.database, read_parquet(nodes_file), data.node_side
    on_both_sides = (
        f"SELECT account_id FROM {nodes} WHERE side != 'both' "
        "GROUP BY account_id HAVING count(*) > 1 LIMIT 1"
    )
    if not side and (shared := database.rows(on_both_sides)):
        side = named_side(cells.table, cells.roles.src, data.model_dump())
        # Accounts that come to share an id must not stop a schedule. The row is then the sender's.
        if not (side or is_append):
            raise DistgraphError(
                f"{cells.table.name}: a sender and a recipient share the id {shared[0][0]!r}, so "
                "its rows could describe either. Set data.node_side to src or dst."
            )
    if side:
        nodes = f"(FROM {nodes} WHERE side IN ('both', '{side}'))"
    database.stage(
        "joined",
        "SELECT * FROM linked JOIN (SELECT account_id, arg_max(node, side = 'src') AS node "
        f"FROM {nodes} GROUP BY account_id) ON src = account_id",
    )
    if not database.rows("SELECT 1 FROM joined LIMIT 1"):
        (example,) = database.row(f"SELECT account_id FROM {nodes} LIMIT 1")
        raise DistgraphError(
            f"{cells.table.name}: no id in {cells.name(cells.roles.src)!r} belongs to an event, "
            f"where ids look like {example!r}. Check data.node_table and data.node_id."
        )


def _columns(cells: Cells, features: list[Feature]) -> dict[str, str]:
    """Return the name and SQL of each column: the numbers, then one for each category value.

    Values go by the first node that has them. Nodes are numbered in time, so an account that
    appears later changes no column of an earlier one.
    """
    columns, one_hot = {}, []
    for feature in features:
        if not feature.is_category:
            columns[feature.name] = _scaled(feature)
            continue
        values = cells.database.rows(
            f"SELECT min(node) AS first, {feature.value} FROM joined WHERE NOT {feature.is_blank} "
            f"GROUP BY ALL ORDER BY first LIMIT {MAX_NODE_CATEGORY_VALUES}"
        )
        if not values:
            raise DistgraphError(
                f"{cells.table.name}: the category {feature.name!r} is blank for every account. "
                "Leave the column out."
            )
        one_hot += [
            (first, f"{feature.name}={value}", _one_hot(feature, value)) for first, value in values
        ]
    columns |= {name: value for _, name, value in sorted(one_hot)}
    return dict(islice(columns.items(), MAX_FEATURES))


def _kept_columns(features: list[Feature], names: list[str]) -> dict[str, str]:
    """A later table may spell its header otherwise, or have no account left in some category."""
    by_name = {plain(one.name): one for one in features} | {one.name: one for one in features}
    columns = {}
    for name in names:
        # A category's column is NAME=VALUE, and either part may hold that sign too.
        for cut in (len(name), *(sign.start() for sign in re.finditer("=", name))):
            feature = by_name.get(name[:cut]) or by_name.get(plain(name[:cut]))
            if feature and feature.is_category == (cut < len(name)):
                value = name[cut + 1 :]
                columns[name] = (
                    _one_hot(feature, value) if feature.is_category else _scaled(feature)
                )
                break
    return columns


def _scaled(number: Feature) -> str:
    return f"sign({number.value}) * ln(1 + abs({number.value}))"


def _one_hot(category: Feature, value: str) -> str:
    return f"({category.value} = {plain_category(literal(value))})::DOUBLE"
