"""What one trace knows of its containers. The other floors of the front end reach them through this."""

from __future__ import annotations

import gc
import operator
from collections import deque
from collections.abc import Iterator, MappingView, Sequence
from typing import Any

import numpy as np

from tenfold.dialects.ten import Value
from tenfold.errors import user_line
from tenfold.frontend import kinds
from tenfold.frontend.containers import arrays, decoding, joining, libraries, ordering, static
from tenfold.frontend.containers.encoding import ItemKind, encoded
from tenfold.frontend.containers.lists import ListView, extended
from tenfold.frontend.containers.rows import Rows, constant_of, index
from tenfold.frontend.containers.tables import DictView, Entries, SetView
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.retries import ITERATED, SHARED_INNER, STATIC_STRUCTURE, Obstacle
from tenfold.frontend.flow.sequences import Steps
from tenfold.frontend.flow.trace import FlowTrace
from tenfold.frontend.flow.variants import Variant
from tenfold.frontend.registry import Function
from tenfold.frontend.stand_ins import HOLDERS
from tenfold.frontend.tracer import PythonScalar, Tracer
from tenfold.frontend.trees import map_nested
from tenfold.frontend.wrappers import unwrapped

LONGEST_UNROLLED = 32
"""A loop over a longer list stays a loop, if the items are alike."""


