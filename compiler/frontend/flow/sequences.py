"""What a `for` can step through without knowing its position: ranges, rows, and what is made of those."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from tenfold.dialects.affine import I64, Interval
from tenfold.dialects.affine.sizes import Size, is_from_data, possibly
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.errors import user_line
from tenfold.frontend.affine import linear
from tenfold.frontend.flow.retries import Obstacle
from tenfold.frontend.promotion import fit
from tenfold.frontend.records import Records
from tenfold.frontend.registry import Interceptor
from tenfold.frontend.sizes import as_size, shown, size_of
from tenfold.frontend.stand_ins import HOLDERS, stand_in_of
from tenfold.frontend.subscript import row_of
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer
from tenfold.frontend.wrappers import unwrapped

if TYPE_CHECKING:
    from tenfold.frontend.flow.trace import FlowTrace

IntOrValue: TypeAlias = int | Value

TUPLE_MAKERS = (
    *(itertools.combinations, itertools.combinations_with_replacement),
    *(itertools.permutations, itertools.product),
)
MAKERS = (range, enumerate, zip, reversed, map, itertools.pairwise, np.ndindex, np.ndenumerate, *TUPLE_MAKERS)
"""A loop looks into the calls of these."""

_LARGEST = 2**62


class Progression(NamedTuple):
    """An int that is `start` on a loop's first step, and grows by `step`."""

    start: Any
    step: Any

    def at(self, position: Any) -> Any:
        return (
            self.start if isinstance(position, int) and position == 0 else self.start + self.step * position
        )

    def limits(self, length: IntOrValue) -> Interval:
        """What it is proved to lie between."""
        if not isinstance(self.step, int):
            return I64
        first = linear(self.start)
        last = first + (linear(length) - 1) * self.step
        low, high = (
            (first.limits.low, last.limits.high) if self.step > 0 else (last.limits.low, first.limits.high)
        )
        return Interval(low, high) if possibly(low, "<", high) else I64


class Steps(NamedTuple):
    length: Any
    """An `IntOrValue`. It may be negative, for none."""
    progressions: tuple[Progression, ...]
    item: Callable[[Iterator[Any]], Any]
    """Takes one int for each progression."""
    stop: IntOrValue | None = None
    """The value that the first progression would reach, if it has a step of 1 or -1."""
    growth: Callable[[], Any] | None = None
    """Of a container that the loop may change: how many items it has gained since, as a value or as 0."""

    def current_length(self) -> Any:
        growth = self.growth() if self.growth else 0
        return growth + self.length if isinstance(growth, Value) else self.length

    def after(self, skipped: int) -> Steps:
        moved = tuple(Progression(x.at(skipped), x.step) for x in self.progressions)
        return self._replace(length=self.length - skipped, progressions=moved)

    def at(self, position: int) -> Any:
        return self.item(as_python(x.at(position)) for x in self.progressions)


def as_python(x: Any) -> Any:
    return PythonScalar.holding(x) if isinstance(x, Value) else shown(x)


class DeferredCall(NamedTuple):
    """A call of one of `MAKERS`, that has not been made."""

    function: Any
    args: tuple[Any, ...]
    keywords: dict[str, Any]


def evaluated(trace: FlowTrace, iterable: Any) -> Any:
    """The object that Python would have."""
    if type(iterable) is Steps:
        return map(iterable.at, range(as_python(iterable.length)))
    if type(iterable) is not DeferredCall:
        return trace.operand(iterable)
    args = [evaluated(trace, x) if type(x) is DeferredCall else x for x in iterable.args]
    return trace.call(iterable.function, *args, **iterable.keywords)


def sources_of(iterable: Any) -> Iterator[Any]:
    for each in iterable.args if type(iterable) is DeferredCall else ():
        yield from sources_of(each)
    yield iterable


def is_symbolic_size(x: Any) -> bool:
    return size_of(x) is not None


def is_passive(iterable: Any) -> bool:
    """Whether nobody can tell how far a loop has gone through it."""
    if type(iterable) is DeferredCall:
        return iterable.function in (range, *TUPLE_MAKERS) or all(
            is_passive(x) or is_integer(x) for x in iterable.args
        )
    views: tuple[type, ...] = type({}.keys()), type({}.values()), type({}.items())
    is_plain = type(unwrapped(iterable)) in (tuple, range, str, bytes, frozenset, Steps, *HOLDERS, *views)
    return is_plain or isinstance(iterable, Tracer) or stand_in_of(iterable) is not None


