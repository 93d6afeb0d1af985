"""Keeps the samplers ahead of a trainer, and hands it their plans as tensors."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from distgraph.clock import Clock
from distgraph.sampling.course import Course, Pass, Question
from distgraph.sampling.plan import Plan, with_arrays
from distgraph.sampling.planner import Chunk
from distgraph.sampling.snapshot_plan import SnapshotPlan

TensorPlan = Plan[Tensor] | SnapshotPlan[Tensor]
# Starts work on a chunk of steps. Calling the result waits for this trainer's plans.
Request = Callable[[Pass | Question], Callable[[], Chunk]]

CHUNKS_AHEAD = 3  # for each sampler
_PAIRS_PER_CHUNK = 6400  # enough to hide the cost of a request, and a few MB


class Feed:
    def __init__(
        self, course: Course, request: Request, samplers: int, device: torch.device, clock: Clock
    ):
        self._clock, self.sampler_seconds, self.plan_bytes = clock, 0.0, 0
        self._course, self._request, self._device = course, request, device
        self._ahead = CHUNKS_AHEAD * samplers
        self._expected: dict[Pass, Iterator[TensorPlan]] = {}

    def expect(self, parts: Iterable[Pass]) -> None:
        """Start on passes that will soon be asked for."""
        self._expected |= {part: self.start(self._chunks(part)) for part in parts}

    def plans(self, part: Pass) -> Iterator[TensorPlan]:
        return self._expected.pop(part, None) or self.start(self._chunks(part))

    def start(self, chunks: Iterable[Pass | Question]) -> Iterator[TensorPlan]:
        requests = map(self._request, chunks)
        waiting = deque(islice(requests, self._ahead))

        def arrivals() -> Iterator[TensorPlan]:
            while waiting:
                with self._clock.timing("waiting for samplers"):
                    plans, seconds = waiting.popleft()()
                self.sampler_seconds += seconds
                waiting.extend(islice(requests, 1))
                for plan in plans:
                    yield with_arrays(plan, self._as_tensor)

        return arrivals()

    def _chunks(self, part: Pass) -> Iterator[Pass]:
        work, source = self._course.streams[part.stream].steps.work, part.source
        pairs_per_event = 1 if source is None else self._course.sources[source].pairs_per_event
        start = part.steps.start
        while start < part.steps.stop:
            full = work[start] + int(_PAIRS_PER_CHUNK / max(1, pairs_per_event))
            stop = int(np.searchsorted(work, full, side="right")) - 1
            stop = min(max(stop, start + 1), part.steps.stop)
            yield part._replace(steps=range(start, stop))
            start = stop

    def _as_tensor(self, array: np.ndarray) -> Tensor:
        self.plan_bytes += array.nbytes
        # Ray's arrays are read-only, which torch does not support.
        return torch.from_numpy(array if array.flags.writeable else array.copy()).to(self._device)
