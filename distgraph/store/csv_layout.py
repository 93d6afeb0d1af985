"""Finds the table in the first lines of a CSV file: its separator, its start and its names."""

import csv
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_low

from distgraph.errors import DistgraphError
from distgraph.store.options import DataOptions
from distgraph.store.sql import Database, file_literal
from distgraph.store.text import MAX_LINE_BYTES, decoded, without_padding

_HEAD_LINES = 50
_SNIFFED_CHARACTERS = 10_000  # of each line: the sniffer is slow on very wide ones
_EVENT_COLUMNS = 3  # sender, recipient and time

LONG_ROW = f"the row is over {MAX_LINE_BYTES:,} bytes. Drop its longest column."

# The last name stands over any number of values. Users and items are both counted from 0.
JODIE_HEADER = [
    "user_id",
    "item_id",
    "timestamp",
    "state_label",
    "comma_separated_list_of_features",
]

_COMMENT = re.compile("[#%]( |$)")
# A number, or a date: digits in several groups, with at most a few short words between them.
_TIME_LIKE = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?|([A-Za-z]{3,9}\W+){0,2}\d+\W+\w+\W+\d.*")


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    title_lines: int
    header: bool
    columns: list[str]
    is_jodie: bool
    is_padded: bool  # with spaces that align the columns


def find_layout(database: Database, path: Path, name: str, data: DataOptions) -> CsvLayout:
    lines = _head(path, name, data)
    separator = data.separator or _sniff_separator(database, lines[data.skip_lines :])
    if is_padded := separator == " " and _is_padded(lines[data.skip_lines :]):
        lines = list(map(without_padding, lines))
    head = _rows_by_line(lines, separator, data.skip_lines or 0)
    title_lines = _title_lines(head, data.skip_lines)
    first = [cell.strip() for cell in head[title_lines]]
    header = _is_header(first) if data.header is None else data.header
    if is_jodie := first == JODIE_HEADER:
        values = max(median_low(map(len, head[title_lines + 1 :] or [first])), len(first))
        first[-1:] = [f"feature_{number}" for number in range(values - len(first) + 1)]
    columns = [title if header and title else f"column{at}" for at, title in enumerate(first)]
    return CsvLayout(separator, title_lines, header, columns, is_jodie, is_padded)


def _head(path: Path, name: str, data: DataOptions) -> list[str]:
    lines: list[str] = []
    with path.open("rb") as raw:
        text = decoded(raw, path.name, data.encoding)
        bounded = iter(lambda: text.readline(MAX_LINE_BYTES + 1), "")
        for line in islice(bounded, _HEAD_LINES + (data.skip_lines or 0)):
            if len(line) > MAX_LINE_BYTES:
                raise DistgraphError(f"{name}, row {len(lines) + 1}: {LONG_ROW}")
            lines.append("\n" if line.isspace() else line.lstrip("\ufeff"))
    if not any(re.search(r"\w", line) for line in lines[data.skip_lines :]):
        raise DistgraphError(f"{name}: the file is empty. Check data.path.")
    return lines


def _sniff_separator(database: Database, lines: list[str]) -> str:
    head = database.scratch / "head.csv"
    shortened = (line[:_SNIFFED_CHARACTERS].rstrip("\n") for line in lines)
    head.write_text("\n".join(shortened), encoding="utf-8")
    separator, width = database.row(
        f"SELECT Delimiter, len(Columns) FROM sniff_csv({file_literal(head)}, comment = '', "
        "all_varchar = true, null_padding = true, strict_mode = false)"
    )
    head.unlink()
    # The sniffer never tries a space.
    return separator if width > 1 else " "


def _rows_by_line(lines: list[str], separator: str, skipped: int) -> list[list[str]]:
    """Return the row that starts on each line: none, if a quoted value runs on through it."""
    most = csv.field_size_limit() - 1
    # A line that is cut short must still close its quotes.
    clipped = (line[:most] + '"' * (line.count('"', most) % 2) for line in lines[skipped:])
    reader = csv.reader(clipped, delimiter=separator)
    rows: list[list[str]] = [[]] * skipped
    for row in reader:
        rows += [row, *[[]] * (skipped + reader.line_num - len(rows) - 1)]
    return rows


def _is_padded(lines: list[str]) -> bool:
    """Two spaces may also enclose a blank value, but then that row has fewer words."""
    rows = [line for line in lines if line.strip() and not _COMMENT.match(line)]
    is_even = len({len(row.split()) for row in rows}) == 1
    return is_even and any(row != without_padding(row) for row in rows)


def _title_lines(head: list[list[str]], given: int | None) -> int:
    """Count the lines above the table. The sniffer's own count can pass over ragged events."""
    filled = {number: row for number, row in enumerate(head) if any(row) and number >= (given or 0)}
    if given is not None or not filled:
        return min(filled, default=0)
    width = median_low(map(len, filled.values()))
    is_of_pairs = max(map(len, filled.values())) == 2  # as a node table may be
    for number, row in filled.items():
        fewest = 1 if is_of_pairs and not _COMMENT.match(row[0]) else _EVENT_COLUMNS
        if len(row) == width and sum(map(bool, row)) >= fewest:
            if _is_header(row):
                return number
            break
    # With no header to mark the start, any line but a comment may be an event.
    return min((n for n, row in filled.items() if not _COMMENT.match(row[0])), default=0)


def _is_header(row: list[str]) -> bool:
    return not any(_TIME_LIKE.fullmatch(cell.strip()) for cell in row)
