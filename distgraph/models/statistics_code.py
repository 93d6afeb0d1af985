"""Turns the counts and ages of nodes or pairs into vectors."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distgraph.models.codes import ThresholdCode
from distgraph.sampling.overlap import CIRCLE_SIZES, OVERLAP_AGES, OVERLAP_COUNTS
from distgraph.sampling.plan import Statistics
from distgraph.sampling.scales import Scales
from distgraph.sampling.statistics import NODE_AGES, NODE_COUNTS, PAIR_AGES, PAIR_COUNTS

_ROWS_WORTH_FOLDING = 3 * ThresholdCode.LEVELS // 2


class StatisticsCode(nn.Module):
    def __init__(self, counts: int, ages: int, age_width: int, scales: Scales) -> None:
        super().__init__()
        self.width = counts + ages * age_width
        self.age_code = ThresholdCode(age_width, scales)

    def forward(self, statistics: Statistics[Tensor], *before: Tensor) -> Tensor:
        """The columns of `before` come first."""
        ages = self.age_code(statistics.ages).flatten(1)
        return torch.cat([*before, statistics.counts / 2, ages], dim=1)

    def through(self, layers: nn.Module, statistics: Statistics[Tensor], *before: Tensor) -> Tensor:
        """Return `layers` of the codes. With many rows, a CPU never copies the ages' codes out."""
        first, *others = layers if isinstance(layers, nn.Sequential) else [layers]
        many = statistics.ages.is_cpu and len(statistics.ages) >= _ROWS_WORTH_FOLDING
        if not many or type(first) is not nn.Linear:
            return layers(self(statistics, *before))
        columns = torch.cat([*before, statistics.counts / 2], dim=1)
        of_columns, of_ages = first.weight.tensor_split([columns.shape[1]], dim=1)
        hidden = F.linear(columns, of_columns, first.bias)
        return nn.Sequential(*others)(hidden.add_(self._product(statistics.ages, of_ages)))

    def _product(self, ages: Tensor, weight: Tensor) -> Tensor:
        """An age's code is a row of a short table, so the table is multiplied instead."""
        table, rows = self.age_code.lookup(ages)
        assert rows is not None
        tables = table @ weight.T.unflatten(0, (ages.shape[1], -1))  # one for each column of ages
        return _SumOfRows.apply(tables.flatten(0, 1), rows + len(table) * torch.arange(len(tables)))


class _SumOfRows(torch.autograd.Function):
    """`embedding_bag`, whose own backward pass takes three times as long."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> Tensor:
        context.shape, context.rows = table.shape, rows
        return F.embedding_bag(rows, table, mode="sum")

    @staticmethod
    def backward(context: Any, pull: Tensor) -> tuple[Tensor, None]:
        gradient, pull = torch.zeros(context.shape), pull.float()  # bfloat16 would stop adding up
        for rows in context.rows.T.contiguous():
            gradient.index_add_(0, rows, pull)
        return gradient, None


def node_code(scales: Scales, age_width: int = 32) -> StatisticsCode:
    return StatisticsCode(NODE_COUNTS + CIRCLE_SIZES, NODE_AGES, age_width, scales)


def pair_code(scales: Scales, age_width: int = 32) -> StatisticsCode:
    return StatisticsCode(PAIR_COUNTS + OVERLAP_COUNTS, PAIR_AGES + OVERLAP_AGES, age_width, scales)
