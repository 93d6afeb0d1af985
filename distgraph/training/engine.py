"""Runs a model over a stream: the training pass, and the replay that all else shares."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from distgraph.config.model import ModelOptions
from distgraph.config.run import RunConfig
from distgraph.errors import DistgraphError
from distgraph.evaluation.boards import Scored
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Exam, Programme
from distgraph.memory.exchange import NodeMemory
from distgraph.memory.group import Group
from distgraph.memory.table import RowTable, fitting_placement
from distgraph.models.base import Model, Output, SnapshotModel
from distgraph.models.convolutions import layer_class
from distgraph.models.named import named_class
from distgraph.progress import Progress
from distgraph.sampling.course import Course, Pass, Question
from distgraph.sampling.routes import owned_nodes
from distgraph.training.feed import Feed, Request, TensorPlan
from distgraph.training.history import NOT_FINITE_REMEDY
from distgraph.training.learner import Learner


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
    ) -> None:
        """`stopping` tells whether the user has asked for the run to be saved and ended."""
        self.stopping, self.clock, self.is_warm = stopping, group.clock, False
        self.config, self.programme, self.group, self.progress = config, programme, group, progress
        self.model = build_model(programme.course).to(group.device)
        self.feed = Feed(
            programme.course, request, config.cluster.samplers, group.device, self.clock
        )
        self.learns = any(weight.requires_grad for weight in self.model.parameters())
        self._new_table = self._table_maker()
        self.forget()

    def train(
        self, part: Pass, learner: Learner, task: str | None, whole: Pass | None = None
    ) -> Iterator[tuple[Tensor, int]]:
        """Take the steps of `part`, yielding each one's loss and number of events."""
        for plan in self._plans(part, task, whole):
            output = self._advance(plan, learning=plan.scored)
            if not plan.scored:
                continue
            self.is_warm = True
            assert output.logits is not None
            label = plan.pairs.label
            loss = F.binary_cross_entropy_with_logits(output.logits, label, reduction="sum")
            # Divided by the global count, so that the trainers' gradients only need adding.
            yield (
                learner.step((loss + output.extra_loss) / max(1, plan.step_pairs)),
                plan.step_events,
            )

    def replay(
        self, exams: Iterable[Exam], task: str | None, whole: Pass | None = None
    ) -> dict[str, Metrics]:
        """Advance memory under fixed weights, scoring the parts that have a board."""
        metrics: dict[str, Metrics] = {}
        for part, new_board in exams:
            board = None if new_board is None else new_board()
            for plan in self._plans(part, task if board else task and "Replaying", whole):
                output = self._advance(plan, learning=False)
                if board is not None and plan.scored:
                    board.add(_scored(plan, output))
            if board is not None:
                metrics |= board.summary(self.group.total)
        return metrics

    def answer(self, questions: Iterable[Question]) -> Iterator[Output]:
        """Yield this trainer's share of each answer. Memory stays as it is."""
        return (self._advance(plan, learning=False) for plan in self.feed.start(questions))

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

    def _advance(self, plan: TensorPlan, learning: bool) -> Output:
        if self.model.training != learning:
            self.model.train(learning)
        with torch.set_grad_enabled(learning):
            output = self.model(plan, self.memory.pull(plan.exchange))
        # Write memory after scoring, or the event predicts itself.
        self.memory.push(plan.exchange, output.rows)
        return output

    def _plans(self, part: Pass, task: str | None, whole: Pass | None) -> Iterator[TensorPlan]:
        """Progress is shown as `task`'s, and within `whole` if `part` is a piece of that."""
        if task is None:
            yield from self.feed.plans(part)
            return
        steps, span = self.programme.course.streams[part.stream].steps, (whole or part).steps
        done, total = (
            steps.event_count(range(span.start, part.steps.start)),
            steps.event_count(span),
        )
        for plan in self.feed.plans(part):
            self.progress.advance(task, done, total)
            yield plan
            done += plan.step_events
        self.progress.advance(task, steps.event_count(range(span.start, part.steps.stop)), total)


def model_class(options: ModelOptions) -> type[Model]:
    found = named_class("model.factory", options.factory, Model)
    if issubclass(found, SnapshotModel) != bool(options.snapshot):
        need = "takes no" if options.snapshot else "needs a"
        raise DistgraphError(f"model={options.name} {need} model.snapshot.")
    try:
        inspect.signature(found).bind(options, None, **options.arguments)
    except TypeError as error:
        raise DistgraphError(f"model.arguments do not fit {options.factory}: {error}.") from None
    if options.roland.layer:
        layer_class(options.roland)
    return found


def build_model(course: Course) -> Model:
    """Every trainer draws the same weights, and the caller's random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(course.seed)
        return model_class(course.model)(course.model, course.scales, **course.model.arguments)


def finite(output: Output) -> np.ndarray:
    if output.logits is None:
        raise DistgraphError("The model returned no logits for a plan with `scored` set.")
    logits = output.logits.cpu().numpy()
    if not np.isfinite(logits).all():
        raise DistgraphError(f"The model's scores are not finite. {NOT_FINITE_REMEDY}")
    return logits


def _scored(plan: TensorPlan, output: Output) -> Scored:
    return Scored(plan.candidates, finite(output), partial(_src_embeddings, plan, output))


def _src_embeddings(plan: TensorPlan, output: Output) -> np.ndarray:
    if output.embeddings is None:
        return np.empty((len(plan.pairs.ends), 0), np.float32)
    return output.embeddings[plan.pairs.ends[:, 0]].cpu().numpy()
