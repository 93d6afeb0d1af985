import multiprocessing
import subprocess
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch

from distgraph import DistgraphError
from distgraph.cluster import local, local_samplers
from distgraph.cluster.local_samplers import SamplerProcesses, SamplersInTurn
from distgraph.evaluation.protocols import draw_up
from distgraph.sampling.plan import arrays_of
from distgraph.sampling.planners import planner_for
from graphs import ROLANDS, config_of, engine_of, random_events, store_of


@pytest.fixture(scope="module", params=["nef_tgn", "roland"])
def work(request, tmp_path_factory):
    store = store_of(tmp_path_factory.mktemp("store"), random_events(300, 30), amount=range(300))
    options = ROLANDS.get(request.param, {}) | {"protocol": "holdout", "train.batch_size": 10}
    programme = draw_up(store, config_of(options))
    training = programme.training
    parts = [training._replace(steps=range(step, step + 1), epoch=1) for step in range(20)]
    planner = planner_for(programme.course, 1)
    return planner, parts, [contents(planner.chunk(part)[0]) for part in parts]


def contents(chunk):
    return arrays_of(chunk.plans), [tuple(plan.candidates) for plan in chunk.plans]


@pytest.mark.parametrize("slot_bytes", [1 << 20, 4096])
def test_plans_that_are_kept_stay_whole_when_slots_run_out_or_are_too_small(
    work, monkeypatch, slot_bytes
):
    planner, parts, expected = work
    monkeypatch.setattr(local_samplers, "_SLOT_BYTES", slot_bytes)
    samplers = SamplerProcesses(planner, 2)
    with closing(samplers):
        samplers.request(parts[-1])  # and is never collected
        kept = [contents(samplers.request(part)()) for part in parts]
    np.testing.assert_equal(kept, expected)


def test_a_slot_is_used_again_once_its_plans_are_dropped(work):
    planner, parts, expected = work
    samplers = SamplerProcesses(planner, 1)
    slots = [np.frombuffer(slot, np.uint8) for slot in samplers._slots]
    with closing(samplers):
        for part, own in zip(parts, expected, strict=True):
            chunk = samplers.request(part)()
            np.testing.assert_equal(contents(chunk), own)
            largest = max(
                arrays_of(chunk.plans), key=lambda one: one.nbytes * one.flags.c_contiguous
            )
            assert not largest.size or any(np.may_share_memory(largest, slot) for slot in slots)


@pytest.mark.parametrize(
    ("cores", "options", "threads", "in_turn"),
    [
        (1, {}, 1, True),
        (1, {"cluster.samplers": 1}, 1, False),
        (2, {}, 1, False),
        (2, {"model.width": 100}, 1, False),
        (2, {"model.width": 100, "model": "tgn"}, 2, True),
        (2, {"train.batch_size": 8000}, 2, True),
        (2, {"train.batch_size": 8000, "cluster.samplers": 1}, 1, False),
        (4, {"train.batch_size": 8000}, 3, False),
    ],
    ids=str,
)
def test_samplers_take_turns_only_with_a_trainer_that_has_every_core(
    tmp_path, monkeypatch, cores, options, threads, in_turn
):
    for counter in ("usable_cores", "torch_cores"):
        monkeypatch.setattr(local, counter, lambda: cores)
    with engine_of(store_of(tmp_path, random_events(100, 10)), options) as engine:
        samplers = engine.feed._request.__self__
        assert (torch.get_num_threads(), type(samplers) is SamplersInTurn) == (threads, in_turn)


def test_samplers_in_turn_plan_a_chunk_on_each_core_and_only_during_a_wait(work):
    (planner, parts, expected), planned, together = work, [], threading.Barrier(2, timeout=60)

    def chunk(part):
        together.wait()
        planned.append(parts.index(part))
        return planner.chunk(part)

    with closing(SamplersInTurn(SimpleNamespace(chunk=chunk), 2)) as samplers:
        waits = [samplers.request(part) for part in parts[:4]]
        assert not planned
        for number, by_then in [(2, [0, 2]), (0, [0, 2]), (1, [0, 1, 2, 3]), (3, [0, 1, 2, 3])]:
            np.testing.assert_equal(contents(waits[number]()), expected[number])
            assert sorted(planned) == by_then


def test_a_fault_in_a_turn_is_raised_with_its_own_chunk():
    with closing(SamplersInTurn(SimpleNamespace(chunk=lambda part: [1 / part]), 2)) as samplers:
        sound, faulty = samplers.request(1), samplers.request(0)
        assert sound() == 1
        with pytest.raises(ZeroDivisionError):
            faulty()


def test_a_dead_sampler_is_named(work):
    planner, parts, _ = work
    before = multiprocessing.active_children()
    samplers = SamplerProcesses(planner, 1)
    (sampler,) = set(multiprocessing.active_children()) - set(before)
    sampler.kill()
    with closing(samplers), pytest.raises(DistgraphError, match="A sampler died"):
        samplers.request(parts[0])()


def test_samplers_end_with_a_killed_trainer():
    code = "from distgraph.cluster.local_samplers import *; s = SamplerProcesses(None, 3); "
    command = [sys.executable, "-c", f"{code} print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
        trainer.stdout.readline()
        assert len(psutil.Process(trainer.pid).children()) == 3
        trainer.kill()
        trainer.communicate(timeout=60)  # they hold its output open while they live
