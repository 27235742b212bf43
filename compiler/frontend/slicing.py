"""One slice of one axis, where the slice's bounds or the axis's length are run-time values."""

from typing import Any

from tenfold.dialects.affine.sizes import Size, hint, is_exactly
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend.affine import ONE, ZERO, Linear, choose, linear
from tenfold.frontend.sizes import BEYOND_ANY_AXIS, form_of_integer, size_for
from tenfold.frontend.steps import Range
from tenfold.frontend.trace import current_trace

_USUAL_GROUP = 32
_USUAL_PART = 4
"""A slice is taken to be this many times shorter than its axis, so that a write to it is done in place."""


def run_time_range(cut: slice, extent: int) -> tuple[Range, int | None]:
    """If data decides the direction, the range goes forwards, and a size, 1 or 0, says whether to turn."""
    length = form_of_integer(extent)
    start, stop = (None if bound is None else form_of_integer(bound) for bound in (cut.start, cut.stop))
    step, backwards = _step(cut.step, length)
    first = ZERO if start is None else _rank(start, length, backwards).maximum(0)
    last = length if stop is None else _rank(stop, length, backwards).minimum(length)
    if max(first.high, -last.low) > BEYOND_ANY_AXIS:
        first, last = first.minimum(length), last.maximum(0)
    count = ((last - first).maximum(0) + step - 1) // step
    is_open = start is None or stop is None or isinstance(backwards, Value)
    width = None if is_open else start - stop if backwards else stop - start  # type: ignore[operator]
    if count.terms and width is not None and count.is_known and _slides(start, width):
        size = count.decided()
    elif (
        count.terms and width is not None and step == ONE and type(width.constant) is int and not width.terms
    ):
        size = _window(count, width.constant, extent)
    else:
        size = size_for(count, extent, _usual_length(extent, width))
    if is_exactly(size, 0):
        return Range(0, 0), None
    if isinstance(backwards, Value):
        first = choose(backwards, (length - 1 - first - (count - 1).maximum(0) * step).maximum(0), first)
    shift = first.value() if first.terms else None
    part = Range(0 if first.terms else first.constant, size, size_for(step, usual=2), shift)
    if isinstance(backwards, Value):
        return part, size_for(linear(backwards.cast(INDEX)), 1)
    return part.within(Range(extent - 1, extent, -1)) if backwards else part, None


def _usual_length(extent: int, width: Linear | None) -> int:
    """In a loop, a slice between two run-time bounds is mostly one of many groups or sparse rows."""
    sizes, part = current_trace().data_sizes, hint(extent) // _USUAL_PART
    is_group = sizes is not None and sizes.is_in_loop and width is not None and len(width.terms) > 1
    return min(part, _USUAL_GROUP) if is_group else part


def _window(count: Linear, width: int, extent: int) -> int:
    """The length of `x[i : i + 32]`. It is at most 32, even if `i` is negative and the stop is not."""
    sizes = current_trace().data_sizes
    if sizes is None or width <= 0 or (type(extent) is not Size and width > extent):
        return size_for(count, extent, hint(extent) // _USUAL_PART)
    complaint = f"Tenfold compiled this for a slice of {width} elements, but it was clamped to {{}}"
    return sizes.nearly_fixed(count, width, complaint, most=width)


def _step(given: Any, length: Linear) -> tuple[Linear, bool | Value]:
    """The size of a slice's step, and whether it goes backwards."""
    step, longest = ONE if given is None else form_of_integer(given), max(length.high, 1)
    if step.is_known:
        if not (number := int(step.decided())):
            raise ValueError("slice step cannot be zero")
        return Linear.of(min(abs(number), longest)), number < 0
    if step.may_be(0):
        current_trace().require(step.value().not_equal(0), ValueError, "slice step cannot be zero")
    backwards = step.high <= 0 if step.low >= 0 or step.high <= 0 else step.value() < 0
    return step.maximum(step.maximum(-longest) * -1).maximum(1).minimum(longest), backwards


def _rank(bound: Linear, length: Linear, backwards: bool | Value) -> Linear:
    """How many elements would lie before a bound, in the direction of the slice, if the axis had no ends."""
    if bound.high < 0:
        bound += length
    elif bound.low < 0:
        bound = choose(bound.value() < 0, bound + length, bound)
    if backwards is False:
        return bound
    from_end = length - 1 - (bound.maximum(-1) if bound.low < -BEYOND_ANY_AXIS else bound)
    return from_end if backwards is True else choose(backwards, from_end, bound)


def _slides(start: Any, width: Linear) -> bool:
    """Whether a scalar moves this slice without resizing it, as `i` does `x[i * size : (i + 1) * size]`.

    Such a slice is a batch of a larger array. It is best compiled for its length, which seldom changes.
    """
    if not width.terms:
        return True
    trace = current_trace()
    if not (start.is_known and width.is_known):
        return False
    position, length = trace.formula(start.value()), trace.formula(width.value())
    now = trace.evaluator.examples()
    for source in trace.sources(start.value()) or ():
        if isinstance(now.get(source), int) and abs(now[source]) < BEYOND_ANY_AXIS:
            for other in ({**now, source: now[source] + change} for change in (1, -1)):
                if position(other) != position(now) and length(other) == length(now):
                    return True
    return False
