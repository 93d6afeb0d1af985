"""Collectives through shared memory, for CPU trainers that are all on one Linux machine.

Gloo would pass every byte through TCP, on the cores that the trainers compute on.
"""

import ctypes
import mmap
import os
import uuid
from collections.abc import Sequence
from itertools import accumulate, pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

type _Run = tuple[int, int]  # of elements

_LONGEST_POLL = 2_000_000  # seconds; the system counts milliseconds in 32 bits
_LIBC = ctypes.CDLL(None)  # conda's builds of Python have no `os.memfd_create`
_CLOSE_ON_EXEC = 1


class _Outbox:
    """A file in memory that one trainer writes. It has no path, so no crash leaves it behind."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._bytes = descriptor, torch.empty(0, dtype=torch.uint8)

    def view(self, run: _Run, dtype: torch.dtype) -> Tensor:
        start, stop = (end * dtype.itemsize for end in run)
        if stop > len(self._bytes):
            # Pages are taken now, since a write to one that cannot be had kills the process.
            os.posix_fallocate(self._descriptor, 0, stop)
            self._bytes = torch.frombuffer(mmap.mmap(self._descriptor, stop), dtype=torch.uint8)
        return self._bytes[start:stop].view(dtype)


class Mailboxes:
    """Each trainer fills an outbox, and tells each peer through a pipe which part to read."""

    def __init__(self, rank: int, size: int, seconds: float) -> None:
        self._rank, self._seconds, self._turn = rank, seconds, 0
        self._name = f"distgraph-{uuid.uuid4().hex}"
        # Two take turns: a peer may still read the last, but it has done with the one before.
        self._files = [_LIBC.memfd_create(self._name.encode(), _CLOSE_ON_EXEC) for _ in range(2)]
        self._pipes = {peer: os.pipe() for peer in range(size) if peer != rank}
        self._to = {peer: Connection(ends[1], readable=False) for peer, ends in self._pipes.items()}
        self._from: dict[int, Connection] = {}
        self._outboxes = {rank: [_Outbox(file) for file in self._files]}

    @classmethod
    def joined(cls, seconds: float) -> Mailboxes | None:
        """All trainers call this. All get None unless each can reach every other's memory."""
        if not hasattr(_LIBC, "memfd_create"):
            return None
        own = cls(dist.get_rank(), dist.get_world_size(), seconds)
        addresses: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(addresses, (os.getpid(), own._name, own._files, own._pipes))
        reached = torch.tensor(all(own._reach(peer, *addresses[peer]) for peer in own._to))
        dist.all_reduce(reached, dist.ReduceOp.MIN)
        return own if reached else None

    def all_to_all(self, arrived: Tensor, rows: Tensor, sent: list[int]) -> None:
        ends = accumulate((count * rows.shape[1] for count in sent), initial=0)
        torch.cat(self._exchange(rows, list(pairwise(ends))), out=arrived.view(-1))

    def sum_(self, values: Tensor) -> None:
        """Every trainer adds in rank order, so all get the same bits."""
        first, *others = self._exchange(values, [(0, values.numel())] * len(self._outboxes))
        values.copy_(sum(others, first).view_as(values))

    def _exchange(self, values: Tensor, runs: Sequence[_Run]) -> list[Tensor]:
        """Offer each trainer its run of `values`. Theirs stay valid until the next call."""
        self._turn ^= 1
        outboxes = {rank: both[self._turn] for rank, both in self._outboxes.items()}
        own = values.flatten()
        for run in {runs[peer] for peer in self._to}:
            outboxes[self._rank].view(run, own.dtype).copy_(own[slice(*run)])
        for peer, pipe in self._to.items():
            pipe.send(runs[peer])
        offered = {peer: outboxes[peer].view(self._heard(peer), own.dtype) for peer in self._from}
        offered[self._rank] = own[slice(*runs[self._rank])]
        return [offered[rank] for rank in sorted(offered)]

    def _heard(self, peer: int) -> _Run:
        """Fails with a RuntimeError, as Gloo does."""
        try:
            if self._from[peer].poll(min(self._seconds, _LONGEST_POLL)):
                return self._from[peer].recv()
        except EOFError:
            raise RuntimeError(f"Trainer {peer} has ended.") from None
        raise RuntimeError(f"Trainer {peer} has not answered in {self._seconds:g} s.")

    def _reach(
        self, peer: int, process: int, name: str, files: list[int], pipes: dict[int, Any]
    ) -> bool:
        folder = f"/proc/{process}/fd"
        try:
            # In another container, that number is some other process's, or nobody's.
            if name not in Path(folder, str(files[0])).readlink().name:
                return False
            self._outboxes[peer] = [_Outbox(os.open(f"{folder}/{f}", os.O_RDWR)) for f in files]
            inbox = os.open(f"{folder}/{pipes[self._rank][0]}", os.O_RDONLY)
        except OSError:
            return False
        self._from[peer] = Connection(inbox, writable=False)
        return True
