"""Frame states: what Python would leave behind, at each place where the program may fail.

A JIT compiler records at each deoptimisation point how to rebuild the interpreter's frame. Here it is the
caller's world that must be rebuilt. Before a check, a `ten.frame_state` lists the contents of each argument
that has been written so far, and the values that the stores so far need. Its number names the
ending which repeats those:

    self.calls += 1            %calls1 = ten.add %calls, %one
    w *= decay                 %w1 = ten.multiply %w, %decay
    w[ids] -= g                ten.frame_state %w1, %calls1 into=[0, none] state=0
                               ten.check %in_bounds

A state is emitted only where it differs from the one in force, so a function without effects has none.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.ir import Block, BlockArgument, SSAValue

from tenfold.dialects.ten import FrameStateOp, Value
from tenfold.errors import CompileError
from tenfold.frontend.capture.endings import DeferredRefusal, Ending, RecipePlanner
from tenfold.frontend.capture.outside import Store
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.flow import heap
from tenfold.frontend.scope import FrameState, Scope, home_of
from tenfold.frontend.stand_ins import stand_in_of
from tenfold.frontend.storage import Spoiled, Storage
from tenfold.frontend.trace import escaped
from tenfold.frontend.tracer import Composite, Scalar, Tracer
from tenfold.frontend.wrappers import unwrapped
from tenfold.runtime.plan import Constant, Operand

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace


class _Stores(NamedTuple):
    """The part of an ending that repeats the stores, with what must be saved for it."""

    recipes: Ending = ()
    values: tuple[SSAValue, ...] = ()
    homes: frozenset[Block | None] = frozenset()
    """The blocks of those values. Elsewhere it must be planned again."""

    @classmethod
    def refusing(cls, error: CompileError) -> _Stores:
        """It is valid nowhere, since the next check may fare better."""
        return cls((DeferredRefusal.of(error),), homes=frozenset([None]))


_NOTHING = _Stores()


class Frames:
    def __init__(self, trace: CapturingTrace) -> None:
        self._trace = trace
        self.context: dict[Operand, Origin] = {}
        """The outside objects that endings and host calls need, in order."""
        self.is_planning = False
        self.error: Exception | None = None
        """While a handler is traced, what stands for the exception."""
        self._is_used = False
        self._endings: list[tuple[_Stores, DeferredRefusal | None]] = []
        self._numbers: dict[Hashable, int] = {}
        self._stores: dict[Hashable, tuple[_Stores, list[Any]]] = {}
        """By their fingerprint, with the objects whose identities that holds."""

    def position_of(self, origin: Origin) -> int:
        """In the context."""
        self.context.setdefault(origin.operand, origin)
        return list(self.context).index(origin.operand)

    def declare(self, refusal: DeferredRefusal | None = None) -> None:
        """Put the present state in force. With a `refusal`, a failure ends in that."""
        trace = self._trace
        if self.is_planning:
            return
        with self._planning():
            written = {
                buffer.parameter.index: storage.value.handle
                for storage, buffer in trace.inputs.buffers.items()
                if storage.written
                and storage.value.handle is not buffer.parameter
                and not isinstance(storage.value, Spoiled)
            }
            stores = self._stores_so_far()
        into = *written, *[None] * len(stores.values)
        state = FrameState((*written.values(), *stores.values), into, self._number(stores, refusal))
        if state != trace.scope.state:
            self.emit(state)

    def emit(self, state: FrameState) -> None:
        self._trace.builder.insert(FrameStateOp.make(state.values, into=state.into, state=state.number))
        self._trace.scope.state, self._is_used = state, True

    def finish(self, parameters: Sequence[BlockArgument]) -> list[Ending]:
        """The endings, by their final numbers. The function had these `parameters` while it was traced."""
        numbers: dict[int, int] = {}
        for op in self._trace.builder.block.walk() if self._is_used else ():
            if isinstance(op, FrameStateOp):
                op.into = tuple(None if n is None else parameters[n].index for n in op.into)
                op.state = None if op.state is None else numbers.setdefault(op.state, len(numbers))
        endings = map(self._endings.__getitem__, numbers)
        return [(*stores.recipes, *filter(None, [refusal])) for stores, refusal in endings]

    def _number(self, stores: _Stores, refusal: DeferredRefusal | None) -> int | None:
        if stores is _NOTHING and refusal is None:
            return None
        if (key := (id(stores), refusal)) not in self._numbers:
            self._numbers[key] = len(self._endings)
            self._endings.append((stores, refusal))
        return self._numbers[key]

    # Arrays

    def deferred_writes(self) -> dict[Storage, Value]:
        """The writes that the trace would pass on only when a loop or a transform ends."""
        trace, found = self._trace, dict[Storage, Value]()
        lent = {inner.storage for _, inner in trace.scope.lent}
        for source, target in _dormant_writes(trace.scope):
            link, before = source.links[target], found.get(target, target.value)
            is_seen = target in trace.inputs.buffers or target in lent or trace.outside.stores()
            if is_seen and isinstance(link, Value) and Spoiled not in (type(source.value), type(before)):
                if (key := ("spread", link.handle, source.value.handle, before.handle)) not in trace.memo:
                    trace.memo[key] = link.select(source.value, before)
                found[target] = trace.memo[key]
        for outer, inner in reversed(trace.scope.lent):
            before, new = (found.get(x.storage, x.storage.value) for x in (outer, inner))
            if (inner.storage.written or inner.storage in found) and Spoiled not in (type(before), type(new)):
                found[outer.storage] = outer.window.write(before, new)
        return found

    @contextmanager
    def _planning(self) -> Iterator[None]:
        """Every write is in force meanwhile, and what is read does not count as read by the user's code."""
        scope, writes = self._trace.scope, self.deferred_writes()
        touched, scope.touched, self.is_planning = scope.touched, set(), True
        before = {storage: storage.value for storage in writes}
        for storage, value in writes.items():
            storage.reset(value, storage.scope)
            storage.written |= storage in self._trace.inputs.buffers
        try:
            yield
        finally:
            for storage, value in before.items():
                storage.reset(value, storage.scope)
            scope.touched, self.is_planning = touched, False

    # Stores

    def _is_valid(self, part: _Stores) -> bool:
        return all(map(self._trace.builder.sees, part.homes))

    def _stores_so_far(self) -> _Stores:
        try:
            stores = self._trace.outside.stores()
        except CompileError as error:
            return _Stores.refusing(error)
        if not stores:
            return _NOTHING
        objects = self._fingerprint([x for target, apply, rest in stores for x in (target, apply, *rest)])
        key = tuple((x,) if type(x) is int else id(x) for x in objects)
        if key not in self._stores or not self._is_valid(self._stores[key][0]):
            self._stores[key] = self._plan(stores), objects
        return self._stores[key][0]

    def _plan(self, stores: Sequence[Store]) -> _Stores:
        """What is stored only for a while may be something that no plan can make."""
        planner = RecipePlanner(self._trace, self.error)
        try:
            for store in stores:
                planner.store(store)
            recipe, values = planner.finish(Constant(None))
            handles = tuple(x.handle for x in values)
            if not self._is_valid(part := _Stores((recipe,), handles, frozenset(map(home_of, handles)))):
                raise escaped()
        except CompileError as error:
            return _Stores.refusing(error)
        return part

    def _fingerprint(self, roots: list[Any]) -> list[Any]:
        """A list of objects that stays the same for as long as nothing changes that the roots lead to."""
        found, seen = list(roots), set[int]()
        for x in found:
            if id(x) in seen or self._trace.outside.origin_of(x):
                continue
            seen.add(id(x))
            if isinstance(x := unwrapped(x), Scalar):
                continue
            if isinstance(x, Composite) or stand_in_of(x):
                found.append(object())
            elif isinstance(x, Tracer):
                found += x.storage.value, len(x.storage.links)
            elif isinstance(x, tuple):
                found += tuple.__iter__(x)
            elif (contents := heap.contents_of(x)) is not None:
                found += len(contents), *contents, *contents.values()
        return found


def _dormant_writes(innermost: Scope) -> list[tuple[Storage, Storage]]:
    """Each storage that an open loop has written, with one that it may be and has not told."""
    pairs: dict[tuple[Storage, Storage], None] = {}
    scope: Scope | None = innermost
    while scope is not None and scope.dormant:
        linked = ((x, y) for x in scope.overwritten for y in x.links if not y.stale)
        pairs |= dict.fromkeys([*scope.owed, *(pair for pair in linked if pair in scope.dormant)])
        scope = scope.parent
    return list(pairs)
