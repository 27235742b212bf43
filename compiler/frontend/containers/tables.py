"""Dictionaries and sets whose keys only the program knows.

A removed entry leaves a hole until the next index.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend.containers import hashing
from tenfold.frontend.containers.rows import (
    HOLE,
    ITEM,
    VALUE,
    Fact,
    Field,
    Rows,
    as_extent,
    constant_of,
    index,
    repeat,
)
from tenfold.frontend.containers.views import ContainerView, unpacked
from tenfold.frontend.flow.paths import Exit, Jump
from tenfold.frontend.flow.sequences import Progression, Steps
from tenfold.frontend.promotion import convert
from tenfold.frontend.registry import Function
from tenfold.frontend.stand_ins import StandIn
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer
from tenfold.frontend.wrappers import unwrapped

_NO_DEFAULT = object()


class _Table(ContainerView):
    @property
    def _has_index(self) -> bool:
        """An inner one is searched from end to end."""
        return self.handle is None and id(self.target) not in self._trace.flow.frozen

    def _reindex(self) -> None:
        hashing.build_index(rows := self.rows.draft())
        self.commit(rows)

    def _find(self, key: Any) -> tuple[Value, Value | None]:
        """As `hashing.find`."""
        if isinstance(key := unwrapped(key), list | dict | set) or type(key) is Tracer:
            raise TypeError(f"unhashable type: {self._trace.call(type, key).__name__!r}")
        try:
            words = hashing.words_of(key, self.rows)
            if not self._has_index:
                found = hashing.matches(self.rows, key)
                assert found is not None
                return found.select(self._trace.builder.iota(found.shape[0]) + 1, 0).reduce("add") - 1, None
            if Fact.INDEXED not in self.rows.facts:
                self._reindex()
            return hashing.find(self.rows, words)
        except hashing.Unhashable:
            raise self.rows.obstacle(
                f"Array data decides the keys of this {type(self.target).__name__}, so they must be real "
                "numbers, strings, or tuples of those.",
                "Use such keys.",
            ) from None

    def _insert(self, slot: Value | None, parts: dict[Field, Any]) -> PythonScalar:
        """Gives the number of the new entry."""
        self.reserve(index(1))
        rows = self.draft()
        if slot is not None:
            hashing.occupy(rows, slot, rows.length)
        if HOLE in rows.columns:
            rows.make_endless()
            rows.write(rows.length, {HOLE: self._trace.builder.full((1,), False, BOOL)})
        self.store(rows, None, parts)
        if slot is not None:
            self.when(hashing.is_crowded(self.rows), self._reindex)
        return PythonScalar.holding(self.rows.length - 1)

    def _remove(self, entry: Value) -> None:
        rows = self.draft()
        rows.detach()
        if self._has_index:
            rows.write(entry, {HOLE: self._trace.builder.full((1,), True, BOOL)})
            rows.counters["holes"] = rows.counter("holes") + 1
            rows.facts &= ~(Fact.NOT_EMPTY | Fact.NO_HOLES)
        else:
            rows.length -= 1
            rows.write(entry, rows.block(entry + 1, as_extent(rows.length - entry)))
        self.commit(rows)

    def _require(self, entry: Value, key: Any) -> None:
        def fail() -> None:
            raise KeyError(key)

        if not self.rows.kinds:
            fail()
        self._trace.fail_unless(PythonScalar.holding(entry >= 0), fail)

    def _if_present(self, entry: Value, present: Function, absent: Function) -> Any:
        holds = PythonScalar.holding(entry >= 0) if self.rows.kinds else False
        return self._trace.branch(holds, present, absent, roots=[self.target, present, absent])

    def _pop_last(self, read: Callable[[Value], Any], complaint: str) -> Any:
        if not self.rows.kinds:
            raise KeyError(complaint)
        self._trace.require(self.count_of_items() > 0, KeyError, complaint)
        rows = self.draft()
        (length,) = repeat(
            rows.scalar(HOLE, rows.length - 1, BOOL),
            [rows.length],
            lambda length: (rows.scalar(HOLE, length - 2, BOOL), [length - 1]),
        )
        item = read(length - 1)
        self._remove(length - 1)
        if self._has_index:
            # Its slot may go on naming the entry. That is a hole, or later has a key of its own.
            rows = self.draft()
            rows.counters |= {
                "length": length - 1,
                "holes": rows.counter("holes") - (rows.length - length + 1),
            }
            self.commit(rows)
        return item

    def count_of_items(self) -> Value:
        return self.rows.length - self.rows.counter("holes")

    def contains(self, key: Any) -> Any:
        return bool(self.rows.kinds) and PythonScalar.holding(self._find(key)[0] >= 0)

    def dense(self) -> Rows:
        """Its rows without holes."""
        if Fact.NO_HOLES not in self.rows.facts:
            self.when(self.rows.counter("holes") > 0, self._reindex)
            (rows := self.rows.draft()).facts |= Fact.NO_HOLES
            self.commit(rows)
        return self.rows

    def entry_steps(self, read: Callable[[Value], Any]) -> Steps:
        first = self.dense().length

        def has_changed() -> Value | None:
            return None if constant_of(change := self.count_of_items() - first) == 0 else change.not_equal(0)

        def item(ints: Iterator[Any]) -> Any:
            if (changed := has_changed()) is not None:
                message = f"{type(self.target).__name__} changed size during iteration"
                self._trace.require(~changed, RuntimeError, message)
            return read(convert(next(ints), INDEX))

        def growth() -> Value | int:
            """Enough for the step that raises."""
            return 0 if (changed := has_changed()) is None else changed.cast(INDEX)

        return Steps(
            first if (n := constant_of(first)) is None else n, (Progression(0, 1),), item, growth=growth
        )

    def _all(self, iterable: Any, test: Function) -> Any:
        holds: Any = True
        flow = self._trace.flow

        def step(item: Any) -> Exit:
            nonlocal holds
            return flow.branch(
                (), flow.negation(holds := flow.truth(test(item))), lambda: Exit.by(Jump.BREAK)
            )

        self.for_each(iterable, step)
        return holds

    def __ne__(self, other: object) -> Any:
        return self._trace.flow.negation(self == other)


class DictView(_Table):
    def _value(self, entry: Value) -> Any:
        return self.item(entry, VALUE)

    def __getitem__(self, key: Any) -> Any:
        if type(self.target) is Counter:
            return self.get(key, 0)
        if (factory := self.rows.recipe) is not None:
            return self._ensured(key, partial(self._trace.call, factory))
        self._require(entry := self._find(key)[0], key)
        return self._trace.containers.noted(self._value(entry), self.target, key)

    def get(self, key: Any, default: Any = None, /) -> Any:
        entry, _ = self._find(key)
        return self._if_present(entry, lambda: self._value(entry), lambda: default)

    def _ensured(self, key: Any, make: Function) -> Any:
        entry, slot = self._find(key)
        found = self._if_present(
            entry, lambda: PythonScalar.holding(entry), lambda: self._insert(slot, {ITEM: key, VALUE: make()})
        )
        return self._trace.containers.noted(self._value(found.read()), self.target, key)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        return self._ensured(key, lambda: default)

    def __setitem__(self, key: Any, value: Any) -> None:
        def insert() -> None:
            self._insert(slot, {ITEM: key, VALUE: value})

        if not self._trace.containers.is_noted(value, self.target, key):
            entry, slot = self._find(key)
            self._if_present(entry, lambda: self.store(self.draft(), entry, {VALUE: value}), insert)

    def __delitem__(self, key: Any) -> None:
        self._require(entry := self._find(key)[0], key)
        self._remove(entry)

    def pop(self, key: Any, default: Any = _NO_DEFAULT, /) -> Any:
        def take() -> Any:
            value = self._value(entry)
            self._remove(entry)
            return self._trace.containers.released(value, self.rows)

        entry, _ = self._find(key)
        if default is not _NO_DEFAULT:
            return self._if_present(entry, take, lambda: default)
        self._require(entry, key)
        return take()

    def popitem(self) -> Any:
        return self._pop_last(self._pair, "popitem(): dictionary is empty")

    def update(self, other: Any = (), /, **named: Any) -> None:
        def count(key: Any, times: Any = 1) -> None:
            self[key] = self[key] + times

        is_mapping, is_counter = isinstance(unwrapped(other), dict), type(self.target) is Counter
        add = count if is_counter else self.__setitem__
        if is_counter and not is_mapping:
            self.for_each(other, count)
        else:
            pairs = self._trace.call(unwrapped(other).items) if is_mapping else other
            self.for_each(pairs, lambda pair: add(*self._trace.operand(pair)))
        for key, value in named.items():
            add(key, value)

    def _pair(self, entry: Value) -> tuple[Any, Any]:
        return self.item(entry), self._value(entry)

    def steps(self) -> Steps:
        return self.entry_steps(self.item)

    def keys(self) -> Entries:
        return Entries(self.target, "keys")

    def values(self) -> Entries:
        return Entries(self.target, "values")

    def items(self) -> Entries:
        return Entries(self.target, "items")

    def total(self) -> Any:
        return self._trace.call(sum, self.values())

    def most_common(self, n: Any = None) -> Any:
        ranked = self._trace.call(sorted, self.items(), key=operator.itemgetter(1), reverse=True)
        return self._trace.subscripted(ranked)[:n]

    def __or__(self, other: Any) -> Any:
        return self._trace.containers.view(self.copy()).__ior__(other)

    def __ior__(self, other: Any) -> Any:
        if type(self.target) is Counter:
            return self.__getattr__("subtract")
        self.update(other)
        return self.target

    def __eq__(self, other: object) -> Any:
        if not isinstance(unwrapped(other), dict):
            return False
        flow, that = self._trace.flow, self._trace.containers.converted(self._trace.call(dict, other))

        def has(pair: Any) -> Any:
            return flow.both(
                that.contains(pair[0]), lambda: self._trace.containers.equal(that[pair[0]], pair[1])
            )

        return flow.both(self.traced_length() == that.traced_length(), lambda: self._all(self.items(), has))


class Entries(StandIn):
    """What a dictionary's `keys`, `values` and `items` give."""

    def __init__(self, holder: Any, part: str) -> None:
        self._holder, self._part = holder, part

    @property
    def _view(self) -> DictView:
        return DictView(self._holder)

    @property
    def _type(self) -> type:
        return type(getattr({}, self._part)())

    @property
    def _parts(self) -> tuple[Any, ...]:
        return self._holder, self._part

    def _with(self, parts: tuple[Any, ...]) -> Entries:
        return Entries(*parts)

    def _truth(self) -> Any:
        return self._view.truth()

    def _steps(self) -> Steps:
        view = self._view
        parts: dict[str, Any] = {"keys": view.item, "values": view._value, "items": view._pair}
        return view.entry_steps(parts[self._part])

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        return operator.methodcaller(self._part), (self._holder,)

    def traced_length(self) -> Any:
        return self._view.traced_length()

    def contains(self, item: Any) -> Any:
        trace = self._view._trace
        return trace.containers.contains(
            self._holder if self._part == "keys" else trace.call(list, self), item
        )

    def __iter__(self) -> Iterator[Any]:
        return unpacked(self._steps(), self._view.rows)


