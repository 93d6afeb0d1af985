"""Times backward two-hop walks with exponential bias, beside tempest-rw if it can be imported."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import numpy as np

from distgraph.bench.machine import describe_machine
from distgraph.cluster.local import torch_cores
from distgraph.config.bench import BenchConfig
from distgraph.progress import Progress
from distgraph.run_folder import STORE, RunFolder
from distgraph.sampling.neighbours import NO_LINK
from distgraph.sampling.search import pasts_of
from distgraph.sampling.walks import backward_walks, decay_table
from distgraph.store.index import TemporalIndex
from distgraph.store.ingest import ingest

_WALKS, _HOPS = 16, 2
_ROOTS_AT_ONCE, _LEAST_ROOTS = 2000, 100_000

type Walker = Callable[[], np.ndarray]  # returns each walk's number of hops


def compare_walks(config: BenchConfig, progress: Progress) -> dict[str, Any]:
    folder = RunFolder.at(config.out)
    index = ingest(config.data, folder / STORE, progress).index
    # The peer walks from every node, as of the stream's end, so both do.
    roots = np.tile(np.arange(index.node_count), -(-_LEAST_ROOTS // index.node_count))
    walkers = {"distgraph": _ours(index, roots, config.cluster.samplers or torch_cores())}
    try:
        walkers["tempest-rw"] = _peer(index, len(roots) // index.node_count)
    except ImportError as error:  # it needs CUDA's libraries, even on a CPU
        progress.say(f"Leaving out tempest-rw: {error}")

    hops = {name: walker() for name, walker in walkers.items()}  # and warms up
    seconds: dict[str, list[float]] = {name: [] for name in walkers}
    for _ in range(config.rounds):
        for name, walker in walkers.items():
            started = time.perf_counter()
            walker()
            seconds[name].append(time.perf_counter() - started)

    results = {}
    for name, lengths in hops.items():
        rate, mean = len(lengths) / statistics.median(seconds[name]), float(lengths.mean())
        results[name] = {"walks": len(lengths), "walks_per_second": rate, "mean_hops": mean}
        progress.say(f"{name}: {rate:,.0f} walks/s, of {mean:.2f} hops on average")
    report = {"results": results, "machine": describe_machine(config.cluster)}
    folder.write_json("bench.json", report)
    return report


def _decay_over_span(index: TemporalIndex) -> float:
    """A weight falls by e over a node's mean gap between events."""
    return 2 * index.event_count / index.node_count


def _ours(index: TemporalIndex, roots: np.ndarray, threads: int) -> Walker:
    span = max(1, int(index.time[-1] - index.time[0]))
    table = decay_table(index.histories, _decay_over_span(index) / span)

    def walk(first: int) -> np.ndarray:
        node = roots[first : first + _ROOTS_AT_ONCE]
        pasts = pasts_of(index.histories, node, np.full_like(node, index.time[-1] + 1))
        taken = backward_walks(index.histories, table, pasts, first, _WALKS, _HOPS).link
        return sum((taken[..., hop] != NO_LINK).view(np.uint8) for hop in range(_HOPS)).ravel()  # type: ignore[union-attr]

    def run() -> np.ndarray:
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(walk, range(0, len(roots), _ROOTS_AT_ONCE))))

    return run


def _peer(index: TemporalIndex, repeats: int) -> Walker:
    graph = import_module("tempest").Tempest(
        is_directed=False,
        use_gpu=False,
        enable_weight_computation=True,
        timescale_bound=_decay_over_span(index),
        shuffle_walk_order=False,
    )
    graph.add_multiple_edges(index.src.astype(np.int32), index.dst.astype(np.int32), index.time)

    def run() -> np.ndarray:
        _, _, nodes, _ = graph.get_random_walks_and_times_for_all_nodes(
            max_walk_len=_HOPS + 1,
            walk_bias="ExponentialWeight",
            num_walks_per_node=_WALKS * repeats,
            walk_direction="Backward_In_Time",
        )
        return np.asarray(nodes) - 1

    return run
