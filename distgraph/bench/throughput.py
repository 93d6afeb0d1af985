"""Times training against the peer: one process, the same cores and events, taken in turns."""

import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from distgraph.bench.limits import device_limits
from distgraph.bench.machine import describe_machine
from distgraph.cluster.local import local_device, local_engine, torch_threads
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import compose
from distgraph.config.run import ClusterOptions, RunConfig
from distgraph.evaluation.programme import Programme
from distgraph.evaluation.protocols import draw_up
from distgraph.extras import require
from distgraph.progress import SILENT, Progress
from distgraph.reporting.summary import aligned
from distgraph.run_folder import STORE, RunFolder
from distgraph.store.ingest import ingest
from distgraph.store.store import Store
from distgraph.training.learner import Learner
from distgraph.training.onednn import onednn_pays, onednn_products

# `nef_tgn_paper` at the settings of its authors' code.
_AUTHORS: dict[str, Any] = {
    "model.width": 172,
    "model.time_width": 172,
    "model.nef.encoder": "mean",
    "model.nef.decay": 0,
}
_COUNTED_STEPS = 5

# Trains a fresh model for one pass. Returns the seconds that its steps took, and the mean loss.
Contender = Callable[[], tuple[float, float]]


def compare_throughput(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    require("torch_geometric", by="The peer")
    folder = RunFolder.at(config.out)
    store = ingest(config.data, folder / STORE, progress)
    contenders: dict[str, Contender] = {}
    flops, events = {}, 0
    for model in config.models:
        options = {"model": model, "train.batch_size": config.batch_size}
        options |= _AUTHORS if model == "nef_tgn_paper" else {}
        run = compose(RunConfig, "train", options).model_copy(update={"cluster": config.cluster})
        programme = draw_up(store, run)
        contenders[model], events = _ours(run, programme, config.events)
        flops[model] = _flops_per_event(run, programme, events)
    # The peer runs on one thread and on all, with oneDNN too where we use it. The fastest counts.
    peers = {
        f"pyg_tgn, {threads} thread(s){', oneDNN' * onednn}": _peer(
            config, store, events, threads, onednn
        )
        for threads in sorted({1, torch.get_num_threads()})
        for onednn in sorted({False, onednn_pays()})
    }
    contenders |= peers

    rates: dict[str, list[float]] = {name: [] for name in contenders}
    losses = {name: contender()[1] for name, contender in contenders.items()}  # and warms up
    for number in range(config.rounds):
        progress.say(f"Round {number + 1} of {config.rounds}")
        for name, contender in contenders.items():
            rates[name].append(events / contender()[0])

    peer_rate = max(statistics.median(rates[name]) for name in peers)
    results: dict[str, dict[str, Any]] = {
        name: {
            "events_per_second": statistics.median(rounds),
            "times_peer": statistics.median(rounds) / peer_rate,
            "rounds": rounds,
            "loss": losses[name],
        }
        for name, rounds in rates.items()
    }
    report = {"events": events, "batch_size": config.batch_size, "results": results}
    limits = device_limits(local_device(config.cluster))
    for model, count in flops.items():
        gflops = count * results[model]["events_per_second"] / 1e9
        results[model] |= {"flops_per_event": count, "share_of_peak": gflops / limits["gflops"]}
    report["machine"] = describe_machine(config.cluster, "torch-geometric") | limits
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
            # A GPU's graphs and samplers belong to the engine, so it warms up for itself.
            means = []
            for _ in range(2 if engine.group.device.type == "cuda" else 1):
                engine.forget()
                started = time.perf_counter()
                losses = [loss for loss, _ in engine.train(part, learner, "")]
                means.append(float(torch.stack(losses).mean()))
            return time.perf_counter() - started, means[0]

    return run, steps.event_count(taken)


def _flops_per_event(config: RunConfig, programme: Programme, events: int) -> float:
    """Of the matrix products in the pass's last steps, counted on the CPU."""
    steps = programme.course.streams[programme.training.stream].steps
    part = programme.training._replace(steps=steps.between(0, events)[-_COUNTED_STEPS:], epoch=1)
    on_cpu = config.model_copy(update={"cluster": ClusterOptions(device="cpu")})
    with local_engine(on_cpu, programme, SILENT) as engine:
        learner = Learner(engine.model, config.train, engine.group)
        with FlopCounterMode(display=False) as counter:
            counted = sum(count for _, count in engine.train(part, learner, None))
    return counter.get_total_flops() / counted


def _peer(config: BenchConfig, store: Store, events: int, threads: int, onednn: bool) -> Contender:
    from distgraph.bench.pyg_tgn import Events, PygTgn

    device = local_device(config.cluster)

    def run() -> tuple[float, float]:
        with torch_threads(threads), onednn_products() if onednn else nullcontext():
            peer = PygTgn(Events.of(store.index, events), events, config.batch_size, device)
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
            f"{result['share_of_peak']:.0%}" if "share_of_peak" in result else "",
        ]
        for name, result in results.items()
    ]
    return aligned([["", "events/s", "range", "times the peer", "of peak FLOP/s"], *rows])
