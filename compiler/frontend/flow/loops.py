"""Finds the fixpoint of a loop's carry: traces the body again until the state at its start covers its end."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import ScanOp, Value, WhileOp
from tenfold.dialects.types import array_type
from tenfold.errors import CompileError, user_line
from tenfold.frontend.flow.abstract_interpretation import exceeded_limit
from tenfold.frontend.flow.failures import line_of
from tenfold.frontend.flow.joins import Join
from tenfold.frontend.flow.merges import KeyPath
from tenfold.frontend.flow.paths import BlockPath, CompoundStatement, Exit, LiftedBlock, Path
from tenfold.frontend.flow.retries import Culprit, Obstacle
from tenfold.frontend.flow.sequences import Progression
from tenfold.frontend.isolation import isolate
from tenfold.frontend.storage import Storage

if TYPE_CHECKING:
    from tenfold.frontend.flow.control import Flow

_MOST_ROUNDS = 16


class RolledLoop:
    def __init__(
        self, flow: Flow, key: Hashable, site: CompoundStatement, closures: list[LiftedBlock | None]
    ) -> None:
        self._flow, self._key, self._site, self._trace = flow, key, site, flow.trace
        self._snapshot, self._own = flow.snapshot(closures, Culprit(key))
        self._entry = Path(flow.trace)
        self._entry.may_peel = not flow.retries.treatment(key).peeled
        self._awake: set[tuple[Storage, Storage]] = set()

    def counter(self, progression: Progression) -> Value:
        if progression not in self._counters:
            argument = self._body.block.insert_arg(array_type((), INDEX), len(self._counters))
            self._counters[progression] = self._trace.builder.wrap(argument)
        return self._counters[progression]

    def run(self, step: Callable[[], tuple[Exit, Any]], starts: Any, length: int | None) -> Exit:
        """`step` gives its exit and whether another follows. Only a jump cuts a `length` short."""
        flow, site = self._flow, self._site
        is_entered = starts is True
        self._entry.dead = site.loop_body if is_entered else site.loop_body & site.loop_head
        assigned = {(key, 0) for key, name in self._own.items() if name in site.assigned}
        head = self._join([self._entry, self._entry], assigned | flow.carried.get(self._key, set()))
        for _ in range(_MOST_ROUNDS):
            goes_on = self._trace_body(head, step)
            joined = self._join([self._entry, self._body], _of_objects(head.merges.by_place), head)
            following = joined.merges.values(1)
            if not self._wake_links() and joined.merges.outline == head.merges.outline:
                break
            head = joined
        else:
            cause = "The types of this loop's variables, or the arrays that they share, do not settle."
            raise Obstacle(
                cause, "Give each variable one type and its own memory.", user_line(), Culprit(self._key)
            )

        if self._entry.may_peel and head.choices.is_read(joined.choices.settled(1), following):
            cause = "Every step of this loop would have to ask whether it is the first."
            raise Obstacle(
                cause, "Start from a value of the final type.", user_line(), Culprit(self._key, True)
            )

        places = list(head.merges.by_place)
        flow.carried[self._key] = {place for place in places if isinstance(place[0], Storage)}
        by_place = dict(zip(joined.merges.by_place, following, strict=True))
        results = self._emit(
            starts, goes_on, length, joined.merges.values(0, places), [by_place[x] for x in places]
        )
        joined.merges.bind(results, places)
        if is_entered:
            joined.aliases.keep_only(1)
        joined.freeze_containers(first_side=is_entered)
        joined.apply()
        if is_entered:
            joined.choices.keep_only(1)
        for storage in joined.written:
            storage.spread(
                x
                for x in storage.links
                if (storage, x) in self._body.scope.dormant and x not in joined.written
            )
        return joined.exit

    def _join(self, paths: list[Path], carried: set[KeyPath], earlier: Join | None = None) -> Join:
        blame = partial(Culprit, self._key)
        return Join(self._flow, self._snapshot, paths, self._own, blame, carried, earlier)

    def _trace_body(self, head: Join, step: Callable[[], tuple[Exit, Any]]) -> Any:
        flow, builder = self._flow, self._trace.builder
        body = self._body = BlockPath(self._trace)
        self._counters: dict[Progression, Value] = {}
        flow.bodies[body.block] = self._key
        # A write need not reach a linked storage before the loop ends, unless the loop uses that too.
        flow.linked = [x for x in flow.linked if not x.stale]
        older = {(x, y) for x in flow.linked for y, link in x.links.items() if type(link) is Value}
        older |= {(y, x) for x, y in older}
        made = set(head.storages)
        body.scope.dormant |= {pair for pair in older - self._awake if made.isdisjoint(pair)}
        for storage in made:
            storage.reset(storage.value, body.scope)
        types = [merge.value.type for merge in head.merges.by_place.values()]
        head.merges.bind([builder.wrap(body.block.insert_arg(x, k)) for k, x in enumerate(types)])
        head.freeze_containers()

        before = len(replays := self._trace.replays)
        with flow.region(Culprit(self._key)), body.entered():
            head.apply()
            try:
                exit, goes_on = step()
            except Exception as raised:
                if isinstance(error := flow.explained(raised), CompileError):
                    raise error from None
                cause = f"A step of the loop raises {type(error).__name__}."
                raise Obstacle(
                    cause, "Remove its cause.", line_of(error), Culprit(self._key, True)
                ) from raised
            if len(replays) > before:
                cause = "This loop prints or warns, which only Python can do."
                raise Obstacle(cause, "Use tenfold.debug.print, or keep the values in an array.", user_line())
        body.state = self._snapshot.undo()
        # What ends a step as it began need not be carried, but its links must see the writes in between.
        self._ever_written = set(body.written)
        body.written = {
            x: last for x, last in body.written.items() if last is not head.written.get(x, x.value)
        }
        body.end(exit, self._site.dead_in_loop)
        return goes_on

    def _wake_links(self) -> bool:
        scope, written = self._body.scope, self._ever_written
        needed = {(x, y) for x, y in scope.dormant if x in written and y in scope.touched} - self._awake
        self._awake |= needed | {(y, x) for x, y in needed}
        return bool(needed - self._trace.scope.dormant)

    def _emit(
        self, starts: Any, goes_on: Any, length: int | None, first: list[Value], following: list[Value]
    ) -> list[Value]:
        builder, counters = self._trace.builder, self._counters

        def value(x: Any, dtype: Any) -> Value:
            return x if isinstance(x, Value) else builder.constant(x, dtype)

        first = [*(value(x.start, INDEX) for x in counters), *first]
        with self._body.entered():
            following = [*(current + x.step for x, current in counters.items()), *following]
            decision = [] if length is not None and goes_on is True else [value(goes_on, BOOL)]
        block = self._body.finish([*decision, *following])
        operands = [*first, *map(builder.wrap, isolate([block]))]
        if decision:
            results = WhileOp.emit(builder, [value(starts, BOOL), *operands], [block], carries=len(first))
        else:
            results = ScanOp.emit(builder, operands, [block], length=length, carries=len(first))
        is_outermost = not any(type(x) is Culprit for x in self._flow.open)
        if is_outermost and (check := exceeded_limit(self._trace, builder.block.last_op)):
            raise Obstacle(
                "A Python number in this loop outgrows what a run-time one can be: an int has 64 bits, "
                "and its powers are ints.",
                "Use a float, or keep the int in range.",
                user_line(),
                *self._flow.loops_around(check),
            )
        return results[len(counters) :]


def _of_objects(places: Any) -> set[KeyPath]:
    return {place for place in places if not isinstance(place[0], Storage)}
