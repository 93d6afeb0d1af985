"""Cuts a store into the snapshots of ROLAND's protocols, and gives each event its split."""

from dataclasses import dataclass

import numpy as np

from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.sampling.snapshots import Snapshots, cut_snapshots, settled
from distgraph.store.store import Store

TRAIN, VALIDATION, TEST, DROPPED = range(4)
_LEAST_EVENTS = {"live": 10, "fixed": 2}


@dataclass(frozen=True)
class SnapshotSplits:
    """S snapshots are large enough to use. The events of the others are dropped."""

    rule: str  # model.snapshot, with `auto` or a share settled
    every: Snapshots  # the small ones too
    used: Snapshots
    starts: np.ndarray  # int64 [S + 1]: the times at which they start, and one after the last event
    spans: np.ndarray  # int64 [S, 2]: each one's first event, and its end
    roles: np.ndarray  # int8 [E]: TRAIN, VALIDATION, TEST or DROPPED

    @property
    def sizes(self) -> np.ndarray:
        return self.spans[:, 1] - self.spans[:, 0]


def split_snapshots(store: Store, config: RunConfig) -> SnapshotSplits:
    time, scale, protocol = store.index.time, store.manifest.time, config.protocol.name
    rule = settled(config.model.snapshot or "", time, scale, by_calendar=True)
    every = cut_snapshots(rule, time, scale)
    used, spans = _large_enough(every, time, protocol, rule)
    generator = np.random.default_rng(config.seed) if protocol == "live" else None
    starts = np.append(used.start, time[-1] + 1)
    return SnapshotSplits(rule, every, used, starts, spans, _roles(len(time), spans, generator))


def _large_enough(
    snapshots: Snapshots, time: np.ndarray, protocol: str, snapshot: str
) -> tuple[Snapshots, np.ndarray]:
    """Also returns their first events and their ends, int64 [S, 2]."""
    first = np.searchsorted(time, snapshots.start)
    spans = np.column_stack([first, np.append(first[1:], len(time))])
    kept = np.diff(spans)[:, 0] >= _LEAST_EVENTS[protocol]
    if kept.sum() < 2:
        raise DistgraphError(
            f"protocol={protocol} needs two snapshots of {_LEAST_EVENTS[protocol]} events or more, "
            f"and model.snapshot={snapshot} gives {kept.sum()} among {len(kept)}. Choose another "
            "model.snapshot, or protocol=holdout."
        )
    return Snapshots(snapshots.start[kept], snapshots.number[kept]), spans[kept]


def _roles(events: int, spans: np.ndarray, generator: np.random.Generator | None) -> np.ndarray:
    """With a generator each snapshot is split 80/10/10 at random. Without, all of it trains."""
    roles = np.full(events, DROPPED, np.int8)
    for first, end in spans:
        own = roles[first:end]
        own[:] = TRAIN
        if generator is not None:
            train, validation = len(own) * 8 // 10, len(own) // 10
            own[train : train + validation], own[train + validation :] = VALIDATION, TEST
            generator.shuffle(own)
    return roles
