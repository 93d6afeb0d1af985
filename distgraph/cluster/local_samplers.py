"""Samplers on this machine: threads, or for a GPU, processes."""

import gc
import mmap
import multiprocessing
import os
import pickle
import signal
import threading
import weakref
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.sampling.course import Pass, Question
from distgraph.sampling.planner import Chunk, Planner
from distgraph.training.feed import CHUNKS_AHEAD

_SLOT_BYTES = 1 << 28  # of addresses; a page takes memory only once it is written
_ALIGNMENT = 64


class SamplerThreads:
    """The kernels release the GIL, which is enough for a few."""

    def __init__(self, planner: Planner, count: int) -> None:
        self._planner = planner
        self._pool = ThreadPoolExecutor(count, "sampler")

    def request(self, part: Pass | Question) -> Callable[[], Chunk]:
        future = self._pool.submit(self._planner.chunk, part)
        return lambda: future.result()[0]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


@dataclass(eq=False)
class _Order:
    part: Pass | Question
    planned: Future[list[Chunk]] | None = None


class SamplersInTurn(SamplerThreads):
    """For a trainer on every core: if a sampler displaced one thread, all would wait for it.

    So they plan only while the trainer waits: it takes the chunk that it needs, and each other core
    one of those to come.
    """

    def __init__(self, planner: Planner, cores: int) -> None:
        super().__init__(planner, cores)
        self._other_cores = cores - 1
        self._unplanned: list[_Order] = []

    def request(self, part: Pass | Question) -> Callable[[], Chunk]:
        self._unplanned.append(order := _Order(part))
        return lambda: (order.planned.result() if order.planned else self._take_turn(order))[0]

    def _take_turn(self, needed: _Order) -> list[Chunk]:
        self._unplanned.remove(needed)
        others = self._unplanned[: self._other_cores]
        del self._unplanned[: self._other_cores]
        for order in others:
            order.planned = self._pool.submit(self._planner.chunk, order.part)
        chunks = self._planner.chunk(needed.part)
        futures.wait(order.planned for order in others if order.planned)
        return chunks


class SamplerProcesses:
    """A dozen threads would spend most of a GPU's step handing the GIL round.

    These are forked, like a DataLoader's workers, and return arrays through shared memory.
    """

    def __init__(self, planner: Planner, count: int) -> None:
        self._slots = [mmap.mmap(-1, _SLOT_BYTES) for _ in range((CHUNKS_AHEAD + 1) * count)]
        self._free = list(range(len(self._slots)))
        gc.collect()  # an earlier engine's CUDA objects, which a forked process may not free
        fork = multiprocessing.get_context("fork")
        self._pool = ProcessPoolExecutor(count, fork, _begin, (planner, self._slots))
        self._pool.submit(int).result()  # forks now, while there are no node rows to inherit

    def request(self, part: Pass | Question) -> Callable[[], Chunk]:
        number = self._free.pop() if self._free else None
        slot = np.frombuffer(b"" if number is None else self._slots[number], np.uint8)
        if number is not None:  # it is free again once no array is left in it
            weakref.finalize(slot, self._free.append, number)
        try:
            future = self._pool.submit(_plan, part, number)
        except BrokenExecutor:
            raise DistgraphError(_DIED) from None
        future.add_done_callback(lambda _: slot)  # nor before the sampler has done with it

        def wait() -> Chunk:
            try:
                pickled, spans = future.result()
            except BrokenExecutor:
                raise DistgraphError(_DIED) from None
            return pickle.loads(pickled, buffers=[slot[span] for span in spans])

        return wait

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


_DIED = "A sampler died, perhaps for lack of memory. Lower train.batch_size or cluster.samplers."

# Set in each sampler process.
_planner: Planner
_slots: list[mmap.mmap]


def _begin(planner: Planner, slots: list[mmap.mmap]) -> None:
    global _planner, _slots
    _planner, _slots = planner, slots
    gc.freeze()
    os.setpgrp()  # Ctrl-C is for the trainer, which needs its samplers until it has saved
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_the_trainer, daemon=True).start()


def _end_with_the_trainer() -> None:
    trainer = multiprocessing.parent_process()
    assert trainer is not None
    trainer.join()
    os._exit(1)


def _plan(part: Pass | Question, number: int | None) -> tuple[bytes, list[slice]]:
    """Return the pickled chunk, and where in the slot its arrays lie, if they fit one."""
    (chunk,) = _planner.chunk(part)
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(chunk, protocol=5, buffer_callback=buffers.append)
    arrays = [buffer.raw() for buffer in buffers]
    *starts, size = accumulate((len(one) + -len(one) % _ALIGNMENT for one in arrays), initial=0)
    if number is None or size > _SLOT_BYTES:
        return pickle.dumps(chunk, protocol=5), []
    spans = [slice(start, start + len(one)) for start, one in zip(starts, arrays, strict=True)]
    for span, array in zip(spans, arrays, strict=True):
        _slots[number][span] = array
    return pickled, spans
