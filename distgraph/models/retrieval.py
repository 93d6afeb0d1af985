"""A head that scores a pair by a dot product, which keeps embeddings useful by themselves."""

from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.models.layers import Lookup, gather, link_loss
from distgraph.sampling.plan import Pairs


class Retrieval(nn.Module):
    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        self.weight = options.retrieval_weight
        self.query = nn.Linear(options.width, options.width) if self.weight else nn.Identity()

    def loss(self, embeddings: Tensor, pairs: Pairs[Tensor]) -> Tensor | float:
        if not (self.training and self.weight):
            return 0.0
        src, dst = pairs.ends.unbind(1)
        queries = Lookup(embeddings, src).shortest().through(self.query).values()
        logits = (queries * gather(embeddings, dst)).sum(1) * embeddings.shape[1] ** -0.5
        return self.weight * link_loss(logits, pairs)
