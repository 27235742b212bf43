"""Elementwise operations, most of them on the bits of a number. Operands broadcast and promote."""

from typing import Any

import numpy as np

from tenfold.dialects.dtypes import DType, kind
from tenfold.dialects.ten import Value
from tenfold.frontend.eager import eagerly
from tenfold.frontend.promotion import as_operand, convert, result_type
from tenfold.frontend.tracer import Tracer, asarray, finish, supported_dtype
from tenfold.numpy.conventions import builder, require_choice
from tenfold.numpy.typing import ArrayLike, DTypeLike

_COMPARISONS = {
    "EQ": "equal", "NE": "not_equal", "LT": "less", "LE": "less_equal",
    "GT": "greater", "GE": "greater_equal",
}  # fmt: skip


def promoted(*given: Any) -> list[Value]:
    """The operands in their common dtype."""
    operands = [as_operand(x) for x in given]
    return [convert(x, result_type(*operands)) for x in operands]


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _bits(name: str, x: Value) -> Value:
    if x.dtype.kind not in "iu":
        raise TypeError(f"{name} takes integers, not {x.dtype}")
    return x.bitcast(_unsigned(x.dtype))


@eagerly
def rsqrt(x: ArrayLike) -> Any:
    """`1 / sqrt(x)`."""
    return np.reciprocal(np.sqrt(asarray(x)))


@eagerly
def complex(real: ArrayLike, imag: ArrayLike) -> Tracer:
    """The number with these parts. Unlike `real + 1j * imag`, it keeps infinities and the signs of zeros."""
    first, second = promoted(real, imag)
    if first.dtype.kind == "c":
        raise TypeError(f"the parts of a complex number must be real, not {first.dtype}")
    part = np.promote_types(first.dtype, np.float32)
    return finish(first.cast(part).apply("complex", second.cast(part)))


@eagerly
def bitcast(x: ArrayLike, dtype: DTypeLike) -> Tracer:
    """The bits of integers or floats, read as another such dtype.

    A narrower dtype adds a last axis, with the least significant piece first. A wider one consumes it.
    """
    value, dtype = asarray(x).read(), supported_dtype(dtype)
    if not {kind(value.dtype), kind(dtype)} <= set("iuf"):
        raise TypeError(f"bitcast takes integers and floats, not {value.dtype} and {dtype}")
    narrow, wide = sorted(map(_unsigned, (value.dtype, dtype)), key=lambda own: own.itemsize)
    count, bits = wide.itemsize // narrow.itemsize, value.bitcast(_unsigned(value.dtype))
    shifts = builder().iota(count).cast(wide) * (8 * narrow.itemsize)
    if dtype.itemsize < value.dtype.itemsize:
        bits = (bits.reshape((*bits.shape, 1)) >> shifts).cast(narrow)
    elif dtype.itemsize > value.dtype.itemsize:
        if bits.shape[-1:] != (count,):
            raise ValueError(
                f"{value.dtype} needs a last axis of {count} to become {dtype}, not {bits.shape}"
            )
        bits = (bits.cast(wide) << shifts).reduce("bitwise_or", [bits.ndim - 1])
    return finish(bits.bitcast(dtype))


@eagerly
def count_leading_zeros(x: ArrayLike) -> Tracer:
    """The number of zero bits above the highest one of an integer, in its own dtype."""
    value = asarray(x).read()
    bits = _bits("count_leading_zeros", value)
    for doubling in range((8 * bits.dtype.itemsize - 1).bit_length()):
        bits = bits | bits >> (1 << doubling)
    return finish((~bits).apply("bitwise_count").cast(value.dtype))


@eagerly
def shift_right_logical(x: ArrayLike, count: ArrayLike) -> Tracer:
    """`x >> count`, filled with zeros whatever the sign. A negative or excessive count gives 0."""
    value, distance = promoted(x, count)
    bits, distance = (_bits("shift_right_logical", operand) for operand in (value, distance))
    return finish((bits >> distance).bitcast(value.dtype))


def _rank(x: Value) -> Value:
    """Integers in the total order of the floats `x`: below zero, a greater magnitude is a lesser number."""
    bits = x.bitcast(f"i{x.dtype.itemsize}")
    return (bits < 0).select(bits ^ np.iinfo(bits.dtype).max, bits)


@eagerly
def total_order_compare(x: ArrayLike, y: ArrayLike, direction: str) -> Tracer:
    """Compare in the order -NaN, -inf, ..., -0, +0, ..., +inf, +NaN.

    `direction` is `"EQ"`, `"NE"`, `"LT"`, `"LE"`, `"GT"` or `"GE"`. Integers compare as usual.
    """
    require_choice("direction", direction, _COMPARISONS)
    first, second = promoted(x, y)
    if first.dtype.kind == "c":
        raise TypeError("complex numbers have no total order")
    if kind(first.dtype) != "f" or all(asarray(operand).dtype.kind in "iu" for operand in (x, y)):
        return getattr(np, _COMPARISONS[direction])(as_operand(x), asarray(y))
    return finish(_rank(first).apply(_COMPARISONS[direction], _rank(second)))
