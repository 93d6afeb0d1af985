"""Training by epochs, with early stopping on the validation split."""

from collections.abc import Iterator

import numpy as np

from distgraph.evaluation.programme import Exam
from distgraph.sampling.course import Pass
from distgraph.training.engine import Engine
from distgraph.training.history import Epoch
from distgraph.training.session import Session


def train_epochs(session: Session) -> Iterator[Epoch]:
    engine, history, learner = session.engine, session.history, session.learner
    programme, config = engine.programme, engine.config
    while history.open_epoch or not history.finished(config.train):
        if history.open_epoch is None:  # or else a checkpoint has filled the memory
            engine.forget()
        number, epoch, place = history.enter_epoch()

        stop = session.learn(_training_pass(engine, number), place, f"Epoch {number}")
        session.save_if_due()
        epoch.loss = float(np.mean(history.losses[-place.steps :]))
        if config.eval.enabled:
            epoch.validation = _validate(session, stop)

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


def _validate(session: Session, learnt_steps: int) -> float | None:
    """Memory first takes in the training events that the epoch did not learn from."""
    engine, programme = session.engine, session.engine.programme
    rest = programme.training._replace(steps=programme.training.steps[learnt_steps:], source=None)
    with engine.clock.timing("validating"), session.learner.averaged():
        metrics = engine.replay([Exam(rest), programme.validation], "Validating")
    return metrics.get("validation", {}).get(programme.criterion)
