"""The stand-ins for lists, deques, dictionaries and sets from outside the trace. There are three kinds.

- An *opened* one is a copy with a stand-in for each item. Its length and its keys are guarded.
- One that is *data* is made into arrays on each call, and may have any length.
- A *tail* has only what the function appends, so a long history costs a call nothing.

A short one is first opened, and a long one is data. If its length turns out to change, or what Python needs
of it is missing, the function is traced again with another kind.
"""

from __future__ import annotations

import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NoReturn

from tenfold.errors import user_line
from tenfold.frontend import kinds
from tenfold.frontend.capture.equality import ORDERED
from tenfold.frontend.capture.inputs import is_run_time_scalar
from tenfold.frontend.capture.recorder import Origin
from tenfold.frontend.containers import tabulation
from tenfold.frontend.containers.encoding import recipe_of
from tenfold.frontend.containers.rows import Fact, Rows
from tenfold.frontend.containers.views import ContainerView
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.retries import STATIC_STRUCTURE, Culprit, Obstacle
from tenfold.frontend.registry import Function
from tenfold.frontend.stand_ins import HOLDERS, Marker
from tenfold.runtime.plan import MISSING, Accessor

if TYPE_CHECKING:
    from tenfold.frontend.capture.outside import Outside

MOST_OPENED = 256
"""A container with more items, those of inner ones included, is data if they are alike."""

MOST_RUN_TIME_ENTRIES = 4096
"""An opened one with more is taken for a table, whose numbers are guarded constants."""

Change = tuple[Any, ...]


