"""`attention.attend` through the CPU's kernels.

Copying out [n, K, D] keys, and a matrix product for each node, take many times as long.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distgraph.models.attention_kernels import Inputs, Scratch, Sizes, kernels_for
from distgraph.models.kernel_calls import as_array, side_by_side, threads_for
from distgraph.models.lanes import Kernel, aligned_zeros, in_whole_lanes
from distgraph.models.layers import Lookup, OneHots, Parts

_ROWS_TOGETHER = 64  # go to one thread, so that two seldom write to one cache line


class AttendInPlace(torch.autograd.Function):
    @staticmethod
    def takes(query: Tensor, keys: Parts) -> bool:
        """Only the query gets a gradient."""
        tables = [part.table for part in keys if isinstance(part, Lookup)]
        return not any(table.requires_grad for table in tables) and all(
            tensor.is_cpu and tensor.dtype == torch.float32 for tensor in (query, *tables)
        )

    @staticmethod
    def forward(
        context: Any, query: Tensor, row: Tensor | None, keys: Parts, real: Tensor
    ) -> Tensor:
        """query: [heads, rows, D]. Each node takes its `row` of that, or else they are in order."""
        (heads, _, width), (nodes, count) = query.shape, real.shape
        slots = np.arange(nodes * count, dtype=np.int32).reshape(nodes, count)
        columns = np.empty((nodes, count, 0), np.int16)
        if isinstance(last := keys[-1], OneHots):
            keys, columns = keys[:-1], as_array(last.columns)
        dense = [part if isinstance(part, Lookup) else Lookup(part.values()) for part in keys]
        parts = tuple(part.table.shape[-1] for part in dense)
        strides = map(in_whole_lanes, (sum(parts), count))
        context.sizes = Sizes(heads, count, columns.shape[-1], parts, sum(parts), *strides)
        context.inputs = Inputs(
            np.arange(nodes, dtype=np.int32) if row is None else as_array(row),
            tuple(as_array(part.table).reshape(-1, part.table.shape[-1]) for part in dense),
            tuple(slots if part.row is None else as_array(part.row) for part in dense),
            columns,
            as_array(real),
            np.empty((heads, nodes, count), np.float32),
        )
        context.row = None if row is None else context.inputs.query_row
        context.shape, pooled = query.shape, query.new_empty(heads, nodes, width)
        return _over_threads(kernels_for(context.sizes)[0], context, query, pooled, None)

    @staticmethod
    def backward(context: Any, pull: Tensor) -> tuple[Tensor, None, None, None]:
        kernel, of_query = kernels_for(context.sizes)[1], pull.new_zeros(context.shape)
        return _over_threads(kernel, context, pull, of_query, context.row), None, None, None


def _over_threads(
    kernel: Kernel, context: Any, vectors: Tensor, result: Tensor, result_row: np.ndarray | None
) -> Tensor:
    """Nodes with one `result_row` go to one thread, so that it is always summed in one order."""
    sizes, nodes = context.sizes, np.arange(len(context.inputs.real))
    arrays = context.inputs, as_array(vectors), result.numpy()
    threads = threads_for(len(nodes))

    def run(share: np.ndarray) -> None:
        scratch = Scratch(
            aligned_zeros(sizes.keys * sizes.key_stride),
            aligned_zeros(sizes.heads * sizes.key_stride),
            aligned_zeros(sizes.heads * sizes.score_stride),
        )
        kernel(*arrays, scratch, share.view(np.uint64))  # unsigned: none counts from the end

    if threads == 1:
        run(nodes)
    elif result_row is None:
        side_by_side(run, np.array_split(nodes, threads))
    else:
        thread_of = result_row // _ROWS_TOGETHER % threads
        side_by_side(run, [nodes[thread_of == thread] for thread in range(threads)])
    return result
