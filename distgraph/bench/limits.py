"""What a device can do at best, to compare a training step with."""

import time
from collections.abc import Callable

import torch

from distgraph.models.onednn import fastest_products

_SIDE, _COPIED_BYTES, _REPEATS = 2048, 1 << 28, 5


def device_limits(device: torch.device) -> dict[str, float]:
    """A large 32-bit matrix product, and a copy larger than any cache, read and written."""
    matrix = torch.rand(_SIDE, _SIDE, device=device)
    with fastest_products():
        product = _least_seconds(lambda: matrix @ matrix)
    source, target = torch.rand(2, _COPIED_BYTES // 4, device=device)
    copy = _least_seconds(lambda: target.copy_(source))
    return {
        "gflops": 2 * _SIDE**3 / product / 1e9,
        "copy_gb_per_second": 2 * _COPIED_BYTES / copy / 1e9,
    }


def _least_seconds(work: Callable[[], torch.Tensor]) -> float:
    def once() -> float:
        started = time.perf_counter()
        work().view(-1)[0].item()  # waits for a GPU
        return time.perf_counter() - started

    return min(once() for _ in range(_REPEATS))
