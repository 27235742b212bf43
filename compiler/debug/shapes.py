"""Assertions about shapes, which cost nothing once the function is compiled."""

import operator
from collections.abc import Sequence
from typing import Any, TypeVar

from tenfold.dialects.affine.sizes import is_from_data
from tenfold.frontend.sizes import shown
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer

T = TypeVar("T")


def assert_shape(x: T, shape: Sequence[int] | int) -> T:
    """Give `x`, or raise AssertionError unless it has this shape. A size of -1 stands for any size."""
    sizes = shape if isinstance(shape, Sequence) else [shape]
    wanted = tuple(map(operator.index, sizes))
    if any(size < -1 for size in wanted):
        raise ValueError(f"A size must be -1 or more, but the shape is {wanted}.")
    found = _shape(x)
    pairs = list(zip(found, wanted, strict=False))
    is_wrong = any(size != -1 and not isinstance(actual, Tracer) and actual != size for actual, size in pairs)
    if is_wrong or len(found) != len(wanted):
        listed = ", ".join("?" if isinstance(size, Tracer) else str(size) for size in found)
        raise AssertionError(f"The shape is ({listed}{',' * (len(found) == 1)}), not {wanted}.")
    for axis, (actual, size) in enumerate(pairs):
        if isinstance(actual, Tracer) and size != -1:
            message = f"The shape is not {wanted}: axis {axis} has size {{}}."
            current_trace().require(actual.read().equal(size), AssertionError, message, actual.read())
    return x


def _shape(x: Any) -> tuple[Any, ...]:
    if isinstance(x, int | float | complex):
        return ()
    if not hasattr(x, "shape"):
        raise TypeError(f"assert_shape takes an array or a number, not a {type(x).__name__}.")
    return tuple(shown(size) if is_from_data(size) else size for size in x.shape)
