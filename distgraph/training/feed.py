"""Keeps the samplers ahead of a trainer, and hands it their plans."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np

from distgraph.clock import Clock
from distgraph.sampling.course import Course, Pass, Question
from distgraph.sampling.planner import Chunk
from distgraph.training.parcels import Courier, Parcel

# Starts work on a chunk of steps. Calling the result waits for this trainer's plans.
type Request = Callable[[Pass | Question], Callable[[], Chunk]]

CHUNKS_AHEAD = 3  # for each sampler
_CHUNKS_SENT_AHEAD = 4  # of those, since they take a GPU's memory
_PAIRS_PER_CHUNK = 6400  # enough to hide the cost of a request, and a few MB


class Feed:
    def __init__(
        self, course: Course, request: Request, samplers: int, courier: Courier, clock: Clock
    ) -> None:
        self.sampler_seconds, self.plan_bytes = 0.0, 0
        self._course, self._request, self._clock = course, request, clock
        self._courier, self._ahead = courier, CHUNKS_AHEAD * samplers
        self._expected: dict[Pass, Iterator[Parcel]] = {}

    def expect(self, parts: Iterable[Pass]) -> None:
        """Start on passes that will soon be asked for."""
        for part in parts:
            self._expected[part] = self.parcels(part)

    def hold(self, part: Pass, parcels: list[Parcel]) -> None:
        """Keep parcels that have already come for when their pass is asked for."""
        self._expected[part] = iter(parcels)

    def parcels(self, part: Pass) -> Iterator[Parcel]:
        return self._expected.pop(part, None) or self.start(self._chunks(part))

    def start(self, chunks: Iterable[Pass | Question]) -> Iterator[Parcel]:
        sent = min(self._ahead, _CHUNKS_SENT_AHEAD)
        requests = _started_ahead(map(self._request, chunks), self._ahead - sent)
        orders = map(self._courier.send, requests)
        waiting = deque(islice(orders, sent))

        def arrivals() -> Iterator[Parcel]:
            while waiting:
                with self._clock.timing("waiting for samplers"):
                    chunk, parcels = waiting.popleft()()
                waiting.extend(islice(orders, 1))
                self.sampler_seconds += chunk.seconds
                self.plan_bytes += chunk.size
                yield from parcels

        return arrivals()

    def _chunks(self, part: Pass) -> Iterator[Pass]:
        work, start = self._course.streams[part.stream].steps.work, part.steps.start
        events = int(_PAIRS_PER_CHUNK / self._course.weight_of_an_event(part.source))
        while start < part.steps.stop:
            stop = int(np.searchsorted(work, work[start] + events, side="right")) - 1
            stop = min(max(stop, start + 1), part.steps.stop)
            yield part._replace(steps=range(start, stop))
            start = stop


def _started_ahead(
    requests: Iterator[Callable[[], Chunk]], count: int
) -> Iterator[Callable[[], Chunk]]:
    started = deque(islice(requests, count))
    for request in requests:
        started.append(request)
        yield started.popleft()
    yield from started
