"""The NEF-TGN paper's walk encoders, which code each position (equations 5 to 7)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.models.codes import TIME_CODES, EdgeCode, walk_feature_widths
from distgraph.models.layers import gather, mlp
from distgraph.sampling.plan import Edges, Walks
from distgraph.sampling.scales import Scales

_WALKS_IN_CACHE = 512  # on a CPU, the LSTM is twice as fast over so many at a time


class PositionEncoder(nn.Module):
    """The paper's code for each position (equations 5 and 6), in two parts."""

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        nef = options.nef
        self.edge_code, self.width = EdgeCode(scales), nef.width
        self.of_counts = mlp(nef.hops + 1, nef.width, nef.width)
        self.time_code = TIME_CODES[options.time_code](options.time_width, scales)
        self.inputs = nef.width + options.time_width + sum(walk_feature_widths(nef, scales))

    def attributes(self, hops: Edges[Tensor], node_features: Tensor) -> list[Tensor]:
        """The root stands at position 0, and no edge leads to it."""
        edges = F.pad(self.edge_code(hops), (0, 0, 1, 0))
        return [self.time_code(F.pad(hops.age, (1, 0))), edges, node_features]

    def anonymous_codes(self, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Equation 5: return the few distinct codes, and the two that each position adds up."""
        walks, positions = counts.shape[2:4]
        digits = (walks + 1) ** torch.arange(positions, device=counts.device)
        numbers, place = (counts * digits).sum(-1).unique(return_inverse=True)
        return self.of_counts(numbers[:, None] // digits % (walks + 1) / walks), place


class MeanEncoder(PositionEncoder):
    """A linear layer over the mean of a walk's positions.

    If walks are then averaged too, that mean is taken first, and a side gets one code, not K.
    """

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__(options, scales)
        self.over_positions = nn.Linear(self.inputs, self.width)
        self.groups = 1 if options.nef.pooling == "mean" else options.nef.walks

    def forward(self, walks: Walks[Tensor]) -> Tensor:
        def grouped(values: Tensor) -> Tensor:  # [roots, K, n, ...] to [roots, groups, more, ...]
            return values.unflatten(1, (self.groups, -1)).flatten(2, 3)

        real = F.pad(walks.hops.real, (1, 0), value=True)
        share = real / (real.sum(-1, keepdim=True) * real.shape[1] / self.groups)

        codes, place = self.anonymous_codes(walks.counts)
        bags = place.reshape(len(place) * 2 * self.groups, 2 * grouped(share).shape[2])
        weights = gather(share, walks.ends)[..., None].expand_as(place).reshape_as(bags)
        anonymous = F.embedding_bag(bags, codes, mode="sum", per_sample_weights=weights)

        # A group's walks have one root, which is coded once.
        of_root, of_hops = grouped(share[..., :1]).sum(2, keepdim=True), grouped(share[..., 1:])
        nodes = walks.node_features
        nodes = torch.cat([nodes[:, : self.groups, :1], grouped(nodes[:, :, 1:])], dim=2)
        parts = self.attributes(Edges(*map(grouped, walks.hops)), nodes)
        shares = torch.cat([of_root, of_hops], dim=2).unsqueeze(2)
        means = gather(torch.cat([shares @ part for part in parts], -1).squeeze(2), walks.ends)
        anonymous = anonymous.view(*means.shape[:3], self.width)
        return self.over_positions(torch.cat([anonymous, means], dim=-1))


class LstmEncoder(PositionEncoder):
    """A Bi-LSTM over a walk's positions (equation 7)."""

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__(options, scales)
        half = self.width // 2
        self.over_positions = nn.LSTM(self.inputs, half, batch_first=True, bidirectional=True)

    def forward(self, walks: Walks[Tensor]) -> Tensor:
        codes, place = self.anonymous_codes(walks.counts)
        anonymous = F.embedding_bag(place.view(-1, 2), codes, mode="sum")
        attributes = torch.cat(self.attributes(walks.hops, walks.node_features), dim=-1)
        positions = torch.cat(
            [anonymous.unflatten(0, place.shape[:-1]), gather(attributes, walks.ends)], dim=-1
        )
        lengths = 1 + gather(walks.hops.real.sum(-1), walks.ends)  # [P, 2, K]
        codes = self._read_both_ways(positions.flatten(0, 2), lengths.flatten())
        return codes.unflatten(0, lengths.shape)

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
