"""Three real processes exchange through shared memory, and through Gloo."""

import os
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.distributed as dist

from distgraph.memory.group import Group
from distgraph.memory.mailboxes import Mailboxes

TRAINERS = 3


def exchanges(group):
    """Sizes grow and shrink, some are 0, and a different trainer is late each time."""
    shared, own, results = np.random.default_rng(0), np.random.default_rng(1 + group.rank), []
    for turn in range(60):
        traffic = shared.integers(0, shared.choice([1, 3, 2000]), (TRAINERS, TRAINERS))
        sent, received = traffic[group.rank].tolist(), traffic[:, group.rank].tolist()
        rows = torch.from_numpy(own.random((sum(sent), shared.integers(1, 40)), np.float32))
        time.sleep(0.002 * (turn % TRAINERS == group.rank))
        results.append(group.all_to_all(rows, sent, received))
        counts = own.integers(0, 99, (shared.integers(3), 5))
        results.append(torch.from_numpy(group.total(counts if turn % 2 else counts / 4)))
    for length in range(3):  # NumPy gives the first two strides that torch cannot view as bytes
        results.append(torch.from_numpy(group.total(np.ones((length, 2))[:, 0])))
    return results


def fault_of(group):
    try:
        group.wait()
    except RuntimeError as error:
        return str(error)


def trainer(rank, root):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{root}/meeting", rank=rank, world_size=TRAINERS)
    gloo = Group(torch.device("cpu"), rank, TRAINERS, TRAINERS)
    group = replace(gloo, mailboxes=Mailboxes.joined(10**9))
    assert group.mailboxes, "Gloo would be compared with itself"
    seen = {"gloo": exchanges(gloo), "shared": exchanges(group)}
    seen["sum"] = group.sum_(torch.rand(1000, generator=torch.Generator().manual_seed(rank)))

    with pytest.MonkeyPatch.context() as patch:
        if rank == 1:  # as in a container of its own, where the numbers mean other processes
            patch.setattr(os, "getpid", os.getppid)
        seen["joined apart"] = Mailboxes.joined(60) is not None

    impatient = replace(gloo, mailboxes=Mailboxes.joined(0.1))
    seen["hung"] = None if rank == 2 else fault_of(impatient)
    group.wait()
    seen["ended"] = None if rank == 0 else fault_of(group)
    torch.save(seen, root / str(rank))
    os._exit(0)  # Gloo's threads can abort an interpreter that is shutting down


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    root = tmp_path_factory.mktemp("mailboxes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.multiprocessing.spawn(trainer, (root,), TRAINERS)
    return [torch.load(root / str(rank)) for rank in range(TRAINERS)]


def test_rows_and_sums_arrive_as_through_gloo(seen):
    for own in seen:
        torch.testing.assert_close(own["shared"], own["gloo"], rtol=0, atol=0)


def test_every_trainer_gets_the_same_bits_of_a_sum(seen):
    assert all(torch.equal(own["sum"], seen[0]["sum"]) for own in seen)


def test_if_one_trainer_is_out_of_reach_none_uses_shared_memory(seen):
    assert [own["joined apart"] for own in seen] == [False] * TRAINERS


def test_nobody_waits_for_ever_for_a_trainer_that_hangs_or_has_ended(seen):
    assert all("has not answered in 0.1 s" in own["hung"] for own in seen[:2])
    assert [own["ended"] for own in seen[1:]] == ["Trainer 0 has ended."] * 2