class OuterContainer:
    def __init__(self, outside: Outside, origin: Origin) -> None:
        self._outside, self._origin, self._recorder = outside, origin, outside.recorder
        self._trace, self._value = outside.trace, origin.value
        self._resized, self.read, self._opened = (
            Culprit((f"a container that is {what}", id(origin.value)))
            for what in ("resized", "read", "opened")
        )

    def stand_in(self) -> Any:
        value, is_treated = self._value, self._trace.flow.retries.is_treated
        base = next(x for x in (list, deque, set, OrderedDict, defaultdict, dict) if isinstance(value, x))
        copy = self._empty(base)
        if type(value) in HOLDERS and not (is_treated(self._opened) or is_treated(STATIC_STRUCTURE)):
            if is_treated(self._resized) and not is_treated(self.read) and not isinstance(value, dict):
                return self._as_tail(copy)
            if (is_treated(self._resized) or _is_long(value)) and self._as_data(copy):
                return copy
        if base is set and type(value) is set:
            # Equal sets may differ in their order, and so may a set and its copy.
            members = self._keys()
            if not all(map(operator.is_, set(members), members)) and not is_treated(self._resized):
                copy = self._outside.remember(self._origin, ORDERED[set](members))
        return self._open(copy, base)

    def _empty(self, base: Any) -> Any:
        outside, origin = self._outside, self._origin
        if base is deque:
            self._recorder.guard_equality(self._recorder.attribute(origin, "maxlen"))
        copy = deque(maxlen=self._value.maxlen) if base is deque else base.__new__(type(self._value))
        outside.with_attributes(origin, outside.remember(origin, copy))
        if base is defaultdict:
            factory = outside.reach(self._recorder.attribute(origin, "default_factory"))
            copy.default_factory = factory and self._trace.hooks.callee(factory)  # type: ignore[union-attr]
        return copy

    def _ask_for_another_kind(self) -> None:
        """Otherwise each call would compile again."""
        if type(self._value) in HOLDERS and not self._trace.flow.retries.is_treated(self._resized):
            raise Obstacle(
                f"The function resizes `{self._origin.name}`.", "Return a new one.", None, self._resized
            )

    def _changes_of_rows(self, marker: Marker) -> Iterator[Change]:
        if not (isinstance(marker, Rows) and Fact.UNCHANGED in marker.facts):
            yield _refill, marker

    # Opened

    def _open(self, copy: Any, base: Any) -> Any:
        if issubclass(base, dict):
            keys = self._recorder.keys(self._origin).value
            entries = self._entries([self._recorder.entry(self._origin, x) for x in keys])
            before = dict(zip(self._keys(), entries, strict=True))
        elif base is set:
            before = dict(enumerate(self._keys()))
        else:
            items = (
                self._origin
                if base is list
                else self._recorder.computed(tuple, self._origin, name=self._origin.name)
            )
            before = dict(enumerate(self._entries(self._recorder.items(items))))
        heap.put(copy, before)
        self._outside.watch(
            self._origin, copy, partial(self._changes, copy, base, heap.contents_of(copy) or {})
        )
        return copy

    def _changes(self, copy: Any, base: Any, before: heap.Contents) -> Iterator[Change]:
        after = heap.contents_of(copy) or {}
        if (marker := heap.marker_of(copy)) is not None:
            if (changes := list(self._changes_of_rows(marker))) and isinstance(marker, Rows):
                self._ask_for_another_kind()
            yield from changes
        elif issubclass(base, dict):
            if is_reordered := list(after)[: len(before)] != list(before):
                yield (base.clear,)
            changed = (x for x in after.items() if is_reordered or x[1] is not before.get(x[0], MISSING))
            yield from ((base.__setitem__, *x) for x in changed)
        elif set(copy) != set(before.values()) if base is set else len(after) != len(before):
            self._ask_for_another_kind()
            yield _refill, list(set.__iter__(copy) if base is set else after.values())
        elif base is not set:
            yield from ((base.__setitem__, n, x) for n, x in after.items() if x is not before[n])

    def _entries(self, origins: list[Origin]) -> list[Any]:
        return entries(self._outside, origins)

    def _keys(self) -> Sequence[Any]:
        return keys_of(self._outside, self._origin)

    # Data

    def _as_data(self, copy: Any) -> bool:
        recorder, name = self._recorder, self._origin.name
        layouts: Any = tabulation.tabulated(self._value)[0]
        has_identities = layouts is not None and any(x.has_identities for x in layouts)
        if layouts is None or (has_identities and self._trace.containers.shares_inner):
            return False
        table = recorder.computed(tabulation.tabulated, self._origin, name=name)
        parts = (recorder.fetch(Accessor.TUPLE_ITEM, table, n, table.value[n], name) for n in count())
        recorder.guard_equality(next(parts))
        rows = tabulation.rows_from(type(copy), layouts, (self._outside.reach(x).read() for x in parts))
        rows.suspects, rows.recipe = (self._opened,), recipe_of(copy)
        heap.mark(copy, rows)
        self._trace.flow.last_resorts.add(self._opened)

        def changes() -> Iterator[Change]:
            marker = heap.marker_of(copy)
            found = (
                list(self._changes_of_rows(marker))
                if marker
                else [(_refill, heap.remade(copy, heap.contents_of(copy) or {}))]
            )
            if found and has_identities:
                raise rows.obstacle(f"The function changes `{name}`, whose items it has only copies of.")
            yield from found

        self._outside.watch(self._origin, copy, changes)
        return True

    # A tail

    def _as_tail(self, copy: Any) -> Any:
        heap.mark(copy, tail := Tail(self))
        extend = set.update if isinstance(copy, set) else type(copy).extend
        self._outside.watch(self._origin, copy, lambda: iter([(extend, tail.added)] * bool(len(tail.added))))
        return copy

    def old_length(self) -> Any:
        if isinstance(self._value, set) or recipe_of(self._value) is not None:
            self.refuse()
        return self._outside.reach(
            self._recorder.computed(len, self._origin, name=f"len({self._origin.name})")
        )

    def old_item(self, position: int) -> Any:
        """Counted from the end."""
        index, name = Origin.pinned(position, "index"), f"{self._origin.name}[{position}]"
        if not self._recorder.outcome(_has_item, self._origin, index):
            raise IndexError("list index out of range")
        return self._outside.reach(self._recorder.computed(operator.getitem, self._origin, index, name=name))

    def refuse(self) -> NoReturn:
        raise Obstacle(f"The function reads `{self._origin.name}`.", "Pass an array.", user_line(), self.read)


