"""ROLAND's live update: score each snapshot, then learn from it."""

import math
from collections.abc import Iterator

import numpy as np

from distgraph.errors import DistgraphError
from distgraph.evaluation.programme import Exam, Round
from distgraph.sampling.course import Pass
from distgraph.training.engine import Engine
from distgraph.training.history import Epoch, Place
from distgraph.training.learner import Learner
from distgraph.training.session import REPLAYED_BETWEEN_CHECKS, Session

_STEPS_WORTH_A_BAR = 16


def train_live(session: Session) -> None:
    engine, history, learner = session.engine, session.history, session.learner
    meta = engine.config.train.meta
    for snapshot, place in _snapshots_left(session):
        is_first = snapshot is engine.programme.rounds[0]
        if not place.exam:  # or else a checkpoint stood in its fine-tuning
            _commit_states(session, snapshot, place)
            with engine.clock.timing("testing"), learner.averaged():
                scores = engine.replay(_exams(engine, snapshot), _task("Scoring", snapshot))
            history.snapshots.append({"number": snapshot.number, "start": snapshot.start, **scores})
            place.end_exam()
            if meta and not is_first:
                learner.load(session.kept)

        _fine_tune(session, snapshot, place)
        if meta:  # Reptile
            session.kept.lerp_(learner.average, 1 if is_first else meta)
    history.current_epoch.loss = float(np.mean(history.losses))


def _commit_states(session: Session, snapshot: Round, place: Place) -> None:
    for piece in session.pieces(_commit_pass(session.engine, snapshot), place):
        with session.timed(), session.learner.averaged():
            session.engine.replay([Exam(piece)], None)


def _fine_tune(session: Session, snapshot: Round, place: Place) -> None:
    """Pass over the snapshot's training edges, and with patience keep the best weights."""
    engine, learner, options = session.engine, session.learner, session.engine.config.train
    passes, task = _training_passes(engine, snapshot), _task("Learning from", snapshot)
    patience, best = options.snapshot_patience, learner.average.clone()
    losses = [_validation_loss(engine, learner, snapshot)] if patience else []
    if options.restart:
        learner.restart(len(passes) * len(snapshot.steps))
    # A checkpoint holds no schedule and no best weights, so with those it awaits the end.
    saving = not (options.restart or patience)
    for number, part in enumerate(passes):
        session.learn(part, place, task, number * len(part.steps), saving)
        if patience:
            losses.append(_validation_loss(engine, learner, snapshot))
            if np.argmin(losses) == len(losses) - 1:
                best = learner.average.clone()
            if np.argmin(losses) < len(losses) - patience:
                break
        if session.out_of_steps:
            break
    if patience:
        learner.load(best)


def _validation_loss(engine: Engine, learner: Learner, snapshot: Round) -> float:
    part, board = engine.programme.validation
    with engine.clock.timing("validating"), learner.averaged():
        metrics = engine.replay([Exam(part._replace(steps=snapshot.steps), board)], None)
    return metrics["validation"]["loss"]


def _snapshots_left(session: Session) -> Iterator[tuple[Round, Place]]:
    """Yield each with the place reached in it, and give a checkpoint its chance after each."""
    engine, history, rounds = session.engine, session.history, session.engine.programme.rounds
    history.epochs = history.epochs or [Epoch()]
    first = history.finished_snapshots
    if first == len(rounds) or session.out_of_steps:
        return
    if history.place:
        raise DistgraphError(
            "This run's training has ended. Resume it with its own train.max_steps."
        )
    _warm_up(engine, rounds[first])
    for at in range(first, len(rounds)):
        history.open_snapshot = history.open_snapshot or Place()
        _show_progress(engine, rounds[at])
        if at + 1 < len(rounds):
            engine.feed.expect(_certain_passes(engine, rounds[at + 1]))
        yield rounds[at], history.open_snapshot
        history.open_snapshot = None
        if session.out_of_steps:  # no checkpoint may pass a snapshot that was cut short as whole
            return
        session.save_if_due()


def _warm_up(engine: Engine, snapshot: Round) -> None:
    """Have the kernels compiled before any step is timed. Scoring changes no state."""
    engine.replay([Exam(engine.programme.training._replace(steps=snapshot.steps[:1]))], None)
    engine.is_warm = True


def _training_passes(engine: Engine, snapshot: Round) -> list[Pass]:
    count = math.ceil(engine.config.train.snapshot_steps / len(snapshot.steps))
    training = engine.programme.training
    return [training._replace(steps=snapshot.steps, epoch=1 + epoch) for epoch in range(count)]


def _commit_pass(engine: Engine, snapshot: Round) -> Pass:
    return engine.programme.training._replace(steps=snapshot.commits, source=None)


def _exams(engine: Engine, snapshot: Round) -> list[Exam]:
    return snapshot.exams if engine.config.eval.enabled else []


def _certain_passes(engine: Engine, snapshot: Round) -> list[Pass]:
    """Those that the snapshot is sure to need, which samplers can start on early."""
    commit = _commit_pass(engine, snapshot)
    passes = [
        commit._replace(steps=commit.steps[:REPLAYED_BETWEEN_CHECKS]),
        *(exam.part for exam in _exams(engine, snapshot)),
        *_training_passes(engine, snapshot)[: engine.config.train.snapshot_patience],
    ]
    return [part for part in passes if part.steps]


def _show_progress(engine: Engine, snapshot: Round) -> None:
    """Short snapshots share one bar."""
    bounds = engine.programme.course.streams[engine.programme.training.stream].steps.bounds
    if len(snapshot.steps) < _STEPS_WORTH_A_BAR:
        engine.progress.advance("Snapshots", bounds[snapshot.steps.start], bounds[-1])


def _task(doing: str, snapshot: Round) -> str | None:
    long = len(snapshot.steps) >= _STEPS_WORTH_A_BAR
    return f"{doing} snapshot {snapshot.number}" if long else None
