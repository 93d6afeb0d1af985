"""ROLAND's live update: score each snapshot, then learn from it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Exam, Round
from distgraph.sampling.course import Pass
from distgraph.training.engine import Engine
from distgraph.training.history import STEPS_BETWEEN_CHECKS, Epoch, History, Place
from distgraph.training.learner import Learner
from distgraph.training.session import REPLAYED_BETWEEN_CHECKS, Session

_STEPS_WORTH_A_BAR = 16


def train_live(session: Session) -> None:
    engine, history, learner = session.engine, session.history, session.learner
    options, rounds = engine.config.train, engine.programme.rounds
    history.epochs = history.epochs or [Epoch()]
    done = len(history.snapshots) - bool(history.open_snapshot and history.open_snapshot.exam)
    if history.place and done < len(rounds) and not history.out_of_steps(options):
        raise DistgraphError(
            "This run's training has ended. Resume it with its own train.max_steps."
        )

    _warm_up(engine, rounds[done:])
    while done < len(rounds) and not history.out_of_steps(options):
        snapshot = rounds[done]
        place = history.open_snapshot = history.open_snapshot or Place()
        _look_ahead(engine, rounds[done + 1 : done + 2], snapshot)
        if not place.exam:
            _commit_states(session, snapshot, place)
            with engine.clock.timing("testing"), learner.averaged():
                scores = engine.replay(_exams(engine, snapshot), _task("Scoring", snapshot))
            history.snapshots.append({"number": snapshot.number, "start": snapshot.start, **scores})
            place.exam, place.steps = 1, 0
            if options.meta and done:
                learner.load(session.kept)

        _fine_tune(session, snapshot, place)
        if options.meta:  # Reptile
            session.kept.lerp_(learner.average, options.meta if done else 1)
        done, history.open_snapshot = done + 1, None
        session.save_if_due()
    history.epochs[0].loss = float(np.mean(history.losses))


def _commit_states(session: Session, snapshot: Round, place: Place) -> None:
    engine, whole = session.engine, _commit(session.engine, snapshot)
    while piece := whole.steps[place.steps :][:REPLAYED_BETWEEN_CHECKS]:
        with _timed(session), session.learner.averaged():
            engine.replay([Exam(whole._replace(steps=piece))], None)
        place.steps += len(piece)
        if place.steps < len(whole.steps):
            session.save_if_due()


def _fine_tune(session: Session, snapshot: Round, place: Place) -> None:
    """Pass over the snapshot's training edges, and with patience keep the best weights."""
    engine, learner, history = session.engine, session.learner, session.history
    options, passes = engine.config.train, _passes(engine, snapshot)
    patience, best = options.snapshot_patience, learner.average.clone()
    losses = [_validation_loss(engine, learner, snapshot)] if patience else []
    if options.restart:
        learner.restart(len(passes) * len(snapshot.steps))
    for number, part in enumerate(passes):
        _take_pass(session, snapshot, part, place, number * len(part.steps))
        if patience:
            losses.append(_validation_loss(engine, learner, snapshot))
            if np.argmin(losses) == len(losses) - 1:
                best = learner.average.clone()
            if np.argmin(losses) < len(losses) - patience:
                break
        if history.out_of_steps(options):
            break
    if patience:
        learner.load(best)


def _take_pass(session: Session, snapshot: Round, whole: Pass, place: Place, first: int) -> None:
    """`first` is how many of the snapshot's steps come before this pass."""
    engine, history, options = session.engine, session.history, session.engine.config.train
    part, end = whole._replace(steps=whole.steps[place.steps - first :]), first + len(whole.steps)
    steps = engine.train(part, session.learner, _task("Learning from", snapshot), whole)
    while place.steps < end and not history.out_of_steps(options):
        with _timed(session):
            some = islice(steps, STEPS_BETWEEN_CHECKS)
            history.epochs[0].events += history.record(some, options.max_steps)
        place.steps = min(place.steps + STEPS_BETWEEN_CHECKS, end)
        # A checkpoint holds no schedule and no best weights, so with those it awaits the end.
        if place.steps < end and not (options.restart or options.snapshot_patience):
            session.save_if_due()


@contextmanager
def _timed(session: Session) -> Iterator[None]:
    started = time.perf_counter()
    with session.engine.clock.timing("training"):
        yield
    session.history.epochs[0].seconds += time.perf_counter() - started


def _validation_loss(engine: Engine, learner: Learner, snapshot: Round) -> float:
    part, board = engine.programme.validation
    with engine.clock.timing("validating"), learner.averaged():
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
        commit = _commit(engine, coming)._replace(steps=coming.commits[:REPLAYED_BETWEEN_CHECKS])
        engine.feed.expect([commit, *exams, *passes] if commit.steps else [*exams, *passes])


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
