"""Works out how the times are written, and gives the SQL that turns them into int64 ticks."""

import re
from dataclasses import dataclass, replace
from statistics import mode

import duckdb

from distgraph.errors import DistgraphError
from distgraph.store.cells import Cells
from distgraph.store.options import DATE_ORDERS
from distgraph.store.sql import literal, literals
from distgraph.store.time_scale import TICKS_PER_SECOND, TimeScale

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d.*"
_YEAR_LAST = r"\d\d?([-/.])\d\d?[-/.]\d{4}.*"
_NAMED_MONTH = r"(\d\d?[- ][A-Za-z]{3,9}[- ]|[A-Za-z]{3,9} \d\d?, )\d{4}.*"

_CLOCKS = ["", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p"]
_NAMED_MONTH_DATES = ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"]
_YEAR_LAST_DIGITS = ["%d%m%Y", "%m%d%Y"]  # a spreadsheet drops the zero of 01022024
_DIGIT_DATES = {
    6: ["%y%m%d"],
    8: ["%Y%m%d", *_YEAR_LAST_DIGITS],
    10: ["%Y%m%d%H"],
    12: ["%Y%m%d%H%M"],
    14: ["%Y%m%d%H%M%S"],
}
# As a spreadsheet saves a long number, and as one is saved in full.
_ROUNDED, _UNROUNDED = r"\d(\.\d{1,6})?E\+(09|1\d)", r"\d\.\d{7,}E\+\d+"
# Each stands for several zones, and DuckDB would take BST for Bangladesh's.
_DOUBTFUL_ZONE = r"(?i)[^a-z](ACT|ART|AST|BST|CST|ECT|IST|NST|SST)$"

# Numbers that fall between 1979 and 2286 in some unit are Unix times; others are counters.
_UNIX_SECONDS = (3 * 10**8, 10**10)
# The years 1000 to 9999. An earlier one is a two-digit year, misread.
_CALENDAR_SECONDS = (-30_610_224_000, 253_402_300_799)
_INT64_DIGITS = 18
_PATTERN_ROWS = 20


@dataclass(frozen=True)
class TimeParser:
    scale: TimeScale
    ticks: str  # SQL over the `time` cell: null if it is unreadable
    expected: str  # for messages
    settled: str | None = None  # the data.time_format that reads a file like this one without doubt


def time_parser(cells: Cells, time_format: str | None) -> TimeParser:
    if time_format and "%" in time_format:
        return _given_pattern(cells, time_format)
    sample = cells.sample("time")
    shape = max(
        (_YEAR_FIRST, _NUMBER, _YEAR_LAST, _NAMED_MONTH),
        key=lambda shape: sum(bool(re.fullmatch(shape, text)) for text in sample),
    )
    order = time_format if time_format in DATE_ORDERS else None
    if shape == _NUMBER or (time_format and not order):
        return _numbers(cells, None if order else time_format)
    if shape == _YEAR_FIRST:
        return _iso(cells)
    example = next(filter(None, (re.fullmatch(shape, text) for text in sample)))
    if shape == _YEAR_LAST:
        return _day_and_month(cells, example[1], order)
    return _dates(_strptime(cells, _NAMED_MONTH_DATES), "s", f"a date like {example[0]!r}")


def _error(cells: Cells, condition: str, fault: str) -> DistgraphError:
    return cells.error(condition, "time", cells.name(cells.roles.time), fault)


def _numbers(cells: Cells, unit: str | None) -> TimeParser:
    is_number = f"regexp_full_match(time, {literal(_NUMBER)})"
    low, high, all_whole = cells.database.row(
        f"SELECT min(time::DOUBLE), max(time::DOUBLE), "
        f"bool_and(regexp_full_match(time, '[-+]?\\d+(\\.0*)?')) FROM linked WHERE {is_number}"
    )
    if all_whole is False:
        _refuse_rounded(cells)
    unit = unit or _unit_of_numbers(cells, low, high)
    decimals = 0
    if all_whole is not False:
        ticks = "try_cast(time AS BIGINT)"
    else:
        # Through decimals, since a double would round nanoseconds.
        exact = f"try_cast(time AS DECIMAL(38, {_INT64_DIGITS}))"
        if unit == "counter":
            (needed,) = cells.database.row(
                f"SELECT max(length(rtrim(split_part({exact}::VARCHAR, '.', 2), '0'))) FROM linked"
            )
            whole_digits = len(f"{max(abs(low), abs(high)):.0f}")
            decimals = max(0, min(needed or 0, _INT64_DIGITS - whole_digits))
        ticks = f"try(floor({exact} * {10**decimals})::BIGINT)"
    scale = TimeScale(unit=unit, decimals=decimals)
    if scale.ticks_per_second:
        ticks = _within_calendar(ticks, scale.ticks_per_second)
    expected = "a number" if unit == "counter" else f"a Unix time in {unit}"
    settled = None if scale.ticks_per_second else unit
    return TimeParser(scale, f"CASE WHEN {is_number} THEN {ticks} END", expected, settled)


def _refuse_rounded(cells: Cells) -> None:
    is_short, is_full = (f"regexp_full_match(time, '{form}')" for form in (_ROUNDED, _UNROUNDED))
    if cells.has(is_short) and not cells.has(is_full):
        raise _error(cells, is_short, "it was saved as a rounded number. Export times in full.")


def _refuse_digit_dates(cells: Cells) -> None:
    length = mode(map(len, cells.sample("time")))
    length += length == 7  # without its zero
    choices = {}
    for pattern in _DIGIT_DATES.get(length, []):
        is_date = (
            f"strlen(time) <= {length} AND "
            f"year(try_strptime(lpad(time, {length}, '0'), '{pattern}')) BETWEEN 1900 AND 2099"
        )
        # Short of all, so that a mistyped date cannot turn the rest into a counter.
        if cells.share(is_date) > 0.75:
            choices[pattern] = is_date
    if choices:
        settings = " or ".join(f"data.time_format={choice}" for choice in (*choices, "counter"))
        fault = f"that could be a date or a counter. Set {settings}."
        raise _error(cells, " OR ".join(choices.values()), fault)


def _refuse_doubtful_zones(cells: Cells) -> None:
    is_named = "suffix(time, 'T') OR suffix(time, 't')"  # which spares most rows the pattern
    if cells.has(is_doubtful := f"if({is_named}, regexp_matches(time, '{_DOUBTFUL_ZONE}'), false)"):
        raise _error(cells, is_doubtful, "several zones have that name. Write its UTC offset.")


def _unit_of_numbers(cells: Cells, low: float, high: float) -> str:
    _refuse_digit_dates(cells)
    earliest, latest = unit_by_size(low), unit_by_size(high)
    if earliest not in (latest, "counter"):
        raise _error(
            cells,
            f"try_cast(time AS DOUBLE) >= {_UNIX_SECONDS[1] * TICKS_PER_SECOND[earliest]}",
            f"other rows look like Unix times in {earliest}. Use one unit throughout, "
            "or set data.time_format.",
        )
    if earliest != latest and 0 <= low <= high / 1000:
        _refuse_elapsed(cells, low, latest)
    return latest


def _refuse_elapsed(cells: Cells, low: float, unit: str) -> None:
    """Milliseconds since a log's start reach the size of Unix seconds within four days."""
    value = "try_cast(time AS DOUBLE)"
    # Above the lowest, which may stand for a missing time.
    is_early = f"{value} > {low} AND {value} < {_UNIX_SECONDS[0] * TICKS_PER_SECOND[unit]}"
    if cells.share(is_early) >= 0.01:
        settings = f"data.time_format=counter or data.time_format={unit}"
        raise _error(cells, is_early, f"that could be time elapsed or a Unix time. Set {settings}.")


def unit_by_size(value: float) -> str:
    low, high = _UNIX_SECONDS
    units = (unit for unit, ticks in TICKS_PER_SECOND.items() if low <= value / ticks < high)
    return next(units, "counter")


def _iso(cells: Cells) -> TimeParser:
    _refuse_doubtful_zones(cells)
    fraction = r"regexp_extract(time, ':\d\d\.(\d*[1-9])', 1)"
    (digits,) = cells.database.row(f"SELECT max(strlen({fraction})) FROM linked")
    unit = list(TICKS_PER_SECOND)[min(3, ((digits or 0) + 2) // 3)]
    tidied = r"regexp_replace(regexp_replace(time, ' ([-+]\d)', '\1'), '^(\d+)\.(\d+)\.', '\1-\2-')"
    moment = (
        f"CASE WHEN regexp_full_match(time, {literal(_YEAR_FIRST)}) THEN coalesce("
        f"try_cast(time AS TIMESTAMPTZ), try_cast({tidied} AS TIMESTAMPTZ), "
        f"{_strptime(cells, ['%Y-%m-%d', '%Y/%m/%d'])}) END"
    )
    parser = _dates(moment, unit, "a date like 2024-03-01 or 2024-03-01T12:00:00+02:00")
    if unit != "ns":
        return parser
    # DuckDB's zoned times end at microseconds.
    nanoseconds = f"rpad({fraction}, 9, '0')[7:9]::INT"
    return TimeParser(parser.scale, f"{parser.ticks} + {nanoseconds}", parser.expected)


def _day_and_month(cells: Cells, mark: str, order: str | None) -> TimeParser:
    day_first, month_first = (
        _strptime(cells, [mark.join(parts)]) for parts in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))
    )
    order = order or _proven_order(cells, day_first, month_first)
    if order == "month_first":
        parser = _dates(month_first, "s", "a date with the month first, like the others")
    else:
        parser = _dates(day_first, "s", "a date with the day first, like the others")
    return replace(parser, settled=order)


def _proven_order(cells: Cells, day_first: str, month_first: str) -> str | None:
    """None if it makes no difference, as on 01/01."""
    for rows in (cells.spread, "linked"):  # the wrong order is slow to try on all
        only_day_first, only_month_first, differing = cells.database.row(
            "SELECT count(day_first) FILTER (month_first IS NULL), count(month_first) "
            "FILTER (day_first IS NULL), count(*) FILTER (day_first != month_first) FROM "
            f"(SELECT {day_first} AS day_first, {month_first} AS month_first FROM {rows})"
        )
        if only_day_first or only_month_first:
            return "day_first" if only_day_first >= only_month_first else "month_first"
    if differing:
        choices = " or ".join(f"data.time_format={order}" for order in DATE_ORDERS)
        raise _error(
            cells, f"{day_first} != {month_first}", f"day or month could come first. Set {choices}."
        )
    return None


def _given_pattern(cells: Cells, pattern: str) -> TimeParser:
    text = "if(strlen(time) = 7, '0' || time, time)" if pattern in _YEAR_LAST_DIGITS else "time"
    moment = f"try_strptime({text}, {literal(pattern)})"
    try:
        cells.database.rows(f"SELECT {moment} FROM linked LIMIT 1")
    except duckdb.InvalidInputException as error:
        raise DistgraphError(f"data.time_format: {str(error).splitlines()[0]}") from None
    if "%Z" in pattern:
        _refuse_doubtful_zones(cells)
    unit = "us" if re.search("%[fgn]", pattern) else "s"
    return _dates(moment, unit, f"a time of the form {pattern}")


def _strptime(cells: Cells, dates: list[str]) -> str:
    """A pattern that fails is slow, so those that read the first rows are tried first."""
    patterns = [date + clock for date in dates for clock in _CLOCKS]
    counts = ", ".join(f"count(try_strptime(time, {literal(one)}))" for one in patterns)
    first_rows = f"unnest({literals(cells.sample('time')[:_PATTERN_ROWS])}) AS first(time)"
    read = dict(
        zip(patterns, cells.database.row(f"SELECT {counts} FROM {first_rows}"), strict=True)
    )
    return f"try_strptime(time, {literals(sorted(patterns, key=lambda one: -read[one]))})"


def _dates(moment: str, unit: str, expected: str) -> TimeParser:
    microseconds = _within_calendar(f"epoch_us({moment})", 10**6)
    if unit == "ns":
        ticks = f"try({microseconds} * 1000)"
    else:
        ticks = f"{microseconds} // {10**6 // TICKS_PER_SECOND[unit]}"
    return TimeParser(TimeScale(unit=unit), ticks, expected)


def _within_calendar(ticks: str, ticks_per_second: int) -> str:
    low, high = _CALENDAR_SECONDS
    return f"CASE WHEN {ticks} // {ticks_per_second} BETWEEN {low} AND {high} THEN {ticks} END"
