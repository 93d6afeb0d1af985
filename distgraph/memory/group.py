"""The trainers of a run, and the collective operations between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from distgraph.clock import Clock
from distgraph.memory.mailboxes import Mailboxes


@dataclass
class Group:
    """This trainer's place in the default process group. A group of one needs none."""

    device: torch.device
    rank: int = 0
    size: int = 1
    on_this_machine: int = 1
    mailboxes: Mailboxes | None = None  # if set, rows and sums take this faster way
    exchanges: int = 0  # entered so far, which shows who is waited for
    bytes_sent: int = 0  # of rows and gradients
    clock: Clock = field(default_factory=Clock)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def sum_(self, values: Tensor) -> Tensor:
        if self.size > 1:
            # A ring passes each part on twice: once to add it, and once to share the sum.
            with self._exchanging(2 * values.nbytes * (self.size - 1) // self.size):
                if self.mailboxes:
                    self.mailboxes.sum_(values)
                else:
                    dist.all_reduce(values)
        return values

    def total(self, values: np.ndarray) -> np.ndarray:
        return self.sum_(torch.tensor(values, device=self.device)).cpu().numpy()

    def wait(self) -> None:
        """Return once every trainer has come this far."""
        self.total(np.zeros(1))

    def all_to_all(self, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        """Send each trainer its run of `rows`, and return theirs, joined in rank order."""
        rows = rows.to(self.device)
        if self.size == 1:
            return rows
        arrived = rows.new_empty(sum(received), rows.shape[1])
        with self._exchanging((len(rows) - sent[self.rank]) * rows.shape[1] * rows.itemsize):
            if self.mailboxes:
                self.mailboxes.all_to_all(arrived, rows, sent)
            else:
                dist.all_to_all_single(arrived, rows, received, sent)
        return arrived

    def share(self, count: int) -> slice:
        """Return this trainer's run of so many items, which `gather` puts back in order."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def gather(self, rows: np.ndarray) -> np.ndarray:
        """Return all trainers' rows, joined in rank order."""
        if self.size == 1:
            return rows
        parts = [rows] * self.size
        with self._exchanging(rows.nbytes * (self.size - 1)):
            dist.all_gather_object(parts, rows)
        return np.concatenate(parts)

    @contextmanager
    def _exchanging(self, bytes_sent: int) -> Iterator[None]:
        self.exchanges += 1
        self.bytes_sent += bytes_sent
        with self.clock.timing("exchanging"):
            yield
