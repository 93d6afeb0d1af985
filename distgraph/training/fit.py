"""A whole run, as each trainer lives it: training, and then the closing replay."""

from collections.abc import Callable

import numpy as np
import torch

from distgraph.evaluation.metrics import Metrics
from distgraph.run_folder import FINAL, SCALES, WEIGHTS, RunFolder
from distgraph.training.checkpoints import Checkpoints
from distgraph.training.engine import Engine
from distgraph.training.epochs import train_epochs
from distgraph.training.history import Place
from distgraph.training.live import train_live
from distgraph.training.session import Session
from distgraph.training.tensor_files import save_rows, write_tensors

type Log = Callable[[RunFolder, Metrics, list[float]], None]


def fit(folder: RunFolder, engine: Engine, log: Log | None = None) -> Metrics:
    """Train, keep the best weights, test them, and return what metrics.json will hold."""
    session = Session(engine, Checkpoints(folder, engine))
    history, leads = session.history, engine.group.leads
    if engine.learns and engine.programme.rounds:
        train_live(session)
    elif engine.learns:
        for _ in train_epochs(session):
            if log and leads:
                log(folder, history.summary(), history.losses)

    session.finish_training()
    if engine.config.eval.enabled:
        # Memory is rebuilt from nothing, so it belongs to the weights that are tested.
        with engine.clock.timing("testing"):
            session.close()
    scores, history.scores, history.place = history.scores, {}, Place()

    with engine.clock.timing("saving"):
        if engine.config.eval.enabled:
            save_rows(folder, FINAL, engine.memory)
        if leads:
            write_tensors(folder, f"{FINAL}/{WEIGHTS}", engine.model.state_dict())
            folder.write(
                f"{FINAL}/{SCALES}", engine.programme.course.scales.model_dump_json(indent=2)
            )
        session.checkpoints.save_last(history, session.state)
    facts = {"seconds": engine.clock.seconds, "cluster": _cluster_facts(engine)}
    scores = history.mean_over_snapshots() | scores
    if engine.programme.rounds and engine.config.eval.enabled:
        reason = "train.max_steps or eval.ranked_events left nothing to rank"
        scores.setdefault("test", {"mrr": None, "events": 0, "undefined": reason})
    return scores | history.summary() | facts


def _cluster_facts(engine: Engine) -> Metrics:
    return {
        "name": engine.config.cluster.name,
        "device": engine.group.device.type,
        "samplers": engine.config.cluster.sampler_count,
        "threads": torch.get_num_threads(),
        "rows_per_trainer": engine.group.gather(np.array([engine.memory.table.rows])).tolist(),
    }
