"""Merges new events into the stored stream, unless they look mistyped or repeated."""

from datetime import datetime

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.draft import GenerationDraft
from distgraph.store.location import Location
from distgraph.store.mapped_files import blocks
from distgraph.store.store import Store

_FEW_EVENTS = 100
_MONTH_SECONDS, _YEAR_SECONDS = 31 * 86_400, 366 * 86_400

type Events = dict[str, np.ndarray]  # arrays with a row for each event, by their names in the store


def guard_against_stray_times(parent: Store, added: np.ndarray) -> None:
    """An append cannot be undone, and one mistyped year would make all that follow it late."""
    ticks = parent.manifest.time.ticks_per_second
    if ticks is None:
        return
    first, last = parent.array("time")[[0, -1]].tolist()
    reach = max(5 * _YEAR_SECONDS * ticks, 2 * (last - first))
    gap, month = np.diff(added.clip(min=last), prepend=last), _MONTH_SECONDS * ticks
    soon = datetime.now().timestamp() * ticks + month
    is_future = (added > soon) & (last <= soon)  # a store that is there already is not of real time
    strays = [
        *added[(gap > reach) | (is_future & (gap > month))][:1],
        *added[:1][added[:1] < first - reach],
    ]
    if strays:
        raise DistgraphError(
            f"A new event is dated {parent.format_time(strays[0])}, far from all others: the "
            f"store runs from {parent.format_time(first)} to {parent.format_time(last)}. Correct "
            "the row, or leave it out with data.since or data.until."
        )


def guard_against_repeats(parent: Store, added: Events, progress: Progress) -> None:
    """Two payments can be equal, but not all those of a period: that is an overlapping export."""
    period = _between(parent.array("time"), added["time"][0], added["time"][-1])
    stored = {name: parent.array(name)[period] for name in added}
    recurring = _count_among(stored, added)
    if not recurring:
        return
    first, last = stored["time"][[0, -1]]
    covers_period = recurring == len(stored["time"])
    adds_nothing = _count_among(added, stored) == len(added["time"])
    # A stream may be cut inside an instant that holds a few equal events.
    is_chance = first == last and recurring < _FEW_EVENTS and not (covers_period and adds_nothing)
    if (covers_period or adds_nothing) and recurring > 1 and not is_chance:
        raise DistgraphError(
            f"{Location.of(parent.url)}: the new input repeats {recurring:,} events that the store "
            f"holds, from {parent.format_time(first)} to {parent.format_time(last)}, and appending "
            "would count them twice. Leave those rows out, for instance with data.since. If they "
            "did happen twice, ingest all the files into a new store."
        )
    progress.say(f"Warning: {recurring:,} stored event(s) recur in the new input. Both are kept.")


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


def merge(draft: GenerationDraft, parent: Store, added: Events) -> int:
    """Write the stream from the first new event on, and return that event's number.

    Within an instant, stored events stay ahead of new ones, as if their files had been read first.
    """
    stored, time = {name: parent.array(name) for name in added}, added["time"]
    kept = int(np.searchsorted(stored["time"], time[0], side="right"))
    displaced = {name: column[kept:] for name, column in stored.items()}
    count = len(displaced["time"]) + len(time)
    merged = {
        name: draft.after(kept)(name, column.dtype, (count, *column.shape[1:]))
        for name, column in added.items()
    }
    for own, other, side in ((displaced, added, "left"), (added, displaced, "right")):
        for block in blocks(len(own["time"])):
            ahead = np.searchsorted(other["time"], own["time"][block], side=side)  # type: ignore[call-overload]
            place = ahead + np.arange(block.start, block.stop)
            for name, column in merged.items():
                column[place] = own[name][block]
    return kept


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
