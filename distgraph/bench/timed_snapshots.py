"""Times the last snapshots of a store under the live protocol: commit, ranking and training."""

import tempfile
import time
from dataclasses import replace
from typing import Any

from distgraph.cluster.local import local_engine
from distgraph.config.compose import compose
from distgraph.config.run import RunConfig
from distgraph.evaluation.protocols import draw_up
from distgraph.progress import Progress
from distgraph.run_folder import RunFolder
from distgraph.store.store import Store
from distgraph.training.checkpoints import Checkpoints
from distgraph.training.live import train_live
from distgraph.training.session import Session


def time_snapshots(
    store: str, options: dict[str, Any], rounds: int, progress: Progress
) -> dict[str, float]:
    config = compose(RunConfig, "train", {"model": "roland", "model.snapshot": 1} | options)
    programme = draw_up(Store.open(store), config)
    *_, last = programme.rounds
    exams = [
        exam._replace(part=exam.part._replace(steps=exam.part.steps[:1])) for exam in last.exams
    ]
    warm_up = last._replace(commits=last.commits[:1], steps=last.steps[:1], exams=exams)

    for taken in ([warm_up], programme.rounds[-rounds:]):
        with (
            local_engine(config, replace(programme, rounds=taken), progress) as engine,
            tempfile.TemporaryDirectory() as out,
        ):
            session = Session(engine, Checkpoints(RunFolder(out), engine))
            started = time.perf_counter()
            train_live(session)
            seconds = time.perf_counter() - started
    return {
        "seconds": seconds / rounds,
        "training_seconds": session.history.epochs[0].seconds / rounds,
    }
