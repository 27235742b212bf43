"""Finds one state of the variables, containers and arrays that stands for those of several paths."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cache, partial
from types import CellType
from typing import TYPE_CHECKING, Any, cast

from tenfold.dialects.affine.sizes import is_from_data, text
from tenfold.dialects.dtypes import BOOL, NAMES
from tenfold.dialects.ten import Value
from tenfold.dialects.types import array_type
from tenfold.errors import user_line
from tenfold.frontend import kinds
from tenfold.frontend.choices.alternatives import any_of, is_number
from tenfold.frontend.choices.choice import Choice, describe
from tenfold.frontend.flow import failures, heap
from tenfold.frontend.flow.choices import Choices
from tenfold.frontend.flow.heap import Contents, HeapSnapshot, HeapState
from tenfold.frontend.flow.lineage import Lineage
from tenfold.frontend.flow.merges import KeyPath, Mismatch, living
from tenfold.frontend.flow.paths import DEAD, BlockPath, Exit, Path
from tenfold.frontend.flow.regions import Join
from tenfold.frontend.flow.retries import STATIC_STRUCTURE, Obstacle, Suspect
from tenfold.frontend.flow.variants import MOST_OPTIONS, Option, Variant, kind_of, switch
from tenfold.frontend.promotion import python_type_of
from tenfold.frontend.stand_ins import HOLDERS, Marker, stand_in_of
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Scalar, Tracer
from tenfold.frontend.wrappers import unwrapped
from tenfold.runtime.plan import MISSING

if TYPE_CHECKING:
    from tenfold.frontend.flow.control import Flow

_NO_GROWTH = "Fill an array of the greatest size, count its entries and slice it afterwards."
_DEEPEST = 32


class HeapJoin(Join):
    def __init__(
        self,
        flow: Flow,
        snapshot: HeapSnapshot,
        paths: Sequence[Path],
        own: dict[int, str],
        blame: Callable[[bool], Suspect],
        carried: Collection[KeyPath] = (),
        earlier: HeapJoin | None = None,
    ) -> None:
        """`own` names the statement's variables, by their cells. The `carried` places differ in any case.

        In a loop, `earlier` is the join from which the body was traced.
        """
        super().__init__(paths, self._loose_link)
        self._flow, self._snapshot, self._own = flow, snapshot, own
        self._blame, self._carried, self._line = blame, carried, user_line()
        self.choices = Choices(self.merges, self.aliases, earlier.merges.signature if earlier else None)
        self._copies: dict[tuple[int, ...], tuple[KeyPath, Any, Sequence[Any]]] = {}
        self.lost: dict[str, Obstacle] = {}

        self.keep_alive: list[Any] = []
        """Objects that are known here by their identities."""
        self._moved: dict[tuple[Path, int], Contents] = {}
        changed = {key for path in paths for key in path.state} | {place[0] for place in carried}
        self.state: HeapState = {key: self._holder(key) for key in list(snapshot.holders) if key in changed}
        self.exit = self._exit([path.exit for path in paths])
        self._join_moved()
        self.close(x for x, *_ in carried if isinstance(x, Storage))

    @property
    def storages(self) -> list[Storage]:
        return self.choices.storages + self.aliases.storages

    def apply(self, *, is_entered: bool = False) -> None:
        super().apply(is_entered=is_entered)
        self._snapshot.apply(self.state)
        self._freeze_containers(first_side=is_entered)
        self._flow.lost |= self.lost
        if is_entered:
            self.choices.keep_only(1)

    def obstacle(self, cause: str, way_out: str, may_settle: bool = False) -> Obstacle:
        return Obstacle(cause, way_out, self._line, self._blame(may_settle))

    def _loose_link(self) -> Obstacle:
        return self.obstacle(
            "After this statement, a variable may be any of several arrays that lie differently in memory. "
            "Tenfold cannot follow writes to that memory, or return it as a view.",
            "Assign a copy to the variable, as with x.copy().",
            may_settle=True,
        )

    def _differs(self, what: str, mismatch: Mismatch) -> Obstacle:
        cause = f"{what} {mismatch}, depending on the way through this statement."
        return self.obstacle(cause, mismatch.way_out, mismatch.may_settle)

    # For containers

    @property
    def suspect(self) -> Suspect:
        return self._blame(False)

    def is_carried(self, place: KeyPath) -> bool:
        return place in self._carried

    def is_local(self, value: Value | None) -> bool:
        return self.aliases.is_local(value)

    def is_old(self, holder: Any) -> bool:
        return id(holder) in self._snapshot.holders

    def contents_on(self, path: Path, holder: Any) -> Any:
        """At the end of the path, and before the join has moved any container into another."""
        return path.state[id(holder)] if id(holder) in path.state else heap.contents_of(holder)

    def state_on(self, path: Path, holder: Any) -> Any:
        return self._moved.get((path, id(holder))) or self.contents_on(path, holder)

    def note_move(self, path: Path, holder: Any, marker: Marker) -> None:
        self._moved[path, id(holder)] = heap.marked(holder, marker)

    def _join_moved(self) -> None:
        """What has been joined as a container of its own may since have turned out to lie in another."""
        moved = {key for _, key in self._moved}
        self.state |= {key: self._holder(key) for key in self._snapshot.holders if key in moved}
        for place, made, sources in list(self._copies.values()):
            if not moved.isdisjoint(map(id, sources)):
                heap.put(made, self._contents(place, made, sources))

    # The parts of a state

    def _exit(self, exits: list[Exit | None]) -> Exit:
        jumps = frozenset().union(*(x.jumps for x in exits if x))
        jump = self.joined(("jump",), [x.jump if x else DEAD for x in exits])
        try:
            value = self.joined(("result",), [x.value if x else DEAD for x in exits])
        except Mismatch as mismatch:
            raise self._differs("The result", mismatch) from None
        return Exit.among(
            jumps, jump, value, self.joined(("error",), [x.error if x else DEAD for x in exits])
        )

    def _holder(self, key: int) -> Contents:
        holder, before = self._snapshot.holders[key], self._snapshot.state[key]
        states = [path.state.get(key, before) if path.exit else DEAD for path in self.paths]
        if isinstance(holder, CellType):
            return {0: self._variable(holder, [x if x is DEAD else x[0] for x in states])}
        if heap.is_overlay(holder):
            names = dict.fromkeys(name for state in living(states) for name in state)
            states = [
                x
                if x is DEAD
                else {name: x[name] if name in x else heap.underlying(holder, name) for name in names}
                for x in states
            ]
        try:
            if heap.is_overlay(holder):
                return self._entries((key,), states)
            return self._contents((key,), holder, [holder if path.exit else DEAD for path in self.paths])
        except Mismatch as mismatch:
            what = (
                "attribute or global"
                if heap.is_overlay(holder)
                else f"{type(holder).__name__}, or its entry,"
            )
            raise self._differs(f"Some {what}", mismatch) from None

    def _variable(self, cell: CellType, values: list[Any]) -> Any:
        """A variable that cannot be joined is left unbound. That is an obstacle only if it is read."""
        key, name = id(cell), self._snapshot.names.get(id(cell), "")
        if key in self._own:
            values = [DEAD if name in path.dead else x for path, x in zip(self.paths, values, strict=True)]
        try:
            is_unbound = any(x is MISSING for x in values) and not all(x is MISSING for x in living(values))
            if is_unbound and (key in self._flow.lost_cells or not name or self._flow.trace.is_outside(cell)):
                raise Mismatch(f"is {' or '.join(map(_text, living(values)))}", may_settle=True)
            return self.joined((key, 0), values) if living(values) else MISSING
        except Mismatch as mismatch:
            obstacle = self._differs(f"`{name}`", mismatch)
        if not name or self._flow.trace.is_outside(cell):
            raise obstacle
        # If an earlier join left it unbound, that is the obstacle which another trace may get round.
        was_bound = self._snapshot.state[key][0] is not MISSING or key in self._flow.lost_cells
        was_lost = was_bound and any(x is MISSING for x in values)
        self.lost[name] = self._flow.lost.get(name, obstacle) if was_lost else obstacle
        self._flow.lost_cells[key] = cell
        self.merges.signature["lost", key] = True
        return MISSING

    # Objects

    def _contents(self, place: KeyPath, made: Any, holders: Sequence[Any]) -> Contents:
        """For `made`, which stands for one of the holders on each path."""
        states = [
            x if x is DEAD else self.state_on(path, x) for path, x in zip(self.paths, holders, strict=True)
        ]
        first, *others = present = living(states)
        is_marked = any(heap.marker_in(made, state) for state in present)
        if isinstance(made, set):
            differs = any(not heap.is_same(state, first) for state in others)
        else:
            differs = any(list(map(id, x)) != list(map(id, first)) and list(x) != list(first) for x in others)
        if is_marked or (differs and type(made) in HOLDERS and self._may_grow(present)):
            return heap.marked(made, self._flow.trace.containers.join(self, place, made, holders))
        if differs and isinstance(made, set):
            raise Mismatch("has different members", way_out=_NO_GROWTH)
        return self._entries(place, states)

    def _may_grow(self, states: Sequence[Contents]) -> bool:
        if self._flow.retries.is_treated(STATIC_STRUCTURE):
            return False
        has_names = any(type(key) is str for state in states for key in state)
        if not isinstance(entry := self.paths[0], BlockPath):
            return not (has_names and entry.may_settle) and entry.may_grow()
        condition = self.suspect
        assert isinstance(condition, Value)
        return not (self._flow.prefers_constant if has_names else self._flow.prefers_unrolling)(condition)

    def _entries(self, place: KeyPath, states: Sequence[Any]) -> Contents:
        first, *others = living(states)
        if any(list(state) != list(first) for state in others):
            if any(type(key) is str for key in others[0]):
                raise Mismatch("has different keys", may_settle=True)
            raise Mismatch("has different lengths or keys", way_out=_NO_GROWTH)
        return {
            key: self.joined((*place, key), [x if x is DEAD else x[key] for x in states]) for key in first
        }

    def joined(self, place: KeyPath, values: Sequence[Any]) -> Any:
        if not (present := living(values := list(map(unwrapped, values)))):
            return DEAD
        first, is_alone = present[0], len(present) == 1
        is_same = all(_is_equal(x, first) for x in present[1:])
        try:
            if all(map(is_number, present)):
                is_local = isinstance(first, Scalar) and first.storage.stale
                return (
                    first
                    if is_same and not is_local and place not in self._carried
                    else self.choices.number(place, values)
                )
            if is_same and not is_alone:
                return first
            if Variant in map(type, present) or len(set(map(kind_of, present))) > 1:
                return self._variant(place, values)
            if all(map(_is_array, present)):
                return self.choices.array(place, values)
            if (made := self._stand_in(place, values)) is not None:
                return made
            if is_alone and id(first) in self._snapshot.holders:
                return first
            sources, values = values, values if is_alone else list(map(heap.by_value, values))
            is_alike = len({type(x) for x in living(values)}) == 1
            if is_alike and len(place) < _DEEPEST and (made := self._container(place, values)) is not None:
                join = partial(self.joined, (*place, Lineage))
                self._flow.trace.lineage.note(made, sources, self._blame(False), join)
                return made
            if is_alone:
                return first
            raise Mismatch("", may_settle=not is_alike)
        except Mismatch as mismatch:
            what = str(mismatch) or f"is {' or '.join(map(_text, present))}"
            raise Mismatch(what, mismatch.may_settle, mismatch.way_out) from None

    def _variant(self, place: KeyPath, values: Sequence[Any]) -> Any:
        entry, is_new = self.paths[0], Variant not in map(type, values)
        if is_new and (entry.may_settle or self._flow.retries.is_treated(STATIC_STRUCTURE)):
            raise Mismatch("", may_settle=True)
        sides = [self._by_kind(path, x) for path, x in zip(self.paths, values, strict=True)]
        kinds = sorted({kind for side in sides for kind in side}, key=repr)
        is_constant = all(type(kind) is tuple and kind[0] == "constant" for kind in kinds)
        if len(kinds) > MOST_OPTIONS * (1 + 4 * is_constant):
            raise Mismatch("is one of ever more kinds of value")
        options = []
        for kind in kinds:
            whens, items = zip(*(side.get(kind, (False, DEAD)) for side in sides), strict=True)
            when = self.merges.add((*place, kind, "when"), array_type((), BOOL), whens, _truth_value)
            options.append(Option(when, self.joined((*place, kind), items)))
        return Variant(options) if len(options) > 1 else options[0].item

    def _by_kind(self, path: Path, value: Any) -> dict[Hashable, tuple[Any, Any]]:
        """Each with whether it is the one. Options of one kind are joined first."""
        if type(value) is not Variant:
            return {} if value is DEAD else {kind_of(value): (True, value)}
        groups: dict[Hashable, list[Option]] = {}
        for option in value._options:
            groups.setdefault(kind_of(option.item), []).append(option)
        found: dict[Hashable, tuple[Any, Any]] = {kind: first for kind, (first, *_) in groups.items()}
        for kind, options in groups.items():
            if len(options) > 1:
                with path.entered():
                    found[kind] = any_of([x.when for x in options]), switch(options, lambda x: x, [value])
        return found

    def _stand_in(self, place: KeyPath, values: Sequence[Any]) -> Any:
        found = [x if x is DEAD else stand_in_of(x) for x in values]
        if any(x is None for x in found) or len({x._kind for x in living(found)}) > 1:
            return None
        if len(present := living(found)) == 1 and self._flow.trace.is_outside(only := living(values)[0]):
            return only
        parts = []
        for path, each in zip(self.paths, found, strict=True):
            with path.entered():
                parts.append(each if each is DEAD else dict(enumerate(cast(Any, each)._parts)))
        self.merges.signature["kind", place] = present[0]._kind
        return present[0]._with(tuple(self._entries(place, parts).values()))

    def _container(self, place: KeyPath, values: Sequence[Any]) -> Any:
        first = living(values)[0]
        if type(first) is tuple or (isinstance(first, tuple) and hasattr(type(first), "_fields")):
            items = self._entries(place, [x if x is DEAD else dict(enumerate(x)) for x in values])
            return tuple.__new__(type(first), items.values())
        if type(first) is slice:
            parts = [x if x is DEAD else dict(enumerate((x.start, x.stop, x.step))) for x in values]
            return slice(*self._entries(place, parts).values())
        if isinstance(first, Exception):
            parts = [x if x is DEAD else dict[Any, Any]({None: x.args}) | vars(x) for x in values]
            state = self._entries(place, parts)
            return failures.rebuilt(type(first), tuple(state.pop(None)), tuple(state), tuple(state.values()))
        if (key := tuple(map(id, values))) not in self._copies:
            if (made := heap.remade(first, {})) is None:
                return None
            heap.put(made, self._contents(place, made, values))
            self._copies[key] = place, made, values
        self.merges.signature["container", place], made, _ = self._copies[key]
        return made

    def _freeze_containers(self, first_side: int) -> None:
        """A joined container may really be another one too. That goes unnoticed while neither changes."""
        copies = [(made, living(values[first_side:])) for _, made, values in self._copies.values()]
        uses, frozen = Counter(id(x) for _, sources in copies for x in sources), self._flow.frozen
        dead = frozenset.intersection(*(path.dead for path in self.paths[first_side:] if path.exit))
        live = cache(lambda: self._flow.live_objects(dead, self.exit.value))
        for made, sources in copies:
            outer = [x for x in sources if id(x) in self._snapshot.holders and id(x) in live()]
            if outer or any(uses[id(x)] > 1 or id(x) in frozen for x in sources):
                obstacle = self.obstacle(
                    f"After this statement a variable may be either of two {type(made).__name__} objects, "
                    "and one of them is then changed.",
                    "Change one object on every path, or make a new one each time.",
                )
                for holder in (made, *outer):
                    frozen.setdefault(id(holder), (holder, heap.contents_of(holder), obstacle))


def _is_array(x: Any) -> bool:
    return isinstance(x, Tracer) and not isinstance(x, Scalar)


def _is_equal(a: Any, b: Any) -> bool:
    is_value = type(a) is type(b) and type(a) is not slice and issubclass(type(a), kinds.VALUE_TYPES)
    return a is b or (is_value and bool(a == b) and (type(a) is int or repr(a) == repr(b)))


def _text(x: Any) -> str:
    if x is MISSING or x is None or type(x) is str:
        return "unbound" if x is MISSING else repr(x)
    if type(x) is Variant:
        return " or ".join(map(_text, x._members))
    if isinstance(x, Choice):
        return describe(x.alternatives)
    if _is_array(x) and is_from_data(*x.shape):
        return f"a {x.ndim}-d {NAMES[x.dtype]} array of run-time size"
    if _is_array(x):
        return f"an array {NAMES[x.dtype]}[{', '.join(map(text, x.shape))}]"
    return f"of type {python_type_of(x).__name__}"


def _truth_value(holds: Value | bool) -> Value:
    return holds if isinstance(holds, Value) else current_trace().builder.constant(holds)
