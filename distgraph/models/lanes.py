"""Sixteen floats as one value in Numba kernels, which LLVM fits to the CPU's own registers.

Over a row of about 100, Numba's own loops spend most of their time on checks and on the last few.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba import njit, types
from numba.core.cgutils import get_or_insert_function, int32_t, ir
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

import distgraph.store.kernel_cache  # noqa: F401
from distgraph.sampling.prefetch import prefetch

type Kernel = Callable[..., None]

LANES = 16

_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
inlined = njit(forceinline=True, **_OPTIONS)


def sized_kernel(kernel: Kernel, sizes: Iterable[int]) -> Kernel:
    """Compile a closure over `sizes`. Under one name, two sizes' code could go to one file."""
    kernel.__qualname__ = "_".join(map(str, (kernel.__name__, *sizes)))
    return njit(cache=True, **_OPTIONS)(kernel)


def in_whole_lanes(floats: int) -> int:
    return -(-floats // LANES) * LANES


def aligned_zeros(floats: int) -> np.ndarray:
    """Lanes that lie across two cache lines take twice as long."""
    zeros = np.zeros(floats + LANES, np.float32)
    return zeros[-zeros.ctypes.data // zeros.itemsize % LANES :][:floats]


@intrinsic
def repeated(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), arguments[0], int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(int32_t, LANES)(None))

    return _lanes(types.float32), generate


@intrinsic
def load(typing_context: Any, row: Any, start: Any) -> Any:
    """Return `row[start : start + LANES]`, which must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, row, *arguments), align=4)

    return _lanes(row, types.intp), generate


@intrinsic
def store(typing_context: Any, row: Any, start: Any, values: Any) -> Any:
    """Set `row[start : start + LANES]`, which must exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, row, *arguments[:2]), align=4)

    return types.none(row, types.intp, _lanes), generate


@intrinsic
def total(typing_context: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_FLOATS.element, [_FLOATS.element, _FLOATS])
        add_up = get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32"
        )
        return builder.call(add_up, [_FLOATS.element(-0.0), arguments[0]], fastmath=["reassoc"])

    return types.float32(_lanes), generate


@intrinsic
def at_least(typing_context: Any, values: Any, least: Any) -> Any:
    """A NaN stays one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), *arguments[::-1])

    return _lanes(_lanes, _lanes), generate


@intrinsic
def positive(typing_context: Any, values: Any) -> Any:
    """Return a bit for each lane. A NaN counts, so that it spreads and is reported."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_unordered(">", arguments[0], _FLOATS(None))
        return builder.bitcast(above, ir.IntType(LANES))

    return types.uint16(_lanes), generate


@intrinsic
def only(typing_context: Any, values: Any, bits: Any) -> Any:
    """Set the lanes without a bit to zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kept = builder.bitcast(arguments[1], ir.VectorType(ir.IntType(1), LANES))
        return builder.select(kept, arguments[0], _FLOATS(None))

    return _lanes(_lanes, types.uint16), generate


@inlined
def exp(power: Any) -> Any:
    """For powers up to 0, within 2e-7. It gives no denormal, which would slow all that follows."""
    small, one = at_least(power, repeated(-20)) * repeated(1 / 256), repeated(1)
    less_one = small * (one + small * (repeated(1 / 2) + small * repeated(1 / 6)))
    for _ in range(8):
        less_one = less_one * less_one + (less_one + less_one)  # squares the exponential
    return less_one + one


@inlined
def copy_row(row: np.ndarray, target: np.ndarray, width: int) -> None:
    last = width - LANES  # these lanes overlap the ones before
    if last < 0:
        for column in range(width):
            target[column] = row[column]
        return
    for column in range(0, last, LANES):
        store(target, column, load(row, column))
    store(target, last, load(row, last))


@inlined
def prefetch_row(row: np.ndarray, width: int) -> None:
    for column in range(0, width + LANES - 1, LANES):  # wherever in a cache line it starts
        prefetch(row, column)


@inlined
def add_row(row: np.ndarray, target: np.ndarray, width: int) -> None:
    whole = width // LANES * LANES
    for column in range(0, whole, LANES):
        store(target, column, load(target, column) + load(row, column))
    for column in range(whole, width):
        target[column] += row[column]


def _address(context: Any, builder: Any, kind: Any, row: Any, start: Any) -> Any:
    assert (kind.dtype, kind.ndim, kind.layout) == (types.float32, 1, "C")
    first = context.make_array(kind)(context, builder, row).data
    return builder.bitcast(builder.gep(first, [start]), _FLOATS.as_pointer())


def _define(sign: Callable[..., Any], instruction: str) -> None:
    @type_callable(sign)
    def result_type(context: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None

    @lower_builtin(sign, _lanes, _lanes)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.mul, "fmul")
