"""The interface between a model and the loops that train and evaluate it."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.sampling.plan import Plan
from distgraph.sampling.scales import Scales


class Output(NamedTuple):
    logits: Tensor | None = None  # [P]; needed when `plan.scored`
    embeddings: Tensor | None = None  # [Q, D]; needed for node classification
    rows: Mapping[str, Tensor] = {}  # [W, width] for each row field, in the order of `plan.writes`
    extra_loss: Tensor | float = 0.0  # summed over the pairs, not averaged


class StreamModel(nn.Module):
    """A model sees one plan and the rows that it names, and so nothing of the future."""

    row_widths: Mapping[str, int] = {}
    """The fields of a node's memory: none, `current`, or `current` and `pending`."""

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        self.options = options

    def forward(self, plan: Plan[Tensor], rows: Mapping[str, Tensor]) -> Output:
        raise NotImplementedError
