"""Saves training as it goes, and the finished model."""

import time

import numpy as np
import torch
from torch import Tensor, nn

from distgraph.config.run import CheckpointOptions
from distgraph.memory.group import Group
from distgraph.memory.table import RowTable
from distgraph.run_folder import CHECKPOINT, FINAL, MEMORY, SCALES, WEIGHTS, RunFolder
from distgraph.sampling.scales import Scales
from distgraph.training.history import History
from distgraph.training.learner import Learner
from distgraph.training.tensor_files import load_rows, read_tensors, save_rows, write_tensors


class Checkpoints:
    """The leader writes what all trainers share, and each trainer writes its own rows."""

    def __init__(self, folder: RunFolder, group: Group, options: CheckpointOptions) -> None:
        self._folder, self._group, self._options = folder, group, options
        self._saved_at, self._saved_steps = time.monotonic(), 0

    def save_if_due(
        self, learner: Learner, history: History, kept: Tensor, table: RowTable
    ) -> None:
        due = time.monotonic() > self._saved_at + self._options.every_seconds
        if self._options.every_steps:
            due = learner.steps >= self._saved_steps + self._options.every_steps
        if self._any(due):  # clocks differ, and all must save or none
            self.save(learner, history, kept, table)

    def save(
        self, learner: Learner, history: History, kept: Tensor, table: RowTable | None = None
    ) -> None:
        """`kept` is the best or the meta weights. Between epochs there is no memory to save."""
        memory = f"{MEMORY}/{learner.steps}"
        if table is not None:
            if self._group.leads:  # a killed attempt's shards may be of another number of trainers
                self._folder.remove(memory)
            self._any(False)
            save_rows(self._folder, memory, table, self._group)
            self._any(False)  # the checkpoint may name the shards only once all are there
        if self._group.leads:
            encoded = bytearray(history.model_dump_json().encode())
            extras = {
                "kept": kept,
                "losses": torch.tensor(history.losses),
                "history": torch.frombuffer(encoded, dtype=torch.uint8),
            }
            write_tensors(self._folder, CHECKPOINT, learner.state() | extras)
            for name in set(self._folder.names(MEMORY)) - {memory}:
                self._folder.remove(name)
        self.save_losses(history)
        self._saved_at, self._saved_steps = time.monotonic(), learner.steps

    def resume(self, learner: Learner, table: RowTable | None = None) -> tuple[History, Tensor]:
        """Restore the learner and table from any checkpoint. Return the history and `kept`."""
        if not self._folder.has(CHECKPOINT):
            return History(), learner.average.clone()
        remedy = f"Delete {self._folder}/{CHECKPOINT} to train from the start."
        state = read_tensors(self._folder, CHECKPOINT, remedy)
        history = History.model_validate_json(state.pop("history").numpy().tobytes())
        history.losses, kept = state.pop("losses").tolist(), state.pop("kept")
        learner.restore(state, len(history.losses))
        if table is not None:
            load_rows(self._folder, f"{MEMORY}/{learner.steps}", table, self._group, remedy)
        self._saved_steps = learner.steps
        return history, kept.to(self._group.device)

    def save_losses(self, history: History) -> None:
        if self._group.leads:
            self._folder.write_losses(history.losses)

    def save_weights(self, model: nn.Module, scales: Scales) -> None:
        if self._group.leads:
            write_tensors(self._folder, f"{FINAL}/{WEIGHTS}", model.state_dict())
            self._folder.write(f"{FINAL}/{SCALES}", scales.model_dump_json(indent=2))

    def save_memory(self, table: RowTable) -> None:
        save_rows(self._folder, FINAL, table, self._group)

    def _any(self, holds: bool) -> bool:
        """Also waits for every trainer."""
        return bool(self._group.total(np.array([int(holds)]))[0])
