"""The interface between a model and the loops that train and evaluate it."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.sampling.plan import Plan
from distgraph.sampling.scales import Scales
from distgraph.sampling.snapshot_plan import SnapshotPlan


class Output(NamedTuple):
    logits: Tensor | None = None  # [P]; needed when `plan.scored`
    embeddings: Tensor | None = None  # [Q, D]; needed for node classification
    rows: Mapping[str, Tensor] = {}  # [W, width] for each row field, in the order of `plan.writes`
    extra_loss: Tensor | float = 0.0  # summed over the pairs, not averaged


class LateRows(Mapping[str, Tensor]):
    """Rows that are made without gradient when first read, which may be in another thread."""

    def __init__(self, make: Callable[[], Mapping[str, Tensor]]) -> None:
        self._make = make

    def __getitem__(self, field: str) -> Tensor:
        return self._rows[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def _rows(self) -> Mapping[str, Tensor]:
        with torch.no_grad():
            return self._make()


class Model(nn.Module):
    """A model sees one plan and the rows that it names, and so nothing of the future."""

    row_widths: Mapping[str, int] = {}
    """The fields of a node's memory."""

    takes_padding: bool = False
    """Whether plans and rows may be padded with zeros, and steps replayed as CUDA graphs."""

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        self.options = options


class StreamModel(Model):
    """Reads events one at a time. Its fields are none, `current`, or `current` and `pending`."""

    def forward(self, plan: Plan[Tensor], rows: Mapping[str, Tensor]) -> Output:
        raise NotImplementedError


class SnapshotModel(Model):
    """Reads a snapshot at a time. Its fields are `current`, which scores need, and `inner`."""

    def forward(self, plan: SnapshotPlan[Tensor], rows: Mapping[str, Tensor]) -> Output:
        raise NotImplementedError
