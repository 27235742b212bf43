"""Items that have a length of their own: inner containers, and arrays whose size depends on data.

Their elements lie one after another in a *pool*, which is never compacted. An inner container has a *header*
with its place there, and the item is the number of that header. One that outgrows its room moves to the end
of the pool, with twice as much.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend.containers.rows import ARRAY, Fact, Field, Fields, Rows, as_extent, index, share
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.paths import DEAD
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.promotion import assemble
from tenfold.frontend.registry import Function
from tenfold.frontend.stand_ins import Marker
from tenfold.frontend.steps import reshaped
from tenfold.frontend.tracer import PythonScalar, Tracer

if TYPE_CHECKING:
    from tenfold.frontend.containers.encoding import ArrayKind, Encoder, NestedKind

START, LENGTH, ROOM = ("start",), ("length",), ("room",)
"""The fields of a header."""

ELEMENTS: Field = (ARRAY,)


def headers_of(at: Field) -> Field:
    return *at, "headers"


def number_of(at: Field) -> Field:
    return *at, "number"


def _column(numbers: Sequence[Value | int]) -> Value:
    return assemble([PythonScalar.holding(x) if isinstance(x, Value) else x for x in numbers], INDEX)


# Arrays


def store_arrays(encoder: Encoder, kind: ArrayKind, items: Sequence[Any], at: Field) -> Fields:
    pool, places = encoder.rows.pool(at), list[Any]()
    for x in items:
        if x is DEAD:
            places.append([0] * (1 + kind.ndim))
            continue
        places.append([pool.length, *map(index, x.shape)])
        pool.append({ELEMENTS: x.read().reshape((x.size,))}, index(x.size))
        if ELEMENTS in pool.arrays:
            share(pool.arrays[ELEMENTS], [x.storage], pool.aliasing_obstacle())
    return {(*at, n): _column(numbers) for n, numbers in enumerate(zip(*places, strict=True))}


def load_array(rows: Rows, kind: ArrayKind, position: Value, at: Field) -> Tracer:
    start, *lengths = (rows.scalar((*at, n), position) for n in range(1 + kind.ndim))
    shape, pool = tuple(map(as_extent, lengths)), rows.pools[at]
    array = Tracer.fresh(reshaped(pool.read(ELEMENTS, start, math.prod(shape), kind.dtype), shape))
    share(array.storage, pool.arrays.values(), rows.aliasing_obstacle())
    return array


# Containers


def store_containers(encoder: Encoder, kind: NestedKind, items: Sequence[Any], at: Field) -> Fields:
    containers, rows, contents_of = flow_trace().containers, encoder.rows, encoder.contents_of
    pool, headers = rows.pool(at), rows.pool(headers_of(at))
    pool.cls, first, numbers = kind.cls, headers.length, dict[int, Value | int]({id(DEAD): 0})
    plain, marked = list[Any](), list[Any]()
    for x in {id(x): x for x in items if x is not DEAD}.values():
        marker = heap.marker_in(x, contents_of(x))
        if isinstance(marker, Handle) and marker.root is encoder.root and marker.fields == (*encoder.way, at):
            numbers[id(x)] = marker.number
        else:
            (plain if marker is None else marked).append(x)

    if plain:
        lengths, inner = [len(contents_of(x)) for x in plain], encoder.inside(at)
        starts, sizes = _column([0, *accumulate(lengths[:-1])]) + pool.length, _column(lengths)
        headers.append({START: starts, LENGTH: sizes, ROOM: sizes}, index(len(plain)))
        pool.append(inner.entries(*map(contents_of, plain)), index(sum(lengths)))
        inner.link()
    for x in marked:
        marker, start = heap.marker_in(x, contents_of(x)), rows.pools[at].length
        if isinstance(marker, Handle):
            marker.disown()
            rows.facts &= ~Fact.OWNS_POOLS
        rows.pools[at] = containers.concatenated(rows.pools[at], containers.rows_of(marker))
        length = _column([rows.pools[at].length - start])
        headers.append({START: _column([start]), LENGTH: length, ROOM: length}, index(1))

    for n, x in enumerate((*plain, *marked)):
        numbers[id(x)] = number = first + n
        if encoder.keeps and containers.shares_inner:
            encoder.moved.append((x, Handle(encoder.root, (*encoder.way, at), number)))
        elif encoder.keeps:
            containers.freeze(x, contents_of(x), rows)
    if len(plain) == len(items):
        return {number_of(at): flow_trace().builder.iota(len(plain)) + first}
    return {number_of(at): _column([numbers[id(x)] for x in items])}


def inner_rows(rows: Rows, at: Field, number: Value) -> Rows:
    """Those of one inner container, as a window on the pool's columns."""
    kind: Any = at[-1]
    headers, inner = rows.pools[headers_of(at)], rows.pools[at].draft()
    inner.cls, inner.recipe, inner.suspects = kind.cls, kind.recipe, rows.suspects
    length = headers.scalar(LENGTH, number) if kind.length is None else index(kind.length)
    inner.counters = {"start": headers.scalar(START, number), "length": length if inner.kinds else index(0)}
    inner.facts = Fact.NO_HOLES | (rows.facts & Fact.OWNS_POOLS)
    return inner


class Handle(Marker):
    """The marker of an inner container that may change. Its rows are in the pools of the container `root`."""

    def __init__(self, root: Any, fields: tuple[Field, ...], number: Value) -> None:
        """The `fields` lead from pool to pool."""
        self.root, self.fields, self.number = root, fields, number

    def _owner(self, outer: Rows | None = None) -> Rows:
        """The rows that have its pool. Given a draft of the root's, they are a draft too."""
        rows = outer or flow_trace().containers.rows_of(heap.marker_of(self.root))
        for at in self.fields[:-1]:
            rows = rows.pool(at) if outer else rows.pools[at]
        return rows

    def disown(self) -> None:
        """A second outer container has taken a copy, so neither may change its inner ones from now on."""
        root = flow_trace().containers.rows_of(heap.marker_of(self.root)).draft()
        root.facts &= ~Fact.OWNS_POOLS
        heap.mark(self.root, root)

    def rows(self) -> Rows:
        return inner_rows(self._owner(), self.fields[-1], self.number)

    def room(self) -> Value:
        return self._owner().pools[headers_of(self.fields[-1])].scalar(ROOM, self.number)

    def pool_length(self) -> Value:
        return self._owner().pools[self.fields[-1]].length

    def commit(self, inner: Rows, room: Value | None = None) -> None:
        """`inner` is a draft of `rows`. With `room`, it has moved to the end of the pool."""
        root = flow_trace().containers.rows_of(heap.marker_of(self.root)).draft()
        if Fact.OWNS_POOLS not in root.facts:
            raise root.obstacle(
                "An inner container changes, and it is in two outer ones whose contents array data decides.",
                "Give each outer container copies of its own.",
            )
        owner, at = self._owner(root), self.fields[-1]
        headers, start, pool = owner.pool(headers_of(at)), inner.counter("start"), inner.draft()
        pool.counters = {"length": owner.pools[at].length if room is None else start + room}
        if room is None:
            room = self.room() - (start - headers.scalar(START, self.number))
        header = {START: start, LENGTH: inner.length, ROOM: room}
        headers.write(self.number, {field: x.reshape((1,)) for field, x in header.items()})
        owner.pools[at] = pool
        heap.mark(self.root, root)

    @property
    def _type(self) -> type:
        return self.fields[-1][-1].cls  # type: ignore[attr-defined]

    @property
    def _members(self) -> tuple[Any, ...]:
        return (self.root,)

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        return self.rows().decompose()
