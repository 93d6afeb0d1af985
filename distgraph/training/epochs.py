"""Training by epochs, with early stopping on the validation split."""

import time
from collections.abc import Iterator
from itertools import islice

import numpy as np

from distgraph.evaluation.programme import Exam
from distgraph.sampling.course import Pass
from distgraph.training.history import STEPS_BETWEEN_CHECKS, Epoch, Place
from distgraph.training.session import Session


def train_epochs(session: Session) -> Iterator[Epoch]:
    engine, history, learner = session.engine, session.history, session.learner
    programme, options = engine.programme, engine.config.train
    while history.open_epoch or not history.finished(options):
        if history.open_epoch is None:
            engine.forget()
            history.open_epoch, history.place = Epoch(), Place()
        epoch = history.open_epoch
        with engine.clock.timing("training"):
            rest = _learn(session, epoch)
        if engine.config.eval.enabled:
            with engine.clock.timing("validating"), learner.averaged():
                metrics = engine.replay([Exam(rest), programme.validation], "Validating")
            epoch.validation = metrics.get("validation", {}).get(programme.criterion)

        history.epochs.append(epoch)
        history.open_epoch = history.place = None
        if history.best_epoch == len(history.epochs):
            session.kept = learner.average.clone()
        session.checkpoints.save(history, session.state, with_memory=False)
        engine.progress.say(epoch.line(len(history.epochs), programme.criterion))
        yield epoch


def _learn(session: Session, epoch: Epoch) -> Pass:
    """Take the epoch's remaining steps. Returns those left for memory to catch up on."""
    engine, history, place = session.engine, session.history, session.history.place
    assert place is not None
    training = engine.programme.training._replace(epoch=len(history.epochs) + 1)
    ends = _learning_ends(session, place.steps)
    start = int(ends[place.steps - 1]) if place.steps else 0
    whole = training._replace(steps=range(ends[-1]))
    part = training._replace(steps=whole.steps[start:])
    steps = engine.train(part, session.learner, f"Epoch {training.epoch}", whole)

    at_once = min(STEPS_BETWEEN_CHECKS, engine.config.checkpoint.every_steps or np.inf)
    while place.steps < len(ends):
        started, count = time.perf_counter(), int(at_once) if engine.is_warm else 1
        timed, events = engine.is_warm, history.record(islice(steps, count))
        if timed:  # the first step compiles the kernels
            epoch.events += events
            epoch.seconds += time.perf_counter() - started
        place.steps = min(place.steps + count, len(ends))
        session.save_if_due()
    history.record(steps)  # ends the progress bar
    epoch.loss = float(np.mean(history.losses[-len(ends) :]))
    return training._replace(steps=range(ends[-1], training.steps.stop), source=None, epoch=0)


def _learning_ends(session: Session, taken: int) -> np.ndarray:
    """Return the end of each step that the epoch learns from. Some only commit a snapshot."""
    programme, options = session.engine.programme, session.engine.config.train
    training = programme.training
    bounds = programme.course.streams[training.stream].steps.bounds[: training.steps.stop + 1]
    count = int(np.searchsorted(bounds, options.share * bounds[-1]))
    ends = 1 + np.flatnonzero(np.diff(bounds[: count + 1]))
    left = options.max_steps and max(0, options.max_steps - len(session.history.losses)) + taken
    return ends[:left]
