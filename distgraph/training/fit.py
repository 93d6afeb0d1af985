"""A whole run, as each trainer lives it: epochs, early stopping, the closing replay."""

import time
from itertools import islice

import numpy as np
import torch

from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Exam
from distgraph.run_folder import RunFolder
from distgraph.sampling.course import Pass
from distgraph.training.checkpoints import Checkpoints
from distgraph.training.engine import Engine
from distgraph.training.history import Epoch, History
from distgraph.training.learner import Learner
from distgraph.training.live import mean_over_snapshots, train_live


def fit(folder: RunFolder, engine: Engine) -> Metrics:
    """Train, keep the best weights, test them, and return what metrics.json will hold."""
    history, checkpoints = History(), Checkpoints(folder, engine.group, engine.config.checkpoint)
    if any(weight.requires_grad for weight in engine.model.parameters()):
        history = (train_live if engine.programme.rounds else _train)(engine, checkpoints)

    metrics: Metrics = mean_over_snapshots(history)
    if engine.config.eval.enabled:
        # Memory is rebuilt from nothing, so it belongs to the weights that are tested.
        for exams in engine.programme.closing:
            engine.forget()
            metrics |= engine.replay(exams, "Testing")
        checkpoints.save_memory(engine.memory.table)
    checkpoints.save_weights(engine.model, engine.programme.course.scales)
    return metrics | history.summary() | {"cluster": _cluster_facts(engine)}


def _train(engine: Engine, checkpoints: Checkpoints) -> History:
    options = engine.config.train
    learner = Learner(engine.model, options, engine.group)
    history, best = checkpoints.resume(learner)
    if history.epochs:
        engine.progress.say(f"Resuming after epoch {len(history.epochs)}.")

    warm = False
    while not history.finished(options):
        engine.forget()
        part, rest = _epoch_passes(engine, len(history.epochs) + 1, learner.steps)
        epoch = _train_epoch(engine, learner, part, history, warm)
        warm = True
        if engine.config.eval.enabled:
            with learner.averaged():
                metrics = engine.replay([Exam(rest), engine.programme.validation], "Validating")
            epoch.validation = metrics.get("validation", {}).get(engine.programme.criterion)
        history.epochs.append(epoch)
        if history.best_epoch == len(history.epochs):
            best = learner.average.clone()
        checkpoints.save(learner, history, best)
        engine.progress.say(epoch.line(len(history.epochs), engine.programme.criterion))

    learner.load(best)
    return history


def _epoch_passes(engine: Engine, epoch: int, steps_taken: int) -> tuple[Pass, Pass]:
    """Return the steps to learn from, and those left for memory to catch up on."""
    training, options = engine.programme.training, engine.config.train
    count = len(training.steps)
    bounds = engine.programme.course.streams[training.stream].steps.bounds
    if options.max_steps:
        # Steps that only commit a snapshot learn nothing, and do not count.
        learning = np.flatnonzero(np.diff(bounds[: count + 1]))
        count = 1 + int(learning[: options.max_steps - steps_taken][-1])
    count = min(count, int(np.searchsorted(bounds, options.share * bounds[training.steps.stop])))
    return (
        training._replace(steps=training.steps[:count], epoch=epoch),
        training._replace(steps=range(count, training.steps.stop), source=None),
    )


def _train_epoch(
    engine: Engine, learner: Learner, part: Pass, history: History, warm: bool
) -> Epoch:
    first_step = len(history.losses)
    steps = engine.train(part, learner, f"Epoch {part.epoch}")
    if not warm:
        history.record(islice(steps, 1))  # compiles the kernels
    started, events = time.perf_counter(), history.record(steps)
    seconds = time.perf_counter() - started
    return Epoch(loss=float(np.mean(history.losses[first_step:])), events=events, seconds=seconds)


def _cluster_facts(engine: Engine) -> Metrics:
    group = engine.group
    rows = np.zeros(group.size, np.int64)
    rows[group.rank] = engine.memory.table.rows
    return {
        "name": engine.config.cluster.name,
        "device": group.device.type,
        "samplers": engine.config.cluster.samplers,
        "threads": torch.get_num_threads(),
        "rows_per_trainer": group.total(rows).tolist(),
    }
