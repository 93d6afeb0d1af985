"""Presents one CSV or Parquet file to DuckDB as a table of text, so that nothing is guessed."""

import csv
import lzma
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path

import duckdb
import pyarrow as pa

from distgraph.errors import DistgraphError
from distgraph.store.csv_layout import LONG_ROW, find_layout
from distgraph.store.options import DataOptions
from distgraph.store.partitions import partition_values
from distgraph.store.spellings import as_number, as_text
from distgraph.store.sql import Database, file_literal, identifier, literal, read_parquet
from distgraph.store.text import MAX_LINE_BYTES, Report, file_blocks, piped, without_padding

MAX_COLUMNS = 4096
PARQUET_START = b"PAR1"
_ZIP_START = b"PK\x03\x04"
_END = "\x1e\x04\x1e"
_NUMBER_TYPE = re.compile(r"U?[A-Z]*INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")
_OPEN_QUOTE = "a quoted value does not end where its column does. Correct the row."

# Makes a query of a file's rows, whose columns are column0, column1 and so on. A Parquet
# number is also typed0 and so on. It must keep is_end: true for a last row that is not the file's.
type Select = Callable[[str], str]


@dataclass(frozen=True)
class Heading:
    """A file's own columns, followed by those that its partition folders stand for."""

    name: str  # the file's, without credentials
    own_columns: list[str]

    @cached_property
    def from_folders(self) -> dict[str, str]:
        own = {column.casefold() for column in self.own_columns}
        folders = partition_values(self.name).items()
        return {key: value for key, value in folders if key.casefold() not in own}

    @cached_property
    def columns(self) -> list[str]:
        return [*self.own_columns, *self.from_folders]


@dataclass(frozen=True)
class Table(Heading):
    copy: Callable[[Select, Path, Report], int]  # writes a query's rows to Parquet, and counts them
    first_row: int = 1  # the number of the first event's row, as a spreadsheet would show it
    title_lines: int = 0
    separator: str | None = None
    is_jodie: bool = False
    number_types: dict[int, str] = field(default_factory=dict)  # of Parquet, by position

    @property
    def cells(self) -> list[str]:
        """SQL for each column's text."""
        own = (f"column{at}" for at in range(len(self.own_columns)))
        return [*own, *map(literal, self.from_folders.values())]


def open_table(database: Database, path: Path, name: str, data: DataOptions) -> Table:
    with path.open("rb") as stream:
        start = stream.read(4)
    if start == _ZIP_START:
        raise DistgraphError(
            f"{name}: this is a workbook or a zip archive. Save it as CSV, or unpack it."
        )
    is_parquet = start == PARQUET_START
    table = _parquet(database, path, name) if is_parquet else _csv(database, path, name, data)
    if len(table.columns) > MAX_COLUMNS:
        raise DistgraphError(
            f"{name}: it has over {MAX_COLUMNS:,} columns. Export fewer, or set data.separator."
        )
    return table


