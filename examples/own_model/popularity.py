"""A model of your own: it remembers how often each node was active, and weighs that."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.models.base import Output, StreamModel
from distgraph.sampling.plan import Plan
from distgraph.sampling.scales import Scales


class Popularity(StreamModel):
    def __init__(self, options: ModelOptions, scales: Scales, hidden: int) -> None:
        super().__init__(options, scales)
        self.row_widths = {"current": 1}  # one number a node
        self.decoder = nn.Sequential(nn.Linear(2, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, plan: Plan[Tensor], rows: Mapping[str, Tensor]) -> Output:
        activity = rows["current"][plan.queries.row]  # [Q, 1], as it was before this step
        embeddings = torch.log1p(activity)
        logits = self.decoder(embeddings[plan.pairs.ends].flatten(1)).squeeze(1)
        updated = activity[plan.writes.ends[:, 0]] + 1
        return Output(logits, embeddings, rows={"current": updated})
