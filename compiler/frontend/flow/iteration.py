"""Runs a `for` or a `while`: step by step while tracing, or its first steps so and the rest as one op."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import count
from types import FrameType
from typing import TYPE_CHECKING, Any

from tenfold.dialects.affine.sizes import Size, possibly
from tenfold.dialects.ten import Value
from tenfold.errors import user_line
from tenfold.frontend.flow import sequences, tuples
from tenfold.frontend.flow.heap import GlobalsOverlay
from tenfold.frontend.flow.loops import RolledLoop
from tenfold.frontend.flow.paths import FALLS, CompoundStatement, Exit, Jump, LiftedBlock, falls
from tenfold.frontend.flow.regions import LoopRegion
from tenfold.frontend.flow.retries import MOST_PEELED, MOST_TENTATIVE_STEPS, Culprit, Obstacle, Suspect
from tenfold.frontend.flow.sequences import Steps, as_python
from tenfold.frontend.flow.variants import Option, Variant
from tenfold.frontend.tracer import PythonScalar
from tenfold.frontend.wrappers import unwrapped

if TYPE_CHECKING:
    from tenfold.frontend.flow.control import Flow

SHORT_LOOP = 4
"""A loop of at most so many steps is unrolled, ..."""
SHORT_NEST = 16
"""... unless the short loops around it would make more copies of its body than this."""
SHORT_COMPREHENSION, SHORT_COMPREHENSIONS = 16, 64
"""The same for a loop that fills a container, or indexes one."""

MOST_UNROLLED_OPS = 50_000
MOST_UNROLLED_STEPS = 1_000_000
LONG_UNROLLING = 10_000
"""So many operations take seconds to compile, and the user is told why."""

_SAMPLE = 20


class Iteration:
    """Its exits are the body's, with `NEXT` where the loop ends by itself."""

    def __init__(
        self,
        flow: Flow,
        site: CompoundStatement,
        body: LiftedBlock,
        closures: list[Any],
        like: Any = None,
        depth: int = 0,
    ) -> None:
        self._flow, self._trace, self._site, self._body = flow, flow.trace, site, body
        self._closures, self._key, self._depth = (
            closures,
            (call_stack(), _code_of(like or body), depth),
            depth,
        )
        self._treatment = flow.retries.treatment(self._key)
        self._emitted = flow.trace.builder.emitted

    def _step(self, *item: Any) -> Exit:
        return self._flow.redirected(self._body(*item) or FALLS, Jump.CONTINUE, Jump.NEXT)

    def _then(self, exit: Exit, following: Callable[[], Exit], *item: Any) -> Exit:
        return self._flow.proceed(exit, following, self._site.dead_in_loop, [*self._closures, *item])

    def _when(self, condition: Any, following: Callable[[], Exit]) -> Exit:
        return self._flow.fork(condition, following, lambda: FALLS, self._site.dead_in_loop, self._closures)

    # for

    def over(self, iterable: Any) -> Exit:
        flow, iterable = self._flow, unwrapped(iterable)
        if type(iterable) is Variant:
            return self._over_each(iterable._options)
        if (nest := tuples.nest_for(self._trace, iterable)) and not self._treatment.unrolled_for:
            return self._over_nest(nest, ())
        flow.iterables.append(iterable)
        try:
            exit = self._over(iterable)
        finally:
            flow.iterables.pop()
        for each in sequences.sources_of(iterable):
            if hasattr(type(each), "_after_loop"):
                each._after_loop(exit.jump == int(Jump.NEXT))
        return exit

    def _over(self, iterable: Any) -> Exit:
        flow, steps = self._flow, sequences.steps_of(self._trace, iterable)
        if steps is None or self._treatment.unrolled_for:
            if steps and isinstance(steps.length, Value) and self._trace.sources(steps.length) is None:
                raise self._must_stay_rolled(steps.length)
            length = steps.length if steps and type(steps.length) is int else None
            items, is_passive = sequences.evaluated(self._trace, iterable), sequences.is_passive(iterable)
            return self._unrolled(items, is_passive, length)
        length, is_filling = steps.length, self._site.is_comprehension
        longest, most = (
            (SHORT_COMPREHENSION, SHORT_COMPREHENSIONS) if is_filling else (SHORT_LOOP, SHORT_NEST)
        )
        if (
            isinstance(length, Value | Size)
            or (steps.growth and not is_filling)
            or length > longest
            or length * flow.copies > max(most, flow.copies)
        ):
            return self._from(steps, self._treatment.peeled)
        return self._unrolled(map(steps.at, range(length)), True, length)

    def _inner(self, body: LiftedBlock, depth: int) -> Iteration:
        return Iteration(self._flow, self._site, body, self._closures, self._body, self._depth + depth)

    def _over_each(self, options: Sequence[Option]) -> Exit:
        (when, item), *others = options
        run = partial(self._inner(self._body, len(options)).over, item)
        if not others:
            return run()
        rest, closures = partial(self._over_each, others), [*self._closures, options]
        return self._flow.fork(PythonScalar.holding(when), run, rest, self._site.dead_in_loop, closures)

    def _over_nest(self, nest: tuples.TupleTree, chosen: tuple[Any, ...]) -> Exit:
        """A `break` ends all of its loops, since each hands the exit on."""
        if len(chosen) == len(nest.pools):
            return self._when(nest.is_wanted(chosen), lambda: self._step(nest.item(chosen)))
        inner = self._inner(lambda position: self._over_nest(nest, (*chosen, position)), 1 + len(chosen))
        return inner.over(nest.positions(chosen))

    def _unrolled(self, items: Iterable[Any], is_passive: bool, length: int | None = None) -> Exit:
        flow = self._flow
        around, flow.copies = flow.copies, flow.copies * max(length or 1, 1)
        try:
            return self._step_by_step(items, is_passive, length)
        finally:
            flow.copies = around

    def _step_by_step(self, items: Iterable[Any], is_passive: bool, length: int | None) -> Exit:
        exit = FALLS
        for taken, item in enumerate(items):
            exit = self._then(exit, partial(self._step, item), item)
            if Jump.NEXT not in exit.jumps:
                break
            if exit.jumps != FALLS.jumps and not is_passive:
                raise Obstacle(
                    "Array data decides when this loop ends, and so how far its iterator gets.",
                    "Loop over a range, an array, a list or a tuple.",
                    user_line(),
                    exit.jump.read(),
                )
            self._require_budget(taken, length)
        return exit

    def _from(self, steps: Steps, peeled: int) -> Exit:
        length = steps.current_length()
        is_counted = not isinstance(length, Value)
        if (starts := length > 0) is False:
            return FALLS
        if peeled:

            def rest() -> Exit:
                return self._from(steps.after(1), peeled - 1)

            return self._when(as_python(starts), lambda: self._then(self._step(steps.at(0)), rest))
        region = LoopRegion(self._trace, length if is_counted else None)
        self._treatment.is_long |= is_counted and possibly(length, ">", MOST_TENTATIVE_STEPS)
        self._treatment.steps = length if type(length) is int else None

        def step() -> tuple[Exit, Any]:
            exit = self._step(region.item(steps))
            is_regular = exit.jumps == FALLS.jumps and steps.current_length() is steps.length
            # A check inside a `try` may have ended the step already.
            is_regular &= self._trace.scope is region.body.scope
            region.trips = length if is_regular else None
            if is_counted and is_regular:
                return exit, True
            remains = region.remains(steps)
            return exit, falls(exit) and (remains if exit.jumps == FALLS.jumps else remains & exit.is_next())

        return RolledLoop(self._flow, self._key, self._site, self._closures, region, step).run(starts)

    # while

    def as_long_as(self, test: LiftedBlock | None) -> Exit:
        """Without a test, the loop is `while True`."""
        if self._treatment.unrolled_for:
            return self._unrolled_while(test or (lambda: True))
        return self._rolled_while(test, self._treatment.peeled)

    def for_ever(self) -> Exit:
        self._treatment.peeled = MOST_PEELED
        return self._rolled_while(None, 0)

    def _rolled_while(self, test: LiftedBlock | None, peeled: int) -> Exit:
        flow = self._flow
        if (starts := test is None or flow.condition(test())) is False:
            return FALLS
        if peeled:
            rest = partial(self._rolled_while, test, peeled - 1)
            return self._when(as_python(starts), lambda: self._then(self._step(), rest))

        def step() -> tuple[Exit, Any]:
            if not falls(exit := self._step()):
                return exit, False
            if exit.jumps == FALLS.jumps:
                return exit, test is None or flow.condition(test())
            if test is None:
                return exit, exit.is_next()
            holds = flow.both(as_python(exit.is_next()), lambda: as_python(flow.condition(test())))
            return exit, flow.condition(holds)

        exit = RolledLoop(flow, self._key, self._site, self._closures, LoopRegion(self._trace), step).run(
            starts
        )
        jumps = exit.jumps - FALLS.jumps
        return Exit.among(jumps, exit.jump, exit.value) if test is None and jumps else exit

    def _unrolled_while(self, test: LiftedBlock) -> Exit:
        for taken in count():
            holds = self._flow.truth(test())
            if isinstance(holds, PythonScalar):
                raise self._must_stay_rolled(holds.read())
            if not holds:
                break
            if Jump.NEXT not in (exit := self._step()).jumps:
                return exit
            if exit.jumps != FALLS.jumps:
                raise self._must_stay_rolled(exit.jump.read())
            self._require_budget(taken)
        return FALLS

    # Refusals

    def _require_budget(self, taken: int, length: int | None = None) -> None:
        emitted = self._trace.builder.emitted - self._emitted
        if length and taken >= _SAMPLE:
            # The first steps tell what all would cost.
            emitted, taken = emitted * length // (taken + 1), length - 1
        if emitted > LONG_UNROLLING:
            self._flow.unrolled_far[user_line()] = self._treatment.unrolled_for
        most_steps = MOST_TENTATIVE_STEPS if self._treatment.is_tentative else MOST_UNROLLED_STEPS
        if self._treatment.unrolled_for and (emitted > MOST_UNROLLED_OPS or taken > most_steps):
            raise self._refusal(
                f"This loop is too long to unroll (the budget is {MOST_UNROLLED_OPS:,} operations or "
                f"{MOST_UNROLLED_STEPS:,} steps), and it cannot stay a loop."
            )

    def _must_stay_rolled(self, decider: Value) -> Obstacle:
        return self._refusal("Array data decides when this loop ends, but it cannot stay a loop.", decider)

    def _refusal(self, verdict: str, *suspects: Suspect) -> Obstacle:
        reason, line = self._treatment.unrolled_for, user_line()
        assert reason is not None
        suspects = (Culprit(self._key),) if self._treatment.is_tentative else suspects
        where = f"\n  {reason.line}\nThe loop is here:" if reason.line and reason.line != line else ""
        return Obstacle(f"{verdict}\n{reason.cause}{where}", reason.way_out, line, *suspects)


def call_stack(*, exactly: bool = False) -> Hashable:
    """The user's lines that are running. They tell one use of a helper's loop from another."""
    frame: FrameType | None = sys._getframe(1)
    lines = []
    while frame is not None:
        if isinstance(frame.f_globals, GlobalsOverlay):
            lines.append((frame.f_code.co_filename, frame.f_lineno, frame.f_lasti if exactly else 0))
        frame = frame.f_back
    return tuple(lines)


def _code_of(body: Any) -> Hashable:
    """It tells apart the loops that one line has, or that Tenfold makes for it."""
    code = getattr(body, "__code__", None) or getattr(getattr(body, "__func__", None), "__code__", None)
    return code and (code.co_filename, code.co_firstlineno, code.co_code)
