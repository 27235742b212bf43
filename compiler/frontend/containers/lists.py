"""Lists and deques whose contents only the program knows.

Both grow at either end in amortised constant time.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterator
from typing import Any

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend.affine import linear
from tenfold.frontend.choices.choice import Choice
from tenfold.frontend.containers import hashing, ordering
from tenfold.frontend.containers.rows import ITEM, Fact, Rows, as_extent, constant_of, index, share
from tenfold.frontend.containers.views import ContainerView, unpacked
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.sequences import Progression, Steps, is_integer, reversed_steps
from tenfold.frontend.flow.variants import Variant
from tenfold.frontend.promotion import convert, python_type_of
from tenfold.frontend.tracer import PythonScalar, Tracer
from tenfold.frontend.wrappers import unwrapped

_SLACK = 32
"""So many rows at the front may be unused, however few the items are."""


class ListView(ContainerView):
    def _integer(self, x: Any) -> Value:
        if isinstance(x, Choice):
            return x.map(lambda each: PythonScalar.holding(self._integer(each))).read()
        if not (is_integer(x) or (type(x) is Tracer and not x.ndim and x.dtype.kind in "iu")):
            name = python_type_of(x).__name__
            raise TypeError(f"{type(self.target).__name__} indices must be integers or slices, not {name}")
        return convert(x, INDEX)

    def _position(self, key: Any, complaint: str = "{} index out of range") -> Value:
        given, rows = self._integer(key), self.rows
        message = complaint.format(type(self.target).__name__)
        if not rows.kinds:
            raise IndexError(message)
        form, length = linear(given), rows.length
        position = given if form.low >= 0 else given + length
        position = (given < 0).select(position, given) if form.may_be(0) and form.low < 0 else position
        if not (Fact.NOT_EMPTY in rows.facts and constant_of(given) in (0, -1)):
            self._trace.require((position >= 0) & (position < length), IndexError, message)
        return position

    def _positions(self, key: slice) -> Value:
        return Tracer.fresh(self._trace.builder.iota(self.rows.size))[key].read()

    def selected(self, positions: Value) -> Any:
        """A new one with the items at these positions."""
        (rows := self.draft()).take(positions)
        return self.made_of(rows)

    def rearrange(self, positions: Value) -> None:
        (rows := self.draft()).take(positions)
        self.replace(rows)

    # Reading

    def __getitem__(self, key: Any) -> Any:
        if type(key) is Variant:
            return key._map(self.__getitem__)
        if type(key) is slice and type(self.target) is list:
            return self.selected(self._positions(key))
        return self._trace.containers.noted(self.item(self._position(key)), self.target, key)

    def steps(self) -> Steps:
        first = self.rows.length

        def item(ints: Iterator[Any]) -> Any:
            if type(self.target) is deque and self.rows.length is not first:
                self._trace.require(
                    self.rows.length.equal(first), RuntimeError, "deque mutated during iteration"
                )
            return self.item(convert(next(ints), INDEX))

        def growth() -> Value | int:
            return 0 if constant_of(change := self.rows.length - first) == 0 else change

        length = first if (known := constant_of(first)) is None else known
        return Steps(length, (Progression(0, 1),), item, growth=growth)

    def __reversed__(self) -> Iterator[Any]:
        return unpacked(reversed_steps(self.steps()), self.rows)

    def _matches(self, item: Any) -> Value:
        """For each item, whether it equals this one."""
        if (found := hashing.matches(self.rows, item)) is not None:
            return found
        flags: list[Any] = []
        flow = self._trace.flow
        self.for_each(
            self.target, lambda x: self._trace.call(flags.append, flow.truth(ordering.equal(x, item)))
        )
        return self._trace.containers.as_array(flags, bool).read()

    def contains(self, item: Any) -> Any:
        return PythonScalar.holding(self._matches(item).reduce("bitwise_or"))

    def count(self, item: Any, /) -> Any:
        return PythonScalar.holding(self._matches(item).cast(INDEX).reduce("add"))

    def index(self, item: Any, /) -> Any:
        matches, length = self._matches(item), self.rows.length
        first = matches.select(self._trace.builder.iota(matches.shape[0]), length)
        first = self._trace.builder.concatenate([first, length.reshape((1,))], 0).reduce("minimum")
        self._trace.require(
            first < length, ValueError, f"the item is not in the {type(self.target).__name__}"
        )
        return PythonScalar.holding(first)

    # Writing

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is slice:
            self._assign(key, self._trace.call(list, value))
        elif not self._trace.containers.is_noted(value, self.target, key):
            position = self._position(key, "{} assignment index out of range")
            self.store(self.draft(), position, {ITEM: value})

    def _assign(self, key: slice, items: list[Any]) -> None:
        containers, length = self._trace.containers, self._trace.call(len, items)
        positions = Tracer.fresh(self._positions(key))
        count = self._trace.call(len, positions)

        def overwrite() -> None:
            pairs = self._trace.flow.iterable(zip, positions, items)
            self.for_each(pairs, lambda pair: self.__setitem__(*pair))

        def splice() -> None:
            if key.step is not None:
                raise ValueError("attempt to assign a sequence to an extended slice of another size")
            head = self[: 0 if key.start is None else key.start]
            tail = self[self._trace.call(len, head) + count :]
            self.clear()
            for part in head, items, tail:
                self.extend(part)

        containers.converted(items)
        self._trace.branch(count == length, overwrite, splice, roots=[self.target, items])

    def __delitem__(self, key: Any) -> None:
        if type(key) is not slice:
            self._remove(self._position(key, "{} assignment index out of range"))
            return
        kept = Tracer.fresh(self._trace.builder.full((self.rows.size,), True, bool))
        kept[key] = False
        self.rearrange(kept.nonzero()[0].read())

    def append(self, item: Any, /) -> None:
        self.reserve(index(1))
        self.store(self.draft(), None, {ITEM: item})
        self._trim(lambda: self._remove(index(0)))

    def _trim(self, drop: Any) -> None:
        if type(self.target) is deque and (most := self.rows.recipe) is not None:
            self.when(self.rows.length > convert(most, INDEX), drop)

    def extend(self, items: Any, /) -> None:
        other = self._trace.containers.as_rows(items)
        if other is None or self.rows.recipe is not None or other.pools:
            self.for_each(self.copy() if unwrapped(items) is self.target else items, self.append)
            return
        self.reserve(other.length)
        self.commit(extended(self.draft(), other))

    def insert(self, key: Any, item: Any, /) -> None:
        given, length = self._integer(key), self.rows.length
        if constant_of(given) == 0 and self.handle is None:
            self._prepend(item)
            return
        position = (given < 0).select((given + length).apply("maximum", 0), given.apply("minimum", length))
        self.reserve(index(1))
        rows = self.draft()
        self._shift(rows, position, position + 1, length - position)
        rows.length += 1
        self.store(rows, position, {ITEM: item})

    def _shift(self, rows: Rows, source: Value, target: Value, count: Value) -> None:
        rows.make_endless()
        rows.detach()
        rows.write(target, rows.block(source, as_extent(count)))

    def _set_start(self, start: Value) -> None:
        rows = self.draft()
        self._shift(rows, index(0), start - rows.counter("start"), rows.length)
        rows.counters["start"] = start
        self.commit(rows)

    def _prepend(self, item: Any) -> None:
        self.when(self.rows.counter("start").equal(0), lambda: self._set_start(self.rows.length // 2 + 4))
        rows = self.draft()
        rows.counters = {"start": rows.counter("start") - 1, "length": rows.length + 1}
        rows.make_endless()
        self.store(rows, index(0), {ITEM: item})

    def _remove(self, position: Value) -> None:
        rows = self.draft()
        rows.detach()
        rows.length -= 1
        rows.facts &= ~Fact.NOT_EMPTY
        behind = rows.length - position
        if is_first := constant_of(position) == 0 and constant_of(behind) != 0:
            rows.counters["start"] = rows.counter("start") + 1
        elif constant_of(behind) != 0:
            self._shift(rows, position + 1, position, behind)
        self.commit(rows)
        if is_first and self.handle is None:
            self.when(rows.counter("start") > rows.length + _SLACK, lambda: self._set_start(index(0)))

    def drop_last(self) -> None:
        self._remove(self.rows.length - 1)

    def pop(self, key: Any = -1, /) -> Any:
        is_end = type(key) is int and key in (0, -1)
        position = self._position(key, "pop from an empty {}" if is_end else "pop index out of range")
        item = self.item(position)
        self._remove(position)
        return self._trace.containers.released(item, self.rows)

    def remove(self, item: Any, /) -> None:
        self._remove(self.index(item).read())

    def reverse(self) -> None:
        self.rearrange(self._positions(slice(None, None, -1)))

    def sort(self, *, key: Any = None, reverse: Any = False) -> None:
        self.rearrange(ordering.sorted_positions(self, key, reverse))

    # A deque's own

    def popleft(self) -> Any:
        return self.pop(0)

    def appendleft(self, item: Any, /) -> None:
        self.insert(0, item)
        self._trim(self.drop_last)

    def extendleft(self, items: Any, /) -> None:
        self.for_each(items, self.appendleft)

    def rotate(self, steps: Any = 1, /) -> None:
        length = self.rows.length.apply("maximum", 1)
        self.rearrange((self._positions(slice(None)) - self._integer(steps)) % length)

    # Operators

    def __add__(self, other: Any) -> Any:
        if type(unwrapped(other)) is not type(self.target):
            return NotImplemented
        (made := self._trace.containers.view(self.made_of(self.rows.emptied()))).extend(self.target)
        made.extend(other)
        return made.target

    def __radd__(self, other: Any) -> Any:
        is_alike = type(other) is type(self.target)
        return self._trace.containers.converted(other.copy()) + self if is_alike else NotImplemented

    def __iadd__(self, other: Any) -> Any:
        self.extend(other)
        return self.target

    def __mul__(self, times: Any) -> Any:
        if not is_integer(times):
            return NotImplemented
        length = self.rows.length
        count = as_extent(length * convert(times, INDEX).apply("maximum", 0))
        made = self.selected(self._trace.builder.iota(count) % length.apply("maximum", 1))
        for column in heap.marker_of(made).arrays.values():  # type: ignore[union-attr]
            share(column, [column], self.rows.aliasing_obstacle())
        return made

    __rmul__ = __mul__

    def __imul__(self, times: Any) -> Any:
        self.replace(self._trace.containers.view(self * times).rows)
        return self.target


def _define_comparison(name: str) -> None:
    compare = getattr(operator, name)
    setattr(ListView, f"__{name}__", lambda self, other: ordering.compare(compare, self.target, other))


for _name in "eq", "ne", "lt", "le", "gt", "ge":
    _define_comparison(_name)


def extended(rows: Rows, other: Rows) -> Rows:
    """The draft, with the rows of another that has no pools behind its own."""
    rows.append(other.block(index(0), other.size), other.length)
    rows.include_kinds(other)
    for field, column in other.arrays.items():
        if field in rows.arrays:
            share(rows.arrays[field], [column], rows.aliasing_obstacle())
    return rows
