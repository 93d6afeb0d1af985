"""The baseline that repeats the past."""

from collections.abc import Mapping

import torch
from torch import Tensor

from distgraph.models.base import Output, StreamModel
from distgraph.sampling.plan import Plan


class EdgeBank(StreamModel):
    """Scores 1 if the source has paid the destination before, else 0 (Poursafaei et al., 2022)."""

    def forward(self, plan: Plan[Tensor], rows: Mapping[str, Tensor]) -> Output:
        pairs = plan.pairs
        return Output(
            torch.zeros_like(pairs.label) if pairs.banked is None else pairs.banked.float()
        )
