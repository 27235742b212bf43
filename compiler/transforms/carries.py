"""A loop's carry: what it hands from one step to the next. It is the fixpoint of tracing the body.

Besides the user's carry, that is each array from outside that the body writes. An array that the body hands
back as it got it is not carried but shared, like one that the body closes over: it stays the caller's own.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.errors import CompileError
from tenfold.frontend.storage import Storage
from tenfold.frontend.tracer import Scalar, Tracer
from tenfold.frontend.trees import containers, flatten, split
from tenfold.transforms.bodies import Runs, TracedBody
from tenfold.transforms.leaves import Form, TransformTypeError, TreeSignature, describe, traced
from tenfold.transforms.stores import ObjectSnapshot


@dataclass(eq=False)
class CarryLeaf:
    """One array or number of the user's carry."""

    path: str
    start: Tracer
    form: Form
    may_widen: bool
    """It began as a Python number."""
    is_shared: bool = False
    may_share: bool = True


@dataclass(eq=False)
class Carry:
    """One carry of the op."""

    start: Value
    parameter: Value
    next: Value


class Passage(NamedTuple):
    """A slot, with what one step is given for it and what it returns."""

    slot: CarryLeaf
    given: Tracer
    returned: Tracer


class TracedLoop:
    body: TracedBody
    carries: list[Carry]
    results: list[Value]
    """What the step gives besides the carry."""
    _count: Carry | None
    _rows: list[tuple[Tracer, Tracer]]

    def __init__(self, name: str, init: Any) -> None:
        self._name, self._init = name, init
        self._outline, starts = TreeSignature.of(init)
        entries = zip(self._outline.structure.paths("carry"), self._outline.entries, strict=True)
        self._slots = [
            CarryLeaf(path, start, form, form.is_weak)
            for (path, form), start in zip((x for x in entries if type(x[1]) is Form), starts, strict=True)
        ]
        self._written: dict[Storage, None] = {}
        self._stored: set[int] = set()
        """The identities of the containers in `init` that the body stores into."""

    def trace(self, step: Callable[[Any], tuple[Any, list[Value]]]) -> None:
        """`step` takes the carry, and gives the next one and any other results. The body is left open."""
        while True:
            self.body = body = TracedBody(f"The body of {self._name}", Runs.PERHAPS_NEVER)
            self.carries, self._count, self._rows = [], None, []
            self._carried = {x: self._carry(x.start.read()) for x in self._slots if not x.is_shared}
            self._memory = {storage: self._carry(storage.current()) for storage in self._written}
            with body.entered():
                for storage, carry in self._memory.items():
                    storage.write(carry.parameter)
                given = [self._given(slot) for slot in self._slots]
                tree = self._outline.fill(iter(given))
                nodes = list(containers(tree))
                snapshot = ObjectSnapshot(nodes)
                result, self.results = step(tree)
                self._passages = list(map(Passage, self._slots, given, self._returned(result)))
                self._note_stores(nodes, snapshot.changed(), result)
                ends = {x.slot: x.returned.read() for x in self._passages if not x.slot.is_shared}
            if not self._revise(result):
                break
        with body.entered():
            for slot, _, returned in self._passages:
                if not slot.is_shared:
                    self._carried[slot].next = slot.form.convert(ends[slot], Form.of(returned))
            for storage, carry in self._memory.items():
                carry.next = body.written[storage]
        self._orbits = [self._follow(x) for x in self._overwritten_starts()]

    def conclude(self, values: Sequence[Value]) -> Any:
        """Make the loop's writes and give the last carry, from the first results of its op."""
        final = dict(zip(self.carries, values, strict=False))
        for storage, carry in self._memory.items():
            storage.write(final[carry])
        for start, places, left in self._orbits:
            assert self._count is not None
            steps = final[self._count] if left else final[self._count] % len(places)
            contents = final[left or places[-1]]
            for position, place in enumerate(places):
                contents = steps.equal(position).select(final[place], contents)
            start.write(contents)
        last = (
            slot.start if slot.is_shared else _ending(slot.form, Form.of(x)).wrap(final[self._carried[slot]])
            for slot, _, x in self._passages
        )
        return self._put_back(self._init, self._outline.fill(last))

    # For the step

    def count(self) -> Value:
        """How many steps came before this one."""
        if self._count is None:
            builder = self.body.trace.builder
            with self.body.trace.outermost():
                self._count = self._carry(builder.constant(0, INDEX))
            self._count.next = self._count.parameter + 1
        return self._count.parameter

    def row(self, xs: Tracer, position: Callable[[], Tracer]) -> Tracer:
        """This step's row of `xs`. It is a sequence of the op, unless the body writes that memory."""
        if xs.storage in self._written:
            return xs[position()]
        self._rows.append((xs, self.body.like(xs, 0)))
        return self._rows[-1][1]

    @property
    def sequences(self) -> list[Value]:
        return [xs.read() for xs, _ in self._rows]

    def _carry(self, start: Value) -> Carry:
        parameter = self.body.parameter(start.type, len(self.carries))
        self.carries.append(Carry(start, parameter, parameter))
        return self.carries[-1]

    def _given(self, slot: CarryLeaf) -> Tracer:
        if slot.is_shared:
            return slot.start
        given = slot.form.wrap(self._carried[slot].parameter)
        return given.through(given.window._replace(writeable=False)) if _is_read_only(slot.start) else given

    # Types

    def require_structure(self, result: Any) -> None:
        if flatten(result)[1] != self._outline.structure:
            raise self._mismatch(result)

    def _returned(self, result: Any) -> list[Tracer]:
        self.require_structure(result)
        tracers = []
        for entry, leaf in zip(self._outline.entries, flatten(result)[0], strict=True):
            if type(entry) is Form and (tracer := traced(leaf)) is not None:
                tracers.append(tracer)
            elif type(entry) is not type(leaf) or not (entry is leaf or entry == leaf):
                raise self._mismatch(result)
        return tracers

    def _mismatch(self, result: Any) -> CompileError:
        return TransformTypeError(
            f"The body of {self._name} must return a carry of the types that it takes, but it takes "
            f"{describe(self._outline.fill(x.start for x in self._slots))} and returns {describe(result)}.",
            "Give both the same tree structure, shapes and dtypes, as with np.zeros_like or astype.",
        )

    def _revise(self, result: Any) -> bool:
        """Learn from a trace of the body. Gives whether it must be traced again."""
        written = [*self.body.written, *(xs.storage for xs, row in self._rows if row.storage.written)]
        widened = [x.slot for x in self._passages if self._widen(x.slot, Form.of(x.returned))]
        moved = False
        for slot, given, returned in self._passages:
            is_kept = _is_same(given, returned) and slot not in widened
            if is_kept != slot.is_shared and (slot.is_shared or slot.may_share):
                slot.is_shared, slot.may_share, moved = is_kept, False, True
                written += [slot.start.storage] if is_kept and given.storage.written else []
        if widened or moved or not self._written.keys() >= set(written):
            self._written |= dict.fromkeys(written)
            return True
        if not all(_takes(x.slot, Form.of(x.returned)) for x in self._passages):
            raise self._mismatch(result)
        return False

    def _widen(self, slot: CarryLeaf, returned: Form) -> bool:
        if not slot.may_widen or (slot.form.type.ndim and returned.type.shape != slot.form.type.shape):
            return False
        form = slot.form.promoted(returned)
        if (form.type, form.is_weak) == (slot.form.type, slot.form.is_weak):
            return False
        slot.start, slot.form = form.wrap(form.convert(slot.start.read(), slot.form)), form
        return True

    # Stores into the carry's containers

    def _note_stores(self, given: list[Any], changed: list[Any], result: Any) -> None:
        for start, node, returned in zip(containers(self._init), given, containers(result), strict=True):
            if any(node is x for x in changed):
                if returned is not node:
                    raise CompileError(
                        f"The body of {self._name} stores into a {type(node).__name__} of its carry, "
                        "but returns another in its place.",
                        "Return the one that it stores into, or store into a copy.",
                    )
                self._stored.add(id(start))
        if any(all(x is not node for node in given) for x in changed):
            raise CompileError(
                f"The body of {self._name} changes an object in its carry that is not part of the tree.",
                "Carry arrays and numbers in tuples, lists, dictionaries, named tuples or dataclasses.",
            )

    def _put_back(self, start: Any, last: Any) -> Any:
        """`last`, but in the containers of `start` where the body stores into those."""
        if (before := split(start)) is None or (after := split(last)) is None:
            return last
        container, children = after[0], list(map(self._put_back, before[1], after[1]))
        if id(next(containers(start))) not in self._stored:
            return container.build(children)
        for key, child in zip(container.keys, children, strict=True):
            if isinstance(start, list | dict):
                start[key] = child
            else:
                setattr(start, key, child)
        return start

    # Writes to an array that is carried, and so is another from step to step

    def _overwritten_starts(self) -> Iterator[Passage]:
        """The slots whose first array some step writes. As values, all carries must be free of aliases."""
        arrays = [x for x in self._passages if not x.slot.is_shared and not isinstance(x.given, Scalar)]
        exposed = {x.slot for x in arrays if x.given.storage.written}
        for _ in arrays:
            later = {x.returned.storage for x in arrays if x.slot in exposed}
            exposed |= {x.slot for x in arrays if x.given.storage in later}

        starts = Counter([*(x.start.storage for x in self._slots), *(xs.storage for xs, _ in self._rows)])
        ends = Counter([*(x.returned.storage for x in arrays), *(row.storage for _, row in self._rows)])
        for passage in arrays:
            slot, _, returned = passage
            is_aliased = slot.start.storage in self._written or returned.storage in self._written
            if slot in exposed:
                is_aliased |= starts[slot.start.storage] > 1 or slot.start.storage in self.body.scope.touched
                is_aliased |= ends[returned.storage] > 1 or returned.storage.scope is not self.body.scope
                is_aliased |= any(
                    x.given.storage is returned.storage and not _is_same(x.given, returned) for x in arrays
                )
            if is_aliased:
                raise CompileError(
                    f"The body of {self._name} writes memory that {slot.path}, {slot.form}, shares with "
                    "another array, and Tenfold cannot follow that from step to step.",
                    f"Use a copy for {slot.path}, where the loop starts and where the body returns it.",
                )
            if slot in exposed:
                yield passage

    def _follow(self, first: Passage) -> tuple[Tracer, list[Carry], Carry | None]:
        """The carries through which a slot's first array moves, and one for what it holds once it is out."""
        orbit, left = [first], None
        while successor := next((x for x in self._passages if _is_same(orbit[-1].given, x.returned)), None):
            if successor.slot is first.slot:
                break
            orbit.append(successor)
        with self.body.entered():
            count = self.count()
            if successor is None:
                left = self._carry(self._carried[first.slot].start)
                left.next = count.equal(len(orbit) - 1).select(orbit[-1].given.read(), left.parameter)
        return first.slot.start, [self._carried[x.slot] for x in orbit], left


def _is_same(given: Tracer, returned: Tracer) -> bool:
    return returned.storage is given.storage and returned.window.same_elements(given.window)


def _is_read_only(x: Tracer) -> bool:
    return not x.writeable and not isinstance(x, Scalar)


def _takes(slot: CarryLeaf, returned: Form) -> bool:
    return slot.form.holds(returned) or (slot.may_widen and returned.is_weak)


def _ending(form: Form, returned: Form) -> Form:
    """A scalar and an array without axes have one type. The loop gives the kind that its body does."""
    return form if returned.is_weak else returned
