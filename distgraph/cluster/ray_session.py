"""Joins or starts a Ray cluster, and shares out its resources."""

import logging
import math
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import ray

from distgraph.config.run import ClusterOptions
from distgraph.errors import DistgraphError
from distgraph.store.location import without_credentials

_connect = partial(ray.init, logging_level=logging.ERROR, log_to_driver=False)


class Allotment(NamedTuple):
    gpus: bool  # one for each trainer
    cpus: float  # for each trainer and each sampler


@contextmanager
def ray_session(cluster: ClusterOptions) -> Iterator[None]:
    """Leave a connection that the caller already has as it is."""
    address = cluster.address or os.environ.get("RAY_ADDRESS")
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_joined(address) if address else _private_cluster())
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    try:
        context = _connect(address)
    except (ConnectionError, ValueError) as error:
        fault = without_credentials(f"Cannot reach Ray at {address}: {error}")
        raise DistgraphError(f"{fault}\nCheck cluster.address.") from None
    with context:
        yield


@contextmanager
def _private_cluster() -> Iterator[None]:
    """Start Ray on this machine, such that it calls no outside address.

    Even with usage statistics off, a head posts one report, and probes the cloud metadata
    addresses unless its home folder holds a cluster file. So the head gets a home of its own.
    """
    workers = {"env_vars": {"HOME": str(Path.home())}}
    token = os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)
    with tempfile.TemporaryDirectory() as home, _environment(RAY_AUTH_TOKEN=token):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with _environment(
            HOME=home, RAY_USAGE_STATS_ENABLED="0", RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/"
        ):
            context = _connect("local", include_dashboard=False, runtime_env=workers)
        with context:
            yield


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


def allot(cluster: ClusterOptions) -> Allotment:
    """Ask for no more than the cluster has, since Ray would wait for the rest for ever."""
    resources = ray.cluster_resources()
    cpus, gpus = resources.get("CPU", 0), int(resources.get("GPU", 0))
    use_gpus = cluster.device == "cuda" or (cluster.device == "auto" and gpus > 0)
    if use_gpus and gpus < cluster.trainers:
        raise DistgraphError(
            f"cluster.trainers={cluster.trainers} needs as many GPUs, and the Ray cluster has "
            f"{gpus}. Lower cluster.trainers, or set cluster.device=cpu."
        )
    if not cpus:
        raise DistgraphError("The Ray cluster has no CPUs. Add a worker node, and submit again.")
    # With fewer cores than processes, as on a laptop, they share. Ray counts in ten-thousandths.
    to_a_core = math.ceil((cluster.trainers + cluster.samplers) / cpus)
    return Allotment(use_gpus, 10_000 // to_a_core / 10_000)


def cores_of_this_node() -> int:
    own = ray.get_runtime_context().get_node_id()
    return next(int(node["Resources"]["CPU"]) for node in ray.nodes() if node["NodeID"] == own)
