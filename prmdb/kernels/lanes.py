"""Explicit vectors of 16 floats, which LLVM maps to whatever registers the processor has.

Left to itself, Numba vectorises neither `exp` nor short loops. The arithmetic operators work on lanes,
and a number beside lanes stands for itself in every lane.
The instructions work only inside kernels.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from prmdb.arrays import Floats
from prmdb.kernels.jit import kernel

WIDTH = 16

Lanes = Any
Pointer = Any

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FLAGS = ("contract", "arcp", "nsz")


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def padded(size: int) -> int:
    """The size rounded up to whole lanes."""
    return -(-size // WIDTH) * WIDTH


@register_jitable  # type: ignore[untyped-decorator]
def aligned(rows: int, columns: int) -> Floats:
    """Zeros that start on a cache line, so that no load or store of lanes straddles two."""
    spare = np.zeros(rows * columns + WIDTH, np.float32)
    start = (WIDTH - np.int64(spare.ctypes.data) // 4) % WIDTH
    return spare[start : start + rows * columns].reshape((rows, columns))


def _instruction(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(define))


def _constant(value: float, kind: Any = _FLOATS) -> Any:
    return ir.Constant(kind, [value] * WIDTH)


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_constant(0), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _constant(0, _INTEGERS))


def _address(builder: Any, pointer: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), _FLOATS.as_pointer())


def _define_operator(operations: list[Any], instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_widen(context, builder, *pair) for pair in zip(values, signature.args, strict=True)]
        return getattr(builder, instruction)(*operands, flags=_FLAGS)

    for operation in operations:
        type_callable(operation)(lambda _: result_type)
        for kinds in [(_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)]:
            lower_builtin(operation, *kinds)(emit)


_define_operator([operator.add, operator.iadd], "fadd")
_define_operator([operator.sub, operator.isub], "fsub")
_define_operator([operator.mul, operator.imul], "fmul")
_define_operator([operator.truediv], "fdiv")


@_instruction
def at(_: Any, array: Any, index: Any) -> Any:
    """A pointer to `array[index]` of a contiguous array. Unlike a view, it counts no references."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = context.make_array(array)(context, builder, values[0])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, values[1], builder.extract_value(fields.shape, 0))
        offset = builder.mul(values[1], builder.extract_value(fields.strides, 0))
        start = builder.bitcast(fields.data, cgutils.voidptr_t)
        return builder.bitcast(builder.gep(start, [offset]), fields.data.type)

    return types.CPointer(array.dtype)(array, types.intp), emit


@_instruction
def load(_: Any, pointer: Any, offset: Any) -> Any:
    """The floats from `pointer[offset]` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(builder, *values), align=4, typ=_FLOATS)

    return _lanes(types.CPointer(types.float32), types.intp), emit


@_instruction
def store(_: Any, pointer: Any, offset: Any, value: Any) -> Any:
    """Write lanes from `pointer[offset]` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(builder, *values[:2]), align=4)

    return types.void(types.CPointer(types.float32), types.intp, _lanes), emit


@_instruction
def splat(_: Any, number: Any) -> Any:
    """A number in every lane."""
    return _lanes(number), lambda context, builder, _, values: _widen(context, builder, values[0], number)


@_instruction
def one_hot(_: Any, lane: Any) -> Any:
    """1 in the given lane, if there is such a lane, and 0 in the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = _widen(context, builder, values[0], lane)
        found = builder.fcmp_ordered("==", wanted, ir.Constant(_FLOATS, list(range(WIDTH))))
        return builder.select(found, _constant(1), _constant(0))

    return _lanes(lane), emit


def _fold(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine lanes in a fixed tree, so that every processor rounds alike."""
    count = WIDTH
    while count := count // 2:
        picks = ir.VectorType(ir.IntType(32), count)
        halves = [ir.Constant(picks, list(range(start, start + count))) for start in (0, count)]
        value = combine(*(builder.shuffle_vector(value, value, half) for half in halves))
    return builder.extract_element(value, ir.IntType(32)(0))


def _pick(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, left, right), left, right)


@_instruction
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes."""
    return types.float32(_lanes), lambda _, builder, __, values: _fold(builder, values[0], builder.fadd)


@_instruction
def largest(_: Any, value: Any) -> Any:
    """The greatest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _fold(builder, values[0], lambda left, right: _pick(builder, ">", left, right))

    return types.float32(_lanes), emit


@_instruction
def exp(_: Any, value: Any) -> Any:
    """The exponential to five digits, of lanes clipped to ±40 so that ratios of results stay normal."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        clipped = _pick(builder, "<", _pick(builder, ">", values[0], _constant(-40)), _constant(40))
        power = builder.fmul(clipped, _constant(1 / math.log(2)))
        # Adding 1.5 * 2**23 rounds to a whole number, and leaves that in the lowest bits.
        shifted = builder.fadd(power, _constant(1.5 * 2**23))
        fraction = builder.fsub(power, builder.fsub(shifted, _constant(1.5 * 2**23)))
        series = _constant(math.log(2) ** 5 / math.factorial(5))
        for degree in reversed(range(5)):
            coefficient = _constant(math.log(2) ** degree / math.factorial(degree))
            series = builder.fadd(builder.fmul(series, fraction, flags=_FLAGS), coefficient, flags=_FLAGS)
        exponent = builder.shl(builder.bitcast(shifted, _INTEGERS), _constant(23, _INTEGERS))
        return builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), exponent), _FLOATS)

    return _lanes(_lanes), emit


@kernel(inner=True)
def add(target: Pointer, offset: int, change: Lanes) -> None:
    store(target, offset, load(target, offset) + change)


@kernel(inner=True)
def dot(left: Pointer, right: Pointer, offset: int, size: int) -> Any:
    """The dot product of `left[:size]` and `right[offset:][:size]`, where the size is whole lanes."""
    lanes = splat(0)
    for k in range(0, size, WIDTH):
        lanes += load(left, k) * load(right, offset + k)
    return total(lanes)
