"""Multiplies matrices through oneDNN on CPUs where it is twice as fast as torch's default, MKL."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch


def fastest_products() -> AbstractContextManager[None]:
    return onednn_products() if onednn_pays() else nullcontext()


@contextmanager
def onednn_products() -> Iterator[None]:
    """Permitting bfloat16 is torch's only switch. Without AMX, oneDNN stays in 32 bits."""
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, matmul.fp32_precision = matmul.fp32_precision, "bf16"
    try:
        yield
    finally:
        matmul.fp32_precision = before


@cache
def onednn_pays() -> bool:
    """True for AMD from Zen 4 on, whose AVX-512 MKL leaves unused, if no precision is lost."""
    has = torch.cpu.get_capabilities()
    if not has.get("avx512_bf16") or has.get("amx_bf16"):
        return False
    values = 1 + torch.arange(256 * 256).view(256, 256) / 2**20
    with onednn_products():
        return torch.equal(values @ torch.eye(256), values)
