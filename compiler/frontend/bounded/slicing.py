"""One slice of one axis, where the slice's bounds or the axis's length are run-time values."""

import operator
from typing import Any

from tenfold.dialects.affine import I64
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend import views
from tenfold.frontend.affine import ONE, ZERO, Linear, choose, linear
from tenfold.frontend.bounded.array import as_python, narrowed
from tenfold.frontend.bounded.extents import AxisExtent, Span, prefix, whole
from tenfold.frontend.layout import replaced
from tenfold.frontend.sizes import size_of
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar, Tracer

_BEYOND_ANY_AXIS = 2**62


def as_linear(number: Any) -> Linear:
    """An integer that is a bound or a size. One too large for any axis may come out smaller."""
    if (size := size_of(number)) is not None:
        return Linear.of(size)
    kinds = "bi" if isinstance(number, PythonScalar) else "iu"
    if not (isinstance(number, Tracer) and not number.ndim and number.dtype.kind in kinds):
        return Linear.of(max(min(operator.index(number), _BEYOND_ANY_AXIS), -_BEYOND_ANY_AXIS))
    value = number.read()
    return linear((value.apply("minimum", I64.high) if value.dtype == "u8" else value).cast(INDEX))


def directions(key: Any) -> list[tuple[Value, tuple[Any, ...]]]:
    """If array data decides which way a slice goes, each way's condition and subscript. Otherwise nothing."""
    items = key if isinstance(key, tuple) else (key,)
    for position, item in enumerate(items):
        if isinstance(item, slice) and isinstance(item.step, Tracer):
            step = as_linear(item.step)
            if step.low < 0 < step.high and not step.is_known:
                ways = (step.value() >= 0, step.maximum(0)), (step.value() < 0, step.minimum(-1))
                return [
                    (holds, replaced(items, position, slice(item.start, item.stop, as_python(signed))))
                    for holds, signed in ways
                ]
    return []


def cut(padded: Tracer, axis: int, extent: AxisExtent, item: slice) -> tuple[Tracer, AxisExtent]:
    """A view of `padded`, and the extent along `axis` in it of what `item` selects from `extent`."""
    start, stop = (None if bound is None else as_linear(bound) for bound in (item.start, item.stop))
    step, backwards = _step(item.step, extent.size)
    if backwards:
        padded, extent = views.flip(padded, [axis]), extent.flipped() if extent.size else extent
    if not extent.size or (start is None and stop is None and step == ONE):
        return padded, extent

    length = extent.length
    first = ZERO if start is None else _rank(start, length, backwards)
    last = length if stop is None else _rank(stop, length, backwards).maximum(first)
    count = (last - first + step - 1) // step
    if extent.is_static and start is not None and stop is not None:
        distance = start - stop if backwards else stop - start
        if count.is_known and _slides(start, distance):
            count = Linear.of(count.decided())
        elif count.terms and not distance.terms and 0 < distance.constant <= extent.size:
            # Clamping can only shorten `x[i : i + 32]`, so 32 places hold it.
            size = distance.constant
            corner = first.minimum(extent.size - size)
            return narrowed(padded, axis, corner, size), Span(size, first - corner, count, step, step == ONE)

    part = extent.part(first, count, step)
    if not isinstance(part, Span) or part.step.terms:
        return padded, part
    if not count.terms:
        return narrowed(padded, axis, part.start, count.constant, part.step.constant), whole(count.constant)
    if not part.is_run and not part.start.terms:
        size = len(range(part.start.constant, extent.size, part.step.constant))
        return narrowed(padded, axis, part.start, size, part.step.constant), prefix(size, count)
    return padded, part


def _step(given: Any, size: int) -> tuple[Linear, bool]:
    """The size of a slice's step, and whether it goes backwards."""
    step = ONE if given is None else as_linear(given)
    if step.is_known:
        if not (number := step.decided()):
            raise ValueError("slice step cannot be zero")
        return Linear.of(min(abs(number), max(size, 1))), number < 0
    if step.may_be(0):
        current_trace().require(step.value().not_equal(0), ValueError, "slice step cannot be zero")
    if step.high <= 0:
        return step.maximum(-max(size, 1)).minimum(-1) * -1, True
    return step.maximum(1).minimum(max(size, 1)), False


def _rank(bound: Linear, length: Linear, backwards: bool) -> Linear:
    """How many elements lie before a bound, in the direction of the slice."""
    if bound.high < 0:
        bound += length
    elif bound.low < 0:
        bound = choose(bound.value() < 0, bound + length, bound)
    if backwards:
        return length - 1 - bound.minimum(length - 1).maximum(-1)
    return bound.minimum(length).maximum(0)


def _slides(start: Linear, distance: Linear) -> bool:
    """Whether a scalar moves this slice without resizing it, as `i` does `x[i * size : (i + 1) * size]`.

    Such a slice is a batch of a larger array. It is best compiled for its length, which seldom changes.
    """
    if not distance.terms:
        return True
    trace = current_trace()
    position, width = trace.formula(start.value()), trace.formula(distance.value())
    now = trace.evaluator.examples()
    for source in trace.sources(start.value()) or ():
        if isinstance(now.get(source), int) and abs(now[source]) < _BEYOND_ANY_AXIS:
            for other in ({**now, source: now[source] + change} for change in (1, -1)):
                if position(other) != position(now) and width(other) == width(now):
                    return True
    return False
