"""Messages, their aggregation and the memory update (equations 9 to 11)."""

import torch
from torch import Tensor, nn

from distgraph.config.model import ModelOptions
from distgraph.models.codes import TIME_CODES, EdgeCode
from distgraph.models.layers import masked_mean, mlp
from distgraph.sampling.plan import Messages
from distgraph.sampling.scales import Scales

_CELLS = {"gru": nn.GRUCell, "lstm": nn.LSTMCell, "rnn": nn.RNNCell}


class Updater(nn.Module):
    """Takes a `pending` row and its events to a `current` row.

    A `current` row is the state, and for an LSTM its cell. A `pending` row is the `current` one
    before the message, then what the message took from the model: the peer, and a reused NEF.
    """

    start: Tensor

    def __init__(self, options: ModelOptions, scales: Scales) -> None:
        super().__init__()
        width, nef = options.width, options.nef
        self.width, self.edge_code = width, EdgeCode(scales)
        self.current_width = 2 * width if options.updater == "lstm" else width
        self.pending_width = self.current_width + width + nef.width * nef.reused_in_messages

        inputs = 2 * width + options.time_width + scales.edge_width + nef.width * nef.in_messages
        self.time_code = TIME_CODES[options.time_code](options.time_width, scales)
        self.message = mlp(inputs, width, width) if options.message == "mlp" else nn.Identity()
        self.cell = _CELLS[options.updater](width if options.message == "mlp" else inputs, width)

        # Rows are stored less this vector, so that an empty table is all zeros.
        self.register_buffer("start", torch.zeros(self.current_width))
        self.random_start = options.random_start
        if options.random_start:
            self.start.uniform_(-0.1, 0.1)

    def states(self, current: Tensor) -> Tensor:
        states = current if self.current_width == self.width else current[:, : self.width]
        return states + self.start[: self.width] if self.random_start else states

    def forward(self, pending: Tensor, messages: Messages[Tensor], nef: Tensor | None) -> Tensor:
        """`nef` is [n, m, width], if it is sampled for each event and not kept in the row."""
        previous, kept = pending[:, : self.current_width], pending[:, self.current_width :]
        previous = previous + self.start if self.random_start else previous
        state = previous[:, : self.width]

        edges = messages.edges
        of_events = [self.time_code(edges.age), self.edge_code(edges)]
        of_events += [] if nef is None else [nef]
        aggregated = masked_mean(torch.cat(of_events, dim=-1), edges.real)
        message = self.message(torch.cat([state, kept, aggregated], dim=1))

        if isinstance(self.cell, nn.LSTMCell):
            updated = torch.cat(self.cell(message, previous.chunk(2, dim=1)), dim=1)
        else:
            updated = self.cell(message, state)
        return updated - self.start if self.random_start else updated
