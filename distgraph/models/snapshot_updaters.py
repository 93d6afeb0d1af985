"""The ways in which ROLAND merges a layer's output with that layer's previous state.

A state is [n, state_width]. Its last `width` columns are what the next layer reads.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.models.layers import mlp
from distgraph.models.linear import Linear


class StateUpdater(nn.Module):
    state_width: int

    def forward(self, new: Tensor, old: Tensor, sent: Tensor) -> Tensor:
        """new [n, D]; old [n, state_width]; sent [n]: each node's messages in this snapshot."""
        raise NotImplementedError


class MovingAverage(StateUpdater):
    """Weighs old and new by the edges sent before and now. The state starts with that count."""

    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        self.state_width = 1 + options.width

    def forward(self, new: Tensor, old: Tensor, sent: Tensor) -> Tensor:
        before, total = old[:, :1], old[:, :1] + sent[:, None]
        return torch.cat([total, new.lerp(old[:, 1:], before / (total + 1e-6))], dim=1)


class ExponentialAverage(StateUpdater):
    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        self.state_width, self.new_share = options.width, options.roland.ema_share

    def forward(self, new: Tensor, old: Tensor, sent: Tensor) -> Tensor:
        return old.lerp(new, self.new_share)


class Mlp(StateUpdater):
    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        self.state_width = width = options.width
        self.mlp = mlp(2 * width, *[width] * options.roland.mlp_layers)

    def forward(self, new: Tensor, old: Tensor, sent: Tensor) -> Tensor:
        return self.mlp(torch.cat([old, new], dim=1))


class Gru(StateUpdater):
    """Cho's original, as in the reference: torch's cell resets after its linear map instead."""

    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        self.state_width = width = options.width
        self.gates, self.candidate = Linear(2 * width, 2 * width), Linear(2 * width, width)

    def forward(self, new: Tensor, old: Tensor, sent: Tensor) -> Tensor:
        keep, reset = self.gates(torch.cat([new, old], dim=1)).sigmoid().chunk(2, dim=1)
        return self.candidate(torch.cat([new, reset * old], dim=1)).tanh().lerp(old, keep)


class Lstm(StateUpdater):
    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        self.state_width, self.cell = 2 * options.width, nn.LSTMCell(options.width, options.width)

    def forward(self, new: Tensor, old: Tensor, sent: Tensor) -> Tensor:
        cell, hidden = old.chunk(2, dim=1)
        return torch.cat(self.cell(new, (hidden, cell))[::-1], dim=1)


class Attention(StateUpdater):
    """Attends from a node's new vector to its latest ones, with a residual and layer norm.

    The state keeps those vectors, oldest first, each behind a 1 that tells it from an empty slot.
    It holds nothing later than its own snapshot, so attention is causal without a triangular mask.
    """

    def __init__(self, options: ModelOptions) -> None:
        super().__init__()
        width, self.window = options.width, options.roland.attention_window
        self.width, self.heads = width, options.heads
        self.state_width = (self.window - 1) * (1 + width) + width
        self.query, self.key_value = Linear(width, width), Linear(width, 2 * width)
        self.output, self.norm = Linear(width, width), nn.LayerNorm(width)

    def forward(self, new: Tensor, old: Tensor, sent: Tensor) -> Tensor:
        slots = torch.cat([old[:, : -self.width], F.pad(new, (1, 0), value=1.0)], dim=1)
        slots = slots.unflatten(1, (self.window, 1 + self.width))
        by_head = (self.heads, self.width // self.heads)
        key, value = self.key_value(slots[..., 1:]).unflatten(2, (2, *by_head)).unbind(2)
        scores = (self.query(new).unflatten(1, (1, *by_head)) * key).sum(3) * by_head[1] ** -0.5
        weights = scores.masked_fill(slots[..., :1] == 0, -torch.inf).softmax(1)
        attended = self.output((weights[..., None] * value).sum(1).flatten(1))
        return torch.cat([slots[:, 1:].flatten(1), self.norm(new + attended)], dim=1)


UPDATERS = {
    "moving_average": MovingAverage,
    "ema": ExponentialAverage,
    "mlp": Mlp,
    "gru": Gru,
    "lstm": Lstm,
    "attention": Attention,
}
