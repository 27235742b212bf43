"""Frame states: what Python would leave behind, at each place where the program may fail.

A JIT compiler records at each deoptimisation point how to rebuild the interpreter's frame. Here it is the
caller's world that must be rebuilt. Before a check, a `ten.frame_state` lists the contents of each argument
that has been written so far, and the values that the prints and stores so far need. Its number names the
ending which repeats those:

    self.calls += 1            %calls1 = ten.add %calls, %one
    w *= decay                 %w1 = ten.multiply %w, %decay
    w[ids] -= g                ten.frame_state %w1, %calls1 into=[0, none] state=0
                               ten.check %in_bounds

A state is emitted only where it differs from the one in force, so a function without effects has none.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.ir import Block, BlockArgument, SSAValue

from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.ten import FrameStateOp, Value
from tenfold.errors import CompileError
from tenfold.frontend.capture.endings import DeferredRefusal, Ending, FailureRecipe, Location, RecipePlanner
from tenfold.frontend.flow import heap
from tenfold.frontend.scope import FrameState, Scope, home_of
from tenfold.frontend.storage import Spoiled, Storage
from tenfold.frontend.trace import escaped
from tenfold.frontend.tracer import Composite, Scalar, Tracer
from tenfold.frontend.wrappers import unwrapped
from tenfold.runtime.plan import Operand

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace
    from tenfold.frontend.flow.trace import Replay


_MOST_LOOSE = 8
_LARGEST_PACKED = 256


class _Part(NamedTuple):
    """A part of an ending, with what must be saved for it."""

    ending: Ending = Ending()
    values: tuple[SSAValue, ...] = ()
    homes: frozenset[Block | None] = frozenset()
    """The blocks of those values. Elsewhere the part must be planned again."""

    @classmethod
    def of(cls, recipe: FailureRecipe | DeferredRefusal, values: Sequence[Value] = ()) -> _Part:
        handles = tuple(x.handle for x in values)
        locations = tuple(Location(n, 0, x.shape) for n, x in enumerate(values))
        return cls(Ending((recipe,), locations), handles, frozenset(map(home_of, handles)))

    @classmethod
    def refusing(cls, error: CompileError) -> _Part:
        """It is valid nowhere, since the next check may fare better."""
        return cls.of(DeferredRefusal.of(error))._replace(homes=frozenset([None]))

    def then(self, other: _Part) -> _Part:
        (recipes, locations), count = other.ending, len(self.values)
        moved = tuple(x._replace(position=x.position + count) for x in locations)
        ending = Ending(self.ending.recipes + recipes, self.ending.locations + moved)
        return _Part(ending, self.values + other.values, self.homes | other.homes)


_NOTHING = _Part()


class Frames:
    def __init__(self, trace: CapturingTrace) -> None:
        self._trace = trace
        self.context: dict[Operand, int] = {}
        """The outside objects that endings need, each with its position."""
        self.is_planning = False
        self.error: Exception | None = None
        """While a handler is traced, what stands for the exception."""
        self._is_used = self._has_replays = False
        self._endings: list[tuple[_Part, _Part, DeferredRefusal | None]] = []
        self._numbers: dict[Hashable, int] = {}
        self._replays: list[tuple[Replay, _Part]] = []
        """Each of the trace's replays, with the part that repeats it and all before it."""
        self._logs: set[SSAValue] = set()
        self._stores: dict[Hashable, tuple[_Part, list[Any]]] = {}
        """By their fingerprint, with the objects whose identities that holds."""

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
            replays, stores = self._replays_so_far(), self._stores_so_far()
        self._has_replays |= replays is not _NOTHING
        saved = replays.values + stores.values
        state = FrameState(
            (*written.values(), *saved),
            (*written, *[None] * len(saved)),
            self._number(replays, stores, refusal),
        )
        if state != trace.scope.state:
            self.emit(state)

    def prepare(self) -> None:
        """Comes before a new block. What is planned inside that would be of no use after it."""
        if self._has_replays and not self.is_planning:
            with self._planning():
                self._replays_so_far()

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
        return [
            x.then(y).then(_Part.of(refusal) if refusal else _NOTHING).ending for x, y, refusal in endings
        ]

    def _number(self, replays: _Part, stores: _Part, refusal: DeferredRefusal | None) -> int | None:
        if replays is stores is _NOTHING and refusal is None:
            return None
        if (key := (id(replays), id(stores), refusal)) not in self._numbers:
            self._numbers[key] = len(self._endings)
            self._endings.append((replays, stores, refusal))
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

    # Prints and stores

    def _is_valid(self, part: _Part) -> bool:
        return all(map(self._trace.builder.sees, part.homes))

    def _replays_so_far(self) -> _Part:
        replays, known = self._trace.replays, self._replays
        del known[len(replays) :]
        while known and (known[-1][0] is not replays[len(known) - 1] or not self._is_valid(known[-1][1])):
            known.pop()
        for replay in replays[len(known) :]:
            earlier = known[-1][1] if known else _NOTHING
            known.append((replay, self._packed(earlier.then(self._plan(RecipePlanner.replay, [replay])))))
        return known[-1][1] if known else _NOTHING

    def _packed(self, part: _Part) -> _Part:
        """With its small values appended to one log for each dtype, lest n prints need n**2 operands."""
        builder = self._trace.builder
        if len(part.values) <= _MOST_LOOSE:
            return part
        groups: dict[Hashable, list[tuple[int, Value]]] = {}
        for position, value in enumerate(map(builder.wrap, part.values)):
            is_small = (
                not is_symbolic(*value.shape) and value.size <= _LARGEST_PACKED
            ) or value.handle in self._logs
            groups.setdefault(value.dtype if is_small else position, []).append((position, value))
        if len(part.values) - len(groups) < _MOST_LOOSE:
            return part
        values, starts = list[SSAValue](), dict[int, tuple[int, int]]()
        for positions, pieces in (zip(*group, strict=True) for group in groups.values()):
            offsets = accumulate((x.size for x in pieces), initial=0)
            starts |= {position: (len(values), x) for position, x in zip(positions, offsets, strict=False)}
            if len(pieces) > 1:
                pieces = (builder.concatenate([x.reshape((x.size,)) for x in pieces], 0),)
                self._logs.add(pieces[0].handle)
            values.append(pieces[0].handle)
        locations = (Location(starts[n][0], starts[n][1] + x, shape) for n, x, shape in part.ending.locations)
        ending = part.ending._replace(locations=tuple(locations))
        return _Part(ending, tuple(values), frozenset(map(home_of, values)))

    def _stores_so_far(self) -> _Part:
        try:
            stores = self._trace.outside.stores()
        except CompileError as error:
            return _Part.refusing(error)
        if not stores:
            return _NOTHING
        objects = self._fingerprint([x for target, apply, rest in stores for x in (target, apply, *rest)])
        key = tuple((x,) if type(x) is int else id(x) for x in objects)
        if key not in self._stores or not self._is_valid(self._stores[key][0]):
            self._stores[key] = self._plan(RecipePlanner.store, stores), objects
        return self._stores[key][0]

    def _plan(self, add: Callable[[RecipePlanner, Any], None], effects: Sequence[Any]) -> _Part:
        """What is stored only for a while may be something that no plan can make."""
        planner = RecipePlanner(self._trace, self.context, self.error)
        try:
            for effect in effects:
                add(planner, effect)
            if not self._is_valid(part := _Part.of(*planner.finish())):
                raise escaped()
        except CompileError as error:
            return _Part.refusing(error)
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
            if isinstance(x, Composite):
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