@contextmanager
def explaining_read_errors(name: str) -> Iterator[None]:
    """Reword the readers' complaints about a file, whose advice names options that are not ours."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except (
        duckdb.Error,
        pa.ArrowInvalid,
        csv.Error,
        UnicodeError,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        text = str(error)
        if isinstance(error, duckdb.IOException) and re.search("Could not write|No space", text):
            raise  # the scratch disk's fault, which the database words
        line = re.search(r"CSV Error on Line: (\d+)", text)
        fault = read_fault("Invalid unicode" if isinstance(error, UnicodeError) else text)
        raise DistgraphError(f"{name}{f', row {line[1]}' if line else ''}: {fault}") from None


def read_fault(complaint: str) -> str:
    if widths := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", complaint):
        return (
            f"expected {widths[1]} columns but found {widths[2]}. Correct or delete the row, "
            "or set data.separator, data.skip_lines or data.bad_rows=skip."
        )
    if "Invalid unicode" in complaint:
        return (
            "the text has another encoding. Set data.encoding, such as cp1252 or utf-16, "
            "or save the file as UTF-8."
        )
    if "unterminated quote" in complaint or "invalid state" in complaint:
        return _OPEN_QUOTE
    if "Maximum line size" in complaint:
        return LONG_ROW
    return f"cannot be read as CSV or Parquet. {complaint.splitlines()[0]}"


def _parquet(database: Database, path: Path, name: str) -> Table:
    file = read_parquet(path)
    schema = database.rows(f"DESCRIBE FROM {file}")
    names, kinds, *_ = zip(*schema, strict=True)
    typed = {at: kind for at, kind in enumerate(kinds) if _NUMBER_TYPE.fullmatch(kind)}
    own = list(map(identifier, names))
    columns = ", ".join(
        [f"{as_text(own[at], kind)} AS column{at}" for at, kind in enumerate(kinds)]
        + [f"{as_number(own[at], kind)} AS typed{at}" for at, kind in typed.items()]
    )

    def copy(select: Select, target: Path, report: Report) -> int:
        (rows,) = database.row(f"SELECT count(*) FROM {file}")
        with database.watched(lambda share: report(int(rows * share), share)):
            return database.copy(select(f"(SELECT {columns}, false AS is_end FROM {file})"), target)

    return Table(name, list(names), copy, number_types=typed)


def _csv(database: Database, path: Path, name: str, data: DataOptions) -> Table:
    layout = find_layout(database, path, name, data)
    types = ", ".join(f"column{at}: 'VARCHAR'" for at in range(len(layout.columns)))
    first_row = layout.title_lines + layout.header + 1
    options = (
        f"auto_detect = false, columns = {{{types}}}, delim = {literal(layout.separator)}, "
        f"quote = '\"', escape = '\"', comment = '', skip = {layout.title_lines}, "
        f"header = {layout.header}, max_line_size = {MAX_LINE_BYTES}, hive_partitioning = false, "
        f"buffer_size = {2 * MAX_LINE_BYTES}, store_rejects = {data.bad_rows == 'skip'}"
    )

    def read(select: Select, target: Path, report: Report, parallel: bool) -> int:
        # A lone thread stops without a word at an open quote, so a last row must prove the end.
        last_row = f"\n{_END}{layout.separator * (len(layout.columns) - 1)}\n"
        text = file_blocks(path, data.encoding, report)
        if layout.is_padded:
            text = map(without_padding, text)
        with (
            piped(chain(text, [last_row])) as pipe,
            tempfile.NamedTemporaryFile(dir=database.scratch) as empty,
        ):
            # DuckDB sizes its threads to a lone file, and a pipe has no size.
            files = [literal(pipe), *[file_literal(Path(empty.name))] * parallel]
            # No filter here: to plan one, DuckDB would use up the pipe's first rows.
            reader = f"read_csv([{', '.join(files)}], {options}, parallel = {parallel})"
            source = f"(SELECT *, column0 = '{_END}' AS is_end FROM {reader})"
            rows = database.copy(select(source), target)
        if not database.rows(f"SELECT 1 FROM {read_parquet(target)} WHERE is_end"):
            raise DistgraphError(f"{name}, row {first_row + rows}: {_OPEN_QUOTE}")
        return rows - 1

    def copy(select: Select, target: Path, report: Report) -> int:
        # A thread that starts within a value with line breaks can take it for faulty rows. So
        # only a lone thread, which is slower and spills the text, may find fault.
        if data.bad_rows == "stop":
            with suppress(duckdb.InvalidInputException, duckdb.NotImplementedException):
                return read(select, target, report, parallel=True)
        return read(select, target, report, parallel=False)

    return Table(
        name,
        layout.columns,
        copy,
        first_row,
        layout.title_lines,
        layout.separator,
        layout.is_jodie,
    )
