"""Scales for ROLAND's protocols, from the first snapshot: the only one that no score is about."""

from distgraph.config.run import RunConfig
from distgraph.evaluation.programme import scales_of
from distgraph.evaluation.snapshot_splits import SnapshotSplits
from distgraph.sampling.scales import VALUES_PER_CATEGORY, Scales
from distgraph.sampling.snapshots import period_at
from distgraph.store.store import Store

# Ages are coded from this share of a snapshot's length, up to this many lengths.
_SHORTEST_AGE, _LONGEST_AGE = 1 / 64, 128
_MOST_STRETCH = 4  # of the first snapshot, by a pause or a stray date, before it is taken for one
_HOUR, _YEAR = 3600, 365 * 86_400


def snapshot_scales(store: Store, config: RunConfig, splits: SnapshotSplits, wide: bool) -> Scales:
    """`wide` allows for a first snapshot that is unlike the rest, such as opening balances."""
    index, tick = store.index, store.manifest.time.seconds_per_tick
    scales = scales_of(store, index, int(splits.spans[0, 1]))
    length = int(splits.starts[1] - splits.starts[0]) * tick
    shortest, longest = length * _SHORTEST_AGE, length * _LONGEST_AGE
    if wide:
        scales = scales.with_node_columns(store.node_features.shape[1])
        least, most = _ages_to_cover(store, splits)
        shortest, longest = min(shortest, least), max(longest, most)
    if config.model.roland.raw_edges:  # the reference scales time by the whole data set
        longest = int(index.time[-1] - index.time[0]) * tick
    # Codes go by first appearance, so values that come later can be given their columns now.
    vocabularies = [list(range(VALUES_PER_CATEGORY)) for _ in scales.vocabularies]
    return scales.model_copy(
        update={"vocabularies": vocabularies, "shortest_age": shortest, "longest_age": longest}
    )


def _ages_to_cover(store: Store, splits: SnapshotSplits) -> tuple[float, float]:
    scale, middle = store.manifest.time, int(store.index.time[splits.spans[0].sum() // 2])
    if not splits.rule.endswith("events"):
        start, end, _ = period_at(splits.rule, middle, scale)
        ticks = end - start
    elif scale.ticks_per_second:  # so many events may take any time
        return _HOUR, _YEAR
    else:
        ticks = 2 * (int(splits.starts[1]) - middle)
    return _MOST_STRETCH * ticks * scale.seconds_per_tick * _SHORTEST_AGE, 0
