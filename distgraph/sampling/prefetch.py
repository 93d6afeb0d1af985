"""Asks for memory before it is read. In a large graph each node is a cache miss or several."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from distgraph.store.index import Histories, lookup

AHEAD = 12  # items; about as many misses as a core can wait for at once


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
def prefetch_histories(histories: Histories, node: np.ndarray, at: int) -> None:
    """Call this for each of `node` in turn, before searching its history."""
    if at + 2 * AHEAD < len(node):
        prefetch(histories.offsets, node[at + 2 * AHEAD])
    if at + AHEAD < len(node) and node[at + AHEAD] >= 0:
        first, end = histories.offsets[node[at + AHEAD]], histories.offsets[node[at + AHEAD] + 1]
        for quarter in range(4):
            prefetch(histories.entries, first + (end - first) * (quarter + 1) // 4 - (quarter == 3))
