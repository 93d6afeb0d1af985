"""Times training against the peer: one process, the same cores and events, taken in turns."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from distgraph.bench.machine import describe_machine
from distgraph.cluster.local import local_device, local_engine, torch_threads
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import compose
from distgraph.config.run import RunConfig
from distgraph.evaluation.programme import Programme
from distgraph.evaluation.protocols import draw_up
from distgraph.extras import require
from distgraph.progress import SILENT, Progress
from distgraph.reporting.summary import aligned
from distgraph.run_folder import STORE, RunFolder
from distgraph.store.ingest import ingest
from distgraph.store.store import Store
from distgraph.training.learner import Learner

MODELS = ("tgn", "nef_tgn")

# Trains a fresh model for one pass. Returns the seconds that its steps took, and the mean loss.
Contender = Callable[[], tuple[float, float]]


def compare_throughput(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    require("torch_geometric", by="The peer")
    folder = RunFolder.at(config.out)
    store = ingest(config.data, folder / STORE, progress)
    contenders, events = {}, 0
    for model in MODELS:
        options = {"model": model, "train.batch_size": config.batch_size}
        run = compose(RunConfig, "train", options).model_copy(update={"cluster": config.cluster})
        contenders[model], events = _ours(run, draw_up(store, run), config.events)
    # The peer runs on one thread and on all, and the faster counts.
    peers = {f"pyg_tgn, {count} thread(s)": count for count in {1, torch.get_num_threads()}}
    contenders |= {name: _peer(config, store, events, count) for name, count in peers.items()}

    rates: dict[str, list[float]] = {name: [] for name in contenders}
    losses = {name: contender()[1] for name, contender in contenders.items()}  # and warms up
    for number in range(config.rounds):
        progress.say(f"Round {number + 1} of {config.rounds}")
        for name, contender in contenders.items():
            rates[name].append(events / contender()[0])

    peer_rate = max(statistics.median(rates[name]) for name in peers)
    results = {
        name: {
            "events_per_second": statistics.median(rounds),
            "times_peer": statistics.median(rounds) / peer_rate,
            "rounds": rounds,
            "loss": losses[name],
        }
        for name, rounds in rates.items()
    }
    report = {"events": events, "batch_size": config.batch_size, "results": results}
    report["machine"] = describe_machine(config.cluster, "torch-geometric")
    folder.write_json("bench.json", report)
    progress.say(f"\n{_table(results)}\nResults are in {folder}")
    return report


def _ours(config: RunConfig, programme: Programme, most_events: int) -> tuple[Contender, int]:
    steps = programme.course.streams[programme.training.stream].steps
    taken = programme.training.steps[: np.searchsorted(steps.bounds, most_events)]
    part = programme.training._replace(steps=taken, epoch=1)

    def run() -> tuple[float, float]:
        with local_engine(config, programme, SILENT) as engine:
            learner = Learner(engine.model, config.train, engine.group)
            started = time.perf_counter()
            loss = float(torch.stack([loss for loss, _ in engine.train(part, learner, "")]).mean())
            return time.perf_counter() - started, loss

    return run, steps.event_count(taken)


def _peer(config: BenchConfig, store: Store, events: int, threads: int) -> Contender:
    from distgraph.bench.pyg_tgn import PygTgn

    def run() -> tuple[float, float]:
        with torch_threads(threads):
            peer = PygTgn(store.index, events, config.batch_size, local_device(config.cluster))
            started = time.perf_counter()
            loss = peer.train_epoch()
            return time.perf_counter() - started, loss

    return run


def _table(results: dict[str, Any]) -> str:
    rows = [
        [
            name,
            f"{result['events_per_second']:,.0f}",
            f"{min(result['rounds']):,.0f} to {max(result['rounds']):,.0f}",
            f"{result['times_peer']:.2f}",
        ]
        for name, result in results.items()
    ]
    return aligned([["", "events/s", "range", "times the peer"], *rows])
