"""Saves training after each epoch, and the finished model. Safetensors only: nothing is pickled."""

import safetensors.torch
import torch
from pydantic import BaseModel, Field
from torch import Tensor, nn

from distgraph.config.run import TrainOptions
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.memory.group import Group
from distgraph.memory.table import RowTable
from distgraph.run_folder import CHECKPOINT, FINAL, RunFolder
from distgraph.sampling.routes import owned_nodes
from distgraph.sampling.scales import Scales
from distgraph.training.learner import Learner

_ROWS_PER_SHARD = 100_000
_END_OF_TIME = torch.iinfo(torch.int64).max


class Epoch(BaseModel):
    loss: float
    events: int  # those that were timed
    seconds: float
    validation: float | None = None

    def line(self, number: int, criterion: str) -> str:
        parts = [f"Epoch {number}", f"loss {self.loss:.4f}"]
        if self.validation is not None:
            parts.append(f"validation {criterion.upper()} {self.validation:.4f}")
        if self.events:
            parts.append(f"{self.events / self.seconds:,.0f} events/s")
        return "   ".join(parts)


class History(BaseModel):
    epochs: list[Epoch] = []
    losses: list[float] = Field([], exclude=True)

    @property
    def best_epoch(self) -> int:
        """From 1: the first with the best validation score, or the latest if none has a score."""
        scores = [epoch.validation for epoch in self.epochs if epoch.validation is not None]
        return scores.index(max(scores)) + 1 if scores else len(self.epochs)

    def finished(self, options: TrainOptions) -> bool:
        return (
            len(self.epochs) >= options.epochs
            or len(self.epochs) - self.best_epoch >= options.patience
            or (options.max_steps is not None and len(self.losses) >= options.max_steps)
        )

    def summary(self) -> Metrics:
        events = sum(epoch.events for epoch in self.epochs)
        seconds = sum(epoch.seconds for epoch in self.epochs)
        return {
            "train_events_per_second": events / seconds if events else None,
            "steps": len(self.losses),
            "best_epoch": self.best_epoch,
            **self.model_dump(),
        }


class Checkpoints:
    """The leader writes what all trainers share, and each trainer writes its own rows."""

    def __init__(self, folder: RunFolder, group: Group) -> None:
        self._folder, self._group = folder, group

    def save(self, learner: Learner, history: History, best: Tensor) -> None:
        """Memory starts empty in each epoch, so between epochs there is none to save."""
        if not self._group.leads:
            return
        encoded = bytearray(history.model_dump_json().encode())
        extras = {
            "best": best,
            "losses": torch.tensor(history.losses),
            "history": torch.frombuffer(encoded, dtype=torch.uint8),
        }
        self._write(CHECKPOINT, learner.state() | extras)
        self._folder.write_losses(history.losses)

    def resume(self, learner: Learner) -> tuple[History, Tensor]:
        """Restore the learner, if there is a checkpoint. Return the history and best weights."""
        if not self._folder.has(CHECKPOINT):
            return History(), learner.average.clone()
        try:
            state = safetensors.torch.load(self._folder.read(CHECKPOINT))
        except safetensors.SafetensorError:
            raise DistgraphError(
                f"{self._folder}/{CHECKPOINT} is damaged. Delete it to train from the start."
            ) from None
        history = History.model_validate_json(state.pop("history").numpy().tobytes())
        history.losses, best = state.pop("losses").tolist(), state.pop("best")
        learner.restore(state, len(history.losses))
        return history, best

    def save_weights(self, model: nn.Module, scales: Scales) -> None:
        if self._group.leads:
            self._write(f"{FINAL}/weights.safetensors", model.state_dict())
            self._folder.write(f"{FINAL}/scales.json", scales.model_dump_json(indent=2))

    def save_memory(self, table: RowTable, node_count: int) -> None:
        """Shards name their nodes, so any number of trainers can read them."""
        nodes = owned_nodes(node_count, self._group.rank, self._group.size)
        for start in range(0, table.rows if table.widths else 0, _ROWS_PER_SHARD):
            rows = torch.arange(
                start, min(start + _ROWS_PER_SHARD, table.rows), device=table.device
            )
            shard = {field: table.read(field, rows, _END_OF_TIME) for field in table.widths}
            shard["node"] = nodes.start + rows * nodes.step
            shard["updated"] = table.updated(rows, _END_OF_TIME)
            self._write(f"{FINAL}/memory-{nodes[start]:012d}.safetensors", shard)

    def _write(self, name: str, tensors: dict[str, Tensor]) -> None:
        apart = {key: tensor.detach().to("cpu", copy=True) for key, tensor in tensors.items()}
        self._folder.write(name, safetensors.torch.save(apart))
