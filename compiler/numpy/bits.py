"""Between arrays of truth values and arrays of bytes."""

import operator

import numpy as np

from tenfold.dialects.ten import Value
from tenfold.frontend.layout import replaced
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.conventions import positions, provides
from tenfold.numpy.reductions import one_axis
from tenfold.numpy.typing import ArrayLike, Axis, Int

__all__ = ["packbits", "unpackbits"]


def _places(bitorder: str, axis: int, ndim: int) -> Value:
    """Which bit of a byte each of the eight elements along `axis` is."""
    if bitorder[:1] not in ("b", "l"):
        raise ValueError("'order' must be either 'little' or 'big'")
    counting = positions(8, axis, ndim).cast(np.uint8)
    return 7 - counting if bitorder[0] == "b" else counting


def _resized(x: Value, axis: int, size: int) -> Value:
    return x.padded((0,) * x.ndim, replaced(x.shape, axis, size), x.like(0))


@provides(np.packbits)
def packbits(a: ArrayLike, /, axis: Axis | None = None, bitorder: str = "big") -> Tracer:
    if asarray(a).dtype.kind not in "biu":
        raise TypeError("Expected an input array of integer or boolean data type")
    lined_up, index = one_axis(a, axis)
    count = -(-lined_up.shape[index] // 8)
    bits = _resized(lined_up.read().cast(bool).cast(np.uint8), index, 8 * count)
    bits = bits.reshape(replaced(bits.shape, index, count, 8)) << _places(bitorder, index + 1, bits.ndim + 1)
    return Tracer.fresh(bits.reduce("bitwise_or", [index + 1]), [lined_up], "A")


@provides(np.unpackbits)
def unpackbits(
    a: ArrayLike, /, axis: Axis | None = None, count: Int | None = None, bitorder: str = "big"
) -> Tracer:
    if asarray(a).dtype != np.uint8:
        raise TypeError("Expected an input array of unsigned byte data type")
    lined_up, index = one_axis(a, axis)
    shape, size = lined_up.shape, lined_up.shape[index]
    count = 8 * size if count is None else operator.index(count)
    if count < -8 * size:
        raise ValueError("-count larger than number of elements")
    bits = lined_up.read().reshape(replaced(shape, index, size, 1)) >> _places(
        bitorder, index + 1, len(shape) + 1
    )
    bits = (bits & 1).reshape(replaced(shape, index, 8 * size))
    return Tracer.fresh(_resized(bits, index, count + 8 * size * (count < 0)), [lined_up], "A")
