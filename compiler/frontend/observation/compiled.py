"""A compiled function that is guarded by observation.

What it reads becomes a constant of the program. When a number or an array has changed, that place is taken
to be volatile, and is promoted: while the next trace lasts it holds a tracer, so the program reads it on each
call. If the code cannot work with a tracer there, the place goes back to being a constant.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tenfold.diagnostics import WARN_AT, RecompilationWarning
from tenfold.errors import CompileError
from tenfold.frontend.capture import CapturingTrace, Unguarded
from tenfold.frontend.capture.dynamic_sizes import Retrace
from tenfold.frontend.capture.inputs import is_run_time_scalar
from tenfold.frontend.observation import guards, objects
from tenfold.frontend.observation.objects import Framework, Reference
from tenfold.frontend.observation.observer import Observer
from tenfold.frontend.observation.reads import Reads
from tenfold.frontend.observation.routes import Route
from tenfold.frontend.trace import active_trace
from tenfold.frontend.tracer import array_problem


class _Demoted(BaseException):
    """Abandons a trace that a promoted place has spoilt. No handler of the traced code's may stop it."""


class _Outcome(NamedTuple):
    """What is kept of a trace, to tell the next one why it is needed."""

    places: dict[Reference, tuple[Any, Route]]
    residue: guards.Residue
    effects: list[str]
    may_promote: bool


class Observed:
    """`function` compiled without hooks, as `Unguarded` is, but compiled again when what it read changes."""

    def __init__(
        self, function: Callable[..., Any], framework: Framework, compile: Callable[..., Any]
    ) -> None:
        self._function, self._framework = function, framework
        self.compiled = compile(Unguarded(self._trace))
        self._last: _Outcome | None = None
        self._changes: Counter[Reference] = Counter()
        self._volatile: dict[Reference, str] = {}
        self._constant: set[Reference] = set()
        self._retraces = 0

    def __call__(self, *args: Any) -> Any:
        while True:
            try:
                return self.compiled(*args)
            except _Demoted:
                continue

    def _trace(self, *args: Any) -> Any:
        trace = active_trace()
        if not isinstance(trace, CapturingTrace):
            return self._function(*args)
        # A symbolic size may need several traces, each of which would have the effects again.
        if self._last and self._last.effects and trace.sizes.give_up("it has effects", is_lasting=False):
            raise Retrace
        self._review()
        with self._promoting(trace) as promoted, self._framework.reading_sizes():
            with Observer(self._framework, trace, self._function) as observer:
                result = self._function(*args)
            reads = Reads(observer, self._function)
            may_promote = not (reads.effects or observer.inspects_types)
            if not may_promote:
                self._constant |= promoted
            if observer.inspects_types:
                trace.sizes.give_up("its code asks for types, and could tell a size from an int")
        for effect in reads.effects:
            if effect.is_in_block:
                raise CompileError(
                    f"`{effect.name}` is different each time that it is read, but a loop, a branch "
                    "or a batch is traced only once.",
                    "Carry it in an array or a variable, and draw random numbers from the back end.",
                )
        if reads.effects or observer.was_displaced:
            guards.guard_against_reuse(trace)
        self._last = _Outcome(
            reads.places, guards.guard(trace, reads), [x.name for x in reads.effects], may_promote
        )
        return result

    def _review(self) -> None:
        """Find out what has changed since the last trace."""
        if self._last is None:
            return
        (places, residue, causes, may_promote), self._last = self._last, None
        for place, (value, route) in places.items():
            now = place.get()
            if objects.is_same(now, value) and residue.is_unchanged(value):
                continue
            causes.append(route.name)
            self._changes[place] += 1
            if may_promote and _is_volatile(now, route, self._changes[place]):
                self._volatile[place] = route.name
        self._retraces += bool(causes)
        if causes and self._retraces == WARN_AT:
            message = (
                f"A function has been compiled {WARN_AT} times for what it reads besides its arguments, now "
                f"because `{causes[0]}` changed. Make that an argument or a variable of the back end's."
            )
            warnings.warn(message, RecompilationWarning, stacklevel=1)

    @contextmanager
    def _promoting(self, trace: CapturingTrace) -> Iterator[set[Reference]]:
        wanted = {x: name for x, name in self._volatile.items() if x not in self._constant}
        held = {place: value for place in wanted if _can_be_traced(value := place.get())}
        tracers = {place: trace.outside.reach(guards.fetch(trace, place, wanted[place])) for place in held}
        try:
            for place, tracer in tracers.items():
                place.set(tracer)
            yield set(held)
            # The code may have caught the error, and gone another way.
            if held and trace.refusal is not None:
                raise trace.refusal
        except Exception:
            if not held:
                raise
            self._constant |= held.keys()
        finally:
            for place, value in held.items():
                if place.get() is not tracers[place]:
                    self._constant.add(place)
                place.set(value)
        if not self._constant.isdisjoint(held):
            raise _Demoted


def _can_be_traced(value: Any) -> bool:
    return not array_problem(value) if type(value) is np.ndarray else is_run_time_scalar(value)


def _is_volatile(value: Any, route: Route, changes: int) -> bool:
    """A framework takes any tensor for a float, but its ints and arrays are mostly sizes and structure."""
    if isinstance(value, float | complex | np.inexact):
        return True
    return bool(route.reads) and _can_be_traced(value) and (type(value) is np.ndarray or changes > 1)
