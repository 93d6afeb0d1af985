"""A run's curves and scores as a TensorBoard event file."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tensorboardX import RecordWriter  # type: ignore[import-untyped, unused-ignore]
from tensorboardX.proto.event_pb2 import Event  # type: ignore[import-untyped, unused-ignore]

from distgraph.reporting.geometry import thinned
from distgraph.reporting.summary import METRIC_NAMES, epochs_of, score_sets
from distgraph.run_folder import RunFolder

LOGS = "tensorboard"
_SUFFIX = ".distgraph"
_MOST_LOSSES = 10_000  # every call writes them all again, and TensorBoard draws only 1,000


def write_logs(folder: RunFolder, metrics: dict[str, Any], losses: Sequence[float]) -> None:
    """Replace the run's logs. `metrics` may be that of a run still in training."""
    earlier = [name for name in folder.names(LOGS) if name.endswith(_SUFFIX)]
    # A running TensorBoard never rereads a file, but it does move on to one with a later name.
    name = f"{LOGS}/events.out.tfevents.{time.time_ns()}{_SUFFIX}"
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "events")
        writer = RecordWriter(str(file))
        for event in _events(metrics, losses):
            writer.write(Event(wall_time=time.time(), **event).SerializeToString())
        writer.close()
        folder.write(name, file.read_bytes())
    for stale in earlier:
        folder.remove(stale)


def _events(metrics: dict[str, Any], losses: Sequence[float]) -> Iterator[dict[str, Any]]:
    yield {"file_version": "brain.Event:2"}
    yield {"step": 0, "session_log": {"status": "START"}}  # drops what the earlier file showed
    for tag, step, value in _scalars(metrics, losses):
        if value is not None:
            yield {"step": int(step), "summary": {"value": [{"tag": tag, "simple_value": value}]}}


def _scalars(
    metrics: dict[str, Any], losses: Sequence[float]
) -> Iterator[tuple[str, float, float | None]]:
    for step, loss in zip(*thinned(range(1, len(losses) + 1), losses, _MOST_LOSSES), strict=True):
        yield "step/loss", step, loss
    for number, epoch in enumerate(epochs_of(metrics), 1):
        yield "epoch/loss", number, epoch["loss"]
        yield "epoch/validation", number, epoch.get("validation")
        if epoch.get("events"):
            yield "epoch/events_per_second", number, epoch["events"] / epoch["seconds"]
    for snapshot in metrics.get("snapshots", []):
        for key in score_sets(snapshot):
            yield f"snapshot/{key}_mrr", snapshot["number"], snapshot[key].get("mrr")
    for key in score_sets(metrics):
        for name in METRIC_NAMES:
            yield f"{key}/{name}", len(losses), metrics[key].get(name)
    for phase, seconds in metrics.get("seconds", {}).items():
        yield f"seconds/{phase}", len(losses), seconds
