"""Fits new input to a store: to its time scale, its features and what it has settled."""

from dataclasses import replace
from fractions import Fraction

from distgraph.store.columns import same_names
from distgraph.store.features import Feature
from distgraph.store.location import Location
from distgraph.store.manifest import Manifest
from distgraph.store.options import DataOptions
from distgraph.store.origin import mismatch
from distgraph.store.reading import Reading
from distgraph.store.sql import Database
from distgraph.store.store import Store
from distgraph.store.time_scale import TimeScale


def reading_options(data: DataOptions, manifest: Manifest) -> DataOptions:
    """A small file can leave in doubt what the earlier ones have settled."""
    settled = {name: value for source in manifest.sources for name, value in source.settled.items()}
    if manifest.time.ticks_per_second is None:
        settled["time_format"] = "counter"
    options = settled | data.model_dump(mode="json", exclude_defaults=True)
    # A trailing underscore may be ours, and not the column's.
    categories = [name for name in manifest.categories if not name.endswith("_")]
    return DataOptions(**options | {"categories": [*data.categories, *categories]})


def conform(database: Database, reading: Reading, parent: Store) -> Reading:
    """Create the view `added`, in the store's time scale, and give the features its names."""
    manifest, root = parent.manifest, Location.of(parent.url)
    if reading.bipartite != manifest.bipartite:
        raise mismatch(root, f"it was made with data.bipartite={str(manifest.bipartite).lower()}")
    if (reading.label is None) != (manifest.classes is None):
        raise mismatch(root, f"it was made with{'out' * (manifest.classes is None)} data.label")
    features = _same_features(reading.features, manifest, root)
    time = _stored_time(database, reading.scale, manifest.time, root)
    database.db.execute(f"CREATE VIEW added AS SELECT * REPLACE ({time} AS time) FROM events")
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


def _stored_time(database: Database, scale: TimeScale, stored: TimeScale, root: Location) -> str:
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
    misfits = database.rows(f"SELECT time FROM events WHERE {is_misfit} LIMIT 1")
    if misfits:
        unit = stored.unit if stored.ticks_per_second else f"steps of {stored.format(1)}"
        difference = f"its times are in {unit}, which cannot hold {scale.format(misfits[0][0])}"
        raise mismatch(root, difference, "To append, round the new times")
    return time
