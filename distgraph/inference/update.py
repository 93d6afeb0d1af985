"""Makes a run's next version, on a store that has grown."""

from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Exam
from distgraph.inference.oracle import Oracle
from distgraph.inference.timeline import Timeline
from distgraph.inference.versions import Memory, Version, Weights, folder_of
from distgraph.memory.table import EVER
from distgraph.run_folder import WEIGHTS
from distgraph.sampling.course import ALL, Pass
from distgraph.training.history import History
from distgraph.training.learner import Learner
from distgraph.training.tensor_files import save_rows, write_tensors

SOURCE = "training"
_MOST_PARTS = 50  # of a version's memory, since every job opens each


def update(oracle: Oracle, learning_rate: float | None) -> Metrics:
    """With a `learning_rate`, first train on every event that the weights have not learnt from.

    Returns nothing if there is no version to make.
    """
    trained, engine = oracle.trained, oracle.engine
    if not engine.learns and trained.is_up_to_date:
        return {}
    timeline, group, name = trained.timeline, engine.group, folder_of(trained.version.number + 1)
    oracle.unread = []  # the new version must have whole rows
    closed, base = timeline.closed_steps(), None
    learning_rate = learning_rate if engine.learns else None
    if learning_rate:
        _fine_tune(oracle, learning_rate)
        if group.leads:
            write_tensors(trained.folder, f"{name}/{WEIGHTS}", engine.model.state_dict())
        # Memory must belong to the new weights, as in training's closing replay.
        engine.forget()
        engine.replay([Exam(Pass(ALL, range(closed)))], "Replaying")
    else:
        oracle.advance(closed)
        base = oracle.loaded

    # Only changed rows are saved, until reading them back would cost more than reading all.
    nodes = trained.store.index.node_count
    if base and (base.changed_rows > nodes or len(base.versions) >= _MOST_PARTS):
        base = None
    since = _written_since(timeline, base.position.steps) if base else EVER
    rows = save_rows(trained.folder, name, engine.memory, since)
    memory = Memory(
        versions=[*(base.versions if base else []), trained.version.number + 1],
        changed_rows=base.changed_rows + rows if base else 0,
        position=timeline.position(closed),
    )
    return {"memory": memory, "fine_tuned": bool(learning_rate)}


def _fine_tune(oracle: Oracle, learning_rate: float) -> None:
    trained, engine = oracle.trained, oracle.engine
    steps = trained.timeline.steps
    begin = steps.holding(trained.first_unlearnt())
    oracle.advance(begin)
    options = trained.config.train.model_copy(update={"learning_rate": learning_rate})
    learner = Learner(engine.model, options, engine.group)
    part = Pass(ALL, steps.all[begin:], SOURCE, epoch=1)
    History().record(engine.train(part, learner, "Fine-tuning"))  # stops at a loss of NaN
    learner.load(learner.average)


def _written_since(timeline: Timeline, step: int) -> int:
    """Return a time that every row written from this step on is stamped with, or later."""
    steps = timeline.steps
    if step == len(steps.first_time):
        return int(timeline.store.index.time[-1]) + 1
    time = int(steps.first_time[step])
    return steps.start_before(time) if timeline.cadence.snapshot else time


def new_version(
    number: int, timeline: Timeline, weights: Weights, memory: Memory | None
) -> Version:
    store = timeline.store
    return Version(
        number=number,
        store_generation=store.generation,
        store_fingerprint=store.manifest.fingerprint,
        events=store.index.event_count,
        last_event=store.format_time(int(store.index.time[-1])),
        cadence=timeline.cadence,
        weights=weights,
        memory=memory,
    )
