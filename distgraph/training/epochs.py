"""Training by epochs, with early stopping on the validation split."""

from collections.abc import Iterator

import numpy as np

from distgraph.evaluation.programme import Exam
from distgraph.sampling.course import Pass
from distgraph.training.engine import Engine
from distgraph.training.history import Epoch, Place
from distgraph.training.session import Session


def train_epochs(session: Session) -> Iterator[Epoch]:
    engine, history, learner = session.engine, session.history, session.learner
    programme, config = engine.programme, engine.config
    while history.open_epoch or not history.finished(config.train):
        if history.open_epoch is None:  # or else a checkpoint has filled the memory
            engine.forget()
        number, epoch, place = history.enter_epoch()

        if not place.exam:  # or else a checkpoint stood in its validation
            whole = _training_pass(engine, number)
            session.learn(whole, place, f"Epoch {number}")
            session.save_if_due()
            epoch.loss = float(np.mean(history.losses[-place.steps :]))
            epoch.cut_short = place.steps < len(session.learning_ends(whole))
            place.end_exam()
        if config.eval.enabled:
            epoch.validation = _validate(session)

        history.close_epoch()
        if history.best_epoch == number:
            session.kept = learner.average.clone()
        session.checkpoints.save(history, session.state, with_memory=False)
        engine.progress.say(epoch.line(number, programme.criterion))
        yield epoch


def _training_pass(engine: Engine, epoch: int) -> Pass:
    """The steps of the first train.share of the training events."""
    training = engine.programme.training
    bounds = engine.programme.course.streams[training.stream].steps.bounds
    stop = np.searchsorted(bounds, engine.config.train.share * bounds[training.steps.stop])
    return training._replace(steps=range(stop), epoch=epoch)


def _validate(session: Session) -> float | None:
    """Score what would be tested: the averaged weights, on memory that they alone have written.

    The memory that training leaves was written by changing weights, and can score far better.
    """
    engine, programme = session.engine, session.engine.programme
    whole = programme.training._replace(source=None)
    with engine.clock.timing("validating"):
        engine.forget()
        for piece in session.pieces(whole, Place()):  # a resumed run starts this again
            with session.learner.averaged():
                engine.replay([Exam(piece)], "Validating", whole)
        with session.learner.averaged():
            metrics = engine.replay([programme.validation], "Validating")
    return metrics.get("validation", {}).get(programme.criterion)
