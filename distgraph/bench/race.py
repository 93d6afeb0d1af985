"""Times the whole default command until it passes the best validation score that the peer reaches.

Each contender has a process of its own, whose start counts. The peer is handed ready arrays and
stops at its best epoch; distgraph ingests the file, and also tests and saves the run.
"""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from distgraph.bench.fresh_process import measure
from distgraph.bench.machine import describe_machine
from distgraph.cluster.local import local_device, torch_cores
from distgraph.cluster.tuning import peer_environment
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import compose
from distgraph.config.run import RunConfig
from distgraph.evaluation.protocols import draw_up
from distgraph.extras import require
from distgraph.options import flattened
from distgraph.progress import Progress
from distgraph.run_folder import STORE, RunFolder
from distgraph.sampling.candidates import NEGATIVE
from distgraph.store.ingest import ingest
from distgraph.store.store import Store


def race(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    require("torch_geometric", by="The peer")
    folder = RunFolder.at(config.out)
    given = config.model_dump(include={"data", "cluster"}, exclude_defaults=True)
    options = dict(flattened(given)) | {"train.batch_size": config.batch_size}
    run, store = compose(RunConfig, "train", options), ingest(config.data, folder / STORE, progress)
    with tempfile.TemporaryDirectory() as scratch:
        progress.say("Training the peer")
        peer = _peers_best(store, run, Path(scratch), progress)
        progress.say("Training distgraph")
        _command(options, 1, Path(scratch), progress)  # compiles the kernels
        for epochs in range(1, run.train.epochs + 1):
            ours = _command(options, epochs, Path(scratch), progress)
            if ours["ap"] >= peer["ap"]:
                break

    sooner = peer["seconds"] / ours["seconds"] if ours["ap"] >= peer["ap"] else None
    report: dict[str, Any] = {
        "results": {"pyg_tgn": peer, run.model.name: ours},
        "times_sooner": sooner,
    }
    for name, one in report["results"].items():
        progress.say(
            f"{name}: validation AP {one['ap']:.4f} at epoch {one['epoch']}, "
            f"after {one['seconds']:.1f} s"
        )
    report["machine"] = describe_machine(config.cluster, "torch-geometric")
    folder.write_json("bench.json", report)
    return report


def _peers_best(store: Store, run: RunConfig, scratch: Path, progress: Progress) -> dict[str, Any]:
    """It validates on the same events and negatives, and stops by the same rule."""
    from distgraph.bench.pyg_tgn import Events, renumbered

    programme = draw_up(store, run)
    (train_end, end), source = programme.cuts, programme.validation.part.source
    pairs = programme.course.sources[str(source)].draw(store.index, train_end, end, 0)
    drawn, negatives = pairs.take(pairs.slot == NEGATIVE), np.full(end - train_end, -1)
    negatives[drawn.event - train_end] = renumbered(store.index)[drawn.dst]
    np.savez(scratch / "peer.npz", negatives=negatives, **Events.of(store.index, end)._asdict())
    train = partial(
        measure,
        "distgraph.bench.pyg_tgn:train_to_best",
        progress,
        environment=peer_environment(),
        file=str(scratch / "peer.npz"),
        device=str(local_device(run.cluster)),
        **run.train.model_dump(include={"batch_size", "epochs", "patience"}),
    )
    # These also warm the file cache.
    threads = min({1, torch_cores()}, key=lambda n: train(epochs=1, threads=n)["seconds"])
    return train(threads=threads) | {"threads": threads}


def _command(
    options: dict[str, Any], epochs: int, scratch: Path, progress: Progress
) -> dict[str, Any]:
    options = options | {"train.epochs": epochs, "out": tempfile.mkdtemp(dir=scratch)}
    started = time.perf_counter()
    figures = measure("distgraph.bench.timed_job:time_job", progress, job="train", options=options)
    best = max(epoch["validation"] for epoch in figures["returned"]["epochs"])
    return {"ap": best, "epoch": epochs, "seconds": time.perf_counter() - started}
