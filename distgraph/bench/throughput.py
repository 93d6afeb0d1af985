"""Times training against the peer: the same cores and events, taken in turns."""

import statistics
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import numpy as np
from torch.utils.flop_counter import FlopCounterMode

from distgraph.bench.contenders import Contender, apart, ours, peer
from distgraph.bench.limits import device_limits
from distgraph.bench.machine import describe_machine
from distgraph.cluster.local import local_device, local_engine, torch_cores
from distgraph.cluster.tuning import peer_environment
from distgraph.config.bench import BenchConfig
from distgraph.config.compose import compose
from distgraph.config.run import ClusterOptions, RunConfig
from distgraph.evaluation.programme import Programme
from distgraph.evaluation.protocols import draw_up
from distgraph.extras import require
from distgraph.models.onednn import onednn_pays
from distgraph.progress import SILENT, Progress
from distgraph.reporting.summary import aligned
from distgraph.run_folder import STORE, RunFolder
from distgraph.store.ingest import ingest
from distgraph.training.learner import Learner

# `nef_tgn_paper` at the settings of its authors' code.
_AUTHORS: dict[str, Any] = {
    "model.width": 172,
    "model.time_width": 172,
    "model.nef.encoder": "mean",
    "model.nef.decay": 0,
}
_COUNTED_STEPS = 5


def compare_throughput(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    require("torch_geometric", by="The peer")
    folder = RunFolder.at(config.out)
    store = ingest(config.data, folder / STORE, progress)
    entrants: dict[str, AbstractContextManager[Contender]] = {}
    device = local_device(config.cluster)
    flops, events = {}, 0
    for model in config.models:
        options = {"model": model, "train.batch_size": config.batch_size}
        options |= _AUTHORS if model == "nef_tgn_paper" else {}
        run = compose(RunConfig, "train", options).model_copy(update={"cluster": config.cluster})
        programme = draw_up(store, run)
        steps = programme.course.streams[programme.training.stream].steps
        taken = programme.training.steps[: np.searchsorted(steps.bounds, config.events)]
        entrants[model] = apart(ours, store, options=run.model_dump(mode="json"), steps=len(taken))
        events = steps.event_count(taken)
        flops[model] = _flops_per_event(run, programme, events)
    # The peer runs on one thread and on all, with oneDNN too where we use it. The fastest counts.
    work: dict[str, Any] = {
        "events": events,
        "batch_size": config.batch_size,
        "device": str(device),
    }
    peers = {
        f"pyg_tgn, {threads} thread(s){', oneDNN' * onednn}": apart(
            peer, store, peer_environment(), threads=threads, onednn=onednn, **work
        )
        for threads in sorted({1, torch_cores()})
        for onednn in sorted({False, onednn_pays()})
    }
    rates, losses = _in_turns(entrants | peers, events, config.rounds, progress)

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
    limits = device_limits(device)
    for model, count in flops.items():
        gflops = count * results[model]["events_per_second"] / 1e9
        results[model] |= {"flops_per_event": count, "share_of_peak": gflops / limits["gflops"]}
    report["machine"] = describe_machine(config.cluster, "torch-geometric") | limits
    folder.write_json("bench.json", report)
    progress.say(f"\n{_table(results)}\nResults are in {folder}")
    return report


def _in_turns(
    entrants: dict[str, AbstractContextManager[Contender]],
    events: int,
    rounds: int,
    progress: Progress,
) -> tuple[dict[str, list[float]], dict[str, float]]:
    """Return each one's events per second in each round, and its loss in the pass that warms up."""
    rates: dict[str, list[float]] = {name: [] for name in entrants}
    with ExitStack() as processes:
        contenders = {name: processes.enter_context(one) for name, one in entrants.items()}
        losses = {name: contender()[1] for name, contender in contenders.items()}
        for number in range(rounds):
            progress.say(f"Round {number + 1} of {rounds}")
            for name, contender in contenders.items():
                rates[name].append(events / contender()[0])
    return rates, losses


def _flops_per_event(config: RunConfig, programme: Programme, events: int) -> float:
    """Of the matrix products in the pass's last steps, counted on the CPU."""
    steps = programme.course.streams[programme.training.stream].steps
    part = programme.training._replace(steps=steps.between(0, events)[-_COUNTED_STEPS:], epoch=1)
    # The counter sees only its own thread.
    on_cpu = config.model_copy(update={"cluster": ClusterOptions(device="cpu", threads=1)})
    with local_engine(on_cpu, programme, SILENT) as engine:
        learner = Learner(engine.model, config.train, engine.group)
        with FlopCounterMode(display=False) as counter:
            counted = sum(count for _, count in engine.train(part, learner, None))
    return counter.get_total_flops() / counted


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
