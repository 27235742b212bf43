"""A `for` or a `while` that stays a loop. Its state is whatever its body changes on the heap."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

from tenfold.dialects.ten import Value
from tenfold.errors import CompileError, user_line
from tenfold.frontend.flow import exceptions
from tenfold.frontend.flow.abstract_interpretation import exceeded_limit
from tenfold.frontend.flow.exceptions import Level
from tenfold.frontend.flow.failures import line_of
from tenfold.frontend.flow.joins import HeapJoin
from tenfold.frontend.flow.merges import KeyPath
from tenfold.frontend.flow.paths import BlockPath, CompoundStatement, Exit, Jump, LiftedBlock, Path
from tenfold.frontend.flow.regions import LoopRegion
from tenfold.frontend.flow.retries import MOST_PEELED, Culprit, Obstacle
from tenfold.frontend.flow.sequences import as_python
from tenfold.frontend.storage import Storage
from tenfold.frontend.tracer import Tracer

if TYPE_CHECKING:
    from tenfold.frontend.flow.control import Flow


class RolledLoop:
    """The `LoopState` of a statement."""

    def __init__(
        self,
        flow: Flow,
        key: Hashable,
        site: CompoundStatement,
        closures: list[LiftedBlock | None],
        region: LoopRegion,
        step: Callable[[], tuple[Exit, Any]],
    ) -> None:
        """`step` gives its exit and whether another follows."""
        self._flow, self._key, self._site, self._region, self._step = flow, key, site, region, step
        self._closures, self._may_jump = closures, flow.can_throw
        self._snapshot, self._own = flow.snapshot(closures, Culprit(key))
        self._around_step = flow.trace.loop_steps(
            lambda: [*self._snapshot.holders.values(), self._exit.value]
        )

    def run(self, starts: bool | Value) -> Exit:
        flow, site, region = self._flow, self._site, self._region
        is_entered = starts is True
        region.entry.dead = site.loop_body if is_entered else site.loop_body & site.loop_head
        treatment = flow.retries.treatment(self._key)
        region.entry.may_peel = not treatment.peeled
        region.entry.may_resize = lambda: not (treatment.prefers_constants() or region.entry.may_peel)
        region.entry.may_settle = treatment.peeled < MOST_PEELED
        region.entry.may_grow = lambda: site.is_comprehension or not flow.are_short([Culprit(self._key)])
        head, joined = region.find_fixpoint(self)
        if region.entry.may_peel and head.choices.is_read(
            joined.choices.settled(1), region.following.values()
        ):
            cause = "Every step of this loop would have to ask whether it is the first."
            raise Obstacle(
                cause, "Start from a value of the final type.", user_line(), Culprit(self._key, True)
            )
        flow.carried[self._key] = {place for place in head.merges.by_place if isinstance(place[0], Storage)}

        op = region.emit(starts)
        is_outermost = not any(type(x) is Culprit for x in flow.open)
        if is_outermost and (check := exceeded_limit(flow.trace, op)):
            raise Obstacle(
                "A Python number in this loop outgrows what a run-time one can be: an int has 64 bits, "
                "and its powers are ints.",
                "Use a float, or keep the int in range.",
                user_line(),
                *flow.loops_around(check),
            )
        region.conclude(is_entered=is_entered)
        return exceptions.thrown_again(flow, joined.exit)

    def join(self, paths: list[Path], head: HeapJoin | None, written: Collection[Storage]) -> HeapJoin:
        carried: set[KeyPath] = {(storage,) for storage in written}
        if head is None:
            carried |= {(key, 0) for key, name in self._own.items() if name in self._site.assigned}
            carried |= self._flow.carried.get(self._key, set())
        else:
            carried |= {place for place in head.merges.by_place if not isinstance(place[0], Storage)}
        blame = partial(Culprit, self._key)
        return HeapJoin(self._flow, self._snapshot, paths, self._own, blame, carried, head)

    def step(self, head: HeapJoin) -> Any:
        flow = self._flow
        flow.bodies[self._region.body.block] = self._key
        with flow.region(Culprit(self._key)), self._around_step():
            try:
                self._exit, goes_on = self._step_inside_try() if self._may_jump else self._step()
            except Exception as raised:
                if isinstance(error := flow.explained(raised), CompileError):
                    raise error from None
                cause = f"A step of the loop raises {type(error).__name__}."
                raise Obstacle(
                    cause, "Remove its cause.", line_of(error), Culprit(self._key, True)
                ) from raised
        return goes_on

    def _step_inside_try(self) -> tuple[Exit, Any]:
        goes_on: Any = False

        def step() -> Exit:
            nonlocal goes_on
            exit, holds = self._step()
            goes_on = as_python(holds)
            return exit

        if Jump.RAISE in (exit := Level(self._flow, [*self._closures, step]).run(step)).jumps:
            self._region.trips = None
        return exit, goes_on.read() if isinstance(goes_on, Tracer) else goes_on

    def end(self, body: BlockPath) -> None:
        body.state = self._snapshot.undo()
        body.end(self._exit, self._site.dead_in_loop)

    def unsettled(self) -> CompileError:
        cause = "The types of this loop's variables, or the arrays that they share, do not settle."
        return Obstacle(
            cause, "Give each variable one type and its own memory.", user_line(), Culprit(self._key)
        )
