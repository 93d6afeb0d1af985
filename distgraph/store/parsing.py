"""The second stage: reads times and numbers, and accounts for every row.

It leaves the view `events`: position, src and dst as text, time in ticks, features and label.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distgraph.errors import DistgraphError, NoEvents
from distgraph.store.cells import ROW_BITS, Cells
from distgraph.store.columns import currency_column
from distgraph.store.features import LABEL, Feature, find_features
from distgraph.store.options import DataOptions
from distgraph.store.spellings import is_rounded
from distgraph.store.sql import identifier, literals, read_parquet
from distgraph.store.time_parsing import TimeParser, time_parser
from distgraph.store.time_scale import TimeScale

# What becomes of a row. The words also appear in messages.
EVENT = "event"
EMPTY = "empty"
OUTSIDE = "outside the period"
_UNLINKED = NO_SENDER, NO_RECIPIENT = "without a sender", "without a recipient"
_BAD_ID = "with a rounded id"
_BAD_TIME, _BAD_NUMBER = "with an unreadable time", "with an unreadable number"
_UNREADABLE = _BAD_ID, _BAD_TIME, _BAD_NUMBER
_RAGGED = "with the wrong number of columns"
SKIP_REASONS = (*_UNLINKED, *_UNREADABLE, _RAGGED)
_MOST_QUIET_ROWS = 1000  # with more and no event, a feed has lost a column


@dataclass(frozen=True)
class Parsed:
    scale: TimeScale
    features: list[Feature]
    fates: dict[str, int]  # how many rows met each
    carried: list[Feature]  # the features, and the label if there is one
    settled: dict[str, Any]  # data options that pin what was detected, for files that follow


def stage_events(cells: Cells, data: DataOptions, skipped_file: Path) -> Parsed:
    time = time_parser(cells, data.time_format)
    features = find_features(cells, data)
    carried = [*features, LABEL] if cells.roles.label else features
    values = "".join(f", {feature.value} AS {feature.cell}_value" for feature in carried)
    kept = "".join(f", {feature.cell}_value AS {feature.cell}" for feature in carried)
    cells.database.stage(
        "parsed",
        f"SELECT position, {_fate(time.scale, features, data)} AS fate, src, dst, "
        f"ticks AS time{kept} FROM (SELECT *, {time.ticks} AS ticks{values} FROM cells)",
    )
    fates = dict(cells.database.rows("SELECT fate, count(*) FROM parsed GROUP BY ALL ORDER BY ALL"))
    if fates.keys() & _UNREADABLE and (data.bad_rows == "stop" or EVENT not in fates):
        raise _unreadable_row(cells, time, features)
    if ragged := cells.database.row(f"SELECT count(*) FROM {_ragged(cells)}")[0]:
        fates[_RAGGED] = ragged
    if EVENT not in fates:
        raise _no_events(cells, fates, time.scale)
    _write_skipped(cells, carried, fates, skipped_file)
    cells.database.db.execute(
        f"CREATE VIEW events AS SELECT * EXCLUDE (fate) FROM parsed WHERE fate = '{EVENT}'"
    )
    cells.database.discard("cells")
    return Parsed(time.scale, features, fates, carried, _settled(cells, data, time, features))


def _settled(
    cells: Cells, data: DataOptions, time: TimeParser, features: list[Feature]
) -> dict[str, Any]:
    marks = {feature.decimal for feature in features} - {None}
    found = {"time_format": time.settled, "decimal": marks.pop() if len(marks) == 1 else None}
    if (currency := currency_column(cells.table, cells.roles, data)) is not None:
        found["currency"] = features[cells.roles.features.index(currency)].name
    return {option: value for option, value in found.items() if value}


def _fate(scale: TimeScale, features: list[Feature], data: DataOptions) -> str:
    outside = ["false"]
    if data.since:
        outside.append(f"ticks < {scale.parse(data.since, 'data.since')}")
    if data.until:
        outside.append(f"ticks >= {scale.parse(data.until, 'data.until')}")
    absent = [f"{cell} IS NULL" for cell in ("src", "dst", "time", *(one.cell for one in features))]
    absent += [f"isnan({feature.cell}_typed::DOUBLE) IS NOT false" for feature in features]
    unreadable = " OR ".join(
        ["false", *(feature.is_unreadable(f"{feature.cell}_value") for feature in features)]
    )
    return f"""CASE
        WHEN {" AND ".join(absent)} THEN '{EMPTY}'
        WHEN {" OR ".join(outside)} THEN '{OUTSIDE}'
        WHEN src IS NULL THEN '{NO_SENDER}'
        WHEN dst IS NULL THEN '{NO_RECIPIENT}'
        WHEN {is_rounded("src")} OR {is_rounded("dst")} THEN '{_BAD_ID}'
        WHEN ticks IS NULL THEN '{_BAD_TIME}'
        WHEN {unreadable} THEN '{_BAD_NUMBER}'
        ELSE '{EVENT}' END"""


def _unreadable_row(cells: Cells, time: TimeParser, features: list[Feature]) -> DistgraphError:
    (position,) = cells.database.row(
        f"SELECT min(position) FROM parsed WHERE fate IN {_UNREADABLE}"
    )
    row = f"position = {position}"
    for end in ("src", "dst"):
        if cells.has(f"{row} AND {is_rounded(end)}"):
            fault = (
                "it was saved as a rounded number. Export ids as text, or set data.bad_rows=skip."
            )
            return cells.error(row, end, cells.name(getattr(cells.roles, end)), fault)
    for feature in features:
        is_faulty = feature.is_unreadable(feature.value)
        if cells.database.rows(f"SELECT 1 FROM cells WHERE {row} AND {is_faulty}"):
            remedy = "Correct the row, or set data.decimal, data.categories or data.bad_rows=skip."
            fault = f"expected {feature.expected}. {remedy}"
            return cells.error(row, feature.text, feature.name, fault)
    remedy = "Correct the row, or set data.time_format or data.bad_rows=skip."
    fault = f"expected {time.expected}. {remedy}"
    return cells.error(row, "time", cells.name(cells.roles.time), fault)


def _no_events(cells: Cells, fates: dict[str, int], scale: TimeScale) -> DistgraphError:
    fault = "it has no rows. Check data.path"
    if OUTSIDE in fates:
        first, last = map(
            scale.format, cells.database.row("SELECT min(time), max(time) FROM parsed")
        )
        fault = f"the times run from {first} to {last}. Check data.since and data.until"
    elif _RAGGED in fates:
        fault = "its rows have the wrong number of columns. Check data.separator"
    elif fates.keys() & _UNLINKED:
        fault = "every row lacks a sender or a recipient. Check data.src and data.dst"
    is_quiet = sum(fates.values()) <= _MOST_QUIET_ROWS and not fates.keys() & {OUTSIDE, _RAGGED}
    kind = NoEvents if is_quiet else DistgraphError
    return kind(f"{cells.table.name}: no events, since {fault}.")


def _ragged(cells: Cells) -> str:
    none = "(SELECT 0::BIGINT AS position, '' AS line, 0::BIGINT AS so_far WHERE false)"
    return read_parquet(*cells.ragged) if cells.ragged else none


def _write_skipped(
    cells: Cells, features: list[Feature], fates: dict[str, int], path: Path
) -> None:
    names = literals(file.name for file in cells.inputs)
    texts = "".join(f", {feature.text} AS {identifier(feature.name)}" for feature in features)
    suspects = "true" if fates.keys() & _UNREADABLE else "src IS NULL OR dst IS NULL"
    rows = f"""SELECT * FROM (FROM cells WHERE {suspects})
        JOIN (SELECT position, fate FROM parsed WHERE fate IN {SKIP_REASONS}) USING (position)"""
    # The reader left the ragged rows out, so each one above a row adds 1 to its number.
    cells.database.copy(
        f"""WITH ragged AS (FROM {_ragged(cells)}), shifts AS (
            SELECT position - so_far + 1 AS start, max(so_far) AS shift FROM ragged GROUP BY start
        ), skipped AS (
            SELECT rows.* REPLACE (position + coalesce(shift, 0) AS position)
            FROM ({rows}) AS rows ASOF LEFT JOIN shifts
            ON position >> {ROW_BITS} = start >> {ROW_BITS} AND position >= start
            UNION ALL BY NAME SELECT position, '{_RAGGED}' AS fate, line FROM ragged)
        SELECT ({names})[(position >> {ROW_BITS}) + 1] AS file,
            position % {1 << ROW_BITS} AS row, fate AS reason, line, src, dst, time{texts}
        FROM skipped ORDER BY skipped.position""",
        path,
    )
