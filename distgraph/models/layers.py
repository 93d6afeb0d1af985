"""Small pieces that several modules share."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distgraph.sampling.plan import Pairs


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers between the given widths, with ReLU between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def gather(rows: Tensor, index: Tensor) -> Tensor:
    """`rows[index]`, several times faster on a CPU, in both directions."""
    flat = index.flatten()
    if rows.requires_grad and rows.is_cpu:
        flat = flat.long()  # torch adds the gradients up four times as fast with these
    taken = rows.index_select(0, flat)
    return taken if index.ndim == 1 else taken.unflatten(0, index.shape)  # adding to a view is slow


class Lookup(NamedTuple):
    """Rows of a table that are not yet copied out. Without `row`, it is the table as it is."""

    table: Tensor
    row: Tensor | None = None

    def values(self) -> Tensor:
        return self.table if self.row is None else gather(self.table, self.row)

    def take(self, index: Tensor) -> Tensor:
        return gather(self.table, index if self.row is None else gather(self.row, index))

    def through(self, layer: Callable[[Tensor], Tensor]) -> Lookup:
        """`layer` must treat each row by itself."""
        return Lookup(layer(self.table), self.row)

    def shortest(self) -> Lookup:
        """Return the same values in as few rows as is at hand, for work that is done row by row."""
        if self.row is None or len(self.table) < self.row.numel():
            return self
        return Lookup(self.values())


class OneHots(NamedTuple):
    """Several categories' one-hot codes side by side, not yet written out."""

    columns: Tensor  # int16 [..., C]: from 1, or 0 for none
    width: int

    def values(self) -> Tensor:
        zeros = self.columns.new_zeros(*self.columns.shape[:-1], 1 + self.width, dtype=torch.float)
        return zeros.scatter_(-1, self.columns.long(), 1)[..., 1:]


type Parts = Sequence[Lookup | OneHots]  # of a vector


def joined(parts: Parts) -> Tensor:
    return torch.cat([part.values() for part in parts], dim=-1)


def link_loss(logits: Tensor, pairs: Pairs[Tensor]) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, pairs.label, pairs.weight, reduction="sum")


def masked_mean(values: Tensor, real: Tensor) -> Tensor:
    """Average [..., n, D] over the n that are real [..., n]; zeros if none is."""
    if values.shape[-2] == 1:
        return values.squeeze(-2) * real
    weights = real / real.sum(-1, keepdim=True).clamp(min=1)
    return (weights.unsqueeze(-2) @ values).squeeze(-2)


class BatchNorm(nn.BatchNorm1d):
    """Falls back on the running statistics for a batch too small to have its own."""

    def forward(self, rows: Tensor) -> Tensor:
        own = self.training and len(rows) > 1
        return F.batch_norm(rows, self.running_mean, self.running_var, self.weight, self.bias, own)
