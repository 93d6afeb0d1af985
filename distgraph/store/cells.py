"""The first stage: copies the columns in use out of every input file, as trimmed text.

It leaves two views. `cells` has every row: position, src, dst, time, label, feature0 and so on.
`linked` has the rows with both a sender and a recipient. A position is file * 2^40 + row.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import starmap
from pathlib import Path
from typing import Any

from distgraph.errors import DistgraphError
from distgraph.progress import SILENT, Progress
from distgraph.store.columns import Roles, assign_roles, same_names
from distgraph.store.inputs import local_copy, record
from distgraph.store.location import Location
from distgraph.store.manifest import InputRecord
from distgraph.store.options import DataOptions
from distgraph.store.ragged import keep_ragged_rows
from distgraph.store.spellings import plain_id
from distgraph.store.sql import Database, literal, read_parquet
from distgraph.store.tables import Table, explaining_read_errors, open_table

ROW_BITS = 40
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Cells:
    database: Database
    layouts: list[tuple[Table, Roles]]  # of each file
    inputs: list[InputRecord]
    row_count: int
    ragged: list[Path]  # Parquet files of the rows set aside for their number of columns

    @property
    def table(self) -> Table:
        """The first file, whose spelling of the names is kept."""
        return self.layouts[0][0]

    @property
    def roles(self) -> Roles:
        return self.layouts[0][1]

    def in_files(self, test: Callable[[Table, Roles], bool]) -> str:
        """SQL for whether a row's file passes the test."""
        passes = list(starmap(test, self.layouts))
        return f"{passes[0]}" if len({*passes}) == 1 else f"{passes}[(position >> {ROW_BITS}) + 1]"

    def name(self, positions: list[int]) -> str:
        return " + ".join(self.table.columns[position] for position in positions)

    def sample(self, cell: str) -> list[str]:
        """Return the cell's first values that are not blank."""
        if None not in self._head[cell]:
            return self._head[cell]
        query = f"SELECT {cell} FROM linked WHERE {cell} IS NOT NULL LIMIT {_SAMPLE_ROWS}"
        return [text for (text,) in self.database.rows(query)]

    @cached_property
    def _head(self) -> dict[str, list[Any]]:
        """One query for all, since each takes long to plan on a wide table."""
        return (
            self.database.db.sql(f"FROM linked LIMIT {_SAMPLE_ROWS}").to_arrow_table().to_pydict()
        )

    def has(self, condition: str) -> bool:
        return bool(self.database.rows(f"SELECT 1 FROM linked WHERE {condition} LIMIT 1"))

    def error(self, condition: str, cell: str, name: str, fault: str) -> DistgraphError:
        """Blame a cell of the first linked row that meets the condition."""
        position, text = self.database.row(
            f"SELECT position, {cell} FROM linked WHERE {condition} ORDER BY position LIMIT 1"
        )
        file, row = divmod(position, 1 << ROW_BITS)
        value = "blank" if text is None else repr(text[:100])
        return DistgraphError(f"{self.inputs[file].name}, row {row}: {name!r} is {value}; {fault}")


def stage_cells(
    database: Database,
    files: list[Location],
    data: DataOptions,
    assign: Callable[[Table, DataOptions], Roles] = assign_roles,
    progress: Progress = SILENT,
    fetch: Callable[[Location, Path], AbstractContextManager[Path]] = local_copy,
) -> Cells:
    layouts: list[tuple[Table, Roles]] = []
    inputs, paths, ragged, meter = [], [], [], _Meter(progress, len(files))
    for number, file in enumerate(files):
        with (
            file.explaining_failure("read it"),
            explaining_read_errors(str(file)),
            fetch(file, database.scratch) as copy,
        ):
            inputs.append(record(file, copy))
            table = open_table(database, copy, str(file), data)
            layouts.append((table, assign(table, data)))
            _require_same_features(layouts[0], layouts[-1])
            paths.append(database.scratch / f"cells{number}.parquet")
            select = partial(_select_cells, *layouts[-1], number, data)
            meter.finish_file(table.copy(select, paths[-1], meter.report))
            if table.separator and data.bad_rows == "skip":
                ragged.append(database.scratch / f"cells{number}-ragged.parquet")
                keep_ragged_rows(database, table.name, number << ROW_BITS, ragged[-1])
    # Numbering rows as they are read back lets the copy above run in parallel.
    database.db.execute(
        "CREATE VIEW cells AS SELECT start + file_row_number AS position, "
        f"* EXCLUDE (start, is_end) FROM {read_parquet(*paths)} WHERE is_end IS NOT true;"
        "CREATE VIEW linked AS FROM cells WHERE src IS NOT NULL AND dst IS NOT NULL"
    )
    return Cells(database, layouts, inputs, meter.rows, ragged)


class _Meter:
    """The total is unknown until the end, so it is estimated from the share read so far."""

    def __init__(self, progress: Progress, files: int) -> None:
        self._progress, self._files, self._finished, self.rows = progress, files, 0, 0
        progress.advance("Reading", 0, 1)

    def report(self, rows: int, share: float) -> None:
        if done := self.rows + rows:
            total = round(done * self._files / (self._finished + share))
            self._progress.advance("Reading", done, total)

    def finish_file(self, rows: int) -> None:
        self.report(rows, 1.0)
        self.rows, self._finished = self.rows + rows, self._finished + 1


def _require_same_features(*layouts: tuple[Table, Roles]) -> None:
    expected, found = ([table.columns[at] for at in roles.features] for table, roles in layouts)
    if not same_names(expected, found):
        (first, _), (other, _) = layouts
        raise DistgraphError(
            f"{other.name}: its features are {found}, but those of {first.name} are {expected}. "
            "Set data.features to columns that every file has."
        )


def _select_cells(
    table: Table, roles: Roles, file_number: int, data: DataOptions, source: str
) -> str:
    def texts(positions: list[int]) -> list[str]:
        return [f"text{position}" for position in positions]

    # In layers, because DuckDB computes an expression inside a CASE each time that it appears.
    trimmed = ", ".join(f"{_trimmed(cell)} AS text{at}" for at, cell in enumerate(table.cells))
    time, label = (" || ' ' || ".join(texts(at)) or "NULL" for at in (roles.time, roles.label))
    selected = [
        f"{(file_number << ROW_BITS) + table.first_row}::BIGINT AS start",
        f"{_account_id(table, roles.src)} AS src",
        f"{_account_id(table, roles.dst)} AS dst",
        "is_end",
        f"{time} AS time",
        f"{label} AS label",
        *(f"{text} AS feature{number}" for number, text in enumerate(texts(roles.features))),
    ]
    nobody = ", ".join(["''", *(plain_id(literal(text)) for text in data.placeholders)])
    ids = ", ".join(f"if({end} IN ({nobody}), NULL, {end}) AS {end}" for end in ("src", "dst"))
    return (
        f"SELECT * REPLACE ({ids}) FROM "
        f"(SELECT {', '.join(selected)} FROM (SELECT is_end, {trimmed} FROM {source}))"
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
