"""Arithmetic on many particles at once, as one value that the compiler keeps in vector registers.

Loops over particles are too short for the compiler to vectorise well by itself. A `Lanes` value is one row of a
contiguous (rows, WIDTH) array of either precision. It takes + - * /, with other lanes or with a number.
`load`, `store`, `zeros_for` and `log` also take a vector and its entries, so one kernel serves one point or many.
A `quad` is four lanes, for the few states of a hidden cause.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

from admg2pymc.runtime.jit import Decorator

WIDTH = 32
QUAD = 4
_CACHE_LINE = 64
_FUSED = ("contract",)

# An intrinsic is called without its first parameter, which numba's own annotations do not know.
intrinsic: Decorator = extending.intrinsic


class Lanes(types.Type):
    def __init__(self, dtype: types.Float, width: int = WIDTH) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _Layout(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.width))


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.floating]) -> np.ndarray:
    """An array of (*shape, WIDTH) whose rows start on cache lines."""
    size = math.prod(shape) * WIDTH
    padded = np.zeros(size + _CACHE_LINE, dtype)
    start = -padded.ctypes.data % _CACHE_LINE // padded.itemsize
    return padded[start : start + size].reshape(*shape, WIDTH)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    return _loading(array, _row_of(array))


@intrinsic
def window(_: Any, vector: Any, start: Any) -> Any:
    """The `WIDTH` entries of a vector from `start` on."""
    return _loading(vector, Lanes(vector.dtype))


@intrinsic
def quad(_: Any, vector: Any, start: Any) -> Any:
    """The `QUAD` entries of a vector from `start` on."""
    return _loading(vector, Lanes(vector.dtype, QUAD))


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """Write lanes, or one number, to a row. In a vector, lanes go to the entries from `row` on."""
    kind = value if isinstance(value, Lanes) else _row_of(array)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        content = _spread(context, builder, values[2], value, kind)
        builder.store(content, _address(context, builder, array, values, kind), align=4)

    return types.void(array, types.intp, value), emit


@intrinsic
def zeros_for(_: Any, array: Any) -> Any:
    """What `load` gives from a row of zeros."""
    return _row_of(array)(array), lambda context, *_: context.get_value_type(_row_of(array))(None)


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`. Any but `left` may be a number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (
            _spread(context, builder, *each, left) for each in zip(values, signature.args, strict=True)
        )
        return builder.select(builder.fcmp_ordered("<", a, b), c, d)

    return left(left, right, then, otherwise), emit


@intrinsic
def log(_: Any, lanes: Any) -> Any:
    """Of positive numbers. With x = 2^e m and m near 1, log x = e log 2 + 2 atanh((m - 1) / (m + 1))."""
    if not isinstance(lanes, Lanes):
        signature = lanes(lanes)
        return signature, lambda context, *call: context.get_function(math.log, signature)(call[0], call[2])
    fraction_bits, terms = {32: (23, 5), 64: (52, 10)}[lanes.dtype.bitwidth]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        reals, whole = values[0].type, ir.VectorType(ir.IntType(lanes.dtype.bitwidth), WIDTH)
        bits, shift = builder.bitcast(values[0], whole), whole([fraction_bits] * WIDTH)

        def real(number: float) -> Any:
            return reals([number] * WIDTH)

        exponent = builder.ashr(builder.sub(bits, builder.bitcast(real(math.sqrt(0.5)), whole)), shift)
        m = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), reals)
        ratio = builder.fdiv(builder.fsub(m, real(1.0)), builder.fadd(m, real(1.0)))
        square, series = builder.fmul(ratio, ratio), real(0.0)
        for term in reversed(range(terms)):
            series = builder.fadd(
                builder.fmul(series, square, flags=_FUSED), real(2 / (2 * term + 1)), flags=_FUSED
            )
        octaves = builder.fmul(builder.sitofp(exponent, reals), real(math.log(2)), flags=_FUSED)
        return builder.fadd(octaves, builder.fmul(series, ratio), flags=_FUSED)

    return lanes(lanes), emit


def _loading(array: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, kind), align=4)

    return kind(array, types.intp), emit


def _row_of(array: Any) -> Any:
    return Lanes(array.dtype) if array.ndim == 2 else array.dtype


def _address(context: Any, builder: Any, array: Any, values: Any, content: Any) -> Any:
    start = builder.mul(values[1], values[1].type(WIDTH if array.ndim == 2 else 1))
    first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [start])
    return builder.bitcast(first, context.get_value_type(content).as_pointer())


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Any) -> Any:
    """Lanes as they are, and a number in every lane."""
    if isinstance(kind, Lanes) or not isinstance(lanes, Lanes):
        return context.cast(builder, value, kind, lanes)
    empty, index = context.get_value_type(lanes)(None), ir.IntType(32)
    first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), index(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index, lanes.width)(None))


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            both = (
                _spread(context, builder, *each, lanes) for each in zip(values, signature.args, strict=True)
            )
            return getattr(builder, instruction)(*both, flags=_FUSED)

        return lanes(left, right), emit

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants the lambda's very signature
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)

    for each in operators:
        overload(each, jit_options={"forceinline": True})(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv, operator.itruediv)
