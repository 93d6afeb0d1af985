"""Merges new events into the stored stream, unless their times look mistyped."""

from datetime import datetime

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.store.draft import GenerationDraft
from distgraph.store.mapped_files import blocks
from distgraph.store.store import Store
from distgraph.store.time_scale import TimeScale

_MONTH_SECONDS, _YEAR_SECONDS = 31 * 86_400, 366 * 86_400

type Events = dict[str, np.ndarray]  # arrays with a row for each event, by their names in the store


def guard_against_stray_times(scale: TimeScale, stored: np.ndarray, added: np.ndarray) -> None:
    """An append cannot be undone, and one mistyped year would make all that follow it late."""
    ticks = scale.ticks_per_second
    if ticks is None:
        return
    month = _MONTH_SECONDS * ticks
    soon = int(datetime.now().timestamp()) * ticks + month
    if not len(stored):  # a first input may have gaps, but none that leads to the likes of 9999
        present = np.searchsorted(added, soon, side="right")
        stored, added = added[:present], added[present:]
        if not present:
            return
    first, last = stored[[0, -1]].tolist()
    reach = max(5 * _YEAR_SECONDS * ticks, 2 * (last - first))
    gap = np.diff(added.clip(min=last), prepend=last)
    is_future = (added > soon) & (last <= soon)  # a store that is there already is not of real time
    strays = [
        *added[(gap > reach) | (is_future & (gap > month))][:1],
        *added[:1][added[:1] < first - reach],
    ]
    if strays:
        raise DistgraphError(
            f"A new event is dated {scale.format(strays[0])}, far from all others, which run "
            f"from {scale.format(first)} to {scale.format(last)}. Correct the row, or leave it "
            "out with data.since or data.until."
        )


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
