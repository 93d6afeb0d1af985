"""A trainer as a worker of Ray Train."""

import os
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import cycle
from typing import Any

import psutil
import ray
import ray.train
import torch
import torch.distributed as dist
from ray.train.collective import broadcast_from_rank_zero

from distgraph.cluster.cores import trainer_threads
from distgraph.cluster.ray_crew import Crew
from distgraph.cluster.ray_relay import SILENT_SECONDS, Relay
from distgraph.cluster.ray_resources import cores_of_this_node
from distgraph.cluster.ray_sampler import unpacked
from distgraph.errors import DistgraphError, Stopped
from distgraph.memory.group import Group
from distgraph.memory.mailboxes import Mailboxes
from distgraph.run_folder import ORIGIN
from distgraph.sampling.course import Pass, Question
from distgraph.sampling.planner import Chunk
from distgraph.training.engine import Engine

_ATTEMPTS = 2  # to get a chunk from a sampler that hangs
_UNUSABLE_GPU = (
    "Ray gave a trainer a GPU, but torch finds none there. Install a CUDA build of torch that "
    "suits the driver, or set cluster.device=cpu."
)


def work(crew: Crew, gpus: bool) -> None:
    if gpus and not torch.cuda.is_available():
        ray.get(crew.conductor.post.remote("error", _UNUSABLE_GPU))
        return
    group = _joined_group(crew, gpus)
    relay = Relay(crew.conductor, group)
    try:
        if not crew.folder.has(ORIGIN):
            raise DistgraphError(
                f"Trainer {group.rank} cannot see {crew.folder}. Set out to a shared folder or a "
                "URL."
            )
        programme, task = unpacked(ray.get(crew.job), f"Trainer {group.rank}")
        machine = cores_of_this_node(), group.on_this_machine, len(crew.samplers)
        threads = trainer_threads(crew.config.cluster, programme.course, *machine)
        torch.set_num_threads(threads.number)
        request = partial(_request, crew, relay, group.rank, cycle(range(len(crew.samplers))))
        engine = Engine(
            crew.config, programme, group, request, relay, lambda: relay.stopping, threads.helped
        )
        result = task(engine)
        group.wait()  # the result ends the job, so all must have finished
        if group.leads:
            relay.post("result", result)
    except Stopped as stop:
        relay.post("stopped", str(stop))
    except DistgraphError as error:
        # A sampler's error arrives wrapped in its traceback. The driver ends the other trainers.
        relay.post("error", str(getattr(error, "cause", error)))
    except RuntimeError:
        # Most likely a peer has died. Its silence then tells the driver which one.
        time.sleep(SILENT_SECONDS + 1)
        raise


def _joined_group(crew: Crew, gpus: bool) -> Group:
    context, device = ray.train.get_context(), torch.device("cpu")
    rank, size = context.get_world_rank(), context.get_world_size()
    here = context.get_local_world_size()
    if gpus:
        from ray.train.torch import get_device  # slow to import

        device = get_device()
        torch.cuda.set_device(device)
    if size > 1:
        host, timeout = ray.util.get_node_ip_address(), timedelta(seconds=crew.exchange_seconds)
        if here < size:
            _bind_gloo_to(host)
        meet = partial(dist.TCPStore, timeout=timeout, wait_for_workers=False)
        led = None if rank else meet(host, 0, is_master=True)  # on any free port
        address = broadcast_from_rank_zero(None if led is None else (host, led.port))
        store, backend = meet(*address) if led is None else led, "nccl" if gpus else "gloo"
        dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timeout)
    together = here == size > 1 and not gpus
    mailboxes = Mailboxes.joined(crew.exchange_seconds) if together else None
    return Group(device, rank, size, here, mailboxes)


def _bind_gloo_to(host: str) -> None:
    """It would take the address of the machine's name, which on Debian and Ubuntu is loopback."""
    for interface, addresses in psutil.net_if_addrs().items():
        if any(one.address == host for one in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


def _request(
    crew: Crew, relay: Relay, rank: int, turns: Any, chunk: Pass | Question
) -> Callable[[], Chunk]:
    """All trainers ask the samplers in the same turn, so a chunk is planned once."""
    number, seconds = next(turns), crew.config.cluster.timeout_seconds
    plans = crew.samplers[number].plans.remote(crew.course, chunk, rank)

    def wait() -> Chunk:
        for _ in range(_ATTEMPTS):
            try:
                return ray.get(plans, timeout=seconds)
            except ray.exceptions.GetTimeoutError:
                relay.post("hung sampler", number)
            except ray.exceptions.RayActorError:
                break
        raise DistgraphError(
            f"Sampler {number} keeps dying or hanging. Give its machine more memory, lower "
            "train.batch_size, or raise cluster.timeout_seconds."
        )

    return wait
