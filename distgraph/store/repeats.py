"""Refuses exports that overlap. Two payments can be equal, but not all those of a period."""

from itertools import starmap
from typing import NamedTuple

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.appending import Events
from distgraph.store.cells import ROW_BITS
from distgraph.store.location import Location
from distgraph.store.mapped_files import blocks
from distgraph.store.partitions import partition_of
from distgraph.store.reading import Reading
from distgraph.store.sql import Database, literals
from distgraph.store.store import Store

_FEW_EVENTS = 100
_FEWEST_RESENT, _RESENT_SHARE = 20, 0.9
_LAST_EVENTS = 4  # sought in other files: a later export may have corrected some

# Files that were dealt from one stream of often equal events share most of them too. But only
# an overlap has each as many times in both, which `alike` counts.
_OVERLAPS = """
    WITH counts AS (
        SELECT file, time, key, count(*) AS times FROM keyed
        WHERE file IN (SELECT unnest([own, other]) FROM suspects) GROUP BY ALL
    ), instants AS (
        SELECT own, other, time, sum(times) AS recurring, sum(if(times = theirs, times, 0)) AS alike
        FROM (SELECT file AS own, time, key, times FROM counts)
        JOIN (SELECT file AS other, key, times AS theirs FROM counts) USING (key)
        SEMI JOIN suspects USING (own, other) GROUP BY ALL
    ), shared AS (
        SELECT own, other, sum(recurring) AS recurring, min(time) AS first, max(time) AS last,
            sum(alike) AS alike,
            greatest(0, sum(alike) - arg_min(alike, time) - arg_max(alike, time)) AS alike_inside
        FROM instants GROUP BY ALL HAVING sum(instants.recurring) > 1
    ), periods AS (
        SELECT shared.*, count(*) AS since, count_if(time BETWEEN first AND last) AS within,
            count_if(time > first AND time < last) AS inside
        FROM shared JOIN spans ON spans.file = other
        JOIN keyed ON keyed.file = own AND time >= spans.since GROUP BY ALL)
    SELECT own, other, recurring, first, last, recurring = greatest(ours.events, theirs.events),
        recurring = periods.since AND 2 * alike_inside >= inside,
        [[alike, within], [alike_inside, inside]]
    FROM periods JOIN spans ours ON ours.file = own JOIN spans theirs ON theirs.file = other
    ORDER BY own, other"""


class _Found(NamedTuple):
    events: int
    first: int  # of their times
    last: int


def guard_against_repeats(parent: Store, added: Events, progress: Progress) -> None:
    period = _between(parent.array("time"), added["time"][0], added["time"][-1])
    stored = {name: parent.array(name)[period] for name in added}
    count, first, last = _among(stored, added)
    if not count:
        return
    resent = _among(added, stored).events
    covers_period, adds_nothing = count == len(stored["time"]), resent == len(added["time"])
    nearly_all = any(
        _is_nearly_all(found, len(events["time"][_between(events["time"], first, last)]))
        or _is_mostly_among(events, others, first + 1, last - 1)
        for found, events, others in ((count, stored, added), (resent, added, stored))
        if found >= _FEWEST_RESENT
    )
    is_chance = _is_chance(count, first == last, covers_period and adds_nothing)
    if (covers_period or adds_nothing or nearly_all) and not is_chance:
        raise DistgraphError(
            f"{Location.of(parent.url)}: the new input repeats {count:,} events that the store "
            f"holds, from {parent.format_time(first)} to {parent.format_time(last)}, and appending "
            "would count them twice. Leave those rows out, for instance with data.since. If they "
            "did happen twice, join the files with data.query, into a new store."
        )
    progress.warn(f"{count:,} stored event(s) recur in the new input. Both are kept.")


def guard_against_overlapping_files(database: Database, reading: Reading) -> None:
    """Of two such files, one has its last events in the other, so no other pairs are compared."""
    names = [record.name for record in reading.inputs]
    partitions = list(map(partition_of, names))
    if len({*partitions}) == len(names):
        return
    cells = (feature.cell for feature in reading.features)
    columns = ", ".join(["src", "dst", "time", *cells, f"({literals(partitions)})[file + 1]"])
    database.db.execute(
        f"""CREATE TEMP VIEW keyed AS
            SELECT position >> {ROW_BITS} AS file, time, hash({columns}) AS key FROM added;
        CREATE TEMP TABLE spans AS SELECT file, min(time) AS since, count(*) AS events,
            arg_max(key, time, {_LAST_EVENTS}) AS keys FROM keyed GROUP BY file;
        CREATE TEMP TABLE suspects AS SELECT DISTINCT own, file AS other
            FROM (SELECT file AS own, unnest(keys) AS key FROM spans)
            JOIN keyed USING (key) WHERE own != other"""
    )
    if not database.rows("FROM suspects LIMIT 1"):
        return
    for own, other, count, first, last, is_copy, covers_period, shares in database.rows(_OVERLAPS):
        is_resent = covers_period or any(starmap(_is_nearly_all, shares))
        if is_resent and not _is_chance(count, first == last, is_copy):
            raise DistgraphError(
                f"{names[other]} repeats {count:,} events of {names[own]}, from "
                f"{reading.scale.format(first)} to {reading.scale.format(last)}, which would count "
                "twice. Ingest one file, and append the other with data.since. If they did happen "
                "twice, join the files with data.query."
            )


def _is_chance(recurring: int, in_one_instant: bool, is_copy: bool) -> bool:
    """A stream may be cut inside an instant that holds a few equal events."""
    return recurring == 1 or (in_one_instant and recurring < _FEW_EVENTS and not is_copy)


def _is_nearly_all(found: int, events: int) -> bool:
    """A period that is sent again may have a row corrected, or come with a late event.

    It is also tried without its first and last instants, inside which an export may be cut.
    """
    return found >= max(_FEWEST_RESENT, _RESENT_SHARE * events)


def _is_mostly_among(events: Events, others: Events, first: int, last: int) -> bool:
    period = _between(events["time"], first, last)
    within = {name: column[period] for name, column in events.items()}
    return _is_nearly_all(_among(within, others).events, len(within["time"]))


def _among(events: Events, others: Events) -> _Found:
    """Find the events that equal one of the others. Both are in time order."""
    count, ends = 0, []
    for block in blocks(len(events["time"])):
        keys, is_among = _keys(events, block), np.zeros(block.stop - block.start, bool)
        meanwhile = _between(others["time"], *events["time"][block][[0, -1]])
        for part in blocks(meanwhile.stop, meanwhile.start):
            theirs = np.sort(_keys(others, part))
            is_among |= theirs.take(np.searchsorted(theirs, keys), mode="clip") == keys
        if len(times := events["time"][block][is_among]):
            count += len(times)
            ends += times[[0, -1]].tolist()
    return _Found(count, min(ends, default=0), max(ends, default=0))


def _between(time: np.ndarray, first: int, last: int) -> slice:
    return slice(int(np.searchsorted(time, first)), int(np.searchsorted(time, last, side="right")))


def _keys(events: Events, rows: slice) -> np.ndarray:
    """Hash all that is stored of each event to one uint64."""
    keys = np.zeros(rows.stop - rows.start, np.uint64)
    for column in events.values():
        for values in column[rows].reshape(len(keys), -1).T:
            keys = (keys ^ values.view(f"u{values.itemsize}")) * np.uint64(0x9E3779B97F4A7C15)
            keys ^= keys >> np.uint64(32)
    return keys
