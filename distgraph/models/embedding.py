"""Turns states and neighbourhoods into embeddings (equation 12)."""

import torch
from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.models.codes import TIME_CODES, LogAge, edge_features, node_code
from distgraph.models.layers import gather
from distgraph.sampling.plan import Queries
from distgraph.sampling.scales import Scales


class Embedder(nn.Module):
    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        width, hops = options.width, options.neighbour_hops
        self.one_hot_width = scales.one_hot_width
        self.of_node_features = nn.Linear(scales.node_width, width) if scales.node_width else None
        self.statistics_code = self.of_statistics = self.drift = None
        if options.statistics:
            self.statistics_code = node_code(scales)
            self.of_statistics = nn.Linear(self.statistics_code.width, width)
        if options.embedding == "projection":
            self.drift = nn.Sequential(LogAge(scales), nn.Linear(1, width))
        if hops:
            self.time_code = TIME_CODES[options.time_code](options.time_width, scales)
        key_width = width + options.time_width + scales.edge_width
        self.layers = nn.ModuleList(
            GraphLayer(
                options, key_width + options.nef.width * (options.nef.in_embedding and not hop)
            )
            for hop in range(hops)
        )

    def forward(
        self,
        queries: Queries[Tensor],
        current: Tensor,
        own: Tensor,
        node_features: Tensor,
        nef: Tensor | None,
    ) -> Tensor:
        """current [U, D]: stored states. own [Q, D]: the queries'. nef [Q, K, width]: first hop."""
        if self.of_node_features is not None:
            static = self.of_node_features(node_features)
            current, own = current + static, own + gather(static, queries.row)
        if self.statistics_code is not None and self.of_statistics is not None:
            own = own + self.of_statistics(self.statistics_code(queries.statistics))
        if self.drift is not None:
            own = own * (1 + self.drift(queries.idle[:, None]))

        # From the farthest hop inwards: each layer's output is what the next one attends to.
        nodes = [own, *(gather(current, hop.row.flatten()) for hop in queries.neighbours)]
        embeddings = nodes[-1]
        for depth, hop in reversed(list(enumerate(queries.neighbours))):
            keys = [
                embeddings.unflatten(0, hop.row.shape),
                self.time_code(hop.edges.age),
                edge_features(hop.edges, self.one_hot_width),
            ]
            keys += [nef] if nef is not None and depth == 0 else []
            embeddings = self.layers[depth](nodes[depth], keys, hop.edges.real)
        return embeddings


class GraphLayer(nn.Module):
    """Pools a node's neighbours, and joins the result to the node's own vector."""

    def __init__(self, options: ModelOptions, key_width: int) -> None:
        super().__init__()
        width = options.width
        self.pool = (
            Attention(width, key_width, options.heads)
            if options.embedding == "attention"
            else Sum(width, key_width)
        )
        self.skip = nn.Linear(width, width)
        self.merge = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, own: Tensor, keys: list[Tensor], real: Tensor) -> Tensor:
        """own [n, D]; keys: the parts of [n, K, key_width]; real: bool [n, K]."""
        return own + self.merge(self.skip(own) + self.pool(own, keys, real))


class Attention(nn.Module):
    """Multi-head attention that projects nothing for each neighbour.

    The key projection is folded into the query, and values are projected after the weighted sum.
    The result is the same, for a K-th of the multiplications.
    """

    def __init__(self, width: int, key_width: int, heads: int) -> None:
        super().__init__()
        self.heads, head_width = heads, width // heads
        self.query = nn.Linear(width, width)
        bound = key_width**-0.5
        self.key = nn.Parameter(torch.empty(heads, head_width, key_width).uniform_(-bound, bound))
        self.value = nn.Parameter(torch.empty(heads, key_width, head_width).uniform_(-bound, bound))
        self.scale = head_width**-0.5

    def forward(self, own: Tensor, keys: list[Tensor], real: Tensor) -> Tensor:
        joined = torch.cat(keys, dim=-1)
        query = self.query(own).unflatten(1, (self.heads, -1)).transpose(0, 1) * self.scale
        scores = (query @ self.key).transpose(0, 1) @ joined.mT  # [n, heads, K]
        # Softmax is many times faster along a leading dimension than along a short last one.
        padding = ~real.T[:, :, None]
        scores = scores.permute(2, 0, 1).masked_fill(padding, torch.finfo(scores.dtype).min)
        weights = scores.softmax(0).masked_fill(padding, 0).permute(1, 2, 0).contiguous()
        pooled = (weights @ joined).transpose(0, 1) @ self.value  # [heads, n, head_width]
        return pooled.transpose(0, 1).flatten(1)


class Sum(nn.Module):
    """TGN's temporal graph sum."""

    def __init__(self, width: int, key_width: int) -> None:
        super().__init__()
        self.value = nn.Linear(key_width, width, bias=False)

    def forward(self, own: Tensor, keys: list[Tensor], real: Tensor) -> Tensor:
        joined = torch.cat(keys, dim=-1)
        return self.value((real[:, None].to(joined.dtype) @ joined).squeeze(1)).relu()
