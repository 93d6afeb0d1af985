"""ROLAND's live update: score each snapshot, then learn from it."""

import math
import time

import numpy as np

from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Exam, Round
from distgraph.sampling.course import Pass
from distgraph.training.engine import Engine
from distgraph.training.history import Epoch, History
from distgraph.training.learner import Learner
from distgraph.training.session import Session

_STEPS_WORTH_A_BAR = 16


def train_live(session: Session) -> None:
    engine, history, learner = session.engine, session.history, session.learner
    options, rounds = engine.config.train, engine.programme.rounds
    history.epochs = history.epochs or [Epoch()]

    _warm_up(engine, rounds[len(history.snapshots) :])
    while (done := len(history.snapshots)) < len(rounds) and not history.out_of_steps(options):
        if history.place is not None:  # memory has been given over to the closing replay
            break
        snapshot = rounds[done]
        _look_ahead(engine, rounds[done + 1 : done + 2], snapshot)
        with learner.averaged():
            with engine.clock.timing("training"):
                _commit_states(engine, snapshot, history)
            with engine.clock.timing("testing"):
                scores = engine.replay(_exams(engine, snapshot), _task("Scoring", snapshot))
        history.snapshots.append({"number": snapshot.number, "start": snapshot.start, **scores})

        if options.meta and done:
            learner.load(session.kept)
        with engine.clock.timing("training"):
            _fine_tune(engine, learner, snapshot, history)
        if options.meta:  # Reptile
            session.kept.lerp_(learner.average, options.meta if done else 1)
        session.save_if_due()
    history.epochs[0].loss = float(np.mean(history.losses))


def _fine_tune(engine: Engine, learner: Learner, snapshot: Round, history: History) -> None:
    """Pass over the snapshot's training edges, and with patience keep the best weights."""
    options, passes = engine.config.train, _passes(engine, snapshot)
    started, patience = time.perf_counter(), options.snapshot_patience
    if options.restart:
        learner.restart(len(passes) * len(snapshot.steps))
    best = learner.average.clone()
    losses = [_validation_loss(engine, learner, snapshot)] if patience else []
    events = 0
    for part in passes:
        steps = engine.train(part, learner, _task("Learning from", snapshot))
        events += history.record(steps, options.max_steps)
        if patience:
            losses.append(_validation_loss(engine, learner, snapshot))
            if np.argmin(losses) == len(losses) - 1:
                best = learner.average.clone()
        if history.out_of_steps(options) or (
            patience and np.argmin(losses) < len(losses) - patience
        ):
            break
    if patience:
        learner.load(best)
    history.epochs[0].events += events
    history.epochs[0].seconds += time.perf_counter() - started


def _commit_states(engine: Engine, snapshot: Round, history: History) -> None:
    started = time.perf_counter()
    engine.replay([Exam(_commit(engine, snapshot))], _task("Updating states for", snapshot))
    history.epochs[0].seconds += time.perf_counter() - started


def _validation_loss(engine: Engine, learner: Learner, snapshot: Round) -> float:
    part, board = engine.programme.validation
    with learner.averaged():
        metrics = engine.replay([Exam(part._replace(steps=snapshot.steps), board)], None)
    return metrics["validation"]["loss"]


def _passes(engine: Engine, snapshot: Round) -> list[Pass]:
    count = math.ceil(engine.config.train.snapshot_steps / len(snapshot.steps))
    training = engine.programme.training
    return [training._replace(steps=snapshot.steps, epoch=1 + epoch) for epoch in range(count)]


def _commit(engine: Engine, snapshot: Round) -> Pass:
    return engine.programme.training._replace(steps=snapshot.commits, source=None)


def _exams(engine: Engine, snapshot: Round) -> list[Exam]:
    return snapshot.exams if engine.config.eval.enabled else []


def _warm_up(engine: Engine, rounds: list[Round]) -> None:
    """Have the kernels compiled before any step is timed. Scoring changes no state."""
    for snapshot in rounds[:1]:
        engine.replay([Exam(engine.programme.training._replace(steps=snapshot.steps[:1]))], None)


def _look_ahead(engine: Engine, following: list[Round], snapshot: Round) -> None:
    """Show the progress, and have samplers start on what the next snapshot is sure to need."""
    steps = engine.programme.course.streams[engine.programme.training.stream].steps
    if len(snapshot.steps) < _STEPS_WORTH_A_BAR:
        engine.progress.advance("Snapshots", steps.bounds[snapshot.steps.start], steps.bounds[-1])
    for coming in following:
        passes = _passes(engine, coming)[: engine.config.train.snapshot_patience]
        exams = [exam.part for exam in _exams(engine, coming)]
        engine.feed.expect([_commit(engine, coming), *exams, *passes])


def _task(doing: str, snapshot: Round) -> str | None:
    long = len(snapshot.steps) >= _STEPS_WORTH_A_BAR
    return f"{doing} snapshot {snapshot.number}" if long else None


def mean_over_snapshots(history: History) -> dict[str, Metrics]:
    """Each snapshot weighs the same, as in the published protocols."""
    metrics = {}
    for key in ("validation", "test", "baseline"):
        if scores := [snapshot[key] for snapshot in history.snapshots if key in snapshot]:
            metrics[key] = {
                "mrr": float(np.mean([score["mrr"] for score in scores])),
                "events": sum(score["events"] for score in scores),
            }
    return metrics
