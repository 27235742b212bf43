"""Symbolic sizes as the user's code sees them: traced Python ints, which `ten.size` defines."""

import operator
from collections.abc import Sequence
from itertools import compress
from typing import Any

from tenfold.dialects.affine.intervals import I64
from tenfold.dialects.affine.sizes import USUAL_HINT, Size, is_from_data, oracle
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import SizeOp
from tenfold.frontend.affine import Linear, linear
from tenfold.frontend.registry import Interceptor
from tenfold.frontend.scalars import is_known
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Tracer, WideScalar

BEYOND_ANY_AXIS = 2**61


def size_of(x: Any) -> Size | None:
    """The symbolic size that `x` is, or stands for."""
    if isinstance(x, PythonScalar) and not isinstance(x, WideScalar) and oracle.get() is not None:
        op = getattr(x.storage.value.handle, "owner", None)
        x = op.value if isinstance(op, SizeOp) else None
    return x if type(x) is Size else None


def form_of_integer(number: Any) -> Linear:
    """An integer that is a bound or a size. One too large for any axis may come out smaller."""
    if (size := size_of(number)) is not None:
        return linear(current_trace().builder.constant(size))
    kinds = "bi" if isinstance(number, PythonScalar) else "iu"
    if not (isinstance(number, Tracer) and not number.ndim and number.dtype.kind in kinds):
        return Linear.of(max(min(operator.index(number), BEYOND_ANY_AXIS), -BEYOND_ANY_AXIS))
    value = number.read()
    return linear((value.apply("minimum", I64.high) if value.dtype == "u8" else value).cast(INDEX))


def as_size(x: Any) -> int:
    """`operator.index`, except that a symbolic size stays one, and an integer from array data becomes one."""
    if (size := size_of(x)) is not None:
        return size
    if not isinstance(x, Tracer) or x.ndim or x.dtype.kind not in "iu" or isinstance(x, Interceptor):
        return operator.index(x)
    trace = current_trace()
    if is_known(x) and not trace.evaluator.has_data_sizes:
        return operator.index(x)
    if (sizes := trace.data_sizes) is None:
        return trace.needed_size(x.read())
    if (bound := sizes.expressed(number := form_of_integer(x))) is not None and is_from_data(bound):
        return bound
    if is_known(x):
        return operator.index(x)
    sizes.prefer_constant(number)
    if number.low >= 0 or (number.high >= 0 and sizes.is_natural(number)):
        return size_for(number)
    return -1 - size_for(number * -1 - 1)


def size_for(number: Linear, most: int | None = None, usual: int = USUAL_HINT) -> int:
    """A size that equals an integer, which is promised to lie from 0 to `most`."""
    if not number.terms:
        return number.constant
    sizes = (trace := current_trace()).data_sizes
    return trace.needed_size(number.value()) if sizes is None else sizes.size_for(number, most, usual)


def with_sizes(x: Any) -> Any:
    """A shape or a subscript, with each traced int in it that is a symbolic size replaced by that."""
    if oracle.get() is None:
        return x
    if type(x) is tuple:
        return tuple(map(with_sizes, x))
    if type(x) is slice:
        return slice(*map(with_sizes, (x.start, x.stop, x.step)))
    return x if (size := size_of(x)) is None else size


def shown(x: Any) -> Any:
    """The inverse: a size, or a tuple of them, for the user's code."""
    if type(x) is tuple:
        return tuple(map(shown, x)) if Size in map(type, x) else x
    return PythonScalar.holding(current_trace().builder.constant(x)) if type(x) is Size else x


def checked_equal(sizes: Sequence[int], complaint: str) -> list[int]:
    """With each size from data replaced by the first size, to which a check then finds it equal."""

    def require_equal(size: int) -> None:
        if size != sizes[0]:
            raise ValueError(f"{complaint}: {sizes[0]} and {size}.")

    is_open = [is_from_data(size, sizes[0]) for size in sizes]
    for size in compress(sizes, is_open):
        current_trace().library_call(require_equal, [size], {})
    return [sizes[0] if is_checked else size for size, is_checked in zip(sizes, is_open, strict=True)]
