"""What trainers and samplers ask of a Ray cluster."""

import math
from collections import Counter
from typing import NamedTuple

import ray

from distgraph.cluster.cores import MOST_SAMPLERS
from distgraph.config.run import ClusterOptions
from distgraph.errors import DistgraphError

_ROLES = ("trainer", "sampler")  # custom resources, with which a node says what it is for


class Allotment(NamedTuple):
    gpus: bool  # one for each trainer
    samplers: int
    trainer: dict[str, float]
    sampler: dict[str, float]

    def shortage(self, cluster: ClusterOptions) -> str | None:
        """Say what the cluster lacks, since Ray would wait for it for ever."""
        wanted: Counter[str] = Counter(GPU=cluster.trainers * self.gpus)
        for each, count in ((self.trainer, cluster.trainers), (self.sampler, self.samplers)):
            wanted.update({name: amount * count for name, amount in each.items()})
        present = ray.cluster_resources()
        lacking = [
            f"{amount:g} {name} and has {present.get(name, 0):g}"
            for name, amount in wanted.items()
            if amount > present.get(name, 0) + 1e-6
        ]
        if not lacking:
            return None
        return (
            f"The Ray cluster needs {', '.join(lacking)}. Add nodes, or lower cluster.trainers or "
            f"cluster.samplers{', or set cluster.device=cpu' * self.gpus}."
        )


def allot(cluster: ClusterOptions, copies_index: bool) -> Allotment:
    """If each sampler `copies_index`, many of them could fill a disk."""
    present, growing = ray.cluster_resources(), cluster.placement == "resources"
    gpus = cluster.device == "cuda" or (cluster.device == "auto" and "GPU" in present)
    samplers = cluster.sampler_count
    if gpus and not (cluster.samplers or copies_index):
        samplers = _samplers_for_gpus(cluster.trainers, present.get("GPU", 0))
    # With fewer cores than processes, as on a laptop, they share. Ray counts in ten-thousandths.
    to_a_core = math.ceil((cluster.trainers + samplers) / max(1, present.get("CPU", 0)))
    cpus = 1 if growing else 10_000 // to_a_core / 10_000
    trainer, sampler = (
        {"CPU": cpus} | ({role: 1.0} if growing or role in present else {}) for role in _ROLES
    )
    if gpus:  # samplers start first, and might take every core of a GPU's node
        trainer["CPU"] = 0
    allotment = Allotment(gpus, samplers, trainer, sampler)
    if not growing and (shortage := allotment.shortage(cluster)):
        raise DistgraphError(f"{shortage} If it autoscales, set cluster.placement=resources.")
    return allotment


def _samplers_for_gpus(trainers: int, gpus: float) -> int:
    """They get these GPUs' share of the cores, as far as other jobs leave it free."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    has_roles = any("sampler" in node for node in nodes)
    needs, for_trainers = (("CPU", "sampler"), 0) if has_roles else (("CPU",), trainers)

    def places(resources: dict[str, float]) -> float:
        return min(resources.get(name, 0) for name in needs)

    share = sum(map(places, nodes)) * trainers / max(trainers, gpus)
    room = min(share, places(ray.available_resources())) - for_trainers
    return max(1, min(int(room), MOST_SAMPLERS * trainers))


def cores_of_this_node() -> int:
    own = ray.get_runtime_context().get_node_id()
    resources = next(node["Resources"] for node in ray.nodes() if node["NodeID"] == own)
    return int(resources.get("CPU", 1))  # a GPU's node may declare none
