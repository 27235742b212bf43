"""The tracer of regions: from paths through blocks to a `ten.cond`, a `ten.scan` or a `ten.while`.

It follows the memory that paths write, and emits the ops. Its clients say what else paths hand on, and how
that is joined: Python's statements in branches.py and loops.py, `cond` and `scan` in `transforms/`.

A loop's carry is a fixpoint, as in abstract interpretation (Cousot and Cousot, 1977). The *head* is a guess
of the state in which every step starts. The body is traced from it, and its end is joined with the loop's
entry. If that join has the head's signature, the guess holds. Otherwise it is the next guess.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from tenfold.dialects.affine.sizes import LARGEST_SIZE
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import CondOp, ScanOp, Value, WhileOp
from tenfold.dialects.types import array_type
from tenfold.errors import CompileError
from tenfold.frontend.affine import assume_between, linear
from tenfold.frontend.flow.aliases import Aliases
from tenfold.frontend.flow.deferred_links import DeferredLinks
from tenfold.frontend.flow.merges import KeyPath, Merges
from tenfold.frontend.flow.paths import DEAD, BlockPath, Path
from tenfold.frontend.flow.sequences import Progression, Steps, as_python
from tenfold.frontend.isolation import isolate
from tenfold.frontend.storage import Spoiled, Storage
from tenfold.frontend.tracer import Scalar, Tracer

if TYPE_CHECKING:
    from tenfold.frontend.flow.trace import FlowTrace

_MOST_ROUNDS = 16

LENGTH = "the length of a container"
"""Ends the place of an int that is best known without running the loop, if each step adds the same to it."""


class Join:
    """Where paths meet. A client adds its values to `merges` and its arrays to `aliases`, then closes it."""

    def __init__(self, paths: Sequence[Path], loose_link: Callable[[], CompileError] | None = None) -> None:
        """`loose_link` gives the error for a write that `aliases` cannot follow."""
        self.paths, self.loose_link = paths, loose_link or _cannot_follow
        self.merges = Merges(paths)
        self.aliases = Aliases(self.merges, self.loose_link)
        self.written: dict[Storage, Value] = {}

    def close(self, carried: Iterable[Storage] = ()) -> None:
        """Join the memory that the paths have written. The `carried` storages differ in any case."""
        written = [x for path in self.paths if path.exit for x in path.written]
        for storage in dict.fromkeys([*written, *(x for x in carried if not x.stale)]):
            values = [path.written.get(storage, storage.value) if path.exit else DEAD for path in self.paths]
            if spoiled := [x for x in values if isinstance(x, Spoiled)]:
                self.written[storage], self.merges.signature["spoiled", storage] = spoiled[0], True
            else:
                self.written[storage] = self.merges.add((storage,), storage.value.type, values, lambda x: x)
        self.aliases.link()
        self.paths[0].trace.flow.linked += [storage for storage in self.aliases.storages if storage.links]

    @property
    def storages(self) -> list[Storage]:
        """Those that it has made."""
        return self.aliases.storages

    def apply(self, *, is_entered: bool = False) -> None:
        """Make this the state of the trace. The merges must be bound.

        After a loop that `is_entered` for sure, only the path through its body leads here.
        """
        if is_entered:
            self.aliases.keep_only(1)
        self.aliases.sizes.bind()
        for storage, value in self.written.items():
            storage.assign(value)


def _cannot_follow() -> CompileError:
    return CompileError(
        "This loop writes memory that its carry shares with another array, in a way that Tenfold cannot "
        "follow from step to step.",
        "Use a copy in the carry, where the loop starts and where the body returns it.",
    )


# Branches


def emit_branches(index: Value, join: Join, sides: Sequence[int]) -> None:
    """The program takes the path `sides[index]`, and the trace goes on from `join`."""
    results = [join.merges.values(side) for side in sides]
    join.merges.bind(emit_cond(index, [join.paths[side] for side in sides], results))
    join.apply()


def emit_cond(index: Value, paths: Sequence[Any], results: Sequence[list[Value]]) -> list[Value]:
    builder, blocks = paths[0].trace.builder, list(map(BlockPath.finish, paths, results))
    return CondOp.emit(builder, [index.cast(INDEX), *map(builder.wrap, isolate(blocks))], blocks)


# Loops

J = TypeVar("J", bound=Join)


class LoopState(Protocol[J]):
    """The client of a `LoopRegion`."""

    def join(self, paths: list[Path], head: J | None, written: Collection[Storage]) -> J:
        """A closed join of the entry with the end of a step that began at `head`.

        Without a `head` both paths are the entry, and this is the first guess. The loop knows that the next
        round will find the storages in `written` to be written.
        """

    def step(self, head: J) -> Any:
        """Trace the body, inside its block. Gives whether another step follows: a bool or a value."""

    def end(self, body: BlockPath) -> None:
        """Comes after each step, outside its block."""

    def unsettled(self) -> CompileError:
        """The error if there is no fixpoint."""


class _Row(NamedTuple):
    sequence: Tracer
    row: Tracer


class LoopRegion:
    """`find_fixpoint`, then `emit`, then `conclude`. In between, the body may ask for rows and counters."""

    body: BlockPath

    def __init__(self, trace: FlowTrace, length: int | None = None, *, reverse: bool = False) -> None:
        """Only a step that says so cuts a `length` short. `reverse` is the order of rows and outputs."""
        self._trace, self._length, self._reverse = trace, length, reverse
        self.entry = Path(trace)
        self.trips: Any = None
        """How many steps it takes, if that is known when it starts. It may be negative, for none."""
        self.written: set[Storage] = set()
        """The storages from outside that the last round has written, even if it has restored them."""
        self._links = DeferredLinks(trace)
        self._indexed: dict[Storage, None] = {}
        """Sequences that the body writes. Their rows are views, and not arguments of the block."""

    # For the body

    def counter(self, progression: Progression) -> Value:
        """An induction variable."""
        if progression not in self._counters:
            argument = self.body.block.insert_arg(array_type((), INDEX), len(self._counters))
            self._counters[progression] = self._trace.builder.wrap(argument)
        return self._counters[progression]

    def item(self, steps: Steps) -> Any:
        """What this step gets from `steps`."""
        counters = {x: self.counter(x) for x in steps.progressions}
        for progression, counter in counters.items():
            assume_between(counter, *progression.limits(LARGEST_SIZE if steps.growth else steps.length))
        return steps.item(as_python(counters[x]) for x in steps.progressions)

    def remains(self, steps: Steps) -> Value:
        """Whether `steps` has another item after this step's."""
        if steps.stop is None:
            return self.counter(Progression(0, 1)) + 1 < steps.current_length()
        first = steps.progressions[0]
        following = self.counter(first) + first.step
        return following < steps.stop if first.step > 0 else following > steps.stop

    def row(self, sequence: Tracer) -> Tracer:
        """This step's row of an array that has one for each step."""
        if sequence.storage in self._indexed:
            length = sequence.shape[0]
            positions = Progression(length - 1, -1) if self._reverse else Progression(0, 1)
            return self.item(Steps(length, (positions,), lambda ints: sequence[next(ints)]))
        sequence.storage.current()  # The body uses it, so writes to its aliases must reach it.
        value = self.body.parameter(array_type(sequence.shape[1:], sequence.dtype))
        storage = Storage(value, sequence.strides[1:], sequence.writeable)
        self._rows.append(_Row(sequence, Tracer.of(storage) if value.ndim else Scalar.holding(value)))
        return self._rows[-1].row

    def stack(self, row: Value) -> Value:
        """The array of what `row` is on each step, for use after a loop that runs its whole length."""
        assert self._length is not None
        stacked = Value(self._trace.builder, None, array_type((self._length, *row.shape), row.dtype))
        self._outputs.append((row, stacked))
        return stacked

    # The fixpoint

    def find_fixpoint(self, state: LoopState[J]) -> tuple[J, J]:
        """The state in which each step begins, and the one that the loop leaves. They have one signature."""
        head = state.join([self.entry, self.entry], None, ())
        for _ in range(_MOST_ROUNDS):
            self._trace_body(state, head)
            written = self._index_written_sequences(head)
            joined = state.join([self.entry, self.body], head, written or ())
            self.following = dict(zip(joined.merges.by_place, joined.merges.values(1), strict=True))
            is_outdated = self._links.revise(self.body, self.written, joined) or written is not None
            if not is_outdated and joined.merges.signature == head.merges.signature:
                self._places, self._head, self._joined = list(head.merges.by_place), head, joined
                return head, joined
            head = joined
        raise state.unsettled()

    def _trace_body(self, state: LoopState[J], head: J) -> None:
        body = self.body = BlockPath(self._trace)
        self._counters: dict[Progression, Value] = {}
        self._rows: list[_Row] = []
        self._outputs: list[tuple[Value, Value]] = []
        self._links.defer(body, head)
        for storage in head.storages:
            storage.reset(storage.value, body.scope)
        head.merges.bind([body.parameter(merge.value.type) for merge in head.merges.by_place.values()])
        with body.entered():
            head.apply()
            self._goes_on = state.step(head)
        # What ends a step as it began need not be carried, but its links must see the writes in between.
        self.written = set(body.written)
        body.written = {
            x: last
            for x, last in body.written.items()
            if last is not head.written.get(x, x.value) or isinstance(last, Spoiled)
        }
        state.end(body)

    def _index_written_sequences(self, head: Join) -> list[Storage] | None:
        """The sequences that were written through their rows, or None if all rows may stay arguments."""
        written = [x.storage for x, row in self._rows if row.storage.written]
        found = [*written, *(x.storage for x, _ in self._rows if x.storage in self.written)]
        self._indexed |= dict.fromkeys(found)
        for sequence, row in self._rows:
            # If the row is carried on, a later step could write it.
            row.storage.links[sequence.storage] = head.loose_link()
        return written if found else None

    # The op

    def emit(self, starts: bool | Value) -> ScanOp | WhileOp:
        """A `ten.scan` if every step is sure to run, and else a `ten.while`."""
        builder, counters, places = self._trace.builder, self._counters, self._places

        def value(x: Any, dtype: Any) -> Value:
            return x if isinstance(x, Value) else builder.constant(x, dtype)

        first = self._joined.merges.values(0, places)
        first = [*(value(x.start, INDEX) for x in counters), *first]
        is_counted = self._length is not None and self._goes_on is True
        with self.body.entered():
            following = [*(current + x.step for x, current in counters.items())]
            following += [self.following[place] for place in places]
            decision = [] if is_counted else [value(self._goes_on, BOOL)]
        block = self.body.finish([*decision, *following, *(row for row, _ in self._outputs)])
        sequences = [sequence.read() for sequence, _ in self._rows]
        operands, carries = [*first, *sequences, *map(builder.wrap, isolate([block]))], len(first)
        if is_counted:
            shape = {"length": self._length, "sequences": len(sequences), "reverse": self._reverse}
            results = ScanOp.emit(builder, operands, [block], carries=carries, **shape)
        else:
            assert not (self._rows or self._outputs)
            results = WhileOp.emit(builder, [value(starts, BOOL), *operands], [block], carries=carries)
        self._joined.merges.bind(results[len(counters) : carries], places)
        for (_, stacked), result in zip(self._outputs, results[carries:], strict=True):
            stacked.handle = result.handle
        op = builder.block.last_op
        assert isinstance(op, ScanOp | WhileOp)
        for place, start in (
            zip(places, first[len(counters) :], strict=True) if self.trips is not None else ()
        ):
            if place[-1] is LENGTH:
                self._close_form(place, start)
        return op

    def _close_form(self, place: KeyPath, start: Value) -> None:
        added = linear(self.following[place]) - linear(self._head.merges.by_place[place].value)
        if not added.terms:
            end = linear(start) + linear(self.trips).maximum(0) * added.constant
            self._joined.merges.by_place[place].value.handle = end.value().handle

    def conclude(self, *, is_entered: bool) -> None:
        """Go on from the state that the loop leaves."""
        self._joined.apply(is_entered=is_entered)
        self._links.flush(self.body, self._joined)
