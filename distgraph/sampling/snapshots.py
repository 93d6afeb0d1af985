"""Cuts a stream into snapshots, and those into steps. A snapshot never divides an instant."""

import math
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.sampling.steps import Steps
from distgraph.store.time_scale import TimeScale

_SECONDS = {"hour": 3600, "day": 86_400}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAY_ZERO = date(1970, 1, 1)
_MOST_SNAPSHOTS = 100_000
_ENOUGH = 20  # `auto` wants this many snapshots, and this many events in each


class Snapshots(NamedTuple):
    """Those that hold events. Each lasts until the next one starts."""

    start: np.ndarray  # int64 [S], in ticks
    number: np.ndarray  # int64 [S]: from 1; an empty period takes a number too


def settled(snapshot: str, time: np.ndarray, scale: TimeScale, by_calendar: bool) -> str:
    """Turn `auto` and a share into a rule that further events do not change."""
    if snapshot.endswith("%"):
        return f"{math.ceil(float(snapshot[:-1]) / 100 * len(time))} events"
    if snapshot != "auto":
        return snapshot
    if by_calendar and scale.ticks_per_second:
        days = int(time[-1] - time[0]) / scale.ticks_per_second / _SECONDS["day"]
        for period, length in (("week", 7), ("day", 1)):
            if _ENOUGH <= days / length <= len(time) / _ENOUGH:
                return period
    return f"{max(_ENOUGH, math.ceil(len(time) / 100))} events"


def cut_snapshots(
    snapshot: str, time: np.ndarray, scale: TimeScale, option: str = "model.snapshot"
) -> Snapshots:
    """`snapshot` is a calendar period, a duration or `N events`."""
    if snapshot.isalpha() and not scale.ticks_per_second:
        raise DistgraphError(
            f"{option}={snapshot} needs dates, and these times are a counter. Give a length "
            "in the counter's unit, or a share such as 1%."
        )
    found: list[tuple[int, int]] = []
    event = 0
    while event < len(time):
        if snapshot.endswith("events"):
            last = min(event + int(snapshot.removesuffix("events")), len(time)) - 1
            start, end, number = int(time[event]), int(time[last]) + 1, len(found)
        else:
            start, end, number = period_at(snapshot, int(time[event]), scale)
        found.append((start, number))
        event = int(np.searchsorted(time, end))
        if len(found) > _MOST_SNAPSHOTS:
            raise DistgraphError(
                f"{option}={snapshot} makes over {_MOST_SNAPSHOTS:,} periods of these "
                "events. Choose a longer one."
            )
    starts, numbers = np.array(found, np.int64).T
    return Snapshots(starts.copy(), numbers - numbers[0] + 1)


def period_at(snapshot: str, time: int, scale: TimeScale) -> tuple[int, int, int]:
    """Return the start, end and serial number of the period that holds `time`, in UTC."""
    if snapshot in _SECONDS or not snapshot.isalpha():
        length = max(1, round(float(_SECONDS.get(snapshot, snapshot)) / scale.seconds_per_tick))
        return time // length * length, (time // length + 1) * length, time // length

    ticks_per_day = round(_SECONDS["day"] / scale.seconds_per_tick)
    day = _DAY_ZERO + timedelta(time // ticks_per_day)
    if snapshot == "week":
        # A week that spans New Year is two snapshots, as in the published results.
        monday = day - timedelta(day.weekday())
        start = max(monday, date(day.year, 1, 1))
        end = min(monday + timedelta(7), date(day.year + 1, 1, 1))
        divided = sum(date(year, 1, 1).weekday() > 0 for year in range(1900, day.year + 1))
        number = monday.toordinal() // 7 + divided
    else:
        months = _MONTHS[snapshot]
        number = (12 * day.year + day.month - 1) // months
        start, end = (date(n * months // 12, n * months % 12 + 1, 1) for n in (number, number + 1))
    return (start - _DAY_ZERO).days * ticks_per_day, (end - _DAY_ZERO).days * ticks_per_day, number


def snapshot_steps(
    time: np.ndarray,
    starts: np.ndarray,
    batch_size: int | np.ndarray,
    cuts: Sequence[int] = (),
    closing: bool = False,
) -> Steps:
    """Cut each snapshot into steps of at most `batch_size` events, and at each of `cuts`.

    Scores in a snapshot come from the previous one's edges, on top of the states before those. So
    a snapshot begins with steps that hold no events, and commit the last snapshot but one.
    With `closing`, the last snapshot has those steps even if it is empty.
    """
    edges = np.concatenate([[0], np.searchsorted(time, starts[1:]), [len(time)]])
    sizes = np.broadcast_to(batch_size, len(starts))
    bounds, committed, first_time = [0], [0], []
    waiting: list[list[int]] = [[], []]
    for start, first, end, size in zip(starts, edges[:-1], edges[1:], sizes, strict=True):
        if first == end and not (closing and start == starts[-1]):
            continue
        count = math.ceil((end - first) / size)
        even = (first + (end - first) * np.arange(1, count + 1) // max(1, count)).tolist()
        own = sorted({*even, *(cut for cut in cuts if first < cut < end)})
        due = waiting.pop(0)
        waiting.append(even)
        bounds += [first] * len(due) + own
        committed += due + [(due or committed)[-1]] * len(own)
        first_time += [start] * (len(due) + len(own))
    return Steps(*(np.array(column, np.int64) for column in (bounds, first_time, committed)))
