"""New arrays whose size depends on array data but has a provable limit, as in `np.zeros(len(x[mask]))`."""

from collections.abc import Callable
from typing import Any

from tenfold.frontend.affine import Linear
from tenfold.frontend.bounded.array import bounded
from tenfold.frontend.bounded.extents import padded_shape, prefix, whole
from tenfold.frontend.bounded.slicing import as_linear
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer

# The range of a narrow dtype is a limit too, but one of 32 bits is no size to allocate.
_LONGEST_AXIS = 2**30


def _depends_on_data(size: Any) -> bool:
    return isinstance(size, Tracer) and not size.ndim and current_trace().sources(size.read()) is None


def filled_with(shape: Any, make: Callable[[Any], Tracer]) -> Tracer:
    """`make(shape)`, where `make` gives an array whose elements are all the same."""
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    if not any(map(_depends_on_data, sizes)):
        return make(shape)
    lengths = [as_linear(size) for size in sizes]
    if not all(x.is_known or x.high <= _LONGEST_AXIS for x in lengths):
        return make(shape)
    for length in lengths:
        current_trace().require(length.value() >= 0, ValueError, "negative dimensions are not allowed")
    extents = [whole(x.decided()) if x.is_known else prefix(max(x.high, 0), x) for x in lengths]
    return bounded(make(padded_shape(extents)), extents)


def counting(start: Any, stop: Any, step: int) -> Tracer | None:
    """`np.arange` of integers, if its length depends on array data and has a limit."""
    if not (step and any(map(_depends_on_data, (start, stop)))):
        return None
    first, last = as_linear(start), as_linear(stop)
    distance = (last - first if step > 0 else first - last).maximum(0)
    if distance.high > _LONGEST_AXIS:
        return None
    length = (distance + abs(step) - 1) // Linear.of(abs(step))
    extent = prefix(length.high, length)
    return bounded(Tracer.fresh(extent.places() * step + first.value()), [extent])
