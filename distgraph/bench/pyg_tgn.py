"""The peer: PyTorch Geometric's TGN, assembled as its documentation and example intend."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import TemporalData
from torch_geometric.loader import TemporalDataLoader
from torch_geometric.nn import TGNMemory, TransformerConv
from torch_geometric.nn.models.tgn import IdentityMessage, LastAggregator, LastNeighborLoader

from distgraph.store.index import TemporalIndex

WIDTH, HEADS, NEIGHBOURS = 100, 2, 10


class PygTgn(nn.Module):
    def __init__(
        self, index: TemporalIndex, events: int, batch_size: int, device: torch.device
    ) -> None:
        """Prepare to train on the first `events`, held on the device, with one feature each."""
        super().__init__()
        src, dst = (torch.tensor(column[:events]) for column in (index.src, index.dst))
        time = torch.tensor(index.time[:events] - index.time[0])
        amounts = index.numbers[:events, :1] if index.numbers.shape[1] else np.zeros((events, 1))
        message = torch.tensor(np.nan_to_num(amounts), dtype=torch.float32)
        self.events = TemporalData(src=src, dst=dst, t=time, msg=message).to(device)
        self.batches = TemporalDataLoader(self.events, batch_size, neg_sampling_ratio=1.0)

        nodes = self.events.num_nodes
        self.neighbours = LastNeighborLoader(nodes, NEIGHBOURS, device=device)
        self.place = torch.empty(nodes, dtype=torch.long, device=device)
        self.memory = TGNMemory(
            nodes, 1, WIDTH, WIDTH, IdentityMessage(1, WIDTH, WIDTH), LastAggregator()
        )
        self.attention = TransformerConv(WIDTH, WIDTH // HEADS, HEADS, edge_dim=1 + WIDTH)
        self.of_src, self.of_dst = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.score = nn.Linear(WIDTH, 1)
        self.to(device)
        self.adam = torch.optim.Adam(self.parameters(), lr=1e-4, fused=True)

    def train_epoch(self) -> float:
        """Return the mean loss."""
        losses = []
        for batch in self.batches:
            self.adam.zero_grad()
            embeddings = self._embed(batch.n_id)
            src, dst, other = (
                embeddings[self.place[nodes]] for nodes in (batch.src, batch.dst, batch.neg_dst)
            )
            positive, negative = self._decode(src, dst), self._decode(src, other)
            loss = F.binary_cross_entropy_with_logits(positive, torch.ones_like(positive))
            loss += F.binary_cross_entropy_with_logits(negative, torch.zeros_like(negative))
            self.memory.update_state(batch.src, batch.dst, batch.t, batch.msg)
            self.neighbours.insert(batch.src, batch.dst)
            loss.backward()
            self.adam.step()
            self.memory.detach()
            losses.append(loss.detach())
        return float(torch.stack(losses).mean()) / 2

    def _embed(self, nodes: Tensor) -> Tensor:
        nodes, edge_index, event = self.neighbours(nodes)
        self.place[nodes] = torch.arange(len(nodes), device=nodes.device)
        states, updated = self.memory(nodes)
        age = (updated[edge_index[0]] - self.events.t[event]).to(states.dtype)
        edges = torch.cat([self.memory.time_enc(age), self.events.msg[event]], dim=1)
        return self.attention(states, edge_index, edges)

    def _decode(self, src: Tensor, dst: Tensor) -> Tensor:
        return self.score((self.of_src(src) + self.of_dst(dst)).relu())
