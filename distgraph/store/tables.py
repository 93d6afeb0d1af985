"""Presents one CSV or Parquet file to DuckDB as a table of text, so that nothing is guessed."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_low

import duckdb
import fsspec

from distgraph.errors import DistgraphError
from distgraph.store.options import DataOptions
from distgraph.store.sql import Session, file_literal, identifier, literal, read_parquet

_HEAD_LINES = 50
_MAX_LINE_BYTES = 8_000_000
_FEWEST_COLUMNS = 3  # sender, recipient and time

# The last name stands over any number of values. Users and items are both counted from 0.
JODIE_HEADER = [
    "user_id",
    "item_id",
    "timestamp",
    "state_label",
    "comma_separated_list_of_features",
]

# A number, or a date: digits in several groups, with at most a few short words between them.
_TIME_LIKE = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?|([A-Za-z]{3,9}\W+){0,2}\d+\W+\w+\W+\d.*")


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    source: str  # SQL for the rows
    columns: list[str]
    cells: list[str]  # SQL for each column's text
    first_row: int = 1  # the number of the first event's row, as a spreadsheet would show it
    title_lines: int = 0
    separator: str | None = None
    is_jodie: bool = False


def open_table(session: Session, path: Path, name: str, data: DataOptions) -> Table:
    with path.open("rb") as stream:
        is_parquet = stream.read(4) == b"PAR1"
    return _parquet(session, path, name) if is_parquet else _csv(session, path, name, data)


@contextmanager
def explaining_read_errors(name: str) -> Iterator[None]:
    """Reword DuckDB's complaints about a file, whose advice names options that are not ours."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise
    except (duckdb.Error, csv.Error, UnicodeError) as error:
        text = str(error)
        line = re.search(r"CSV Error on Line: (\d+)", text)
        if widths := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", text):
            fault = (
                f"expected {widths[1]} columns but found {widths[2]}. Correct or delete the row, "
                "or set data.separator or data.skip_lines."
            )
        elif isinstance(error, UnicodeError) or "Invalid unicode" in text:
            fault = "the text has another encoding. Set data.encoding, or save the file as UTF-8."
        elif "unterminated quote" in text:
            fault = "a quoted value does not end where its column does. Correct the row."
        elif "invalid state" in text:
            fault = "its line endings are mixed, or a quote is out of place. Save it again as CSV."
        elif "Maximum line size" in text:
            fault = f"the row is over {_MAX_LINE_BYTES:,} bytes. Drop its longest column."
        else:
            fault = f"cannot be read as CSV or Parquet. {text.splitlines()[0]}"
        raise DistgraphError(f"{name}{f', row {line[1]}' if line else ''}: {fault}") from None


def _parquet(session: Session, path: Path, name: str) -> Table:
    schema = session.rows(f"DESCRIBE FROM {read_parquet(path)}")
    cells = [_as_text(identifier(column), kind) for column, kind, *_ in schema]
    return Table(name, read_parquet(path), [column for column, *_ in schema], cells)


def _as_text(column: str, kind: str) -> str:
    if kind == "BLOB":
        return f"'0x' || lower(hex(nullif({column}, '')))"
    if kind in ("FLOAT", "DOUBLE"):
        # pandas turns whole ids into floats when one is missing, and 7.0 must still meet 7.
        return f"regexp_replace(nullif({column}, 'NaN')::VARCHAR, '\\.0$', '')"
    return f"{column}::VARCHAR"


def _csv(session: Session, path: Path, name: str, data: DataOptions) -> Table:
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    with fsspec.filesystem("file").open(
        path, "rt", compression=compression, encoding=data.encoding
    ) as stream:
        lines = [
            line.lstrip("\ufeff") for line in islice(stream, _HEAD_LINES + (data.skip_lines or 0))
        ]
    if not re.search(r"\w", "".join(lines[data.skip_lines :])):
        raise DistgraphError(f"{name}: the file is empty. Check data.path.")
    reading = (
        f"{file_literal(path)}, compression = {literal(compression or 'none')}, comment = '', "
        f"encoding = {literal(data.encoding)}, max_line_size = {_MAX_LINE_BYTES}"
    )
    separator = data.separator or _sniff_separator(session, reading, data.skip_lines)
    head = [
        next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator)) for line in lines
    ]
    title_lines = _title_lines(head, data.skip_lines)
    first = [cell.strip() for cell in head[title_lines]]
    header = _is_header(first) if data.header is None else data.header
    if is_jodie := first == JODIE_HEADER:
        values = max(median_low(map(len, head[title_lines + 1 :] or [first])), len(first))
        first[-1:] = [f"feature_{number}" for number in range(values - len(first) + 1)]

    cells = [f"column{position}" for position in range(len(first))]
    types = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
    source = (
        f"read_csv({reading}, auto_detect = false, hive_partitioning = false, "
        f"delim = {literal(separator)}, quote = '\"', escape = '\"', "
        f"skip = {title_lines}, header = {header}, columns = {{{types}}})"
    )
    columns = [title or cell for title, cell in zip(first, cells, strict=True)] if header else cells
    first_row = title_lines + header + 1
    return Table(name, source, columns, cells, first_row, title_lines, separator, is_jodie)


def _sniff_separator(session: Session, reading: str, skip_lines: int | None) -> str:
    skip = f", skip = {skip_lines}" if skip_lines else ""
    separator, width = session.row(
        f"SELECT Delimiter, len(Columns) FROM sniff_csv({reading}{skip}, all_varchar = true, "
        f"sample_size = {_HEAD_LINES}, null_padding = true, strict_mode = false)"
    )
    # The sniffer never tries a space.
    return separator if width > 1 else " "


def _title_lines(head: list[list[str]], given: int | None) -> int:
    """Count the lines above the table. The sniffer's own count can pass over ragged events."""
    filled = {number: row for number, row in enumerate(head) if any(row) and number >= (given or 0)}
    if given is not None or not filled:
        return min(filled, default=0)
    width = median_low(map(len, filled.values()))
    for number, row in filled.items():
        if len(row) == width and sum(map(bool, row)) >= _FEWEST_COLUMNS:
            if _is_header(row):
                return number
            break
    # With no header to mark the start, any line but a comment may be an event.
    return min((n for n, row in filled.items() if not re.match("[#%]( |$)", row[0])), default=0)


def _is_header(row: list[str]) -> bool:
    return not any(_TIME_LIKE.fullmatch(cell.strip()) for cell in row)