class SetView(_Table):
    def add(self, key: Any, /) -> None:
        def insert() -> None:
            self._insert(slot, {ITEM: key})

        entry, slot = self._find(key)
        self._if_present(entry, lambda: None, insert)

    def discard(self, key: Any, /) -> None:
        entry, _ = self._find(key)
        self._if_present(entry, lambda: self._remove(entry), lambda: None)

    def remove(self, key: Any, /) -> None:
        self._require(entry := self._find(key)[0], key)
        self._remove(entry)

    def pop(self) -> Any:
        return self._pop_last(self.item, "pop from an empty set")

    def members(self) -> Any:
        """A list of them, for a use to which their order does not matter."""
        return self.made_of(self.rows.as_list(), list)

    def steps(self) -> Steps:
        """In the order of a real set to which these members are added in turn. The host is asked."""
        if not self.rows.kinds:
            return Steps(0, (Progression(0, 1),), next)
        size = self.dense().size
        order = self._trace.host_positions(_order_in_a_set, self.members(), size)
        return self.entry_steps(lambda n: self.item(Tracer.fresh(order)[Scalar.holding(n)].read()))

    def _others(self, iterable: Any) -> Any:
        view = self._trace.containers.view(iterable)
        return view.members() if isinstance(view, SetView) else iterable

    def _as_set(self, iterable: Any) -> SetView:
        is_set = type(unwrapped(iterable)) is set and self._trace.containers.view(iterable) is not None
        return self._trace.containers.converted(iterable if is_set else self._trace.call(set, iterable))

    def update(self, *others: Any) -> None:
        for other in others:
            self.for_each(self._others(other), self.add)

    def difference_update(self, *others: Any) -> None:
        for other in others:
            self.for_each(self._others(other), self.discard)

    def intersection_update(self, *others: Any) -> None:
        flow = self._trace.flow
        for that in map(self._as_set, others):

            def test(x: Any, that: SetView = that) -> Any:
                return flow.branch((), flow.negation(that.contains(x)), lambda: self.discard(x))

            self.for_each(self.members(), test)

    def symmetric_difference_update(self, other: Any, /) -> None:
        def toggle(x: Any) -> None:
            self._if_present(entry := self._find(x)[0], lambda: self._remove(entry), lambda: self.add(x))

        self.for_each(self._as_set(other).members(), toggle)

    def issuperset(self, other: Any, /) -> Any:
        return self._all(self._others(other), self.contains)

    def issubset(self, other: Any, /) -> Any:
        return self._as_set(other).issuperset(self.target)

    def isdisjoint(self, other: Any, /) -> Any:
        return self._all(self._others(other), lambda x: self._trace.flow.negation(self.contains(x)))

    __le__, __ge__ = issubset, issuperset

    def __eq__(self, other: object) -> Any:
        if not isinstance(unwrapped(other), set | frozenset):
            return False
        is_as_long = self.traced_length() == self._trace.call(len, other)
        return self._trace.flow.both(is_as_long, lambda: self.issuperset(other))


def _define_algebra(operation: str, symbol: str, update: Function) -> None:
    def in_place(self: SetView, *others: Any) -> Any:
        update(self, *others)
        return self.target

    def new(self: SetView, *others: Any) -> Any:
        return in_place(SetView(self.copy()), *others)

    def reflected(self: SetView, other: Any) -> Any:
        return in_place(self._as_set(other), self.target) if type(other) is set else NotImplemented

    for name, method in (operation, new), (f"__{symbol}__", new), (f"__i{symbol}__", in_place):
        setattr(SetView, name, method)
    setattr(SetView, f"__r{symbol}__", reflected)


_define_algebra("union", "or", SetView.update)
_define_algebra("difference", "sub", SetView.difference_update)
_define_algebra("intersection", "and", SetView.intersection_update)
_define_algebra("symmetric_difference", "xor", SetView.symmetric_difference_update)


def _order_in_a_set(members: list[Any]) -> Any:
    positions = {id(x): n for n, x in enumerate(members)}
    return np.array([positions[id(x)] for x in set(members)], INDEX)