def steps_of(trace: FlowTrace, iterable: Any) -> Steps | None:
    if type(iterable) is Steps:
        return iterable
    if type(iterable) is range:
        return _range(trace, [iterable.start, iterable.stop, iterable.step])
    if hasattr(type(found := stand_in_of(iterable)), "_steps"):
        return found._steps()  # type: ignore[union-attr]
    if type(iterable) is Records and iterable.ndim:
        length = _integer(trace, iterable.traced_length())
        return Steps(length, (Progression(0, 1),), lambda ints: iterable[next(ints)], length)
    if isinstance(
        array := iterable if type(iterable) is not np.ndarray else evaluated(trace, iterable), Tracer
    ):
        if isinstance(array, Scalar) or not array.ndim:
            return None
        length = _integer(trace, trace.call(len, array))
        is_plain = is_from_data(*array.window.shape[:1]) and not isinstance(array, Interceptor)
        row = partial(row_of, array) if is_plain else array.__getitem__
        return Steps(length, (Progression(0, 1),), lambda ints: row(next(ints)), length)
    if type(iterable) is not DeferredCall:
        return trace.containers.steps(iterable)
    function, args, keywords = iterable
    if function is range:
        return None if keywords else _range(trace, list(args))
    if function in (itertools.product, np.ndindex, np.ndenumerate):
        return _grid_of(trace, iterable)
    if function in TUPLE_MAKERS:
        return None
    if function is map and len(args) > 1 and not keywords:
        if (zipped := steps_of(trace, DeferredCall(zip, args[1:], {}))) is None:
            return None
        return zipped._replace(item=lambda ints: trace.call(args[0], *zipped.item(ints)))
    if function is enumerate and args and len(starts := [*args[1:], *keywords.values()]) <= 1:
        inner, start = steps_of(trace, args[0]), starts[0] if starts else 0
        if inner is None or not is_integer(start) or not set(keywords) <= {"start"}:
            return None
        progressions = *inner.progressions, Progression(_integer(trace, start), 1)
        return inner._replace(
            progressions=progressions, item=lambda ints: (inner.item(ints), next(ints))[::-1]
        )
    parts = [x for x in (steps_of(trace, x) for x in args) if x is not None]
    if not parts or len(parts) < len(args):
        return None
    if function is zip and set(keywords) <= {"strict"}:
        return _zip(parts, bool(keywords.get("strict")))
    if function is itertools.pairwise and len(args) == 1 and type(args[0]) is not DeferredCall:
        return _zip([parts[0], parts[0].after(1)], False)
    is_reversible = type(args[0]) is not DeferredCall or args[0].function is range
    return reversed_steps(parts[0]) if function is reversed and is_reversible and len(args) == 1 else None


def is_integer(x: Any) -> bool:
    if isinstance(x, Tracer):
        return isinstance(x, Scalar) and x.dtype.kind in ("bi" if isinstance(x, PythonScalar) else "iu")
    return type(x) is Size or (isinstance(x, int | np.integer) and abs(int(x)) < _LARGEST)


def _integer(trace: FlowTrace, x: Any) -> IntOrValue:
    """A run-time scalar stays one, unless the trace relies on its value already."""
    x = shown(x) if is_from_data(x) else x
    if not isinstance(x, Tracer) or size_of(x) is not None:
        return as_size(x)
    sources = trace.sources(x.read())
    return operator.index(x) if sources is not None and sources <= trace.specialised else fit(x.read(), INDEX)


