"""Refuses exports that overlap. Two payments can be equal, but not all those of a period."""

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
    # A day that is sent again may have a row corrected, or come with a late event.
    nearly_all = count >= _FEWEST_RESENT and any(
        found >= _RESENT_SHARE * len(events["time"][_between(events["time"], first, last)])
        for found, events in ((count, stored), (resent, added))
    )
    is_chance = _is_chance(count, first == last, covers_period and adds_nothing)
    if (covers_period or adds_nothing or nearly_all) and not is_chance:
        raise DistgraphError(
            f"{Location.of(parent.url)}: the new input repeats {count:,} events that the store "
            f"holds, from {parent.format_time(first)} to {parent.format_time(last)}, and appending "
            "would count them twice. Leave those rows out, for instance with data.since. If they "
            "did happen twice, join the files with data.query, into a new store."
        )
    progress.say(f"Warning: {count:,} stored event(s) recur in the new input. Both are kept.")


def guard_against_overlapping_files(database: Database, reading: Reading) -> None:
    """Of two such files, one has its last event in the other, so no other pairs are compared."""
    names = [record.name for record in reading.inputs]
    partitions = list(map(partition_of, names))
    if len({*partitions}) == len(names):
        return
    cells = (feature.cell for feature in reading.features)
    columns = ", ".join(["src", "dst", "time", *cells, f"({literals(partitions)})[file + 1]"])
    database.db.execute(
        f"""CREATE TEMP VIEW keyed AS
            SELECT position >> {ROW_BITS} AS file, time, hash({columns}) AS key FROM added;
        CREATE TEMP TABLE spans AS SELECT file, min(time) AS since, arg_max(key, time) AS key,
            count(*) AS events FROM keyed GROUP BY file;
        CREATE TEMP TABLE suspects AS SELECT DISTINCT spans.file AS own, keyed.file AS other
            FROM spans JOIN keyed USING (key) WHERE own != other"""
    )
    if not database.rows("FROM suspects LIMIT 1"):
        return
    overlaps = database.rows(
        """WITH shared AS (
            SELECT own, other, count(*) AS recurring, min(time) AS first, max(time) AS last
            FROM (SELECT file AS own, time, key FROM keyed) JOIN (
                SELECT DISTINCT file AS other, key FROM keyed
                WHERE file IN (SELECT other FROM suspects)
            ) USING (key) SEMI JOIN suspects USING (own, other) GROUP BY ALL HAVING recurring > 1)
        SELECT own, other, recurring, first, last, recurring = greatest(ours.events, theirs.events)
        FROM shared JOIN spans ours ON ours.file = own JOIN spans theirs ON theirs.file = other
        JOIN keyed ON keyed.file = own AND time >= theirs.since
        GROUP BY ALL HAVING count(*) = recurring ORDER BY ALL"""
    )
    for own, other, count, first, last, is_copy in overlaps:
        if not _is_chance(count, first == last, is_copy):
            raise DistgraphError(
                f"{names[other]} repeats {count:,} events of {names[own]}, from "
                f"{reading.scale.format(first)} to {reading.scale.format(last)}, which would count "
                "twice. Ingest one file, and append the other with data.since. If they did happen "
                "twice, join the files with data.query."
            )


def _is_chance(recurring: int, in_one_instant: bool, is_copy: bool) -> bool:
    """A stream may be cut inside an instant that holds a few equal events."""
    return recurring == 1 or (in_one_instant and recurring < _FEW_EVENTS and not is_copy)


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
