"""What the jobs on a trained run share."""

from collections.abc import Callable
from functools import partial

from distgraph.cluster.launchers import launch
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Programme
from distgraph.inference.destination import Destination
from distgraph.inference.oracle import Oracle
from distgraph.inference.trained import Trained
from distgraph.progress import Progress
from distgraph.run_folder import METRICS, RunFolder
from distgraph.training.engine import Engine

SCORES = "scores.parquet"

type Task = Callable[[Oracle], Metrics]


def consult(trained: Trained, programme: Programme, progress: Progress, task: Task) -> Metrics:
    """Run the task on every trainer, and return the leader's result."""
    work = partial(_with_oracle, trained, task)
    return launch(trained.config, programme, trained.folder, progress, work)


def _with_oracle(trained: Trained, task: Task, engine: Engine) -> Metrics:
    return task(Oracle(engine, trained))


def result_folder(out: str, job: str) -> RunFolder:
    """A job may replace its own earlier results, and nothing else."""
    folder = RunFolder.at(out)
    if folder.has(METRICS) and f'"job": "{job}"'.encode() not in folder.read(METRICS):
        raise DistgraphError(f"{folder} holds other results. Set out to a new folder.")
    Destination.at(folder / SCORES, {})  # a refusal should not wait for the work
    return folder
