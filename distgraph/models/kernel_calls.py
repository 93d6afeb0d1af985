"""Runs a Numba kernel on tensors, and on as many threads as torch has."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

_ITEMS_WORTH_A_THREAD = 500
_HELPERS = ThreadPoolExecutor(thread_name_prefix="kernel")


def threads_for(items: int) -> int:
    return max(1, min(torch.get_num_threads(), items // _ITEMS_WORTH_A_THREAD))


def side_by_side[Share, Result](
    work: Callable[[Share], Result], shares: Sequence[Share]
) -> list[Result]:
    helped = _HELPERS.map(work, shares[1:])
    return [work(shares[0]), *helped]


def as_array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))
