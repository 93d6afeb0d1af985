"""Turns states and neighbourhoods into embeddings (equation 12)."""

from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.models.attention import Attention, Sum
from distgraph.models.codes import TIME_CODES, EdgeCode, LogAge, NarrowedCode, ThresholdCode
from distgraph.models.layers import Lookup, Parts, gather
from distgraph.models.statistics_code import node_code
from distgraph.sampling.plan import Queries
from distgraph.sampling.scales import Scales


class Embedder(nn.Module):
    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        width, hops = options.width, options.neighbour_hops
        self.edge_code = EdgeCode(scales)
        self.of_node_features = nn.Linear(scales.node_width, width) if scales.node_width else None
        self.statistics_code = self.of_statistics = self.drift = None
        if options.statistics:
            self.statistics_code = node_code(scales)
            self.of_statistics = nn.Linear(self.statistics_code.width, width)
        if options.embedding == "projection":
            self.drift = nn.Sequential(LogAge(scales), nn.Linear(1, width))
        narrowed = None
        if hops:
            code = TIME_CODES[options.time_code](options.time_width, scales)
            wide = options.embedding == "attention" and options.time_width > NarrowedCode.WIDTH
            if wide and isinstance(code, ThresholdCode):
                narrowed = NarrowedCode(code, first_column=width)
            self.time_code = narrowed or code
        key_width = width + options.time_width + scales.edge_width
        nef_width = options.nef.width * options.nef.in_embedding
        self.layers = nn.ModuleList(
            GraphLayer(options, key_width + nef_width * (not hop), narrowed) for hop in range(hops)
        )

    def forward(
        self,
        queries: Queries[Tensor],
        current: Tensor,
        own: Lookup,
        node_features: Tensor,
        nef: Tensor | None,
    ) -> Tensor:
        """current [U, D]: stored states. own [Q, D]: the queries'. nef [Q, K, width]: first hop."""
        if self.of_node_features is not None:
            static = self.of_node_features(node_features)
            current, own = current + static, Lookup(own.values() + gather(static, queries.row))
        if self.statistics_code is not None and self.of_statistics is not None:
            assert queries.statistics is not None
            described = self.statistics_code.through(self.of_statistics, queries.statistics)
            own = Lookup(own.values() + described)
        if self.drift is not None:
            own = Lookup(own.values() * (1 + self.drift(queries.idle[:, None])))

        # From the farthest hop inwards: each layer's output is what the next one attends to.
        hops, embeddings = queries.neighbours, None
        for depth, hop in reversed(list(enumerate(hops))):
            keys = [
                Lookup(current, hop.row)
                if embeddings is None
                else Lookup(embeddings.unflatten(0, hop.row.shape)),
                self.time_code.lookup(hop.edges.age),
                *self.edge_code.parts(hop.edges),
            ]
            keys += [Lookup(nef)] if nef is not None and depth == 0 else []
            nodes = Lookup(current, hops[depth - 1].row.flatten()) if depth else own
            embeddings = self.layers[depth](nodes.shortest(), keys, hop.edges.real)
        return own.values() if embeddings is None else embeddings


class GraphLayer(nn.Module):
    """Pools a node's neighbours, and joins the result to the node's own vector."""

    def __init__(
        self, options: ModelOptions, key_width: int, narrowed: NarrowedCode | None
    ) -> None:
        super().__init__()
        width = options.width
        self.pool = (
            Attention(width, key_width, options.heads, narrowed)
            if options.embedding == "attention"
            else Sum(width, key_width)
        )
        self.skip = nn.Linear(width, width)
        self.merge = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, own: Lookup, keys: Parts, real: Tensor) -> Tensor:
        """own [n, D]; keys: the parts of [n, K, key_width]; real: bool [n, K]."""
        skipped = own.through(self.skip).values()
        return own.values() + self.merge(skipped + self.pool(own, keys, real))
