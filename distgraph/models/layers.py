"""Small pieces that several modules share."""

from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers between the given widths, with ReLU between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def gather(rows: Tensor, index: Tensor) -> Tensor:
    """`rows[index]`, several times faster on a CPU, in both directions."""
    return rows.index_select(0, index.flatten()).unflatten(0, index.shape)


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
