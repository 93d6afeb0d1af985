"""What each trainer does in a trial: a few timed stretches of an epoch, or a whole one."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from distgraph.allowance import usable_cores
from distgraph.bench.machine import describe_machine
from distgraph.bench.peak_memory import peak_memory
from distgraph.bench.timed_training import write_every_row
from distgraph.errors import DistgraphError
from distgraph.evaluation.programme import Exam
from distgraph.run_folder import FINAL, RunFolder
from distgraph.sampling.course import Pass
from distgraph.store.location import Location
from distgraph.training.checkpoints import Checkpoints
from distgraph.training.engine import Engine
from distgraph.training.epochs import train_epochs
from distgraph.training.learner import Learner
from distgraph.training.session import Session
from distgraph.training.tensor_files import save_rows

Tally = Counter[str]  # amounts that add up: seconds and bytes

_FEWEST_STEPS = 12  # in a stretch, whose first step has no sampler ahead of it
_STAMP_BYTES = 8  # the time of a row's update


def short_run(engine: Engine, rounds: int, events: int, plan_ahead: bool) -> dict[str, Any]:
    """Steps cost more as histories grow, so the stretches are spread over the epoch."""
    learner, training = _learner(engine), engine.programme.training._replace(epoch=1)
    steps = engine.programme.course.streams[training.stream].steps
    bounds = steps.bounds[: training.steps.stop + 1]
    # As at the end of an epoch: an unwritten row takes no memory, and misses no cache.
    write_every_row(engine.memory.table, int(steps.first_time[0]) - 1)

    tally, rates, timed_events = Tally(), [], 0
    with peak_memory() as peak:
        # Between two timed stretches, whose pages of the index it should not fetch for them.
        _warm_up(engine, learner, stretches(bounds, rounds + 1, events)[rounds // 2])
        for stretch in stretches(bounds, rounds, events):
            parts = [training._replace(steps=taken) for taken in stretch]
            for part in parts if plan_ahead else ():
                _plan_ahead(engine, part, tally)
            timed = _timed(engine, partial(_train, engine, learner, parts))
            tally.update(timed)
            timed_events += (own := sum(map(steps.event_count, stretch)))
            rates.append(own / timed["wall"])
    figures = _figures(engine, tally, timed_events, peak())
    return figures | {"rounds": rates}


def whole_epoch(folder: RunFolder, engine: Engine) -> dict[str, Any]:
    """Train as `distgraph train` does, then save the rows of all nodes as its last step does."""
    programme, training = engine.programme, engine.programme.training
    steps = programme.course.streams[training.stream].steps
    with peak_memory() as peak:
        _warm_up(engine, _learner(engine), [training.steps[:_FEWEST_STEPS]])
        session = Session(engine, Checkpoints(folder, engine))
        tally = _timed(engine, lambda: list(train_epochs(session)))
        rest = Pass(training.stream, range(training.steps.stop, len(steps.first_time)))
        engine.replay([Exam(rest)], "Replaying")
        save_rows(folder, FINAL, engine.memory)
    saved = Location.of(folder / FINAL)
    figures = _figures(engine, tally, steps.event_count(training.steps), peak())
    return figures | {"saved_gb": saved.fs.du(saved.path) / 1e9}


def stretches(bounds: np.ndarray, count: int, events: int) -> list[list[range]]:
    """Return the steps around the middle of each of `count` equal parts of the events.

    bounds: as in `Steps`. The stretches overlap if the events are few. Each also gets its share of
    the steps that commit a snapshot, which hold no events and may lie far from it.
    """
    sizes, total = np.diff(bounds), int(bounds[-1])
    filled, commits = np.flatnonzero(sizes), np.flatnonzero(sizes == 0)
    length = min(len(filled), max(_FEWEST_STEPS, math.ceil(events * len(filled) / total)))
    middles = np.searchsorted(bounds[filled], (np.arange(count) + 0.5) * total / count)

    def from_step(start: int) -> list[range]:
        first, end = (at * len(commits) // len(filled) for at in (start, start + length))
        taken = np.union1d(filled[start : start + length], commits[first:end])
        runs = np.split(taken, np.flatnonzero(np.diff(taken) > 1) + 1)
        return [range(run[0], run[-1] + 1) for run in runs]

    return list(map(from_step, (middles - length // 2).clip(0, len(filled) - length)))


def _learner(engine: Engine) -> Learner:
    if not engine.learns:
        raise DistgraphError(f"{engine.config.model.name} learns nothing. Change scaling.model.")
    return Learner(engine.model, engine.config.train, engine.group)


def _warm_up(engine: Engine, learner: Learner, stretch: list[range]) -> None:
    """Each sampler loads its kernels at its first request, and torch prepares each new shape."""
    parts = [engine.programme.training._replace(steps=steps, epoch=1) for steps in stretch]
    in_turn = [parts[-1]._replace(steps=stretch[-1][-1:])] * engine.config.cluster.sampler_count
    deque(engine.feed.start(in_turn), maxlen=0)
    _train(engine, learner, parts)


def _train(engine: Engine, learner: Learner, parts: list[Pass]) -> None:
    engine.feed.expect(parts)
    losses = (loss for part in parts for loss, _ in engine.train(part, learner, None))
    for loss in deque(losses, maxlen=1):
        float(loss)  # waits for a GPU


def _plan_ahead(engine: Engine, part: Pass, tally: Tally) -> None:
    """Make all the plans now, count their cost in `tally`, and hand them to the next pass."""
    plans: list[Any] = []
    planning = _timed(engine, lambda: plans.extend(engine.feed.parcels(part)))
    tally.update({name: planning[name] for name in ("sampling", "plan_bytes")})
    engine.feed.hold(part, plans)


def _timed(engine: Engine, work: Callable[[], object]) -> Tally:
    engine.group.wait()
    before = _meters(engine)
    work()
    return Tally({name: reading - before[name] for name, reading in _meters(engine).items()})


def _meters(engine: Engine) -> dict[str, Any]:
    phases, sampling = engine.clock.seconds, engine.feed.sampler_seconds
    samples_here = engine.config.cluster.name == "local" and engine.group.device.type == "cpu"
    return {
        "wall": time.perf_counter(),
        "waiting": phases.get("waiting for samplers", 0),
        "exchange": phases.get("exchanging", 0),
        "sampling": sampling,
        "trainer_cpu": time.process_time() - sampling * samples_here,
        "plan_bytes": engine.feed.plan_bytes,
        "exchange_bytes": engine.group.bytes_sent,
    }


def _figures(engine: Engine, tally: Tally, events: int, peak: int) -> dict[str, Any]:
    """Scale the tally to an epoch. Wall times are a mean over trainers, and the rest are sums."""
    group, table, course = engine.group, engine.memory.table, engine.programme.course
    training = engine.programme.training
    epoch_events = course.streams[training.stream].steps.event_count(training.steps)
    summed = group.total(np.array(list(tally.values()), float)) * epoch_events / events
    total = dict(zip(tally, summed.tolist(), strict=True))
    # Each trainer is told the samplers' time for the whole of a chunk.
    wall, waiting, exchange, sampling = (
        total[name] / group.size for name in ("wall", "waiting", "exchange", "sampling")
    )
    on_gpu = group.device.type == "cuda"
    peaks = [peak, torch.cuda.max_memory_allocated(group.device) if on_gpu else 0]
    peak, gpu_peak = group.gather(np.array([peaks])).max(0).tolist()
    row_bytes = engine.config.memory.precision // 8 * sum(table.widths.values()) + _STAMP_BYTES
    return {
        "events_per_second": epoch_events / wall,
        "epoch_events": epoch_events,
        "epoch_seconds": wall,
        "compute_seconds": wall - waiting - exchange,
        "waiting_seconds": waiting,
        "exchange_seconds": exchange,
        "sampling_cpu_seconds": sampling,
        "trainer_cpu_seconds": total["trainer_cpu"],
        "plan_gb": total["plan_bytes"] / 1e9,
        "exchange_gb": total["exchange_bytes"] / 1e9,
        "trainer_gb": peak / 1e9,
        "gpu_gb": gpu_peak / 1e9,
        "row_bytes": row_bytes,
        "row_versions": 1 + course.staged,
        "rows_on_host": table.device.type == "cpu" and engine.config.memory.placement != "disk",
        "threads": torch.get_num_threads(),
        "machines": round(group.total(np.array([1 / group.on_this_machine])).item()),
        "machine": describe_machine(engine.config.cluster) | {"cores": usable_cores()},
    }
