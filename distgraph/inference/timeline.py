"""The steps in which a finished run replays a store, however its events were cut into files."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from distgraph.config.run import RunConfig
from distgraph.evaluation.programme import stream_steps
from distgraph.sampling.snapshots import cut_snapshots, snapshot_steps
from distgraph.sampling.steps import Steps
from distgraph.store.store import Store


class Cadence(BaseModel, frozen=True):
    """What training settled about steps, beside the run's options."""

    cuts: list[int]  # times at which a step ends: those of the splits, and of the last event
    snapshot: str | None


class Position(BaseModel, frozen=True):
    """Where saved memory stands."""

    steps: int
    events: int
    nodes: int
    digest: str  # of those steps' bounds


@dataclass(frozen=True)
class Timeline:
    store: Store
    config: RunConfig
    cadence: Cadence

    @cached_property
    def steps(self) -> Steps:
        time, scale = self.store.index.time, self.store.manifest.time
        if self.cadence.snapshot is None:
            cuts = np.searchsorted(time, self.cadence.cuts).tolist()
            return stream_steps(self.config.train, time, scale, cuts)
        # One more start, after the last event, brings the commit that a question then needs.
        starts = np.append(cut_snapshots(self.cadence.snapshot, time, scale).start, time[-1] + 1)
        return snapshot_steps(time, starts, self.config.events_per_step, closing=True)

    def steps_before(self, time: int) -> int:
        """Return how many whole steps a question at `time` needs."""
        steps, events = self.steps, int(np.searchsorted(self.store.index.time, time))
        if not events:
            return 0
        if not self.cadence.snapshot:
            return steps.holding(events)
        following = steps.start_after(self.store.index.time[events - 1])
        return steps.of_snapshot(following)[1].start

    def sittings(self, times: np.ndarray) -> Iterator[slice]:
        """Cut ascending times into runs that need the same steps, and so can share questions."""
        # A model that updates every node would sample the whole snapshot for each time.
        key = (lambda time: time) if self.config.model.roland.updates_all else self.steps_before
        start = 0
        while start < len(times):
            stop = bisect_right(times, key(times[start]), start, key=key)
            yield slice(start, stop)
            start = stop

    def closed_steps(self) -> int:
        """Return how many steps would stay as they are if later events followed."""
        steps, time = self.steps, self.store.index.time
        if self.cadence.snapshot:
            return steps.of_snapshot(steps.start_before(time[-1] + 1))[1].start
        step = int(np.searchsorted(steps.bounds, len(time) - self.config.train.batch_size))
        cut = max(self.cadence.cuts)
        return max(self.start_of_instant(step), int(np.searchsorted(steps.first_time, cut)))

    def start_of_instant(self, step: int) -> int:
        times = self.steps.first_time
        return int(np.searchsorted(times, times[min(step, len(times) - 1)]))

    def position(self, count: int) -> Position:
        steps = self.steps
        columns = (steps.bounds[: count + 1], steps.work[: count + 1], steps.first_time[:count])
        return Position(
            steps=count,
            events=int(steps.bounds[count]),
            nodes=self.store.index.node_count,
            digest=hashlib.sha256(np.concatenate(columns).tobytes()).hexdigest(),
        )

    def passes_through(self, position: Position, unchanged_events: int) -> bool:
        """Whether a replay would reach the very memory that was saved at `position`."""
        if position.steps > len(self.steps.first_time) or position.events > unchanged_events:
            return False
        here, time = self.position(position.steps), self.store.index.time
        # A model that updates every node also does so before the node's first event.
        same_nodes = here.nodes == position.nodes or not self.config.model.roland.updates_all
        inside_instant = 0 < here.events < len(time) and time[here.events - 1] == time[here.events]
        return here.digest == position.digest and same_nodes and not inside_instant
