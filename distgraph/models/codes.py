"""Turns ages and edges into vectors."""

import math

import torch
from torch import Tensor, nn

from distgraph.config.model import NefOptions
from distgraph.models.layers import Lookup, OneHots, Parts, joined
from distgraph.sampling.plan import Edges
from distgraph.sampling.scales import Scales


class LogAge(nn.Module):
    """Places an age on (0, 1], by its logarithm, between the data's own shortest and longest.

    So no time unit or scale is built in. An age of 0, which means none, stays 0.
    """

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self._per_second = 1 / scales.shortest_age
        # Ages go on growing after the training period.
        self._per_log = 1 / math.log1p(4 * scales.longest_age / scales.shortest_age)

    def forward(self, age: Tensor) -> Tensor:
        return (age * self._per_second).add_(1).log_().mul_(self._per_log).clamp_(max=1)


class ThresholdCode(nn.Module):
    """Fixed soft thresholds on log age, read from a table. "No age" is coded as older than any."""

    LEVELS = 1024
    table: Tensor

    def __init__(self, width: int, scales: Scales) -> None:
        super().__init__()
        self.log_age = LogAge(scales)
        levels = torch.linspace(0, 1, self.LEVELS + 1)
        thresholds = torch.linspace(0, 1, width)
        table = torch.sigmoid((thresholds - levels[:, None]) * min(width, 32))
        table[0] = 0
        self.register_buffer("table", table, persistent=False)

    def forward(self, age: Tensor) -> Tensor:
        return self.lookup(age).values()

    def lookup(self, age: Tensor) -> Lookup:
        return Lookup(self.table, self.log_age(age).mul_(self.LEVELS).ceil_().int())


class NarrowedCode(nn.Module):
    """A wide `ThresholdCode` in fewer columns, for weights that are multiplied with it often.

    Neighbouring thresholds are so alike that 48 mixtures of them give each to within 5e-6.
    """

    WIDTH = 48
    table: Tensor
    mixtures: Tensor

    def __init__(self, code: ThresholdCode, first_column: int) -> None:
        """The code's columns lie among the weights' others, from `first_column` on."""
        super().__init__()
        self._code, self._widths = code, [first_column, code.table.shape[1]]
        table = code.table.double()
        mixtures = torch.linalg.eigh(table.T @ table).eigenvectors[:, -self.WIDTH :]
        self.register_buffer("table", (table @ mixtures).float(), persistent=False)
        self.register_buffer("mixtures", mixtures.float().contiguous(), persistent=False)

    def narrow(self, weights: Tensor) -> Tensor:
        """Return the weights that do to the narrowed columns what these do to the code's."""
        others = weights.shape[-1] - sum(self._widths)
        before, of_code, after = weights.split([*self._widths, others], dim=-1)
        return torch.cat([before, of_code @ self.mixtures, after], dim=-1)

    def lookup(self, age: Tensor) -> Lookup:
        return Lookup(self.table, self._code.lookup(age).row)


class FourierCode(nn.Module):
    """cos(w * age + b), trainable, with w from 1 to 1e-9 per second at first (Xu et al., 2020)."""

    def __init__(self, width: int, scales: Scales) -> None:
        super().__init__()
        # Trained as logarithms: one step of Adam on w itself would wipe out the low frequencies.
        self.log_frequency = nn.Parameter(torch.linspace(0, math.log(1e-9), width))
        self.phase = nn.Parameter(torch.zeros(width))

    def forward(self, age: Tensor) -> Tensor:
        return torch.addcmul(self.phase, age.unsqueeze(-1), self.log_frequency.exp()).cos()

    def lookup(self, age: Tensor) -> Lookup:
        return Lookup(self(age))


type TimeCode = ThresholdCode | FourierCode
TIME_CODES: dict[str, type[TimeCode]] = {"thresholds": ThresholdCode, "fourier": FourierCode}


class EdgeCode(nn.Module):
    """Direction, scaled numbers and one-hot categories, side by side."""

    def __init__(self, scales: Scales) -> None:
        super().__init__()
        self._one_hot_width = scales.one_hot_width

    def forward(self, edges: Edges[Tensor]) -> Tensor:
        parts = self.parts(edges)
        return joined(parts) if len(parts) > 1 else edges.values

    def parts(self, edges: Edges[Tensor]) -> Parts:
        """Return the same, without writing out the one-hot columns."""
        if self._one_hot_width and edges.categories.shape[-1]:  # bare edges have none
            return [Lookup(edges.values), OneHots(edges.categories, self._one_hot_width)]
        return [Lookup(edges.values)]


def walk_feature_widths(nef: NefOptions, scales: Scales) -> tuple[int, int]:
    """Of a hop's edge and of its node. Without features, an edge keeps its direction."""
    return (scales.edge_width, scales.node_width) if nef.features else (2, 0)
