"""The columns in use of every input file, as trimmed text, and questions about them.

There are two views. `cells` has every row: position, src, dst, time, label, feature0 and so on.
A Parquet number, which is slow to write out and read again, is in feature0_typed instead.
`linked` has the rows with both a sender and a recipient. A position is file * 2^40 + row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from pathlib import Path
from typing import Any

from distgraph.errors import DistgraphError
from distgraph.store.columns import Roles
from distgraph.store.manifest import InputRecord
from distgraph.store.sql import Database
from distgraph.store.tables import Table

ROW_BITS = 40
_SAMPLE_ROWS, _SPREAD_ROWS = 1000, 50_000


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
        """Return a cell's or an expression's first values that are not blank."""
        if None not in self._head.get(cell, [None]):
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

    @cached_property
    def spread(self) -> str:
        """SQL for some of the linked rows, from all over the input."""
        (linked,) = self.database.row("SELECT count(*) FROM linked")
        return f"(FROM linked WHERE hash(position) % {1 + linked // _SPREAD_ROWS} = 0)"

    def share(self, condition: str) -> float:
        """Estimate how many of the linked rows meet it."""
        query = f"SELECT avg((({condition}) IS TRUE)::INT) FROM {self.spread}"
        return self.database.row(query)[0] or 0.0

    def error(self, condition: str, cell: str, name: str, fault: str) -> DistgraphError:
        """Blame a cell of the first linked row that meets the condition."""
        position, text = self.database.row(
            f"SELECT position, {cell} FROM linked WHERE {condition} ORDER BY position LIMIT 1"
        )
        file, row = divmod(position, 1 << ROW_BITS)
        value = "blank" if text is None else repr(text[:100])
        return DistgraphError(f"{self.inputs[file].name}, row {row}: {name!r} is {value}; {fault}")
