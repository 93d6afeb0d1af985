"""Joins or starts a Ray cluster, and shares out its resources."""

import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import ray

from distgraph.config.run import ClusterOptions
from distgraph.errors import DistgraphError


class Allotment(NamedTuple):
    gpus: bool  # one for each trainer
    threads: int  # for each trainer
    trainer_cpus: float
    sampler_cpus: float


@contextmanager
def ray_session(cluster: ClusterOptions) -> Iterator[None]:
    """Leave a connection that the caller already has as it is."""
    if ray.is_initialized():
        yield
        return
    address = cluster.address or os.environ.get("RAY_ADDRESS")
    try:
        if address is None:
            _start_private_cluster()
        else:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise DistgraphError(
            f"Cannot reach Ray at {address or 'this machine'}: {error}\nCheck cluster.address."
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def _start_private_cluster() -> None:
    """Start Ray on this machine, such that it calls no outside address.

    Even with usage statistics off, a head posts one report, and probes the cloud metadata
    addresses unless its home folder holds a cluster file.
    """
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    workers_environment = {"env_vars": {"HOME": str(Path.home())}}
    home = Path(tempfile.gettempdir(), f"distgraph-ray-home-{os.getuid()}")
    home.mkdir(mode=0o700, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    quiet = {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    }
    with patch.dict(os.environ, quiet):
        ray.init(
            "local",
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env=workers_environment,
        )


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
    sizes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
    fair = min((cpus - cluster.samplers) // cluster.trainers, min(filter(None, sizes)) // 2)
    threads = cluster.threads or (1 if use_gpus else max(1, int(fair)))
    # On a cluster with fewer cores than processes, such as a laptop, they share.
    share = cpus / (threads * cluster.trainers + cluster.samplers)
    if share >= 1:
        return Allotment(use_gpus, threads, min(threads, max(sizes)), 1)
    part = min(share, 1 / -(-(cluster.trainers + cluster.samplers) // cpus))
    return Allotment(use_gpus, threads, int(part * 100) / 100, int(part * 100) / 100)
