"""The generator of neighbourhood edge features (equations 5 to 8 of the NEF-TGN paper)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distgraph.config.model import ModelOptions, NefOptions
from distgraph.models.codes import TIME_CODES, LogAge, edge_features
from distgraph.models.layers import gather, masked_mean, mlp
from distgraph.sampling.plan import SlotWalks, Walks
from distgraph.sampling.scales import Scales

_WALKS_IN_CACHE = 512  # on a CPU, the LSTM is twice as fast over so many at a time


class NefGenerator(nn.Module):
    """Encodes each anonymous walk of a pair, and pools the codes into [P, width]."""

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        nef = options.nef
        whole = nef.encoder == "mlp"
        self.encoder = WholeWalkEncoder(nef, scales) if whole else PositionEncoder(options, scales)
        self.attention = (
            nn.MultiheadAttention(nef.width, 1, batch_first=True)
            if nef.pooling == "attention"
            else None
        )
        # The paper pools both sides together, which loses who pays whom.
        self.join_sides = nn.Linear(2 * nef.width, nef.width) if whole else None

    def forward(self, walks: Walks[Tensor]) -> Tensor:
        codes = self.encoder(walks)  # [P, 2, K, width]
        if self.attention is not None and len(codes):
            both = codes.flatten(1, 2)
            codes = self.attention(both, both, both, need_weights=False)[0].view_as(codes)
        sides = codes.sum(2) / codes.shape[2]
        return sides.mean(1) if self.join_sides is None else self.join_sides(sides.flatten(1))

    def of_slots(self, slots: SlotWalks[Tensor]) -> Tensor:
        """Return each slot's NEF, and zeros in padding."""
        return gather(F.pad(self(slots.walks), (0, 0, 1, 0)), slots.pair)


class WholeWalkEncoder(nn.Module):
    """One layer over a walk's positions side by side.

    A departure from equations 5 to 7. Walks are short and of one length, so this keeps their
    order, at a small share of the cost of an MLP for each position and an LSTM over them.
    """

    def __init__(self, nef: NefOptions, scales: Scales) -> None:
        super().__init__()
        edge_width, node_width = _feature_widths(nef, scales)
        positions = nef.hops + 1
        self.one_hot_width = scales.one_hot_width
        self.log_age = LogAge(scales)
        self.of_counts = nn.Linear(2 * positions**2, nef.width, bias=False)
        self.of_hops = nn.Linear(nef.hops * (1 + edge_width) + positions * node_width, nef.width)

    def forward(self, walks: Walks[Tensor]) -> Tensor:
        edges = edge_features(walks.hops, self.one_hot_width).flatten(2)
        hops = torch.cat([self.log_age(walks.hops.age), edges, walks.node_features.flatten(2)], -1)
        # A first visit says more than a tenth, so counts saturate.
        counts = walks.counts.flatten(3).float().add_(1).reciprocal_()
        inputs = torch.cat([gather(hops, walks.ends), counts], dim=-1).flatten(0, 2)
        weight = torch.cat([self.of_hops.weight, self.of_counts.weight], dim=1)
        return F.linear(inputs, weight, self.of_hops.bias).relu_().unflatten(0, counts.shape[:3])


class PositionEncoder(nn.Module):
    """The paper's: a code for each position (equations 5 and 6), then a Bi-LSTM or a mean (7)."""

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        nef = options.nef
        self.one_hot_width, self.width = scales.one_hot_width, nef.width
        self.of_counts = mlp(nef.hops + 1, nef.width, nef.width)
        self.time_code = TIME_CODES[options.time_code](options.time_width, scales)
        inputs = nef.width + options.time_width + sum(_feature_widths(nef, scales))
        self.over_positions = (
            nn.LSTM(inputs, nef.width // 2, batch_first=True, bidirectional=True)
            if nef.encoder == "lstm"
            else nn.Linear(inputs, nef.width)
        )

    def forward(self, walks: Walks[Tensor]) -> Tensor:
        # The root stands at position 0, and no edge leads to it.
        real = gather(F.pad(walks.hops.real, (1, 0), value=True), walks.ends)  # [P, 2, K, L]
        attributes = [
            self.time_code(F.pad(walks.hops.age, (1, 0))),
            F.pad(edge_features(walks.hops, self.one_hot_width), (0, 0, 1, 0)),
            walks.node_features,
        ]
        positions = torch.cat(
            [self._anonymous_codes(walks.counts), gather(torch.cat(attributes, -1), walks.ends)], -1
        )
        if isinstance(self.over_positions, nn.Linear):
            return self.over_positions(masked_mean(positions, real))
        codes = self._read_both_ways(positions.flatten(0, 2), real.sum(-1).flatten())
        return codes.unflatten(0, real.shape[:3])

    def _anonymous_codes(self, counts: Tensor) -> Tensor:
        """Equation 5. Few count vectors are distinct, so the MLP sees each of those once."""
        walks, positions = counts.shape[2:4]
        digits = (walks + 1) ** torch.arange(positions, device=counts.device)
        numbers, place = (counts * digits).sum(-1).unique(return_inverse=True)
        codes = self.of_counts(numbers[:, None] // digits % (walks + 1) / walks)
        summed = F.embedding_bag(place.view(-1, 2), codes, mode="sum")
        return summed.unflatten(0, place.shape[:-1])

    def _read_both_ways(self, positions: Tensor, lengths: Tensor) -> Tensor:
        """Run walks of each length together, so that the LSTM never reads padding."""
        codes = positions.new_zeros(len(positions), self.width)
        for length in lengths.unique().tolist():
            chosen = (lengths == length).nonzero()[:, 0]
            walks = gather(positions[:, :length], chosen)
            parts = walks.split(_WALKS_IN_CACHE) if walks.is_cpu else [walks]
            last = torch.cat([self.over_positions(part)[1][0] for part in parts], dim=1)
            codes.index_copy_(0, chosen, torch.cat([last[0], last[1]], dim=1))
        return codes


def _feature_widths(nef: NefOptions, scales: Scales) -> tuple[int, int]:
    """Of a hop's edge and of its node. Without features, an edge keeps its direction."""
    return (scales.edge_width, scales.node_width) if nef.features else (2, 0)
