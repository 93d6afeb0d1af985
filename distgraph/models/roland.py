"""ROLAND (You, Du and Leskovec, 2022): a static GNN with node states at every layer."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.models.base import Output, SnapshotModel
from distgraph.models.codes import EdgeCode, ThresholdCode
from distgraph.models.convolutions import EdgeCodes, NamedConv, ResidualEdgeConv
from distgraph.models.layers import BatchNorm, gather
from distgraph.models.linear import Linear, linear
from distgraph.models.retrieval import Retrieval
from distgraph.models.snapshot_updaters import UPDATERS
from distgraph.models.statistics_code import node_code, pair_code
from distgraph.sampling.plan import Pairs
from distgraph.sampling.scales import Scales
from distgraph.sampling.snapshot_plan import Block, SnapshotPlan

_NORMS = {"layer": nn.LayerNorm, "batch": BatchNorm, "none": nn.Identity}


class Roland(SnapshotModel):
    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__(options, scales)
        roland, width = options.roland, options.width
        self.activation = nn.PReLU()  # one slope for the whole network, as in the reference
        self.edge_encoder = EdgeEncoder(options, scales)

        inputs = 1 + scales.node_width + (self.edge_encoder.width if roland.layer else 0)
        self.input_blocks = nn.Sequential()
        for _ in range(roland.input_blocks):
            self.input_blocks.extend([Linear(inputs, width, roland.biased), *self._finish(width)])
            inputs = width
        convolution = NamedConv if roland.layer else ResidualEdgeConv
        self.convolutions = nn.ModuleList(
            convolution(roland, width if depth else inputs, self.edge_encoder.width, width)
            for depth in range(options.layers)
        )
        self.finishes = nn.ModuleList(self._finish(width) for _ in range(options.layers))
        updaters = [UPDATERS[options.updater](options) for _ in range(options.layers)]
        self.updaters, self.state_width = nn.ModuleList(updaters), updaters[0].state_width
        self.row_widths = {"inner": options.layers * self.state_width - width, "current": width}

        self.readout = None if roland.updates_all else Readout(options, scales)
        hidden = roland.decoder_width or 2 * width
        self.decoder = Decoder(options, scales, hidden, self._finish(hidden, in_decoder=True))
        self.retrieval = Retrieval(options)
        if roland.updates_all:
            self.apply(_start_as_the_reference)

    def forward(self, plan: SnapshotPlan[Tensor], rows: Mapping[str, Tensor]) -> Output:
        new_rows = self.update(plan.block, rows["inner"], gather(rows["current"], plan.active))
        if not plan.scored:
            return Output(rows=new_rows)
        states = rows["current"].index_copy(0, plan.active, new_rows["current"])
        embeddings = F.normalize(states) if self.readout is None else self.readout(states, plan)
        extra_loss = self.retrieval.loss(embeddings, plan.pairs)
        return Output(self.decoder(embeddings, plan.pairs), embeddings, extra_loss=extra_loss)

    def update(self, block: Block[Tensor], inner: Tensor, current: Tensor) -> dict[str, Tensor]:
        """Pass one snapshot's messages, and return the new rows of the block's queries."""
        width, queries, layers = self.options.width, block.within[0], self.options.layers
        edges = self.edge_encoder(block)
        features = block.node_features[: block.within[layers]]
        if self.options.roland.layer:
            # A layer that averages its neighbours would learn nothing from a constant.
            features = torch.cat([features, edges.summed], dim=1)
        nodes = self.input_blocks(F.pad(features, (1, 0), value=1.0))
        states = []
        for depth, hop in enumerate(reversed(range(layers))):
            count, first = block.within[hop], depth * self.state_width
            old = gather(inner[:, first : first + self.state_width], block.row[:count])
            if not hop:
                old = torch.cat([old, current], dim=1)
            new = self.finishes[depth](self.convolutions[depth](nodes, edges, block, hop))
            state = self.updaters[depth](new, old, block.sent[:count])
            nodes = state[:, -width:]
            states.append(state[:queries])
        return {"inner": torch.cat(states, dim=1)[:, :-width], "current": nodes}

    def _finish(self, width: int, in_decoder: bool = False) -> nn.Sequential:
        norm = self.options.roland.norm
        # The decoder runs for a thousand pairs a node, and ranks no better with layer norm.
        norm = "none" if in_decoder and norm == "layer" else norm
        return nn.Sequential(_NORMS[norm](width), self.activation)


class EdgeEncoder(nn.Module):
    """The reference widens raw values, and norms them. The default adds a code of the age."""

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        self.edge_code, self.raw = EdgeCode(scales), options.roland.raw_edges
        if self.raw:
            self.width = options.time_width
            # One column for the time stands in place of two for the direction.
            widen = Linear(scales.edge_width - 1, self.width, bias=False)
            self.widen = nn.Sequential(widen, BatchNorm(self.width))
        else:
            self.width = scales.edge_width + options.time_width
            self.age_code = ThresholdCode(options.time_width, scales)

    def forward(self, block: Block[Tensor]) -> EdgeCodes:
        codes = self.edge_code(block.edges)
        if self.raw:
            codes = self.widen(codes)
        else:
            codes = torch.cat([codes, self.age_code(block.edges.age)], dim=1)
        summed = codes.new_zeros(block.within[-2], self.width)
        return EdgeCodes(codes, summed.index_add_(0, block.receiver, codes))


class Readout(nn.Module):
    """An idle node's state stands still, so its embedding is told how long it has been idle."""

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        width = options.width
        self.idle_code = ThresholdCode(options.time_width, scales)
        inputs = width + options.time_width + scales.node_width
        if options.statistics:
            self.statistics_code = node_code(scales, options.time_width)
            inputs += self.statistics_code.width
        self.join = nn.Sequential(Linear(inputs, width), nn.LayerNorm(width), nn.ReLU())

    def forward(self, states: Tensor, plan: SnapshotPlan[Tensor]) -> Tensor:
        parts = [states, self.idle_code(plan.idle), plan.node_features]
        if plan.statistics is None:
            return self.join(torch.cat(parts, dim=1))
        return self.join(self.statistics_code(plan.statistics, *parts))


class Decoder(nn.Module):
    """Two layers over [source, destination]. The first is applied to nodes, not to pairs."""

    def __init__(self, options: ModelOptions, scales: Scales, hidden: int, finish: nn.Module):
        super().__init__()
        self.of_ends = Linear(2 * options.width, hidden, options.roland.biased)
        if options.statistics and options.roland.pair_statistics:
            code = pair_code(scales, options.time_width)
            self.of_statistics = nn.Sequential(code, Linear(code.width, hidden, bias=False))
        self.finish, self.output = finish, Linear(hidden, 1)

    def forward(self, embeddings: Tensor, pairs: Pairs[Tensor]) -> Tensor:
        (src, dst), (of_src, of_dst) = pairs.ends.unbind(1), self.of_ends.weight.chunk(2, dim=1)
        hidden = gather(linear(embeddings, of_src, self.of_ends.bias), src)
        hidden += gather(linear(embeddings, of_dst), dst)
        if pairs.statistics is not None:
            hidden += self.of_statistics(pairs.statistics)
        return self.output(self.finish(hidden)).squeeze(1)


def _start_as_the_reference(module: nn.Module) -> None:
    if isinstance(module, nn.Linear):
        nn.init.xavier_uniform_(module.weight, nn.init.calculate_gain("relu"))
        if module.bias is not None:
            nn.init.zeros_(module.bias)
