"""The baseline that repeats the past."""

from collections.abc import Mapping

from torch import Tensor

from distgraph.models.base import Output, StreamModel
from distgraph.sampling.plan import Plan


class EdgeBank(StreamModel):
    """Scores 1 if the source has paid the destination before, else 0 (Poursafaei et al., 2022)."""

    def forward(self, plan: Plan[Tensor], rows: Mapping[str, Tensor]) -> Output:
        banked = plan.pairs.banked
        return Output(None if banked is None else banked.float())
