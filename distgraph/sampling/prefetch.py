"""Asks for memory before it is read. In a large graph each node is a cache miss or several."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from distgraph.store.index import Histories, lookup

AHEAD = 48  # items, of which many are padding or already in the cache
_NODES_AHEAD, _MOST_ENTRIES = 6, 32


@intrinsic
def prefetch(typing_context: Any, array: Any, row: Any) -> Any:
    """Fetch the start of `array[row]`. It is only a hint, so any row will do, even a wrong one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        own = context.make_array(array)(context, builder, arguments[0])
        place = context.cast(builder, arguments[1], row, types.intp)
        offset = builder.mul(place, builder.extract_value(own.strides, 0))
        address = cgutils.pointer_add(builder, own.data, offset, cgutils.voidptr_t)
        to_read_and_keep = [cgutils.int32_t(flag) for flag in (0, 3, 1)]
        kinds = [value.type for value in (address, *to_read_and_keep)]
        function = cgutils.ir.FunctionType(cgutils.ir.VoidType(), kinds)
        hint = cgutils.get_or_insert_function(builder.module, function, "llvm.prefetch.p0")
        builder.call(hint, [address, *to_read_and_keep])

    return types.none(array, row), generate


@lookup
def prefetch_entry(histories: Histories, node: int, position: int) -> None:
    prefetch(histories.entries, histories.offsets[node] + position)


@lookup
def prefetch_latest(
    histories: Histories, node: np.ndarray, lengths: np.ndarray, at: int, count: int
) -> None:
    """Call this for each of `node` in turn, before reading its last `count` of `lengths`."""
    if at + 2 * _NODES_AHEAD < len(node):
        prefetch(histories.offsets, node[at + 2 * _NODES_AHEAD])
        soon = at + _NODES_AHEAD
        # Two entries share a cache line. The CPU itself follows a longer run.
        for rank in range(0, min(lengths[soon], count, _MOST_ENTRIES) + 1, 2):
            prefetch_entry(histories, node[soon], lengths[soon] - 1 - rank)
