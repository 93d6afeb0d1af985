"""Reads a list of accounts, pairs or labels as ingest would, and finds their nodes."""

import hashlib
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from distgraph.errors import DistgraphError
from distgraph.store.cells import ROW_BITS, Cells
from distgraph.store.columns import (
    SEPARATOR_HINT,
    Roles,
    column_error,
    find_column,
    named_side,
    same_names,
    usual_columns,
)
from distgraph.store.inputs import find_files
from distgraph.store.location import Location
from distgraph.store.manifest import NODES
from distgraph.store.options import DataOptions
from distgraph.store.spellings import is_rounded, plain_class
from distgraph.store.sql import open_database, read_parquet
from distgraph.store.staging import stage_cells
from distgraph.store.store import Store
from distgraph.store.tables import Heading, Table
from distgraph.store.time_parsing import time_parser

UNKNOWN = -1
_USUAL = {"node": ("node_id", "src"), "src": ("src",), "dst": ("dst",), "label": (), "date": ()}
_LABEL = plain_class("label::VARCHAR")

type ColumnOptions = Mapping[str, tuple[str, ...] | None]  # by option, such as `labels.node`


@dataclass(frozen=True)
class Listing:
    """In the file's order. A list of accounts has each as both `src` and `dst`."""

    table: pa.Table  # src and dst as text, src_node and dst_node or UNKNOWN, label, time
    fingerprint: str
    of_recipients: bool  # of a bipartite store, as the name of the first ids' column says

    @property
    def has_unknown(self) -> bool:
        return any(
            (self.table[f"{end}_node"].to_numpy() == UNKNOWN).any() for end in ("src", "dst")
        )


class _Reread(Exception):
    """The file must be read with the data options that are this exception's argument."""


def read_listing(
    store: Store, option: str, url: str, columns: ColumnOptions, time_format: str | None = None
) -> Listing:
    files = find_files(url, Location.of(store.url), option)

    def assign(table: Table, data: DataOptions) -> Roles:
        return _roles(table, columns, bool(data.header), store.manifest.bipartite)

    def read(**options: Any) -> Listing:
        with tempfile.TemporaryDirectory() as scratch, open_database(Path(scratch), 2) as database:
            try:
                cells = stage_cells(database, files, DataOptions(path=url, **options), assign)
            except _Reread as again:
                return read(**options | again.args[0])
            digests = "".join(record.sha256 for record in cells.inputs)
            fingerprint = (
                digests if len(files) == 1 else hashlib.sha256(digests.encode()).hexdigest()
            )
            side = named_side(cells.table, cells.roles.src, store.manifest.options)
            table = _joined(store, cells, time_format)
            return Listing(table, fingerprint, store.manifest.bipartite and side == "dst")

    try:
        return read(header=True)
    except DistgraphError as error:
        own = str(error).replace("data.path", option).removesuffix(SEPARATOR_HINT)
        raise DistgraphError(own.replace("data.time_format", "labels.time_format")) from None


def _roles(table: Table, columns: ColumnOptions, header: bool, bipartite: bool) -> Roles:
    if table.separator == " " and len(columns) == 1 and _is_one_column(table, *columns.values()):
        raise _Reread({"separator": ","})
    found = {}
    for option, given in columns.items():
        role = option.rpartition(".")[2]
        usual = (usual_columns(table, name) for name in _USUAL[role])
        named = [find_column(table, option, name) for name in given or ()]
        found[role] = named or next((one for one in usual if len(one) == 1), [])
    if bipartite and found.get("node") == []:
        taken = [at for positions in found.values() for at in positions]
        found["node"] = [at for at in usual_columns(table, "dst") if at not in taken][:1]
    ids = [role for role in found if _USUAL[role]]
    only_ids = len(table.own_columns) == len(ids) and not any(found.values())
    positional = all(name.isdecimal() for given in columns.values() for name in given or ["usual"])
    if header and table.separator and (only_ids or positional):
        raise _Reread({"header": False})  # its first row holds ids too
    if only_ids:
        found |= {role: [at] for at, role in enumerate(ids)}
    for option in columns:
        if option.rpartition(".")[2] in ids and not found[option.rpartition(".")[2]]:
            raise column_error(table, f"no column is recognised. Set {option} to its name")
    src = found.get("node") or found["src"]
    return Roles(src, found.get("dst", src), found.get("date", []), [], found.get("label", []))


