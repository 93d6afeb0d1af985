"""What a benchmark ran on."""

import platform
from importlib.metadata import version
from typing import Any

import psutil
import torch

from distgraph.cluster.local import local_device, torch_cores
from distgraph.config.run import ClusterOptions


def describe_machine(cluster: ClusterOptions, *packages: str) -> dict[str, Any]:
    device = local_device(cluster)
    is_gpu = device.type == "cuda"
    return {
        "device": torch.cuda.get_device_name(device) if is_gpu else platform.machine(),
        "cores": torch_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        **{package: version(package) for package in ("torch", "numba", *packages)},
    }
