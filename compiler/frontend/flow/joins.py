"""Finds one state of the variables, containers and arrays that stands for those of several paths."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from types import CellType
from typing import TYPE_CHECKING, Any

from tenfold.dialects.affine.sizes import is_from_data, text
from tenfold.dialects.dtypes import NAMES
from tenfold.errors import user_line
from tenfold.frontend import kinds
from tenfold.frontend.choices.alternatives import is_number
from tenfold.frontend.choices.choice import Choice, describe
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.choices import Choices
from tenfold.frontend.flow.heap import Contents, HeapSnapshot, HeapState
from tenfold.frontend.flow.lineage import Lineage
from tenfold.frontend.flow.merges import KeyPath, Mismatch, living
from tenfold.frontend.flow.paths import DEAD, Exit, Path
from tenfold.frontend.flow.regions import Join
from tenfold.frontend.flow.retries import Obstacle, Suspect
from tenfold.frontend.promotion import python_type_of
from tenfold.frontend.stand_ins import stand_in_of
from tenfold.frontend.storage import Storage
from tenfold.frontend.tracer import Scalar, Tracer
from tenfold.runtime.plan import MISSING

if TYPE_CHECKING:
    from tenfold.frontend.flow.control import Flow

_NO_GROWTH = (
    "Array data cannot decide what a container holds. Select with a mask, as in x[x > 0], or fill an array "
    "of the greatest size, count its entries and slice it afterwards."
)
_NO_STRINGS = "Array data cannot choose a string. Use a number or a bool for it."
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

        changed = {key for path in paths for key in path.state} | {place[0] for place in carried}
        self.state: HeapState = {key: self._holder(key) for key in list(snapshot.holders) if key in changed}
        self.exit = self._exit([path.exit for path in paths])
        self.close(x for x, *_ in carried if isinstance(x, Storage))

    @property
    def storages(self) -> list[Storage]:
        return self.choices.storages + self.aliases.storages

    def apply(self, *, is_entered: bool = False) -> None:
        self._freeze_containers(first_side=is_entered)
        super().apply(is_entered=is_entered)
        self._snapshot.apply(self.state)
        self._flow.lost |= self.lost
        if is_entered:
            self.choices.keep_only(1)

    def _obstacle(self, cause: str, way_out: str, may_settle: bool = False) -> Obstacle:
        return Obstacle(cause, way_out, self._line, self._blame(may_settle))

    def _loose_link(self) -> Obstacle:
        return self._obstacle(
            "After this statement, a variable may be any of several arrays that lie differently in memory. "
            "Tenfold cannot follow writes to that memory, or return it as a view.",
            "Assign a copy to the variable, as with x.copy().",
            may_settle=True,
        )

    def _differs(self, what: str, mismatch: Mismatch) -> Obstacle:
        cause = f"{what} {mismatch}, depending on the way through this statement."
        return self._obstacle(cause, mismatch.way_out, mismatch.may_settle)

    # The parts of a state

    def _exit(self, exits: list[Exit | None]) -> Exit:
        jumps = frozenset().union(*(x.jumps for x in exits if x))
        jump = self._object(("jump",), [x.jump if x else DEAD for x in exits])
        try:
            value = self._object(("result",), [x.value if x else DEAD for x in exits])
        except Mismatch as mismatch:
            raise self._differs("The result", mismatch) from None
        return Exit.among(jumps, jump, value)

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
            if isinstance(holder, set):
                raise Mismatch("has different members", way_out=_NO_GROWTH)
            return self._entries((key,), states)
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
            return self._object((key, 0), values) if living(values) else MISSING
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

    def _entries(self, place: KeyPath, states: Sequence[Any]) -> Contents:
        first, *others = living(states)
        if any(list(state) != list(first) for state in others):
            if any(type(key) is str for key in others[0]):
                raise Mismatch("has different keys", may_settle=True)
            raise Mismatch("has different lengths or keys", way_out=_NO_GROWTH)
        return {
            key: self._object((*place, key), [x if x is DEAD else x[key] for x in states]) for key in first
        }

    def _object(self, place: KeyPath, values: Sequence[Any]) -> Any:
        if not (present := living(values)):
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
            if all(map(_is_array, present)):
                return self.choices.array(place, values)
            if (made := self._stand_in(place, values)) is not None:
                return made
            if is_alone and id(first) in self._snapshot.holders:
                return first
            sources, values = values, values if is_alone else list(map(heap.by_value, values))
            is_alike = len({type(x) for x in living(values)}) == 1
            if is_alike and len(place) < _DEEPEST and (made := self._container(place, values)) is not None:
                join = partial(self._object, (*place, Lineage))
                self._flow.trace.lineage.note(made, sources, self._blame(False), join)
                return made
            if is_alone:
                return first
            if is_alike and type(first) is str:
                raise Mismatch("", way_out=_NO_STRINGS)
            raise Mismatch("", may_settle=not is_alike)
        except Mismatch as mismatch:
            what = str(mismatch) or f"is {' or '.join(map(_text, present))}"
            raise Mismatch(what, mismatch.may_settle, mismatch.way_out) from None

    def _stand_in(self, place: KeyPath, values: Sequence[Any]) -> Any:
        found = [x if x is DEAD else stand_in_of(x) for x in values]
        if any(x is None for x in found) or len({x._kind for x in living(found)}) > 1:
            return None
        if len(present := living(found)) == 1 and self._flow.trace.is_outside(only := living(values)[0]):
            return only
        parts = []
        for path, each in zip(self.paths, found, strict=True):
            with path.entered():
                parts.append(each if each is DEAD else dict(enumerate(each._parts)))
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
        if heap.remade(first, {}) is None:
            return None
        if (key := tuple(map(id, values))) not in self._copies:
            states = [
                x if x is DEAD else self._contents(path, x)
                for path, x in zip(self.paths, values, strict=True)
            ]
            self._copies[key] = place, heap.remade(first, self._entries(place, states)), values
        self.merges.signature["container", place], made, _ = self._copies[key]
        return made

    def _contents(self, path: Path, holder: Any) -> Contents | None:
        return path.state[id(holder)] if id(holder) in path.state else heap.contents_of(holder)

    def _freeze_containers(self, first_side: int) -> None:
        """A joined container may really be another one too. That goes unnoticed while neither changes."""
        copies = [(made, living(values[first_side:])) for _, made, values in self._copies.values()]
        uses, frozen = Counter(id(x) for _, sources in copies for x in sources), self._flow.frozen
        for made, sources in copies:
            outer = [x for x in sources if id(x) in self._snapshot.holders]
            if outer or any(uses[id(x)] > 1 or id(x) in frozen for x in sources):
                obstacle = self._obstacle(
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
    if isinstance(x, Choice):
        return describe(x.alternatives)
    if _is_array(x) and is_from_data(*x.shape):
        return f"a {x.ndim}-d {NAMES[x.dtype]} array of run-time size"
    if _is_array(x):
        return f"an array {NAMES[x.dtype]}[{', '.join(map(text, x.shape))}]"
    return f"of type {python_type_of(x).__name__}"
