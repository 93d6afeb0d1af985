"""Keeps the samplers ahead of a trainer, and hands it their plans as tensors."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgraph.sampling.candidates import Candidates
from distgraph.sampling.course import Course, Pass
from distgraph.sampling.plan import Plan

# Starts work on a chunk of steps. Calling the result waits for this trainer's plans.
Request = Callable[[Pass], Callable[[], list[Plan[np.ndarray]]]]

CHUNKS_AHEAD = 3  # for each sampler
_PAIRS_PER_CHUNK = 6400  # enough to hide the cost of a request, and a few MB


@dataclass(frozen=True)
class Feed:
    course: Course
    request: Request
    samplers: int
    device: torch.device

    def plans(self, part: Pass) -> Iterator[Plan[Tensor]]:
        requests = map(self.request, self._chunks(part))
        waiting = deque(islice(requests, CHUNKS_AHEAD * self.samplers))
        while waiting:
            plans = waiting.popleft()()
            waiting.extend(islice(requests, 1))
            for plan in plans:
                yield as_tensors(plan, self.device)

    def _chunks(self, part: Pass) -> Iterator[Pass]:
        steps, source = self.course.streams[part.stream].steps, part.source
        pairs_per_event = 1 if source is None else self.course.sources[source].pairs_per_event
        start = part.steps.start
        while start < part.steps.stop:
            full = steps.bounds[start] + int(_PAIRS_PER_CHUNK / max(1, pairs_per_event))
            stop = int(np.searchsorted(steps.bounds, full, side="right")) - 1
            stop = min(max(stop, start + 1), part.steps.stop)
            yield part._replace(steps=range(start, stop))
            start = stop


def as_tensors(value: Any, device: torch.device) -> Any:
    """Rebuild a plan, or any part of one, with tensors in place of arrays."""
    if isinstance(value, np.ndarray):
        # Ray's arrays are read-only, which torch does not support.
        return torch.from_numpy(value if value.flags.writeable else value.copy()).to(device)
    if isinstance(value, Candidates):
        return value
    if isinstance(value, tuple):
        return type(value)(*[as_tensors(field, device) for field in value])
    if isinstance(value, list):
        return [as_tensors(item, device) for item in value]
    if isinstance(value, dict):
        return {key: as_tensors(item, device) for key, item in value.items()}
    return value