class Containers:
    join = staticmethod(joining.join)
    exported = staticmethod(decoding.exported)
    call_library = staticmethod(libraries.call)
    equal = staticmethod(ordering.equal)

    def __init__(self, trace: FlowTrace) -> None:
        self._trace, self._flow = trace, trace.flow
        self._codes: dict[ItemKind, int] = {}
        self._copies: dict[int, tuple[Any, Rows, Value | None]] = {}
        self._reads: dict[int, tuple[Any, Any, Any, tuple[int, ...]]] = {}

    @property
    def shares_inner(self) -> bool:
        """Whether inner containers may change. By default they are values, which is cheaper."""
        return self._flow.retries.is_treated(SHARED_INNER)

    def code(self, kind: ItemKind) -> int:
        """Its tag."""
        return self._codes.setdefault(kind, len(self._codes))

    # Views

    def view(self, x: Any) -> Any:
        """None unless `x` is a container with a marker."""
        if (marker := heap.marker_of(x)) is None:
            return None
        holder = unwrapped(x)
        if hasattr(marker, "view"):
            return marker.view(holder)
        return (DictView if isinstance(holder, dict) else SetView if type(holder) is set else ListView)(
            holder
        )

    def rows_of(self, marker: Any) -> Rows:
        return marker.rows()

    def converted(self, holder: Any, *, is_new: bool = False) -> Any:
        """The view of a container, which from now on holds a marker."""
        if heap.marker_of(holder) is None:
            if type(holder) not in HOLDERS:
                cause = f"Array data would decide what this {type(holder).__name__} holds."
                raise Obstacle(cause, "Use a list, a deque, a dictionary or a set.", user_line())
            self.require_not_iterated(holder, is_new=is_new)
            encoder = encoded(holder, holder, *reversed(self._flow.open))
            for each, marker in (holder, encoder.rows), *encoder.moved:
                heap.mark(each, marker)
        return self.view(holder)

    def temporary(self, items: Any) -> ListView:
        """The view of a new list with these items, which stay in their container as they are."""
        if (view := self.view(items)) is not None:
            return view
        return self.converted(list(items), is_new=True)

    def snapshot(self, items: Any) -> Any:
        """A copy of a list or a tuple that the program can index, if its items allow that."""
        if (view := self.view(items)) is not None:
            return view.copy()
        is_wanted = static.is_stackable(items) and not self._flow.retries.is_treated(STATIC_STRUCTURE)
        return self.temporary(items).target if is_wanted and static.is_read_by_value(items) else items

    def for_reading(self, table: dict[Any, Any], key: Any) -> Any:
        """What to look a key from the program up in."""
        is_plain = type(table) is dict and 0 < len(table) <= static.LONGEST_SWITCH
        return static.ItemSwitch(table) if is_plain else self.converted(table)

    def require_not_iterated(self, holder: Any, *, is_new: bool = False) -> None:
        """Python's own iterator would find the marker."""
        self._flow.note_dynamic_structure()
        if len(holder) and not is_new:
            iterators = (x for x in gc.get_referrers(holder) if isinstance(x, Iterator))
            if any(kinds.is_library(type(x).__module__) for x in iterators):
                raise Obstacle(
                    f"Array data decides what this {type(holder).__name__} holds while it has an iterator.",
                    "Go through a copy of it.",
                    user_line(),
                    ITERATED,
                )

    def steps(self, iterable: Any) -> Steps | None:
        if self._flow.retries.is_treated(ITERATED) and not self._flow.retries.is_treated(STATIC_STRUCTURE):
            if isinstance(iterable, MappingView) and kinds.is_library(type(iterable).__module__):
                (holder,), part = gc.get_referents(iterable), type(iterable).__name__.rpartition("_")[2]
                return (
                    Entries(self.converted(holder).target, part)._steps()
                    if static.is_numerical(holder)
                    else None
                )
            if type(iterable) in HOLDERS and static.is_numerical(iterable):
                self.converted(iterable)
        if (view := self.view(iterable)) is not None:
            return view.steps()
        if not self.is_long(iterable):
            return None
        if type(iterable) is list and not static.is_read_by_value(iterable):
            return self.converted(iterable).steps()
        before = list(iterable)

        def growth() -> int:
            if len(before) != len(iterable) or not all(map(operator.is_, before, iterable)):
                cause = "This loop changes the list that it goes through."
                raise Obstacle(cause, "Go through a copy of it.", user_line(), ITERATED)
            return 0

        return self.temporary(iterable).steps()._replace(growth=growth)

    def is_long(self, x: Any) -> bool:
        """Whether it is an ordinary list or tuple that is better gone through by the program."""
        is_long = type(x) in (list, tuple) and len(x) > LONGEST_UNROLLED
        return is_long and not self._flow.retries.is_treated(STATIC_STRUCTURE) and static.is_stackable(x)

    def as_rows(self, items: Any) -> Rows | None:
        """Those of a list with these items, if they can be had without a loop."""
        if isinstance(view := self.view(items), ListView):
            return view.rows
        if type(items) is Tracer and items.ndim:
            return arrays.rows_of_array(items)
        is_plain = view is None and type(items) in (list, tuple) and not self.shares_inner
        return self.temporary(items).rows if is_plain else None

    def as_array(self, items: list[Any], dtype: Any) -> Tracer:
        return arrays.to_array(self.temporary(items).rows, dtype)

    def list_of(self, rows: Rows) -> list[Any]:
        self._flow.note_dynamic_structure()
        heap.mark(made := list[Any](), rows)
        return made

    def concatenated(self, pool: Rows, other: Rows) -> Rows:
        """A draft of the pool, with the items of an inner container at its end."""
        if issubclass(other.cls, dict | set):
            other = other.without_index()
        if not other.pools:
            return extended(pool.draft(), other)
        if issubclass(other.cls, dict):
            raise other.obstacle("Containers that array data fills nest too deeply here.")
        made = self.view(self.list_of(pool.as_list()))
        made.extend(self.list_of(other.as_list()))
        (rows := made.rows.draft()).cls = pool.cls
        return rows

    def contains(self, container: Any, item: Any) -> Any:
        """`item in container`, which may be traced."""
        if type(container) is Variant:
            return container._map(self.contains, item)
        if (view := container if isinstance(container, Entries) else self.view(container)) is not None:
            return view.contains(item)
        if type(item) is Variant and isinstance(container, str):
            return item._map(container.__contains__)
        holder = container
        if isinstance(container, type({}.keys())):
            (holder,) = gc.get_referents(container)
            return self.contains(holder, item)
        is_sequence = type(holder) in (tuple, list, deque)
        if type(holder) in (*HOLDERS, tuple, frozenset, range) and (
            static.is_run_time(item) or (is_sequence and static.is_run_time(holder))
        ):
            return static.contains(holder, item)
        if type(holder) is Tracer:
            return self._flow.truth(self._trace.call(np.any, holder == item))
        return None

    # Identities. An item is stored by its value, which does until something tells the difference.

    def freeze(self, holder: Any, contents: Any, rows: Rows) -> None:
        obstacle = Obstacle(
            f"This {type(holder).__name__} is in a {rows.cls.__name__} that the program fills, and one of "
            "the two names for it is then used to change it.",
            "Store a copy, and replace an item instead of changing it.",
            user_line(),
            *[SHARED_INNER] * (type(holder) in HOLDERS),
            *rows.suspects,
        )
        self._flow.frozen.setdefault(id(holder), (holder, contents, obstacle))

    def copied(self, item: Any, rows: Rows, origin: Value | None = None) -> Any:
        """Notes that `item` has been read from the rows, and is not the object that was stored."""
        self._copies[id(item)] = item, rows, origin
        return item

    def require_identity(self, item: Any) -> None:
        if id(item) in self._copies:
            cause = "Whether these are one object depends on array data."
            raise self._copies[id(item)][1].obstacle(cause, "Keep that in a flag of its own.")

    def origin_number(self, array: Tracer) -> Any:
        """Which of the outside arrays it is, counted from 1, or 0."""
        if id(array) in self._copies and (origin := self._copies[id(array)][2]) is not None:
            return PythonScalar.holding(origin)
        number = index(0)
        for n, outer in enumerate(self._trace.outer_arrays(), 1):
            link = array is outer or array.storage.links.get(outer.storage)
            if link is True:
                return n
            if isinstance(link, Value) and array.window.same_elements(outer.window):
                number = link.select(n, number)
        return 0 if constant_of(number) == 0 else PythonScalar.holding(number)

    def result_for(self, array: Tracer) -> tuple[Function, tuple[Any, ...]] | None:
        """How to give the caller an array that has been read from some rows."""
        if id(array) not in self._copies or (origin := self._copies[id(array)][2]) is None:
            return None
        options = Tracer.fresh(array.read()), *self._trace.outer_arrays()
        return operator.getitem, (options, PythonScalar.holding(origin))

    def released(self, item: Any, rows: Rows) -> Any:
        """For an item that has left the rows: a write to its arrays no longer concerns those."""

        def release(x: Any) -> Any:
            if type(x) is not Tracer or id(x) not in self._copies or x.storage in x.storage.links:
                return x
            array, links = (
                Tracer.fresh(x.read()),
                [y for y in x.storage.links if y not in rows.arrays.values()],
            )
            for other in (x.storage, *links):
                array.storage.links[other] = other.links[array.storage] = rows.aliasing_obstacle()
            return self.copied(array, *self._copies[id(x)][1:])

        return map_nested(release, item) if isinstance(item, tuple | Tracer) else item

    def noted(self, item: Any, holder: Any, key: Any) -> Any:
        """Notes where `item` comes from, for the store that ends `items[k] += x`."""
        if type(item) in (Tracer, Variant, *HOLDERS):
            self._reads[id(item)] = item, holder, key, _identities(holder)
        return item

    def is_noted(self, item: Any, holder: Any, key: Any) -> bool:
        _, source, place, before = self._reads.get(id(item), (None, None, None, ()))
        return source is holder and place is key and before == _identities(holder)

    def forget_reads(self) -> None:
        self._reads.clear()


def _identities(holder: Sequence[Any]) -> tuple[int, ...]:
    return () if heap.marker_of(holder) else tuple(map(id, holder))
