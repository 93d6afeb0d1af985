"""The query that turns one file's rows into cells."""

from distgraph.store.cells import ROW_BITS
from distgraph.store.columns import Roles, is_typed_number
from distgraph.store.options import DataOptions
from distgraph.store.spellings import plain_id
from distgraph.store.sql import Database, is_among, literals
from distgraph.store.tables import Table


def placeholder_ids(database: Database, data: DataOptions) -> list[str]:
    """Spell the placeholders once. Planning that for each file takes longer than a small one."""
    spelt = f"SELECT {plain_id('text')} FROM unnest({literals(data.placeholders)}) AS given(text)"
    return ["", *(text for (text,) in database.rows(spelt))]


def select_cells(
    table: Table, roles: Roles, file_number: int, data: DataOptions, nobody: list[str], source: str
) -> str:
    def texts(positions: list[int]) -> list[str]:
        return [f"text{position}" for position in positions]

    # In layers, because DuckDB computes an expression inside a CASE each time that it appears.
    trimmed = [f"{_trimmed(cell)} AS text{at}" for at, cell in enumerate(table.cells)]
    trimmed += [f"typed{at}" for at in table.number_types]
    time, label = (" || ' ' || ".join(texts(at)) or "NULL" for at in (roles.time, roles.label))
    selected = [
        f"{(file_number << ROW_BITS) + table.first_row}::BIGINT AS start",
        f"{_account_id(table, roles.src)} AS src",
        f"{_account_id(table, roles.dst)} AS dst",
        "is_end",
        f"{time} AS time",
        f"{label} AS label",
    ]
    selected += [f"{own} AS {cell}" for cell, own in feature_cells(table, roles, data).items()]
    ids = ", ".join(f"if({is_among(end, nobody)}, NULL, {end}) AS {end}" for end in ("src", "dst"))
    return (
        f"SELECT * REPLACE ({ids}) FROM "
        f"(SELECT {', '.join(selected)} FROM (SELECT is_end, {', '.join(trimmed)} FROM {source}))"
    )


def feature_cells(table: Table, roles: Roles, data: DataOptions) -> dict[str, str]:
    """Return the cell that each feature of this file fills, and the column that it comes from."""
    return dict(
        (f"feature{number}_typed", f"typed{at}")
        if is_typed_number(table, at, data)
        else (f"feature{number}", f"text{at}")
        for number, at in enumerate(roles.features)
    )


def _trimmed(text: str) -> str:
    return f"nullif(trim({text}), '')"


def _account_id(table: Table, positions: list[int]) -> str:
    """SQL for an id, which is null if any part is."""
    parts = [plain_id(f"text{at}", table.number_types.get(at)) for at in positions]
    if len(parts) > 1:
        # Escaped, so that (a/b, c) and (a, b/c) stay two accounts.
        parts = [f"replace(replace({part}, '\\', '\\\\'), '/', '\\/')" for part in parts]
    return " || '/' || ".join(parts)
