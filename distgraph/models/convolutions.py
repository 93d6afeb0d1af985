"""The static message-passing layers that ROLAND makes dynamic.

Each takes the vectors of the nodes within `hop + 1` hops of a block's queries, and returns new ones
for the nodes within `hop`.
"""

import inspect
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distgraph.config.model import RolandOptions
from distgraph.errors import DistgraphError
from distgraph.extras import require
from distgraph.models.linear import Linear
from distgraph.models.named import named_class
from distgraph.sampling.snapshot_plan import Block
from distgraph.seeding import seeded


class EdgeCodes(NamedTuple):
    each: Tensor  # [e, width]
    summed: Tensor  # [n, width], at the node that receives them


class ResidualEdgeConv(nn.Module):
    """Sums a linear map of each sender and edge, and adds an affine skip (You et al., 2022).

    The map is linear, so it is applied after the sum: once for a node, and not for each edge.
    """

    def __init__(self, options: RolandOptions, inputs: int, edge_width: int, width: int) -> None:
        super().__init__()
        self.reads_receiver = options.reads_receiver
        self.message = Linear(inputs * (1 + self.reads_receiver) + edge_width, width, bias=False)
        self.skip = Linear(inputs, width, options.biased)

    def forward(self, nodes: Tensor, edges: EdgeCodes, block: Block[Tensor], hop: int) -> Tensor:
        count = block.within[hop]
        own, offsets = nodes[:count], block.offsets[: count + 1]
        senders = block.sender[: block.messages_within[hop]]
        sums = [F.embedding_bag(senders, nodes, offsets[:-1], mode="sum"), edges.summed[:count]]
        if self.reads_receiver:
            sums.append(own * offsets.diff()[:, None])
        return self.message(torch.cat(sums, dim=1)) + self.skip(own)


class NamedConv(nn.Module):
    """A layer with PyG's interface, and the same skip. It gets edge features if it takes them."""

    def __init__(self, options: RolandOptions, inputs: int, edge_width: int, width: int) -> None:
        super().__init__()
        layer = layer_class(options)
        self.takes_edges = "edge_dim" in inspect.signature(layer).parameters
        arguments = {"edge_dim": edge_width} if self.takes_edges else {}
        try:
            self.layer = layer(inputs, width, **arguments | options.layer_arguments)
        except (TypeError, ValueError, AssertionError) as error:
            raise DistgraphError(
                f"model.roland.layer: {options.layer}(inputs, width, **layer_arguments) "
                f"failed: {error}"
            ) from error
        self.skip = Linear(inputs, width, options.biased)

    def forward(self, nodes: Tensor, edges: EdgeCodes, block: Block[Tensor], hop: int) -> Tensor:
        own = self.skip(nodes[: block.within[hop]])
        if not len(own):
            return own
        # The next hop's messages are there only to give the senders their degrees.
        count = block.messages_within[hop + 1]
        edge_index = torch.stack([block.sender[:count], block.receiver[:count]])
        padded = F.pad(nodes, (0, 0, 0, block.within[hop + 2] - len(nodes)))
        features = {"edge_attr": edges.each[:count]} if self.takes_edges else {}
        # So that a run repeats even if the layer has dropout.
        with seeded(count * 31 + len(padded) + hop, padded.device):
            new = self.layer(padded, edge_index, **features)[: len(own)]
        if new.shape != own.shape:
            raise DistgraphError(
                f"model.roland.layer gave {new.shape[1]} columns, and model.width is "
                f"{own.shape[1]}. With heads, set model.roland.layer_arguments.concat=false."
            )
        return new + own


def layer_class(options: RolandOptions) -> type[nn.Module]:
    name = options.layer or ""
    if "." not in name:
        require("torch_geometric", by=f"model.roland.layer={name}")
    path = name if "." in name else f"torch_geometric.nn.{name}"
    return named_class("model.roland.layer", path, nn.Module)
