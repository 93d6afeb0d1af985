"""Refuses exports that overlap. Two payments can be equal, but not all those of a period."""

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.appending import Events
from distgraph.store.cells import ROW_BITS
from distgraph.store.location import Location
from distgraph.store.mapped_files import blocks
from distgraph.store.reading import Reading
from distgraph.store.sql import Database
from distgraph.store.store import Store

_FEW_EVENTS = 100


def guard_against_repeats(parent: Store, added: Events, progress: Progress) -> None:
    period = _between(parent.array("time"), added["time"][0], added["time"][-1])
    stored = {name: parent.array(name)[period] for name in added}
    recurring = _count_among(stored, added)
    if not recurring:
        return
    first, last = stored["time"][[0, -1]]
    covers_period = recurring == len(stored["time"])
    adds_nothing = _count_among(added, stored) == len(added["time"])
    is_copy = covers_period and adds_nothing
    if (covers_period or adds_nothing) and not _is_chance(recurring, first == last, is_copy):
        raise DistgraphError(
            f"{Location.of(parent.url)}: the new input repeats {recurring:,} events that the store "
            f"holds, from {parent.format_time(first)} to {parent.format_time(last)}, and appending "
            "would count them twice. Leave those rows out, for instance with data.since. If they "
            "did happen twice, join the files with data.query, into a new store."
        )
    progress.say(f"Warning: {recurring:,} stored event(s) recur in the new input. Both are kept.")


def guard_against_overlapping_files(database: Database, reading: Reading) -> None:
    """Of two such files, one has its last event in the other, so no other pairs are compared."""
    if len(reading.inputs) < 2:
        return
    columns = ", ".join(["src", "dst", "time", *(feature.cell for feature in reading.features)])
    database.db.execute(
        f"CREATE TEMP VIEW keyed AS SELECT position, time, hash({columns}) AS key FROM added;"
        f"CREATE TEMP TABLE spans AS SELECT position >> {ROW_BITS} AS file, min(time) AS first, "
        "arg_max(key, time) AS key, count(*) AS events FROM keyed GROUP BY file"
    )
    suspects = database.rows(
        f"""SELECT DISTINCT own.file, other.file, other.first, own.events, other.events
        FROM spans own JOIN keyed USING (key)
        JOIN spans other ON other.file = position >> {ROW_BITS} AND other.file != own.file
        ORDER BY ALL"""
    )
    for own, other, since, *sizes in suspects:
        count, recurring, first, last = database.row(
            f"SELECT count(*), count(*) FILTER (key IN (SELECT key FROM {_rows_of(other)})), "
            f"min(time), max(time) FROM {_rows_of(own)} AND time >= {since}"
        )
        if count == recurring and not _is_chance(count, first == last, {*sizes} == {count}):
            names = [reading.inputs[file].name for file in (own, other)]
            raise DistgraphError(
                f"{names[1]} repeats {count:,} events of {names[0]}, from "
                f"{reading.scale.format(first)} to {reading.scale.format(last)}, which would count "
                "twice. Ingest one file, and append the other with data.since. If they did happen "
                "twice, join the files with data.query."
            )


def _is_chance(recurring: int, in_one_instant: bool, is_copy: bool) -> bool:
    """A stream may be cut inside an instant that holds a few equal events."""
    return recurring == 1 or (in_one_instant and recurring < _FEW_EVENTS and not is_copy)


def _rows_of(file: int) -> str:
    return f"keyed WHERE position BETWEEN {file << ROW_BITS} AND {((file + 1) << ROW_BITS) - 1}"


def _count_among(events: Events, others: Events) -> int:
    """Count the events that equal one of the others. Both are in time order."""
    count = 0
    for block in blocks(len(events["time"])):
        keys, is_among = _keys(events, block), np.zeros(block.stop - block.start, bool)
        meanwhile = _between(others["time"], *events["time"][block][[0, -1]])
        for part in blocks(meanwhile.stop, meanwhile.start):
            theirs = np.sort(_keys(others, part))
            is_among |= theirs.take(np.searchsorted(theirs, keys), mode="clip") == keys
        count += int(is_among.sum())
    return count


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
