"""What an event brings to a step in a larger graph, where a step's events share fewer nodes.

A step among k times the nodes and events shares as much as one of a k-th of the batch does here.
Such steps are planned and weighed, and never computed.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from distgraph.bench.trial import Setup, run_config
from distgraph.bench.trial_tasks import stretches
from distgraph.config.bench import BenchConfig
from distgraph.evaluation.protocols import draw_up
from distgraph.models.building import build_model
from distgraph.sampling.plan import Exchange
from distgraph.sampling.planners import planner_for
from distgraph.store.store import Store

_SMALLEST_BATCH = 16  # so few events share next to nothing
_STRETCHES, _EVENTS_IN_A_STRETCH = 4, 4000
_FLOAT_BYTES = 4  # rows travel in 32 bits, however they are stored


class Load(NamedTuple):
    """In bytes for each event."""

    plan: float
    rows: float  # read and written
    computed: float  # what the model's time grows with


class Loads:
    def __init__(self, config: BenchConfig, store: Store, setup: Setup) -> None:
        self._config, self._store = config, store
        self._batch = max(1, setup.batch_size // setup.trainers)
        self._by_batch: dict[int, Load] = {}

    def __call__(self, times_larger: float) -> Load:
        batch = min(self._batch, max(_SMALLEST_BATCH, round(self._batch / times_larger)))
        if batch not in self._by_batch:
            self._by_batch[batch] = self._weigh(batch)
        return self._by_batch[batch]

    def _weigh(self, batch: int) -> Load:
        programme = draw_up(self._store, run_config(self._config, Setup("local", 1, 1, batch)))
        course, training = programme.course, programme.training._replace(epoch=1)
        planner, widths = planner_for(course, 1), build_model(course).row_widths
        steps = course.streams[training.stream].steps
        bounds, events, plan, rows = steps.bounds[: training.steps.stop + 1], 0, 0, 0
        for stretch in stretches(bounds, _STRETCHES, _EVENTS_IN_A_STRETCH):
            events += sum(map(steps.event_count, stretch))
            for step in (step for taken in stretch for step in taken):
                (chunk,) = planner.chunk(training._replace(steps=range(step, step + 1)))
                plan += chunk.size
                rows += _FLOAT_BYTES * sum(_floats(one.exchange, widths) for one in chunk.plans)
        # A snapshot model passes each row through its layers. The others mostly attend to them.
        computed = plan + rows * bool(course.model.snapshot)
        return Load(plan / events, rows / events, computed / events)


def _floats(exchange: Exchange[np.ndarray], widths: Mapping[str, int]) -> int:
    read = sum(len(route.rows) * widths.get(field, 0) for field, route in exchange.reads.items())
    return read + (len(exchange.write.rows) * sum(widths.values()) if exchange.write else 0)
