"""Times training steps at both ends of a store's training period, and validation steps."""

import time
from collections import deque
from typing import Any

import psutil
import torch

from distgraph.cluster.local import local_engine
from distgraph.config.compose import compose
from distgraph.config.run import RunConfig
from distgraph.evaluation.protocols import draw_up
from distgraph.memory.table import RowTable
from distgraph.progress import SILENT, Progress
from distgraph.store.store import Store
from distgraph.training.learner import Learner


def time_training(
    store: str, options: dict[str, Any], steps: int, progress: Progress
) -> dict[str, Any]:
    """The late steps follow the early ones at once, but first every row is written, as by then."""
    config = compose(RunConfig, "train", options)
    programme = draw_up(Store.open(store), config)
    training, validation = programme.training._replace(epoch=1), programme.validation
    stream_steps = programme.course.streams[training.stream].steps

    with local_engine(config, programme, SILENT) as engine:
        learner = Learner(engine.model, config.train, engine.group)

        def train(taken: range) -> None:
            ((loss, _),) = deque(engine.train(training._replace(steps=taken), learner, ""), 1)
            float(loss)  # waits for a GPU

        def validate(taken: range) -> None:
            engine.replay([validation._replace(part=validation.part._replace(steps=taken))], "")

        train(training.steps[:1])
        figures = {"seconds_to_first_step": time.time() - psutil.Process().create_time()}
        for name, run, taken in (
            ("early", train, training.steps[: 2 * steps]),
            ("late", train, training.steps[-2 * steps :]),
            ("validation", validate, validation.part.steps[: steps // 2 + 2]),
        ):
            if name == "late":
                write_every_row(engine.memory.table, int(stream_steps.first_time[taken.start]) - 1)
            run(taken[: max(1, len(taken) // 2)])  # warms up
            timed = taken[len(taken) // 2 :]
            started, cpu_started = time.perf_counter(), time.process_time()
            run(timed)
            events = stream_steps.event_count(timed)
            figures[f"{name}_events_per_second"] = events / (time.perf_counter() - started)
            # Other work on the machine disturbs this less, but it leaves out waiting for the disk.
            figures[f"{name}_events_per_cpu_second"] = events / (time.process_time() - cpu_started)
    return figures


def write_every_row(table: RowTable, time: int) -> None:
    for rows in torch.arange(table.rows, device=table.device).split(1 << 16):
        values = {
            field: torch.full((len(rows), width), 0.01, device=table.device)
            for field, width in table.widths.items()
        }
        table.write(values, rows, torch.full_like(rows, time), time)
