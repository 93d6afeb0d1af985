"""Fits new events to a store: its time scale and features, and its order in time."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.columns import same_names
from distgraph.store.draft import Draft
from distgraph.store.features import Feature
from distgraph.store.location import Location
from distgraph.store.manifest import Manifest
from distgraph.store.mapped_files import blocks
from distgraph.store.options import DataOptions
from distgraph.store.origin import mismatch
from distgraph.store.reading import Reading
from distgraph.store.sql import Session
from distgraph.store.store import Store
from distgraph.store.time_scale import TimeScale

_FEW_EVENTS = 100

Columns = dict[str, np.ndarray]  # arrays with a row for each event, by their names in the store

_YEAR_SECONDS = 366 * 86_400


def reading_options(data: DataOptions, manifest: Manifest) -> DataOptions:
    """A small file can leave in doubt what the earlier ones have settled."""
    settled = {name: value for source in manifest.sources for name, value in source.settled.items()}
    if manifest.time.ticks_per_second is None:
        settled["time_format"] = "counter"
    options = settled | data.model_dump(mode="json", exclude_defaults=True)
    # A trailing underscore may be ours, and not the column's.
    categories = [name for name in manifest.categories if not name.endswith("_")]
    return DataOptions(**options | {"categories": [*data.categories, *categories]})


def conform(session: Session, reading: Reading, parent: Store) -> Reading:
    """Create the view `added`, in the store's time scale, and give the features its names."""
    manifest, root = parent.manifest, Location.of(parent.url)
    if reading.bipartite != manifest.bipartite:
        raise mismatch(root, f"it was made with data.bipartite={str(manifest.bipartite).lower()}")
    if (reading.label is None) != (manifest.classes is None):
        raise mismatch(root, f"it was made with{'out' * (manifest.classes is None)} data.label")
    features = _same_features(reading.features, manifest, root)
    time = _stored_time(session, reading.scale, manifest.time, root)
    session.db.execute(f"CREATE VIEW added AS SELECT * REPLACE ({time} AS time) FROM events")
    return replace(reading, scale=manifest.time, features=features)


def _same_features(features: list[Feature], manifest: Manifest, root: Location) -> list[Feature]:
    stored = dict.fromkeys(manifest.numbers, False) | dict.fromkeys(manifest.categories, True)
    found, matched = {feature.name: feature.is_category for feature in features}, []
    for name, is_category in stored.items():
        alike = [f for f in features if f.name == name]
        alike = alike or [f for f in features if same_names([f.name], [name])]
        if len(alike) == 1 and alike[0].is_category == is_category:
            matched.append(replace(alike[0], name=name))
    if not len(matched) == len(stored) == len(features):
        old, new = (
            ", ".join(
                f"{name} ({'category' if kind else 'number'})" for name, kind in kinds.items()
            )
            for kinds in (stored, found)
        )
        difference = f"its features are {old or 'none'}, and the new input's are {new or 'none'}"
        raise mismatch(root, difference, "To append, set data.features to the store's")
    return matched


def _stored_time(session: Session, scale: TimeScale, stored: TimeScale, root: Location) -> str:
    """Return SQL for the times in the store's ticks, which must hold each of them exactly."""
    if scale == stored:
        return "time"
    if (scale.ticks_per_second is None) != (stored.ticks_per_second is None):
        kinds = "dates" if stored.ticks_per_second else "a counter"
        difference = f"its times are {kinds}, and the new input's are not"
        raise mismatch(root, difference, "To append, set data.time_format")
    ratio = Fraction(*(s.ticks_per_second or 10**s.decimals for s in (stored, scale)))
    scaled = f"time::HUGEINT * {ratio.numerator}"
    time = f"try_cast({scaled} // {ratio.denominator} AS BIGINT)"
    is_misfit = f"{scaled} % {ratio.denominator} != 0 OR {time} IS NULL"
    misfits = session.rows(f"SELECT time FROM events WHERE {is_misfit} LIMIT 1")
    if misfits:
        unit = stored.unit if stored.ticks_per_second else f"steps of {stored.format(1)}"
        difference = f"its times are in {unit}, which cannot hold {scale.format(misfits[0][0])}"
        raise mismatch(root, difference, "To append, round the new times")
    return time


def guard_against_stray_times(parent: Store, added: np.ndarray) -> None:
    """An append cannot be undone, and one mistyped year would make all that follow it late."""
    ticks, (first, last) = (
        parent.manifest.time.ticks_per_second,
        parent.index.time[[0, -1]].tolist(),
    )
    if ticks is None:
        return
    reach = max(5 * _YEAR_SECONDS * ticks, 2 * (last - first))
    gaps = np.flatnonzero(np.diff(added, prepend=added[0].clip(max=last)) > reach)
    strays = [*added[gaps[:1]], *added[:1][added[:1] < first - reach]]
    if strays:
        raise DistgraphError(
            f"A new event is dated {parent.format_time(strays[0])}, far from all others: the "
            f"store runs from {parent.format_time(first)} to {parent.format_time(last)}. Correct "
            "the row, or leave it out with data.since or data.until."
        )


def guard_against_repeats(parent: Store, added: Columns, progress: Progress) -> None:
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


def _count_among(events: Columns, others: Columns) -> int:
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


def merge(draft: Draft, parent: Store, added: Columns) -> int:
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


def _keys(events: Columns, rows: slice) -> np.ndarray:
    """Hash all that is stored of each event to one uint64."""
    keys = np.zeros(rows.stop - rows.start, np.uint64)
    for column in events.values():
        for values in column[rows].reshape(len(keys), -1).T:
            keys = (keys ^ values.view(f"u{values.itemsize}")) * np.uint64(0x9E3779B97F4A7C15)
            keys ^= keys >> np.uint64(32)
    return keys
