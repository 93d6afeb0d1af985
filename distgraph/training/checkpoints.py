"""Saves a run as it goes, so that it can resume on any number of trainers."""

import time
from collections.abc import Callable

import numpy as np
from torch import Tensor

from distgraph.errors import DistgraphError, Stopped
from distgraph.memory.table import END_OF_TIME, EVER
from distgraph.run_folder import CHECKPOINTS, RunFolder
from distgraph.training.engine import Engine
from distgraph.training.history import History
from distgraph.training.tensor_files import (
    CONTENTS,
    DamagedFile,
    load_rows,
    read_contents,
    read_tensors,
    save_rows,
    write_tensors,
)

type State = Callable[[], dict[str, Tensor]]  # the weights, and whatever else training goes on from

_STATE = "state.safetensors"
_WORK_PER_SAVE = 30  # the next save waits at least so many times as long as the last took


class Checkpoints:
    """Numbered folders. The leader writes what trainers share, and each trainer its own rows."""

    def __init__(self, folder: RunFolder, engine: Engine) -> None:
        self._folder, self._engine, self._group = folder, engine, engine.group
        self._options = engine.config.checkpoint
        self._sound: list[int] = []
        self._due_at, self._saved_steps = time.monotonic() + self._options.every_seconds, 0

    def save_if_due(self, history: History, state: State) -> None:
        """Also ends the run, once saved, if the user has asked for that."""
        due = time.monotonic() > self._due_at
        if self._options.every_steps:
            due |= len(history.losses) >= self._saved_steps + self._options.every_steps
        # Clocks differ, and all must save or none.
        due, stop = self._group.total(np.array([due, self._engine.stopping()], np.int64))
        if due or stop:
            self.save(history, state)
        if stop:
            self._group.wait()  # the leader has tidied up
            raise Stopped(f"Saved a checkpoint after step {len(history.losses):,}.")

    def save(self, history: History, state: State, with_memory: bool = True) -> None:
        started, folder, leads = time.monotonic(), self._folder, self._group.leads
        number = 1 + max(self._sound, default=0)
        with self._engine.clock.timing("saving"):
            if leads:  # a killed attempt's shards may be of another number of trainers
                self._keep_only(self._sound)
            self._group.wait()
            beside = {}
            if leads:
                tensors = state() | history.as_tensors()
                beside[_STATE] = write_tensors(folder, f"{_name(number)}/{_STATE}", tensors)
            since = EVER if with_memory else END_OF_TIME
            save_rows(folder, _name(number), self._engine.memory, since, with_memory, beside)
            self._sound = [*self._sound, number][-self._options.keep :]
            if leads:
                self._keep_only(self._sound)
                folder.write_losses(history.losses)
        self._schedule(history, started)

    def save_last(self, history: History, state: State) -> None:
        """A finished run has its memory in its first version, and keeps none here."""
        self.save(history, state, with_memory=False)
        if self._group.leads:
            self._keep_only(self._sound[-1:])

    def resume(self) -> tuple[History, dict[str, Tensor]]:
        """Fill memory from the newest sound checkpoint. Return its history and state, if any."""
        whole = [
            name for name in self._folder.checkpoints() if self._folder.has(f"{name}/{CONTENTS}")
        ]
        started, faults = time.monotonic(), []
        while whole:
            name = whole[-1]
            try:
                checksum = read_contents(self._folder, name).get(_STATE, "")
                state = read_tensors(self._folder, f"{name}/{_STATE}", checksum)
                load_rows(self._folder, name, self._engine.memory)
            except DamagedFile as fault:
                faults.append(str(fault))
                whole.pop()
                self._engine.forget()
                continue
            for damage in faults:
                self._engine.progress.say(f"{damage} Falling back on the checkpoint before it.")
            history = History.from_tensors(state)
            self._sound = [int(name.rpartition("/")[2]) for name in whole]
            self._schedule(history, started)
            self._engine.progress.say(f"Resuming after step {len(history.losses):,}.")
            return history, {key: value.to(self._group.device) for key, value in state.items()}
        if faults:
            raise DistgraphError(
                f"{faults[0]} No earlier checkpoint is sound. Set out to a new folder."
            )
        return History(), {}

    def _schedule(self, history: History, started: float) -> None:
        """The next save will take about as long as the save or load that began at `started`."""
        now, self._saved_steps = time.monotonic(), len(history.losses)
        self._due_at = now + max(self._options.every_seconds, _WORK_PER_SAVE * (now - started))

    def _keep_only(self, numbers: list[int]) -> None:
        for name in set(self._folder.checkpoints()) - set(map(_name, numbers)):
            self._folder.remove(f"{name}/{CONTENTS}")  # first, so that the rest is only a part
            self._folder.remove(name)


def _name(number: int) -> str:
    return f"{CHECKPOINTS}/{number:06d}"
