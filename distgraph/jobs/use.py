"""What the jobs on a trained run share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from distgraph.cluster.launchers import launch
from distgraph.errors import DistgraphError
from distgraph.evaluation.metrics import Metrics
from distgraph.evaluation.programme import Programme
from distgraph.inference.oracle import Oracle
from distgraph.inference.outputs import Destination
from distgraph.inference.trained import Trained
from distgraph.progress import Progress
from distgraph.run_folder import METRICS, RunFolder
from distgraph.store.location import Location
from distgraph.training.engine import Engine

SCORES = "scores.parquet"


def consult(
    trained: Trained,
    programme: Programme,
    progress: Progress,
    task: Callable[..., Metrics],
    *given: Any,
) -> Metrics:
    """Run `task(oracle, *given)` on every trainer."""
    work = partial(_with_oracle, trained, task, given)
    result = launch(trained.config, programme, trained.folder, progress, work)
    for out in given:
        if isinstance(out, Destination) and not _exists(out.url):
            raise DistgraphError(
                f"{Location.of(out.url)} was written on a trainer's machine, and cannot be seen "
                "from here. Set out to a shared folder or a URL."
            )
    return result


def _with_oracle(
    trained: Trained, task: Callable[..., Metrics], given: tuple[Any, ...], engine: Engine
) -> Metrics:
    return task(Oracle(engine, trained), *given)


def result_folder(out: str, job: str) -> RunFolder:
    """A job may replace its own earlier results, and nothing else."""
    folder = RunFolder.at(out)
    if folder.has(METRICS) and f'"job": "{job}"'.encode() not in folder.read(METRICS):
        raise DistgraphError(f"{folder} holds other results. Set out to a new folder.")
    result_file(folder / SCORES, {})
    return folder


def result_file(out: str, provenance: dict[str, Any]) -> Destination:
    file = Location.of(out)
    destination = Destination(file.path if file.is_local else out, provenance)
    if mine := destination.file_in_the_way():
        raise DistgraphError(
            f"{mine} exists, and is not as distgraph wrote it. Choose another out."
        )
    return destination


def _exists(url: str) -> bool:
    file = Location.of(url)
    with file.explaining_failure("look for it"):
        return bool(file.fs.exists(file.path))
