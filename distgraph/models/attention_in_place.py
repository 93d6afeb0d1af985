"""`attention.attend` through the CPU's kernels.

Copying out [n, K, D] keys, and a matrix product for each node, take many times as long.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, compress
from operator import iadd
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from distgraph.models.attention_kernels import Inputs, OfKeys, Scratch, Sizes, kernels_for
from distgraph.models.kernel_calls import as_array, side_by_side, threads_for
from distgraph.models.lanes import aligned_zeros, in_whole_lanes
from distgraph.models.layers import Lookup, OneHots, Parts

_ROWS_TOGETHER = 64  # go to one thread, so that two seldom write to one cache line


class _Places(NamedTuple):
    """The inputs that take no gradient."""

    query_row: Tensor | None
    table_rows: tuple[Tensor | None, ...]
    one_hots: np.ndarray
    real: Tensor


class AttendInPlace(torch.autograd.Function):
    @staticmethod
    def takes(query: Tensor, keys: Parts) -> bool:
        tables = (part.table for part in keys if isinstance(part, Lookup))
        return all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in (query, *tables))

    @classmethod
    def of(cls, query: Tensor, row: Tensor | None, keys: Parts, real: Tensor) -> Tensor:
        """query: [heads, rows, D]. Each node takes its `row` of that, or else they are in order."""
        columns = np.empty((*real.shape, 0), np.int16)
        if isinstance(last := keys[-1], OneHots):
            keys, columns = keys[:-1], as_array(last.columns)
        dense = (part if isinstance(part, Lookup) else Lookup(part.values()) for part in keys)
        tables, indexes = zip(*dense, strict=True)
        return cls.apply(_Places(row, indexes, columns, real), query, *tables)

    @staticmethod
    def forward(context: Any, places: _Places, query: Tensor, *tables: Tensor) -> Tensor:
        row, indexes, columns, real = places
        (heads, _, width), (nodes, count) = query.shape, real.shape
        slots = np.arange(nodes * count, dtype=np.int32).reshape(nodes, count)
        parts = tuple(table.shape[-1] for table in tables)
        strides = map(in_whole_lanes, (sum(parts), count))
        sizes = context.sizes = Sizes(heads, count, columns.shape[-1], parts, sum(parts), *strides)
        inputs = context.inputs = Inputs(
            np.arange(nodes, dtype=np.int32) if row is None else as_array(row),
            tuple(as_array(table).reshape(-1, table.shape[-1]) for table in tables),
            tuple(slots if index is None else as_array(index) for index in indexes),
            columns,
            as_array(real),
            np.empty((heads, nodes, count), np.float32),
        )
        context.row, context.query = None if row is None else inputs.query_row, as_array(query)
        context.shapes = [table.shape for table in tables]
        pooled = query.new_empty(heads, nodes, width)
        kernel = partial(kernels_for(sizes)[0], inputs, context.query, pooled.numpy())
        _over_threads(kernel, sizes, nodes, None)
        return pooled

    @staticmethod
    def backward(context: Any, pull: Tensor) -> tuple[Tensor | None, ...]:
        inputs, learns = context.inputs, context.needs_input_grad[2:]
        learnt = max(compress(accumulate(context.sizes.parts), learns), default=0)
        sizes, of_query = context.sizes._replace(learnt=learnt), pull.new_zeros(context.query.shape)
        kernel = partial(kernels_for(sizes)[1], inputs, as_array(pull), of_query.numpy())

        def run(scratch: Scratch, share: np.ndarray) -> tuple[np.ndarray, ...]:
            own = tuple(
                np.zeros((len(table) * needed, table.shape[1]), np.float32)
                for table, needed in zip(inputs.tables, learns, strict=True)
            )
            kernel(OfKeys(context.query, own), scratch, share)
            return own

        by_table = zip(*_over_threads(run, sizes, len(inputs.real), context.row), strict=True)
        of_tables = (
            torch.from_numpy(reduce(iadd, of_threads)).view(shape) if needed else None
            for of_threads, shape, needed in zip(by_table, context.shapes, learns, strict=True)
        )
        return None, of_query, *of_tables


def _over_threads[Result](
    work: Callable[[Scratch, np.ndarray], Result],
    sizes: Sizes,
    count: int,
    result_row: np.ndarray | None,
) -> list[Result]:
    """Nodes with one `result_row` go to one thread, so that it is always summed in one order."""
    nodes, threads = np.arange(count), threads_for(count)

    def run(share: np.ndarray) -> Result:
        scratch = Scratch(
            aligned_zeros(sizes.keys * sizes.key_stride),
            aligned_zeros(2 * sizes.heads * sizes.key_stride),
            aligned_zeros(sizes.heads * sizes.score_stride),
        )
        return work(scratch, share.view(np.uint64))  # unsigned: none counts from the end

    if threads == 1:
        return [run(nodes)]
    if result_row is None:
        return side_by_side(run, np.array_split(nodes, threads))
    thread_of = result_row // _ROWS_TOGETHER % threads
    return side_by_side(run, [nodes[thread_of == thread] for thread in range(threads)])
