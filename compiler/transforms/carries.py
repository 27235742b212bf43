"""The carry of `scan`, `fori_loop` and `while_loop`: a loop's state that is one tree, of fixed types.

frontend/flow/regions.py finds its fixpoint. This module is the join, whose first guess is that each leaf is
a value of its own, with the type that it starts with. A trace of the body may revise that:

- A Python number takes the type that the body gives it.
- A leaf that the body returns as it got it is invariant. It stays the caller's own.
- If the body writes memory that a leaf may be, the arrays keep their identities, as Python's variables do.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from tenfold.dialects.ten import Value
from tenfold.errors import CompileError
from tenfold.frontend.flow.heap import HeapSnapshot
from tenfold.frontend.flow.paths import DEAD, BlockPath, Path
from tenfold.frontend.flow.regions import Join, LoopRegion
from tenfold.frontend.storage import Storage
from tenfold.frontend.tracer import Scalar, Tracer
from tenfold.frontend.trees import containers, flatten, split
from tenfold.transforms.leaves import Form, TransformTypeError, TreeSignature, describe, traced
from tenfold.transforms.stores import uncatchable


@dataclass(eq=False)
class CarryLeaf:
    """One array or number of the carry."""

    start: Tracer
    form: Form
    may_widen: bool
    """It began as a Python number."""
    given: Tracer
    returned: Tracer
    """By the last trace of the body."""
    joined: Tracer | Value
    """By the last join."""
    is_invariant: bool = False
    may_be_invariant: bool = True
    copy: Tracer | None = None
    """Stands in for `start` while the loop runs."""
    is_lent: bool = False

    @property
    def is_array(self) -> bool:
        return not (self.is_invariant or issubclass(self.form.holder, Scalar))

    @property
    def has_its_type(self) -> bool:
        returned = Form.of(self.returned)
        return self.form.holds(returned) or (self.may_widen and returned.is_weak)

    def revise(self) -> None:
        """Learn from what the body has returned."""
        form, returned = self.form, Form.of(self.returned)
        if self.may_widen and (not form.type.ndim or returned.type.shape == form.type.shape):
            form = form.promoted(returned)
        is_widened = (form.type, form.is_weak) != (self.form.type, self.form.is_weak)
        if is_widened:
            self.start, self.form, self.copy = form.wrap(form.read(self.start)), form, None
        is_kept = not is_widened and _is_same(self.given, self.returned)
        if is_kept != self.is_invariant and (self.is_invariant or self.may_be_invariant):
            self.is_invariant, self.may_be_invariant = is_kept, False

    def argument(self) -> Tracer:
        if self.is_invariant:
            return self.start
        given = self.form.wrap(self.joined) if isinstance(self.joined, Value) else self.joined
        is_read_only = self.is_array and not self.start.writeable
        return given.through(given.window._replace(writeable=False)) if is_read_only else given

    def result(self) -> Tracer:
        if self.is_invariant:
            return self.start
        # A scalar and an array without axes have one type. The loop gives the kind that its body does.
        form = self.form if (returned := Form.of(self.returned)).is_weak else returned
        return form.wrap(self.joined if isinstance(self.joined, Value) else self.joined.read())


class CarriedLoop:
    """The `LoopState` of a transform."""

    def __init__(
        self, name: str, region: LoopRegion, init: Any, step: Callable[[Any], tuple[Any, bool | Value]]
    ) -> None:
        """`step` takes the carry, and gives the next one and whether another step follows."""
        self._name, self._region, self._init, self._step = name, region, init, step
        self._signature, starts = TreeSignature.of(init)
        pairs = zip(starts, self._signature.forms, strict=True)
        self._leaves = [CarryLeaf(x, form, form.is_weak, x, x, x) for x, form in pairs]
        self._has_identities = False
        self._stored: set[int] = set()
        """The identities of the containers in `init` that the body stores into."""

    def run(self, starts: bool | Value) -> Any:
        """Gives the last carry."""
        region = self._region
        with uncatchable():
            _, joined = region.find_fixpoint(self)
        if not all(leaf.has_its_type for leaf in self._leaves):
            raise self.unsettled()
        region.emit(starts)
        region.conclude(is_entered=False)
        last = self._signature.fill(leaf.result() for leaf in self._leaves)
        # The results are new arrays, so the joined ones end with the body.
        for storage in joined.storages:
            storage.reset(storage.value, region.body.scope)
        for start, copy in self._loans():
            if copy.storage.written:
                start.write(copy.read())
        return self._put_back(self._init, last)

    # The body

    def step(self, head: Join) -> bool | Value:
        self._region.body.scope.lent += self._loans()
        for leaf in self._leaves:
            leaf.given = leaf.argument()
        carry = self._signature.fill(leaf.given for leaf in self._leaves)
        nodes = list(containers(carry))
        snapshot = HeapSnapshot(nodes, [])
        self._result, goes_on = self._step(carry)
        for leaf, returned in zip(self._leaves, self._returned(self._result), strict=True):
            leaf.returned = returned
        self._note_stores(nodes, snapshot.changed())
        return goes_on

    def end(self, body: BlockPath) -> None:
        for leaf in self._leaves:
            leaf.revise()
        arrays = [leaf for leaf in self._leaves if leaf.is_array]
        memory = {y for leaf in arrays for x in (leaf.start, leaf.returned) for y in _aliases(x)}
        self._has_identities |= any(leaf.given.storage.written for leaf in arrays)
        self._has_identities |= not memory.isdisjoint(self._region.written)

    def require_structure(self, result: Any) -> None:
        if flatten(result)[1] != self._signature.structure:
            raise self._mismatch(result)

    def _returned(self, result: Any) -> Iterator[Tracer]:
        self.require_structure(result)
        for entry, leaf in zip(self._signature.entries, flatten(result)[0], strict=True):
            if type(entry) is Form and (tracer := traced(leaf)) is not None:
                yield tracer
            elif type(entry) is not type(leaf) or not (entry is leaf or entry == leaf):
                raise self._mismatch(result)

    def unsettled(self) -> CompileError:
        return self._mismatch(self._result)

    def _mismatch(self, result: Any) -> CompileError:
        taken = self._signature.fill(leaf.start for leaf in self._leaves)
        return TransformTypeError(
            f"The body of {self._name} must return a carry of the types that it takes, but it takes "
            f"{describe(taken)} and returns {describe(result)}.",
            "Give both the same tree structure, shapes and dtypes, as with np.zeros_like or astype.",
        )

    # The join

    def join(self, paths: list[Path], head: Join | None, written: Collection[Storage]) -> Join:
        join, written = Join(paths), list(written)
        for position, leaf in enumerate(self._leaves):
            place, form = (position,), leaf.form
            join.merges.signature["is weak", position], leaf.is_lent = form.is_weak, False
            if leaf.is_invariant:
                written += [leaf.start.storage] if self._was_written_as_a_value(leaf) else []
            elif not leaf.has_its_type:
                # That is an error unless it mends when the other leaves widen.
                leaf.joined = join.merges.add(place, form.type, [leaf.start, DEAD], form.read)
            elif leaf.is_array and self._has_identities:
                leaf.joined = join.aliases.join(place, [self._entering(leaf), self._leaving(leaf)])
            else:
                leaf.joined = join.merges.add(place, form.type, [leaf.start, leaf.returned], form.read)
        join.close(written)
        return join

    def _was_written_as_a_value(self, leaf: CarryLeaf) -> bool:
        return leaf.given is not leaf.start and leaf.given.storage.written

    def _entering(self, leaf: CarryLeaf) -> Tracer:
        """Links join only arrays that lie alike in memory. So a view is lent, if nobody can tell."""
        start = leaf.start
        users = Counter(x.storage for each in self._leaves for x in (each.start, each.returned))
        is_used = users[start.storage] > 1 or start.storage in self._region.body.scope.touched
        leaf.is_lent = start.writeable and not is_used and len(_aliases(start)) == 1
        if not leaf.is_lent:
            return start
        if leaf.copy is None:
            leaf.copy = leaf.form.wrap(start.read())
        return leaf.copy

    def _loans(self) -> list[tuple[Tracer, Tracer]]:
        return [(x.start, x.copy) for x in self._leaves if x.is_lent and x.copy is not None]

    def _leaving(self, leaf: CarryLeaf) -> Tracer:
        """Likewise, an array that the body has made and that nothing else holds takes the leaf's layout."""
        end, body = leaf.returned, self._region.body
        holders = sum(x.returned.storage is end.storage for x in self._leaves)
        is_private = end.storage.scope is body.scope and holders == 1 and not end.storage.links
        if not (is_private or isinstance(end, Scalar)):
            return end
        with body.entered():
            return leaf.form.wrap(leaf.form.read(end))

    # Stores into the carry's containers

    def _note_stores(self, given: list[Any], changed: list[Any]) -> None:
        for start, node, returned in zip(
            containers(self._init), given, containers(self._result), strict=True
        ):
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


def _is_same(given: Tracer, returned: Tracer) -> bool:
    return returned.storage is given.storage and returned.window.same_elements(given.window)


def _aliases(x: Tracer) -> list[Storage]:
    """Its storage, and those that may be the same memory."""
    return [x.storage, *(other for other in x.storage.links if not other.stale)]
