"""What training has done so far."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from pydantic import BaseModel, Field
from torch import Tensor

from distgraph.config.run import TrainOptions
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics

NOT_FINITE_REMEDY = "Lower train.learning_rate, or if memory.precision is 16, train anew with 32."
STEPS_BETWEEN_CHECKS = 16  # reading a loss makes the host wait for the GPU


class Epoch(BaseModel):
    loss: float = 0.0
    events: int = 0  # those that were timed
    seconds: float = 0.0
    validation: float | None = None
    cut_short: bool = False  # by train.max_steps, which may be raised when the run resumes

    def line(self, number: int, criterion: str) -> str:
        parts = [f"Epoch {number}", f"loss {self.loss:.4f}"]
        if self.validation is not None:
            parts.append(f"validation {criterion.upper()} {self.validation:.4f}")
        if self.events:
            parts.append(f"{self.events / self.seconds:,.0f} events/s")
        return "   ".join(parts)


class Place(BaseModel):
    """Where a run stands in its open epoch, open snapshot or closing replay."""

    exam: int = 0  # how many have been sat
    steps: int = 0  # taken since

    def end_exam(self) -> None:
        self.exam, self.steps = self.exam + 1, 0


class History(BaseModel):
    epochs: list[Epoch] = []
    snapshots: list[Metrics] = []  # under a live protocol, whose one epoch sums them up
    losses: list[float] = Field([], exclude=True)
    open_epoch: Epoch | None = None
    open_snapshot: Place | None = None
    place: Place | None = None
    scores: Metrics = {}  # of the closing exams so far

    def as_tensors(self) -> dict[str, Tensor]:
        text = torch.frombuffer(bytearray(self.model_dump_json().encode()), dtype=torch.uint8)
        return {"history": text, "losses": torch.tensor(self.losses)}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> History:
        """Take what `as_tensors` gave out of `tensors`."""
        history = cls.model_validate_json(tensors.pop("history").numpy().tobytes())
        history.losses = tensors.pop("losses").tolist()
        return history

    def enter_epoch(self) -> tuple[int, Epoch, Place]:
        """Return the open epoch or else a new one, with its number and the place reached in it."""
        if self.open_epoch is None or self.place is None:
            self.open_epoch, self.place = Epoch(), Place()
        return len(self.epochs) + 1, self.open_epoch, self.place

    def close_epoch(self) -> None:
        self.epochs.append(self.current_epoch)
        self.open_epoch = self.place = None

    @property
    def current_epoch(self) -> Epoch:
        return self.open_epoch or self.epochs[-1]

    @property
    def finished_snapshots(self) -> int:
        """An open snapshot is listed once it is scored, and finished once it is learnt from."""
        return len(self.snapshots) - bool(self.open_snapshot and self.open_snapshot.exam)

    def record(self, steps: Iterator[tuple[Tensor, int]]) -> int:
        """Take the steps, and return their number of events."""
        events = 0
        while taken := list(islice(steps, STEPS_BETWEEN_CHECKS)):
            for loss in torch.stack([loss for loss, _ in taken]).tolist():
                if not np.isfinite(loss):
                    raise DistgraphError(
                        f"The loss became {loss} at step {len(self.losses) + 1}. The last "
                        f"checkpoint, if there was one, is kept. {NOT_FINITE_REMEDY}"
                    )
                self.losses.append(loss)
            events += sum(count for _, count in taken)
        return events

    @property
    def best_epoch(self) -> int:
        """From 1: the first with the best validation score, or the latest if none has a score."""
        scores = [epoch.validation for epoch in self.epochs if epoch.validation is not None]
        return scores.index(max(scores)) + 1 if scores else len(self.epochs)

    def finished(self, options: TrainOptions) -> bool:
        return (
            sum(not epoch.cut_short for epoch in self.epochs) >= options.epochs
            or len(self.epochs) - self.best_epoch >= options.patience
            or self.out_of_steps(options)
        )

    def out_of_steps(self, options: TrainOptions) -> bool:
        return options.max_steps is not None and len(self.losses) >= options.max_steps

    def mean_over_snapshots(self) -> dict[str, Metrics]:
        """Each snapshot weighs the same, as in the published protocols."""
        metrics = {}
        for key in ("validation", "test", "baseline"):
            if scores := [snapshot[key] for snapshot in self.snapshots if key in snapshot]:
                metrics[key] = {
                    "mrr": float(np.mean([score["mrr"] for score in scores])),
                    "events": sum(score["events"] for score in scores),
                }
        return metrics

    def summary(self) -> Metrics:
        events = sum(epoch.events for epoch in self.epochs)
        seconds = sum(epoch.seconds for epoch in self.epochs)
        return {
            "train_events_per_second": events / seconds if events else None,
            "steps": len(self.losses),
            "best_epoch": self.best_epoch,
            **self.model_dump(include={"epochs", "snapshots"} if self.snapshots else {"epochs"}),
        }