def _range(trace: FlowTrace, args: list[Any]) -> Steps | None:
    if not 1 <= len(args) <= 3 or not all(map(is_integer, args)):
        return None
    given: list[Any] = [_integer(trace, x) for x in args]
    start, stop, step = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
    progressions = (Progression(start, step),)
    if all(type(x) is int for x in given):
        return Steps(len(range(start, stop, step)), progressions, next)
    if type(step) is Size:
        return _range(trace, [*args[:2], int(step)])
    if isinstance(step, Value):
        trace.require(step.not_equal(0), ValueError, "range() arg 3 must not be zero")
    elif step == 0:
        return None
    span = stop - start if isinstance(start, Value | Size) or start else stop
    if step in (1, -1):
        return Steps(span if step == 1 else -span, progressions, next, stop)
    if isinstance(span, int | Size) and isinstance(step, int):
        return Steps(-(-span // step), progressions, next)
    behind = -span if isinstance(span, Value) else trace.builder.constant(-span, INDEX)
    return Steps(-(behind // step), progressions, next)


def _grid_of(trace: FlowTrace, call: DeferredCall) -> Steps | None:
    function, args, keywords = call
    if function is itertools.product:
        # Of anything but a range, `product` takes the items beforehand.
        is_ranges = all(type(x) is range or (type(x) is DeferredCall and x.function is range) for x in args)
        repeat = keywords.get("repeat", 1)
        if not (is_ranges and set(keywords) <= {"repeat"} and type(repeat) is int and repeat >= 0):
            return None
        return _grid([steps_of(trace, x) for x in args] * repeat)
    if keywords or any(type(x) is DeferredCall for x in args):
        return None
    if function is np.ndindex:
        shape = args[0] if len(args) == 1 and type(args[0]) is tuple else args
        if not all(map(is_integer, shape)):
            return None
        sizes = [trace.library_call(_natural, [size], {}) for size in shape]
        return _grid([_range(trace, [size]) for size in sizes])
    if len(args) != 1 or not isinstance(array := evaluated(trace, args[0]), Tracer):
        return None
    places = _grid([_range(trace, [size]) for size in array.shape])
    return places and places._replace(item=lambda ints: ((index := places.item(ints)), array[index]))


def _natural(number: Any) -> int:
    if (size := as_size(number)) < 0:
        raise ValueError("negative dimensions are not allowed")
    return size


def _grid(axes: list[Steps | None]) -> Steps | None:
    """Every combination of some ranges, the last changing fastest."""
    ranges = [axis for axis in axes if axis is not None]
    if len(ranges) < len(axes) or not ranges:
        return None
    lengths = [
        x.length.apply("maximum", 0) if isinstance(x.length, Value) else max(x.length, 0) for x in ranges
    ]

    def item(ints: Iterator[Any]) -> tuple[Any, ...]:
        rest, positions = next(ints), []
        for length in lengths[:0:-1]:
            rest, position = divmod(rest, as_python(length))
            positions.append(position)
        starts_and_steps = (map(as_python, x.progressions[0]) for x in ranges)
        pairs = zip(starts_and_steps, [rest, *reversed(positions)], strict=True)
        return tuple(start + step * position for (start, step), position in pairs)

    return Steps(math.prod(lengths), (Progression(0, 1),), item)


def _zip(parts: list[Steps], strict: bool) -> Steps | None:
    lengths = [part.length for part in parts]
    if strict and len(set(lengths)) > 1:
        return None
    progressions = tuple(x for part in parts for x in part.progressions)
    shortest = _least(lengths)

    def growth() -> Any:
        now = [part.current_length() for part in parts]
        return 0 if all(map(operator.is_, now, lengths)) else (linear(_least(now)) - linear(shortest)).value()

    def item(ints: Iterator[Any]) -> tuple[Any, ...]:
        return tuple(part.item(ints) for part in parts)

    return Steps(shortest, progressions, item, growth=growth if any(x.growth for x in parts) else None)


def _least(lengths: Iterable[Any]) -> IntOrValue:
    def lesser(a: Any, b: Any) -> Any:
        a, b = (a, b) if isinstance(a, Value) else (b, a)
        return a.apply("minimum", b) if isinstance(a, Value) else min(a, b)

    lengths = list(lengths)
    return 0 if any(type(x) is int and not x for x in lengths) else reduce(lesser, lengths)


def reversed_steps(steps: Steps) -> Steps:
    progressions = tuple(Progression(x.at(steps.length - 1), -x.step) for x in steps.progressions)

    def growth() -> int:
        if steps.current_length() is not steps.length:
            cause = "This loop changes the length of the list that it goes through backwards."
            raise Obstacle(cause, "Go through a copy of it.", user_line())
        return 0

    return Steps(steps.length, progressions, steps.item, growth=steps.growth and growth)