def _is_one_column(table: Table, given: tuple[str, ...] | None) -> bool:
    """Spaces may lie within the header `Account Id`, or within the IBANs under a header."""
    line = Heading(table.name, [" ".join(table.own_columns)])
    if given:
        return same_names(list(given), line.own_columns)
    return any(usual_columns(line, role) for role in _USUAL["node"])


def _joined(store: Store, cells: Cells, time_format: str | None) -> pa.Table:
    blank = "(src IS NULL OR dst IS NULL) AND coalesce(src, dst, label, time) IS NOT NULL"
    if found := cells.database.rows(f"SELECT position FROM cells WHERE {blank} LIMIT 1"):
        file, row = divmod(found[0][0], 1 << ROW_BITS)
        raise DistgraphError(f"{cells.inputs[file].name}, row {row}: an id is blank. Correct it.")
    for end in ("src", "dst"):
        if cells.has(is_rounded(end)):
            fault = "it was saved as a rounded number. Export ids as text."
            raise cells.error(is_rounded(end), end, cells.name(getattr(cells.roles, end)), fault)
    scale, parser = store.manifest.time, None
    if cells.roles.time and cells.has("true"):
        parser = time_parser(cells, time_format or (None if scale.ticks_per_second else "counter"))
        if cells.has(unreadable := f"({parser.ticks}) IS NULL AND {_LABEL} IS NOT NULL"):
            fault = f"expected {parser.expected}. Correct the row, or set labels.time_format."
            raise cells.error(unreadable, "time", cells.name(cells.roles.time), fault)

    # In a bipartite store a sender and a recipient may share an id.
    nodes = f"""SELECT account_id, max(node) FILTER (side <> 'dst') AS src_node,
        max(node) FILTER (side <> 'src') AS dst_node FROM {read_parquet(*store.paths(NODES))}
        WHERE account_id IN (SELECT unnest([src, dst, src[2:], dst[2:]]) FROM linked)
        GROUP BY account_id"""
    # Spreadsheets, and so our own CSV, mark an id as text with an apostrophe.
    ids = ", ".join(
        f"if({end} ^@ '''' AND {end} NOT IN (SELECT account_id FROM nodes), "
        f"{end}[2:], {end}) AS {end}"
        for end in ("src", "dst")
    )
    table = cells.database.db.sql(
        f"""WITH nodes AS MATERIALIZED ({nodes})
        SELECT src, dst, coalesce(s.src_node, {UNKNOWN}) AS src_node,
            coalesce(d.dst_node, {UNKNOWN}) AS dst_node, {_LABEL} AS label,
            ({parser.ticks if parser else 0})::BIGINT AS time
        FROM (SELECT * REPLACE ({ids}) FROM linked)
        LEFT JOIN nodes s ON src = s.account_id LEFT JOIN nodes d ON dst = d.account_id
        ORDER BY position"""
    ).to_arrow_table()
    if parser is None:
        return table
    dates, place = np.unique(table["time"].fill_null(0), return_inverse=True)
    ticks = [scale.parse(parser.scale.format(date), "labels.date") for date in dates]
    is_serial = scale.ticks_per_second and not parser.scale.ticks_per_second
    if is_serial and max(ticks) < store.index.time[0]:
        fault = "the store has dates. Write one like 2024-03-01, and not a spreadsheet's number."
        raise cells.error("time IS NOT NULL", "time", cells.name(cells.roles.time), fault)
    return table.drop_columns("time").append_column("time", pa.array(np.array(ticks)[place]))