class Tail(Marker):
    def __init__(self, container: OuterContainer) -> None:
        self.container, self.added = container, list[Any]()

    @property
    def _members(self) -> tuple[Any, ...]:
        return (self.added,)

    def view(self, holder: Any) -> TailView:
        return TailView(holder)

    def rows(self) -> NoReturn:
        self.container.refuse()

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        self.container.refuse()


class TailView(ContainerView):
    @property
    def _tail(self) -> Any:
        return heap.marker_of(self.target)

    def append(self, item: Any, /) -> None:
        self._trace.call(self._tail.added.append, item)

    def extend(self, items: Any, /) -> None:
        self._trace.call(self._tail.added.extend, items)

    add, update = append, extend

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self.target

    def traced_length(self) -> Any:
        return self._tail.container.old_length() + self._trace.call(len, self._tail.added)

    def truth(self) -> Any:
        return self.traced_length() > 0

    def __getitem__(self, key: Any) -> Any:
        tail = self._tail
        if type(key) is not int or key >= 0 or recipe_of(self.target) is not None:
            tail.container.refuse()

        def from_before(added: int) -> Any:
            if added == -key:
                return self._trace.subscripted(tail.added)[key]
            has_so_many = self._trace.call(len, tail.added) == added
            return self._trace.branch(
                has_so_many, lambda: tail.container.old_item(key + added), lambda: from_before(added + 1)
            )

        return from_before(0)

    def _refuse(self, *args: Any, **keywords: Any) -> None:
        self._tail.container.refuse()


_OPERATORS = "setitem delitem add radd mul eq ne lt or and sub ior reversed"
for _name in ("steps", "contains", *map("__{}__".format, _OPERATORS.split())):
    setattr(TailView, _name, TailView._refuse)


def entries(outside: Outside, origins: list[Origin]) -> list[Any]:
    if len(origins) > MOST_RUN_TIME_ENTRIES:
        for origin in (x for x in origins if is_run_time_scalar(x.value)):
            outside.hold_number(origin)
    return [outside.reach(origin) for origin in origins]


def keys_of(outside: Outside, origin: Origin) -> Sequence[Any]:
    keys = outside.recorder.keys(origin)
    if all(type(key) is str for key in keys.value):
        outside.recorder.guard_equality(keys)
        return keys.value
    is_table = len(keys.value) > MOST_RUN_TIME_ENTRIES
    if is_table and all(isinstance(key, kinds.VALUE_TYPES) for key in keys.value):
        return outside.hold_value(keys)
    return [_key(outside, key) for key in outside.recorder.items(keys)]


def _key(outside: Outside, origin: Origin) -> Any:
    """An opened dictionary's key is never a run-time value."""
    if type(origin.value) is tuple:
        outside.recorder.guard_type(origin)
        return tuple(_key(outside, x) for x in outside.recorder.items(origin))
    if isinstance(origin.value, kinds.VALUE_TYPES):
        return outside.hold_value(origin)
    outside.recorder.guard_identity(origin)
    return outside.reach(origin)


def _is_long(holder: Any) -> bool:
    items = holder.values() if isinstance(holder, dict) else holder
    return (
        len(holder) > MOST_OPENED
        or sum(len(x) for x in items if type(x) in (list, tuple, dict)) > MOST_OPENED
    )


def _has_item(items: Sequence[Any], position: int) -> bool:
    return -len(items) <= position


def _refill(target: Any, contents: Any) -> None:
    heap.put(target, dict(contents if isinstance(contents, dict) else enumerate(contents)))
