"""Starts a job's first process on Ray while the driver still imports torch and opens the store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from distgraph.cluster.ray_relay import Conductor
from distgraph.cluster.ray_session import ray_session
from distgraph.cluster.signals import stop_requests
from distgraph.config.run import ClusterOptions

_waiting: ContextVar[Any] = ContextVar("waiting", default=None)


@contextmanager
def standing_by(cluster: ClusterOptions) -> Iterator[None]:
    """Connect, and have a conductor ready for the first launch. It reserves no resources."""
    with ray_session(cluster), stop_requests(patient=False):
        _waiting.set(take_conductor())
        try:
            yield
        finally:
            _waiting.set(None)  # Ray ends an actor that nobody holds


def take_conductor() -> Any:
    if conductor := _waiting.get():
        _waiting.set(None)
        with suppress(ray.exceptions.RayActorError):  # it may have waited out a long ingest
            ray.get(conductor.__ray_ready__.remote())
            return conductor
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(Conductor).options(num_cpus=0, scheduling_strategy=here).remote()
