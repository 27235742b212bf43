"""Recursion that data steers, as a loop with a stack of frames. segments.py has cut the function for that.

A recursion is inlined as long as that seems to end. Otherwise the function is traced again, as a machine.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from tenfold.dialects.affine.sizes import is_from_data
from tenfold.errors import CompileError, user_line
from tenfold.frontend.capture import source
from tenfold.frontend.capture.escaped_objects import plain_code
from tenfold.frontend.containers.encoding import Kept
from tenfold.frontend.containers.rows import as_extent, index
from tenfold.frontend.flow.paths import Exit, Jump
from tenfold.frontend.flow.retries import Culprit, Obstacle
from tenfold.frontend.flow.sequences import as_python, steps_of
from tenfold.frontend.flow.variants import Variant, bound
from tenfold.frontend.promotion import convert
from tenfold.frontend.stand_ins import StandIn
from tenfold.frontend.steps import Range, Selection
from tenfold.frontend.tracer import PythonScalar, Tracer
from tenfold.frontend.wrappers import unwrapped
from tenfold.runtime.plan import MISSING

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_DEEPEST_ON_DATA, _DEEPEST, _MOST_CALLS, _MOST_OPS = 3, 24, 3000, 2000
_DEEPEST_INLINED = 12
"""Beyond these, inlining is given up."""


@lru_cache(maxsize=4096)
def may_recur(code: CodeType) -> bool:
    names = (name for inner in source.nested_codes(code) for name in (*inner.co_names, *inner.co_freevars))
    return source.has_hooks(code) and code.co_name in names


class _Activation(NamedTuple):
    regions: int
    emitted: int
    calls: int


class Recursions:
    """Those of one trace."""

    def __init__(self, trace: CapturingTrace) -> None:
        self._trace, self._calls = trace, 0
        self._active: dict[CodeType, list[_Activation]] = {}
        self._starting: list[FunctionType] = []

    def call(self, function: FunctionType, /, *args: Any, **keywords: Any) -> Any:
        flow, code = self._trace.flow, function.__code__
        place = code.co_filename, code.co_qualname, code.co_firstlineno
        as_machine, inlined = Culprit(("a recursion", *place)), Culprit(("an inlined recursion", *place))
        may_be_machine = not flow.retries.is_treated(inlined)
        if may_be_machine and flow.retries.is_treated(as_machine) and (machine := self._cut(function)):
            flow.last_resorts.add(inlined)
            self._starting.append(function)
            return machine(*args, **keywords)
        active = self._active.setdefault(code, [])
        if active and not flow.retries.is_treated(as_machine) and self._seems_endless(active, args):
            raise Obstacle(
                "This recursion does not end while compiling.", "Write it as a loop.", user_line(), as_machine
            )
        if len(active) >= _DEEPEST_INLINED and self._is_on_data(active, args):
            raise CompileError(
                "Array data decides how deep this recursion goes, and it cannot become a loop.",
                "Write it as a loop, with a list as its stack.",
            )
        self._calls += 1
        active.append(_Activation(len(flow.open), self._trace.builder.emitted, self._calls))
        try:
            return function(*args, **keywords)
        finally:
            active.pop()

    def _is_on_data(self, active: list[_Activation], args: Any) -> bool:
        """Whether each call is in a further branch on data, and no Python int can be counting them."""
        is_nested = len(self._trace.flow.open) >= active[0].regions + len(active)
        return is_nested and not any(type(x) is int for x in args)

    def _seems_endless(self, active: list[_Activation], args: Any) -> bool:
        first, trace = active[0], self._trace
        if len(active) >= _DEEPEST_ON_DATA and self._is_on_data(active, args):
            return True
        emitted = trace.builder.emitted - first.emitted
        return (
            (len(active) > _DEEPEST and emitted > 0)
            or self._calls - first.calls > _MOST_CALLS
            or emitted > _MOST_OPS
        )

    def _cut(self, function: FunctionType) -> FunctionType | None:
        origin = self._trace.outside.origin_of(function)
        plain = origin.value.__code__ if origin else plain_code(self._trace.outside, function.__code__)[0]
        if (code := source.in_segments(plain)) is None:
            return None
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in code.co_freevars)
        made = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
        made.__kwdefaults__ = function.__kwdefaults__
        return made

    def run(self, segments: tuple[FunctionType, ...], arguments: dict[str, Any]) -> Any:
        """For a function that has been cut."""
        return _run(Machine(self._trace, self._starting.pop(), segments, arguments))


def _run(machine: Machine) -> Any:
    """Its state is in variables, so that the loop carries it like any other."""
    trace, flow = machine.trace, machine.trace.flow
    # The loop finds what its steps can change through their closures, and does not look into a machine.
    stacks, segments = machine.stacks, machine.segments
    arguments, result, is_descending = machine.first_arguments, MISSING, True

    def advance(number: int, *given: Any) -> Any:
        def descend(following: tuple[Any, ...]) -> None:
            nonlocal arguments, is_descending
            arguments, is_descending = following, True

        def give(value: Any) -> None:
            nonlocal result, is_descending
            result, is_descending = value, False

        segments[number](_Port(machine, descend, give), *given)

    def resume(site: Any, number: int) -> Any:
        def enter() -> None:
            frame = machine.restored(trace.call(stacks[number].pop))
            advance(number, *frame, bound(result, RuntimeError("a call has given nothing")))

        if number == len(stacks):
            return None
        holds = bool(len(stacks[number])) and result is not MISSING and site == number
        return flow.branch((), holds, enter, lambda: resume(site, number + 1))

    def ascend() -> Exit:
        return flow.branch(
            (), stacks[0], lambda: resume(trace.call(stacks[0].pop), 1), lambda: Exit.by(Jump.BREAK)
        )

    def step() -> Exit:
        return flow.branch((), is_descending, lambda: advance(0, *arguments), ascend)

    flow.repeat(step, like=machine.segments[0])
    return bound(result, RuntimeError("this recursion never ends"))


class _Span(NamedTuple):
    start: Any
    step: Any
    length: Any


class _Cut(NamedTuple):
    """A view of an array that is older than the recursion."""

    pattern: Kept
    starts: tuple[Any, ...]
    sizes: tuple[Any, ...]


class Machine:
    def __init__(
        self,
        trace: CapturingTrace,
        function: FunctionType,
        segments: tuple[FunctionType, ...],
        first: dict[str, Any],
    ) -> None:
        self.trace, self.function, self.segments = trace, function, segments
        self.names, self.first_arguments = tuple(first), tuple(first.values())
        self.stacks: list[list[Any]] = [[] for _ in segments]
        """The first has the site of each open call. The others have the frames of one site each."""
        self._older = trace.flow.within_reach([segments, self.first_arguments]).holders
        self._scope = trace.scope
        left = trace.recorder.computed(_depth_left, name="the recursion limit")
        with trace.outermost():
            self.deepest = trace.inputs.unknown_int(left)

    def _is_older(self, array: Tracer) -> bool:
        scope = self._scope
        while scope is not None and scope is not array.storage.scope:
            scope = scope.parent  # type: ignore[assignment]
        return scope is not None

    def saved(self, x: Any) -> Any:
        """What a frame holds for `x`. Whatever is older than the recursion keeps its identity."""
        if type(x := unwrapped(x)) is tuple:
            return tuple(map(self.saved, x))
        if type(x) is not Tracer or not self._is_older(x):
            is_older = id(x) in self._older or any(x is y for y in self.first_arguments if callable(y))
            return Kept(id(x), x) if is_older else x
        if not x.window.moves and not is_from_data(*x.window.shape):
            return Kept((x.storage, x.window._replace(steps=())), x)
        if [type(step) for step in x.window.steps] != [Selection] or any(map(is_from_data, x.window.strides)):
            return x
        cut: Any = x.window.steps[0]
        pattern = x.storage, cut.axes, tuple(each.step for each in cut.ranges), x.writeable
        lowest = [each.start + min(each.step, 0) * (each.size - 1) for each in cut.ranges]
        starts = (
            index(n) + (0 if each.shift is None else each.shift)
            for n, each in zip(lowest, cut.ranges, strict=True)
        )
        sizes = (
            as_python(each.size) if is_from_data(each.size) else Kept(each.size, each.size)
            for each in cut.ranges
        )
        return _Cut(Kept(pattern, pattern), tuple(map(PythonScalar.holding, starts)), tuple(sizes))

    def restored(self, x: Any) -> Any:
        if type(x) is Variant:
            return x._map(self.restored)
        if type(x) is not _Cut:
            return tuple(map(self.restored, x)) if type(x) is tuple else x
        storage, axes, steps, writeable = cast(Any, x.pattern)
        sizes = [as_extent(size.read()) if isinstance(size, Tracer) else size for size in x.sizes]
        ranges = (
            Range(-min(step, 0) * (size - 1), size, step, start.read())
            for start, size, step in zip(x.starts, sizes, steps, strict=True)
        )
        whole = Tracer.of(storage)
        return whole.through(
            whole.window.select(Selection(tuple(ranges), axes))._replace(writeable=writeable)
        )


class _Port(StandIn):
    """What a segment calls."""

    def __init__(self, machine: Machine, descend: Callable[[Any], None], give: Callable[[Any], None]) -> None:
        self._machine, self._trace, self._descend, self._give = machine, machine.trace, descend, give

    @property
    def _members(self) -> tuple[Any, ...]:
        return self._machine.stacks, self._descend, self._give

    def give(self, value: Any) -> None:
        self._give(value)

    def descend(self, site: int, frame: tuple[Any, ...], callee: Any, /, *args: Any, **keywords: Any) -> None:
        machine, trace = self._machine, self._trace
        callee, args = (
            (callee.__func__, (callee.__self__, *args)) if type(callee) is MethodType else (callee, args)
        )
        if callee is not machine.function:
            raise Obstacle(
                "This recursion goes through another function.", "Write it as a loop.", user_line()
            )
        (given := inspect.signature(callee).bind(*args, **keywords)).apply_defaults()
        depth = convert(trace.call(len, machine.stacks[0]), machine.deepest.dtype)
        trace.require(depth < machine.deepest, RecursionError, "maximum recursion depth exceeded")
        trace.call(machine.stacks[0].append, site)
        trace.call(machine.stacks[site].append, machine.saved(frame))
        self._descend(tuple(given.arguments[name] for name in machine.names))

    # For loops

    def span(self, *args: Any) -> _Span:
        steps = steps_of(self._trace, self._trace.flow.iterable(range, *args))
        if steps is None:
            raise TypeError("range takes one to three integers")
        return _Span(*map(as_python, (*steps.progressions[0], steps.length)))

    def items(self, iterable: Any) -> Any:
        is_indexable = isinstance(unwrapped(iterable), tuple | list | Tracer)
        return iterable if is_indexable else self._trace.call(list, iterable)

    def length(self, items: Any) -> Any:
        return items.length if type(items) is _Span else self._trace.call(len, items)

    def item(self, items: Any, position: Any) -> Any:
        return (
            items.start + items.step * position
            if type(items) is _Span
            else self._trace.subscripted(items)[position]
        )


def _depth_left() -> int:
    frame, depth = sys._getframe(1), 1
    while (frame := frame.f_back) is not None:  # type: ignore[assignment]
        depth += 1
    return sys.getrecursionlimit() - depth - 1
