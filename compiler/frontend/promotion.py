"""Turns operands of any kind into values of one dtype, by NumPy's rules."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tenfold.dialects.affine.sizes import Size
from tenfold.dialects.dtypes import INDEX, DType, kind
from tenfold.dialects.ten import Value
from tenfold.frontend.scalars import concrete, is_known
from tenfold.frontend.sizes import shown
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer, WideScalar, asarray, supported_dtype

_SEQUENCES = (list, tuple)


def python_type_of(x: Any) -> type:
    """The type that `x` has when the function is not traced."""
    return x.python_type if isinstance(x, Tracer) else int if type(x) is Size else type(x)


def is_python_number(x: Any) -> bool:
    return python_type_of(x) in (bool, int, float, complex)


def is_weak(x: Any) -> bool:
    """Whether `x` is a Python number that takes its precision from the other operands."""
    return python_type_of(x) in (int, float, complex)


def as_operand(x: Any) -> Any:
    """A weak number as it is; anything else as a tracer."""
    return shown(x) if isinstance(x, Tracer) or is_weak(x) else asarray(x)


def result_type(*operands: Any) -> DType:
    """`np.result_type`, for tracers too."""

    def stand_in(x: Any) -> Any:
        if isinstance(x, PythonScalar | Size):
            return python_type_of(x)()
        if isinstance(x, _SEQUENCES):
            return asarray(x).dtype
        return x.dtype if isinstance(x, Tracer | Value) else x

    return np.result_type(*map(stand_in, operands))


def convert(x: Any, dtype: DTypeLike) -> Value:
    """The contents of `np.asarray(x, dtype)`. Unlike an array, a Python number must fit."""
    dtype, x = supported_dtype(dtype), shown(x)
    if isinstance(x, Value):
        return x.cast(dtype)
    if isinstance(x, WideScalar):
        return fit(x.converted(dtype), dtype)
    if isinstance(x, PythonScalar):
        return fit(x.read(), dtype)
    if isinstance(x, Tracer | np.ndarray):
        return (x if isinstance(x, Tracer) else asarray(x)).read().cast(dtype)
    return assemble(x, dtype)


def wrapped(x: Any, dtype: DType) -> Value:
    """Like `convert`, except that a Python int of 64 bits, signed or not, may wrap around."""
    if dtype.kind not in "iu":
        return convert(x, dtype)
    is_unsigned = isinstance(x, WideScalar) and not x._may_be_negative()
    return convert(x, np.uint64).cast(dtype) if is_unsigned else convert(asarray(x), dtype)


def fit(number: Value, dtype: DType) -> Value:
    """Convert a scalar as NumPy converts a Python number: with an error if it does not fit."""
    if number.dtype == dtype or dtype.kind == "b":
        return number.cast(dtype)
    if number.dtype.kind == "c" and dtype.kind != "c":
        raise TypeError(f"a complex number cannot be converted to {dtype}")
    if dtype.kind in "iu" and number.dtype.kind != "b":
        if kind(number.dtype) == "f":
            return truncate(number, dtype)
        message = f"Python integer {{}} out of bounds for {dtype}"
        if (fits := in_range(number, dtype)) is not None:
            current_trace().require(fits, OverflowError, message, number.cast(INDEX))
    elif number.dtype == INDEX:
        number = number.cast(np.float64)
    return number.cast(dtype)


def in_range(integer: Value, dtype: DType) -> Value | None:
    """Whether `integer` fits `dtype`, or None if it always does."""
    own, wanted = np.iinfo(integer.dtype), np.iinfo(dtype)
    tests = [integer >= wanted.min] if own.min < wanted.min else []
    tests += [integer <= wanted.max] if own.max > wanted.max else []
    return reduce(Value.__and__, tests) if tests else None


def truncate(number: Value, dtype: DType) -> Value:
    """Python's `int` of a float, which must fit `dtype`."""
    trace, limits = current_trace(), np.iinfo(dtype)
    number = number.cast(np.float64).apply("trunc")
    trace.require(number.equal(number), ValueError, "cannot convert float NaN to integer")
    fits = (number >= float(limits.min)) & (number < float(limits.max + 1))
    trace.require(fits, OverflowError, f"cannot convert this float to {dtype}")
    return number.cast(dtype)


def assemble(x: Any, dtype: DType | None) -> Value:
    """The contents of `np.array(x, dtype)`, for a scalar or for nested sequences that may hold tracers."""
    leaves = list(map(shown, _leaves(x)))
    if dtype is None and any(map(_passes_int64, leaves)):
        # NumPy chooses the dtype by the value.
        return assemble(concrete(x), None)
    if not any(isinstance(leaf, Tracer | np.ndarray) for leaf in leaves):
        with np.errstate(all="ignore"):
            array = np.asarray(x, dtype)
        return current_trace().builder.constant(array, supported_dtype(array.dtype))
    if dtype is None:
        dtypes = (leaf.dtype if isinstance(leaf, Tracer) else np.asarray(leaf).dtype for leaf in leaves)
        dtype = supported_dtype(reduce(np.promote_types, dtypes))
    if not isinstance(x, _SEQUENCES):
        return convert(x, dtype)
    rows = [convert_element(item, dtype) for item in x]
    if any(row.shape != rows[0].shape for row in rows):
        raise ValueError("setting an array element with a sequence. The array has an inhomogeneous shape.")
    return current_trace().builder.concatenate([row.reshape((1, *row.shape)) for row in rows], 0)


def _passes_int64(x: Any) -> bool:
    if not (isinstance(x, WideScalar) and x._is_wide() and is_known(x)):
        return False
    return not (x >= -(2**63)) & (x <= 2**63 - 1)


def for_comparison(x: Any, dtype: DType) -> tuple[Value, Value | None, Value]:
    """To compare a traced integer with `dtype`: it in that dtype, whether it fits, and an i64 of its sign."""
    if not isinstance(x, WideScalar):
        word = convert(x, INDEX)
        return word.cast(dtype), in_range(word, dtype), word
    limits = np.iinfo(dtype)
    fits = convert((x >= limits.min) & (x <= limits.max), bool)
    return (
        convert(x % 2**64, np.uint64).cast(dtype),
        fits,
        convert(x > 0, bool).select(fits.builder.constant(1, INDEX), -1),
    )


def convert_element(x: Any, dtype: DType) -> Value:
    """Like `convert`, for what is stored in an array: a NumPy scalar too must fit a signed integer."""
    if isinstance(x, np.generic):
        return assemble([x], dtype).reshape(())
    if (
        isinstance(x, Scalar)
        and not isinstance(x, PythonScalar)
        and dtype.kind == "i"
        and x.dtype.kind in "iuf"
    ):
        return fit(x.read(), dtype)
    return convert(x, dtype)


def _leaves(x: Any) -> Iterator[Any]:
    if isinstance(x, _SEQUENCES):
        for item in x:
            yield from _leaves(item)
    else:
        yield x
