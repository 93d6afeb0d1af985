"""Runs a model over a stream: the training pass, and the replay that all else shares."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.boards import Scored
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Exam, Programme
from distgraph.memory.exchange import NodeMemory
from distgraph.memory.group import Group
from distgraph.memory.table import RowTable, fitting_placement
from distgraph.models.base import Model, Output
from distgraph.models.building import build_model
from distgraph.models.onednn import onednn_pays
from distgraph.progress import Progress
from distgraph.sampling.course import Pass, Question
from distgraph.sampling.planner import AnyPlan
from distgraph.sampling.routes import owned_nodes
from distgraph.training.computation import Computation, Computed
from distgraph.training.cuda_graphs import GraphedComputation
from distgraph.training.feed import Feed, Request
from distgraph.training.history import NOT_FINITE_REMEDY
from distgraph.training.learner import Learner
from distgraph.training.padding import FOR_CPU, FOR_GPU
from distgraph.training.parcels import Courier, Parcel, Uploader


class Engine:
    """One trainer's model, plans and memory. Every trainer makes the same calls."""

    def __init__(
        self,
        config: RunConfig,
        programme: Programme,
        group: Group,
        request: Request,
        progress: Progress,
        stopping: Callable[[], bool] = bool,
        helped: bool = False,
    ) -> None:
        """`stopping` tells whether the user has asked for the run to be saved and ended.

        A CPU trainer that is `helped` makes a step's rows on spare cores.
        """
        self.stopping, self.clock, self.is_warm = stopping, group.clock, False
        self.config, self.programme, self.group, self.progress = config, programme, group, progress
        self.model = build_model(programme.course).to(group.device)
        self.learns = any(weight.requires_grad for weight in self.model.parameters())
        courier, self._compute = _route(self.model, group.device, config, helped)
        self.feed = Feed(
            programme.course, request, config.cluster.sampler_count, courier, self.clock
        )
        self._new_table = self._table_maker()
        self.forget()

    def train(
        self, part: Pass, learner: Learner, task: str | None, whole: Pass | None = None
    ) -> Iterator[tuple[Tensor, int]]:
        """Take the steps of `part`, yielding each one's loss and number of events."""
        for parcel in self._parcels(part, task, whole):
            plan, gradients = parcel.plan, self._step(parcel, parcel.plan.scored).gradients
            if gradients is not None:
                self.is_warm = True
                yield learner.step(gradients, plan.step_pairs), plan.step_events

    def replay(
        self, exams: Iterable[Exam], task: str | None, whole: Pass | None = None
    ) -> dict[str, Metrics]:
        """Advance memory under fixed weights, scoring the parts that have a board."""
        metrics: dict[str, Metrics] = {}
        for part, new_board in exams:
            board = None if new_board is None else new_board()
            for parcel in self._parcels(part, task if board else task and "Replaying", whole):
                output = self._step(parcel, learning=False).output
                if board is not None and parcel.plan.scored:
                    board.add(_scored(parcel.plan, output))
            if board is not None:
                metrics |= board.summary(self.group.total)
        return metrics

    def answer(self, questions: Iterable[Question]) -> Iterator[Output]:
        """Yield this trainer's share of each answer. Memory stays as it is."""
        made: Mapping[str, Tensor] = {}
        for parcel in self.feed.start(questions):
            rows = self.memory.pull(parcel.exchange(self.memory.table.device))
            for field in rows.keys() & made.keys():
                rows[field] = torch.cat([rows[field], self.memory.table.rounded(made[field])])
            output = self._compute(parcel, rows, False).output
            # A plan that scores nothing makes more rows for the next one to read.
            made = {} if parcel.plan.scored else output.rows
            if parcel.plan.scored:
                yield output

    def forget(self) -> None:
        """Start again from empty memory."""
        self.__dict__.pop("memory", None)  # two tables may not fit
        self.memory = NodeMemory(self._new_table(), self.group)

    def _table_maker(self) -> Callable[[], RowTable]:
        group, widths = self.group, self.model.row_widths
        rows = len(owned_nodes(self.programme.course.index.node_count, group.rank, group.size))
        staged = self.programme.course.staged
        options = self.config.memory
        dtype = torch.float16 if options.precision == 16 else torch.float32
        table_bytes = rows * (1 + staged) * dtype.itemsize * sum(widths.values())
        placement = fitting_placement(
            options.placement, table_bytes, group.device, group.on_this_machine
        )
        return partial(RowTable, rows, widths, staged, placement, group.device, dtype)

    def _step(self, parcel: Parcel, learning: bool) -> Computed:
        exchange = parcel.exchange(self.memory.table.device)
        computed = self._compute(parcel, self.memory.pull(exchange), learning)
        # Write memory after scoring, or the event predicts itself.
        self.memory.push(exchange, computed.output.rows)
        return computed

    def _parcels(self, part: Pass, task: str | None, whole: Pass | None) -> Iterator[Parcel]:
        """Progress is shown as `task`'s, and within `whole` if `part` is a piece of that."""
        if task is None:
            yield from self.feed.parcels(part)
            return
        steps, span = self.programme.course.streams[part.stream].steps, (whole or part).steps
        done, total = (
            steps.event_count(range(span.start, part.steps.start)),
            steps.event_count(span),
        )
        for parcel in self.feed.parcels(part):
            self.progress.advance(task, done, total)
            yield parcel
            done += parcel.plan.step_events
        self.progress.advance(task, steps.event_count(range(span.start, part.steps.stop)), total)


def _route(
    model: Model, device: torch.device, config: RunConfig, helped: bool
) -> tuple[Courier, Computation]:
    """Choose the fastest way for plans to reach this device, and to be computed there."""
    arguments = model, device, config.train.precision == 16
    if device.type == "cpu":
        padded = model.takes_padding and onednn_pays()
        return Courier(FOR_CPU if padded else None), Computation(*arguments, helped)
    if model.takes_padding and config.cluster.cuda_graphs:
        return Uploader(FOR_GPU, device), GraphedComputation(*arguments)
    return Uploader(None, device), Computation(*arguments)


def finite(output: Output) -> np.ndarray:
    assert output.logits is not None
    logits = output.logits.cpu().numpy()
    if not np.isfinite(logits).all():
        raise DistgraphError(f"The model's scores are not finite. {NOT_FINITE_REMEDY}")
    return logits


def _scored(plan: AnyPlan, output: Output) -> Scored:
    return Scored(plan.candidates, finite(output), partial(_src_embeddings, plan, output))


def _src_embeddings(plan: AnyPlan, output: Output) -> np.ndarray:
    if output.embeddings is None:
        return np.empty((len(plan.pairs.ends), 0), np.float32)
    return output.embeddings.cpu().numpy()[plan.pairs.ends[:, 0]]
