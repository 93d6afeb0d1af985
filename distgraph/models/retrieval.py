"""A head that scores a pair by a dot product, which keeps embeddings useful by themselves."""

from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.models.layers import link_loss
from distgraph.sampling.plan import Pairs


class Retrieval(nn.Module):
    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        self.weight = options.retrieval_weight
        self.query = nn.Linear(options.width, options.width) if self.weight else nn.Identity()

    def loss(self, ends: Tensor, pairs: Pairs[Tensor]) -> Tensor | float:
        """ends: [P, 2, D], the embeddings of each pair's nodes."""
        if not (self.training and self.weight):
            return 0.0
        src, dst = ends.unbind(1)
        logits = (self.query(src) * dst).sum(1) * src.shape[1] ** -0.5
        return self.weight * link_loss(logits, pairs)
