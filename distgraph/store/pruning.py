"""Leaves out the files that `data.filter` rejects, or that cannot hold an event of the period."""

import operator
import re
from datetime import date
from typing import Any

import pyarrow.parquet as pq

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.columns import time_columns
from distgraph.store.inputs import natural_order
from distgraph.store.location import Location
from distgraph.store.options import CONDITION, DataOptions
from distgraph.store.partitions import partition_values
from distgraph.store.tables import PARQUET_START, Heading, explaining_read_errors
from distgraph.store.time_parsing import unit_by_size
from distgraph.store.time_scale import TICKS_PER_SECOND, TimeScale

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DAY = 86_400


def prune(files: list[Location], data: DataOptions, progress: Progress) -> list[Location]:
    kept = [file for file in files if all(_meets(file, condition) for condition in data.filter)]
    if not kept:
        raise DistgraphError(
            f"No folder meets data.filter={','.join(data.filter)}. One of the files is {files[0]}."
        )
    if len(kept) > 1 and (data.since or data.until):
        # If none is left, reading one lets ingest say what its times look like.
        kept = [file for file in kept if _may_meet_period(file, data)] or kept[:1]
    if len(kept) < len(files):
        progress.say(f"Reading {len(kept):,} of {len(files):,} files; the rest are pruned")
    return kept


def _meets(file: Location, condition: str) -> bool:
    key, sign, wanted = (part.strip() for part in CONDITION.findall(condition)[0])
    values = {name.casefold(): value for name, value in partition_values(file.path).items()}
    if key.casefold() not in values:
        raise DistgraphError(
            f"{file}: it lies in no folder named {key}=VALUE, which data.filter needs. "
            "To choose rows by a column, use data.query."
        )
    # Numbers compare by size, since writers differ on month=3 and month=03.
    value = natural_order(values[key.casefold()])
    if sign in _ORDERS:
        return bool(value and _ORDERS[sign](value, natural_order(wanted)))
    return (value in map(natural_order, wanted.split("|"))) == (sign == "=")


def _may_meet_period(file: Location, data: DataOptions) -> bool:
    """Go by the times themselves: a folder's date may be the day on which rows were loaded."""
    if "%" in (data.time_format or ""):
        return True
    match _time_range(file, data):
        case int(first), int(last):
            scale = TimeScale(unit=data.time_format or unit_by_size(last))
            if scale.unit not in (*TICKS_PER_SECOND, data.time_format):  # 20240301 may be a date
                return True
        case first, last if _iso_day(first) and _iso_day(last):
            scale = TimeScale(unit="s")
            # Whatever their zones and times of day, the rows lie within these days.
            first = scale.parse(_iso_day(first), "A time") - _DAY
            last = scale.parse(_iso_day(last), "A time") + 2 * _DAY
            if not all(map(_iso_day, filter(None, (data.since, data.until)))):
                return True
        case _:
            return True
    return not (
        (data.since and last < scale.parse(data.since, "data.since"))
        or (data.until and first >= scale.parse(data.until, "data.until"))
    )


def _iso_day(value: Any) -> str:
    day = re.match(r"\d{4}-\d\d-\d\d", str(value))
    try:
        return str(date.fromisoformat(day[0])) if day else ""
    except ValueError:
        return ""


def _time_range(file: Location, data: DataOptions) -> tuple[Any, Any] | None:
    """Read the least and greatest time from a Parquet file's footer, if it records them."""
    with (
        file.explaining_failure("read it"),
        explaining_read_errors(str(file)),
        file.fs.open(file.path, cache_type="none") as stream,
    ):
        if stream.read(4) != PARQUET_START:
            return None
        footer = pq.read_metadata(stream)
    heading = Heading(str(file), footer.schema.to_arrow_schema().names)
    time = time_columns(heading, data)[0]
    if time in heading.from_folders:
        return heading.from_folders[time], heading.from_folders[time]
    groups = (footer.row_group(at) for at in range(footer.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    statistics = [chunk.statistics for chunk in chunks if chunk.path_in_schema == time]
    if not statistics or not all(part and part.has_min_max for part in statistics):
        return None
    return min(part.min for part in statistics), max(part.max for part in statistics)
