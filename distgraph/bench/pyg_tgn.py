"""The peer: PyTorch Geometric's TGN, assembled as its documentation and example intend."""

import time
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import psutil
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from distgraph.evaluation.metrics import of_scores
from distgraph.progress import Progress

# PyG calls torch.jit.script on import, which warns of what a user cannot change.
with warnings.catch_warnings(action="ignore", category=FutureWarning):
    from torch_geometric.data import TemporalData
    from torch_geometric.loader import TemporalDataLoader
    from torch_geometric.nn import TGNMemory, TransformerConv
    from torch_geometric.nn.models.tgn import IdentityMessage, LastAggregator, LastNeighborLoader

if TYPE_CHECKING:  # the peer's start is timed, and it has no use for Numba
    from distgraph.store.index import TemporalIndex

WIDTH, HEADS, NEIGHBOURS = 100, 2, 10


class Events(NamedTuple):
    src: np.ndarray
    dst: np.ndarray
    t: np.ndarray
    msg: np.ndarray  # one feature

    @classmethod
    def of(cls, index: TemporalIndex, count: int) -> Self:
        amounts = index.numbers[:count, :1] if index.numbers.shape[1] else np.zeros((count, 1))
        times, features = index.time[:count] - index.time[0], np.nan_to_num(amounts)
        src, dst = (renumbered(index)[ends[:count]] for ends in (index.src, index.dst))
        return cls(src, dst, times, features.astype(np.float32))


def renumbered(index: TemporalIndex) -> np.ndarray:
    """Give destinations the first numbers, since PyG draws negatives from their range."""
    others = np.setdiff1d(np.arange(index.node_count), index.destinations)
    return np.argsort(np.concatenate([index.destinations, others]))


class PygTgn(nn.Module):
    def __init__(self, events: Events, trained: int, batch_size: int, device: torch.device) -> None:
        """Prepare to train on the first `trained` events, held on the device."""
        super().__init__()
        columns = {name: torch.tensor(column) for name, column in events._asdict().items()}
        self.events = TemporalData(**columns).to(device)
        self.batches = TemporalDataLoader(self.events[:trained], batch_size, neg_sampling_ratio=1.0)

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
        self.forget()  # `to` leaves the memory's stores of messages on the CPU
        self.adam = torch.optim.Adam(self.parameters(), lr=1e-4, fused=True)

    def train_epoch(self) -> float:
        """Return the mean loss."""
        losses = []
        for batch in self.batches:
            self.adam.zero_grad()
            positive, negative = self._score(batch, batch.neg_dst, batch.n_id)
            loss = F.binary_cross_entropy_with_logits(positive, torch.ones_like(positive))
            loss += F.binary_cross_entropy_with_logits(negative, torch.zeros_like(negative))
            self._remember(batch)
            loss.backward()
            self.adam.step()
            self.memory.detach()
            losses.append(loss.detach())
        return float(torch.stack(losses).mean()) / 2

    @torch.no_grad()
    def validate(self, negatives: np.ndarray) -> float:
        """Return the AP of the later events, each against its negative; -1 stands for none."""
        self.eval()
        later, size = (
            self.events[len(self.events) - len(negatives) :],
            self.batches.events_per_batch,
        )
        others, scores = torch.tensor(negatives.clip(0), device=self.place.device).split(size), []
        for batch, other in zip(TemporalDataLoader(later, size), others, strict=True):
            nodes = torch.cat([batch.n_id, other]).unique()
            scores.append(torch.cat(self._score(batch, other, nodes), dim=1))
            self._remember(batch)
        positive, negative = torch.cat(scores).cpu().numpy().T
        return float(of_scores(negative[negatives >= 0], positive)["ap"])

    def forget(self) -> None:
        self.train()
        self.memory.reset_state()
        self.neighbours.reset_state()

    def _score(self, batch: TemporalData, other: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
        embeddings = self._embed(nodes)
        src, dst, other = (embeddings[self.place[own]] for own in (batch.src, batch.dst, other))
        return self._decode(src, dst), self._decode(src, other)

    def _remember(self, batch: TemporalData) -> None:
        self.memory.update_state(batch.src, batch.dst, batch.t, batch.msg)
        self.neighbours.insert(batch.src, batch.dst)

    def _embed(self, nodes: Tensor) -> Tensor:
        nodes, edge_index, event = self.neighbours(nodes)
        self.place[nodes] = torch.arange(len(nodes), device=nodes.device)
        states, updated = self.memory(nodes)
        age = (updated[edge_index[0]] - self.events.t[event]).to(states.dtype)
        edges = torch.cat([self.memory.time_enc(age), self.events.msg[event]], dim=1)
        return self.attention(states, edge_index, edges)

    def _decode(self, src: Tensor, dst: Tensor) -> Tensor:
        return self.score((self.of_src(src) + self.of_dst(dst)).relu())


def train_to_best(
    file: str,
    device: str,
    batch_size: int,
    epochs: int,
    patience: int,
    threads: int,
    progress: Progress,
) -> dict[str, Any]:
    """Return the best validation AP, its epoch, and how long after the process's start it came."""
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    arrays = dict(np.load(file))
    negatives, events = arrays.pop("negatives"), Events(**arrays)
    peer = PygTgn(events, len(events.t) - len(negatives), batch_size, torch.device(device))
    best: dict[str, Any] = {"ap": -1, "epoch": 0}
    for epoch in range(1, epochs + 1):
        peer.train_epoch()
        ap, seconds = peer.validate(negatives), time.time() - psutil.Process().create_time()
        progress.say(f"Epoch {epoch}   validation AP {ap:.4f}   {seconds:.1f} s")
        if ap > best["ap"]:
            best = {"ap": ap, "epoch": epoch, "seconds": seconds}
        elif epoch - best["epoch"] >= patience:
            break
        peer.forget()
    return best
