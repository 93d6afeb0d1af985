"""`attention.attend` through the CPU's kernels.

Copying out [n, K, D] keys, and a matrix product for each node, take many times as long.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgraph.models.attention_kernels import Inputs, Kernel, Scratch, Sizes, kernels_for
from distgraph.models.lanes import aligned_zeros, in_whole_lanes
from distgraph.models.layers import Lookup

_NODES_WORTH_A_THREAD = 500
_ROWS_TOGETHER = 64  # go to one thread, so that two seldom write to one cache line
_HELPERS = ThreadPoolExecutor(thread_name_prefix="attention")


class AttendInPlace(torch.autograd.Function):
    @staticmethod
    def takes(query: Tensor, keys: list[Lookup]) -> bool:
        """Only the query gets a gradient."""
        tables = [part.table for part in keys]
        return not any(table.requires_grad for table in tables) and all(
            tensor.is_cpu and tensor.dtype == torch.float32 for tensor in (query, *tables)
        )

    @staticmethod
    def forward(
        context: Any, query: Tensor, row: Tensor | None, keys: list[Lookup], real: Tensor
    ) -> Tensor:
        """query: [heads, rows, D]. Each node takes its `row` of that, or else they are in order."""
        (heads, _, width), (nodes, count) = query.shape, real.shape
        slots = np.arange(nodes * count, dtype=np.int32).reshape(nodes, count)
        parts = tuple(part.table.shape[-1] for part in keys)
        context.sizes = Sizes(heads, count, parts, width, *map(in_whole_lanes, (width, count)))
        context.inputs = Inputs(
            np.arange(nodes, dtype=np.int32) if row is None else _array(row),
            tuple(_array(part.table).reshape(-1, part.table.shape[-1]) for part in keys),
            tuple(slots if part.row is None else _array(part.row) for part in keys),
            _array(real),
            np.empty((heads, nodes, count), np.float32),
        )
        context.row = None if row is None else context.inputs.query_row
        context.shape, pooled = query.shape, query.new_empty(heads, nodes, width)
        return _over_threads(kernels_for(context.sizes)[0], context, query, pooled, None)

    @staticmethod
    def backward(context: Any, pull: Tensor) -> tuple[Tensor, None, None, None]:
        kernel, of_query = kernels_for(context.sizes)[1], pull.new_zeros(context.shape)
        return _over_threads(kernel, context, pull, of_query, context.row), None, None, None


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _over_threads(
    kernel: Kernel, context: Any, vectors: Tensor, result: Tensor, result_row: np.ndarray | None
) -> Tensor:
    """Nodes with one `result_row` go to one thread, so that it is always summed in one order."""
    sizes, nodes = context.sizes, np.arange(len(context.inputs.real))
    arrays = context.inputs, _array(vectors), result.numpy()
    threads = min(torch.get_num_threads(), len(nodes) // _NODES_WORTH_A_THREAD)

    def run(share: np.ndarray) -> None:
        scratch = Scratch(
            aligned_zeros(sizes.keys * sizes.key_stride),
            aligned_zeros(sizes.heads * sizes.key_stride),
            aligned_zeros(sizes.heads * sizes.score_stride),
        )
        kernel(*arrays, scratch, share.view(np.uint64))  # unsigned: none counts from the end

    if threads < 2:
        run(nodes)
        return result
    if result_row is None:
        own, *others = np.array_split(nodes, threads)
    else:
        thread_of = result_row // _ROWS_TOGETHER % threads
        own, *others = (nodes[thread_of == thread] for thread in range(threads))
    helped = _HELPERS.map(run, others)
    run(own)
    list(helped)
    return result
