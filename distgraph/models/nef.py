"""The generator of neighbourhood edge features (equations 5 to 8 of the NEF-TGN paper)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.models.codes import EdgeCode, LogAge, walk_feature_widths
from distgraph.models.layers import gather
from distgraph.models.position_encoders import LstmEncoder, MeanEncoder
from distgraph.models.walk_kernels import MeanCode
from distgraph.sampling.plan import SlotWalks, Walks
from distgraph.sampling.scales import Scales


class NefGenerator(nn.Module):
    """Encodes each anonymous walk of a pair, and pools the codes into [P, width]."""

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        nef = options.nef
        whole = nef.encoder == "mlp"
        encoders = {"mlp": WholeWalkEncoder, "lstm": LstmEncoder, "mean": MeanEncoder}
        self.encoder = encoders[nef.encoder](options, scales)
        self.attention = (
            nn.MultiheadAttention(nef.width, 1, batch_first=True)
            if nef.pooling == "attention"
            else None
        )
        # The paper pools both sides together, which loses who pays whom.
        self.join_sides = nn.Linear(2 * nef.width, nef.width) if whole else None

    def forward(self, walks: Walks[Tensor]) -> Tensor:
        codes = self.encoder(walks)  # [P, 2, K, width], or with K already averaged to 1
        if self.attention is not None and len(codes):
            both = codes.flatten(1, 2)
            codes = self.attention(both, both, both, need_weights=False)[0].view_as(codes)
        sides = codes.squeeze(2) if codes.shape[2] == 1 else codes.sum(2) / codes.shape[2]
        return sides.mean(1) if self.join_sides is None else self.join_sides(sides.flatten(1))

    def of_slots(self, slots: SlotWalks[Tensor]) -> Tensor:
        """Return each slot's NEF, and zeros in padding."""
        return gather(F.pad(self(slots.walks), (0, 0, 1, 0)), slots.pair)


class WholeWalkEncoder(nn.Module):
    """One layer over a walk's positions side by side.

    A departure from equations 5 to 7. Walks are short and of one length, so this keeps their
    order, at a small share of the cost of an MLP for each position and an LSTM over them.
    """

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        nef = options.nef
        edge_width, node_width = walk_feature_widths(nef, scales)
        positions, self.averages = nef.hops + 1, nef.pooling == "mean"
        self.edge_code = EdgeCode(scales)
        self.log_age = LogAge(scales)
        self.of_counts = nn.Linear(2 * positions**2, nef.width, bias=False)
        self.of_hops = nn.Linear(nef.hops * (1 + edge_width) + positions * node_width, nef.width)

    def forward(self, walks: Walks[Tensor]) -> Tensor:
        edges = self.edge_code(walks.hops).flatten(2)
        hops = torch.cat([self.log_age(walks.hops.age), edges, walks.node_features.flatten(2)], -1)
        weight = torch.cat([self.of_hops.weight, self.of_counts.weight], dim=1)
        counts, bias = walks.counts.flatten(3), self.of_hops.bias
        if self.averages and MeanCode.takes(hops):
            layer = torch.cat([weight.T, bias[None]])
            return MeanCode.apply(layer, hops, counts, walks.ends).unsqueeze(2)
        # A first visit says more than a tenth, so counts saturate.
        inputs = torch.cat([gather(hops, walks.ends), counts.float().add_(1).reciprocal_()], dim=-1)
        return F.linear(inputs.flatten(0, 2), weight, bias).relu_().unflatten(0, counts.shape[:3])
