"""From lists whose contents only the program knows to arrays, and back.

NumPy chooses an array's dtype and rank by the items that a list happens to have: `np.array([])` is a vector
of floats. So does the program, with a branch for each case that it cannot rule out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tenfold.dialects.affine.sizes import provably, unasked
from tenfold.dialects.dtypes import INDEX, DType, kind
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend.choices.alternatives import any_of
from tenfold.frontend.containers import pools
from tenfold.frontend.containers.encoding import (
    TAG,
    ArrayKind,
    ItemKind,
    NestedKind,
    NumberKind,
    RecordKind,
    tag_of,
)
from tenfold.frontend.containers.rows import ARRAY, ITEM, Fact, Field, Rows, as_extent, index, share
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.steps import reshaped
from tenfold.frontend.subscript import gather
from tenfold.frontend.tracer import PYTHON_TYPES, PythonScalar, Tracer

_RAGGED = "setting an array element with a sequence. The requested array has an inhomogeneous shape."
Leaf: TypeAlias = tuple[DType, Value | None]
"""A dtype, and whether any item has it. None stands for true."""


class _Selection:
    """Some rows, as an array of positions or None for all. Where `valid` is false, one has no such part."""

    def __init__(self, rows: Rows, positions: Value | None = None, valid: Value | None = None) -> None:
        self.rows, self._positions, self._valid = rows, positions, valid
        self.shape: Shape = (rows.size,) if positions is None else positions.shape
        self._trace = flow_trace()

    def read(self, field: Field, dtype: Any = INDEX) -> Value:
        whole = self.rows.whole(field, dtype)
        return whole if self._positions is None else gather(whole, self._positions)

    def kinds(self, at: Field) -> Iterator[tuple[ItemKind, _Selection]]:
        kinds = self.rows.kinds.get(at, ())
        for each in kinds:
            if len(kinds) == 1:
                yield each, self
            else:
                is_own = self.read(tag_of(at), TAG).equal(self._trace.containers.code(each))
                yield each, _Selection(self.rows, self._positions, self._and_valid(is_own))

    def _and_valid(self, holds: Value) -> Value:
        return holds if self._valid is None else holds & self._valid

    @property
    def occurs(self) -> Value | None:
        return None if self._valid is None else self._valid.reduce("bitwise_or")

    def common(self, field: Field) -> int:
        """A length that all must have."""
        lengths = self.read(field)
        lengths = lengths if self._valid is None else self._valid.select(lengths, 0)
        flat = self._trace.builder.concatenate([lengths.reshape((lengths.size,)), index(0).reshape((1,))], 0)
        longest = flat.reduce("maximum")
        self._trace.require(
            ~self._and_valid(lengths.not_equal(longest)).reduce("bitwise_or"), ValueError, _RAGGED
        )
        return as_extent(longest)

    def spans(self, starts: Value, length: int) -> tuple[Value, Value | None]:
        """The positions from each start on, and which of them are valid."""
        shape, axes = (*self.shape, length), range(len(self.shape))
        starts = starts if self._valid is None else self._valid.select(starts, 0)
        with unasked(*shape):
            positions = starts.broadcast(shape, axes) + self._trace.builder.iota(length).broadcast(shape)
            return positions, None if self._valid is None else self._valid.broadcast(shape, axes)

    def inner(self, own: NestedKind, at: Field) -> _Selection:
        headers = _Selection(
            self.rows.pools[pools.headers_of(at)], self.read(pools.number_of(at)), self._valid
        )
        length = headers.common(pools.LENGTH) if own.length is None else own.length
        return _Selection(self.rows.pools[at], *self.spans(headers.read(pools.START), length))

    def leaves(self, at: Field) -> Iterator[Leaf]:
        for own, part in self.kinds(at):
            if isinstance(own, NumberKind | ArrayKind):
                yield own.dtype, part.occurs
            elif _is_sequence(own):
                yield from (x for key in own.keys for x in part.leaves((*at, own, key)))  # type: ignore[attr-defined]
            elif isinstance(own, NestedKind) and not issubclass(own.cls, dict | set):
                yield from part.inner(own, (*at, own)).leaves(ITEM)
            else:
                raise self.rows.obstacle("This list is made into an array, and it holds more than numbers.")

    def contents(self, at: Field, dtype: DType) -> Value:
        options = [(part, part._of_kind(own, at, dtype)) for own, part in self.kinds(at)]
        if not options:
            return self._trace.builder.full(self.shape, 0, dtype)
        (_, found), *others = options
        for part, value in others:
            if value.ndim != found.ndim:
                raise self.rows.obstacle("This list is made into an array, and its items differ in rank.")
            for own, wanted in zip(value.shape, found.shape, strict=True):
                if not provably(own, "==", wanted):
                    self._trace.require(index(own).equal(index(wanted)), ValueError, _RAGGED)
            assert part._valid is not None
            with unasked(*found.shape, *value.shape):
                found = part._valid.broadcast(found.shape, range(len(self.shape))).select(
                    value.refine(found.shape), found
                )
        return found

    def _of_kind(self, own: ItemKind, at: Field, dtype: DType) -> Value:
        inside = (*at, own)
        match own:
            case NumberKind():
                return self.read((*at, own.dtype), own.dtype).cast(dtype)
            case ArrayKind(shape=None):
                shape = [self.common((*inside, 1 + axis)) for axis in range(own.ndim)]
                positions, _ = self.spans(self.read((*inside, 0)), math.prod(shape))
                flat = gather(self.rows.pools[inside].whole(pools.ELEMENTS, own.dtype), positions)
                return reshaped(flat, (*self.shape, *shape)).cast(dtype)
            case ArrayKind():
                return self.read((*inside, ARRAY)).cast(dtype)
            case NestedKind():
                return self.inner(own, inside).contents(ITEM, dtype)
        parts = [self.contents((*inside, key), dtype) for key in own.keys]  # type: ignore[attr-defined]
        axis = len(self.shape)
        if not parts:
            return self._trace.builder.full((*self.shape, 0), 0, dtype)
        if any(x.ndim != parts[0].ndim or x.shape[axis:] != parts[0].shape[axis:] for x in parts):
            raise ValueError(_RAGGED)
        with unasked(*self.shape):
            return self._trace.builder.concatenate(
                [x.reshape((*self.shape, 1, *x.shape[axis:])) for x in parts], axis
            )


def _is_sequence(own: ItemKind) -> bool:
    return type(own) is RecordKind and issubclass(own.cls, tuple | list)


def to_array(rows: Rows, dtype: Any = None, *, if_empty: Any = np.float64) -> Any:
    """`np.array` of a list. If that is empty and no dtype is given, the array has the dtype `if_empty`."""
    trace, empty = flow_trace(), np.dtype(dtype or if_empty)

    def nothing() -> Tracer:
        return Tracer.fresh(trace.builder.full((0,), 0, empty))

    def filled() -> Any:
        everything = _Selection(rows)
        leaves = list(everything.leaves(ITEM))
        return _promoting(
            leaves if dtype is None else [(empty, None)], None, partial(everything.contents, ITEM)
        )

    if not rows.kinds:
        return nothing()
    is_vector = all(isinstance(x, NumberKind) and (dtype or x.dtype == empty) for x in rows.kinds[ITEM])
    if is_vector or Fact.NOT_EMPTY in rows.facts:
        return filled()
    return trace.branch(PythonScalar.holding(rows.length > 0), filled, nothing)


def _promoting(leaves: Sequence[Leaf], dtype: DType | None, make: Callable[[DType], Value]) -> Any:
    """`make` of the dtype to which `dtype` and those that occur are promoted."""
    for own in (x for x, occurs in leaves if occurs is None):
        dtype = own if dtype is None else np.promote_types(dtype, own)
    wider = {x for x, _ in leaves if dtype is None or np.promote_types(dtype, x) != dtype}
    if not wider or (dtype is None and len(wider) == 1):
        return Tracer.fresh(make(dtype or next(iter(wider), np.dtype(float))))
    widest = max(wider, key=lambda x: ("biufc".index(kind(x).replace("u", "i")), x.itemsize, x.name))
    rest = [x for x in leaves if x[0] != widest]
    holds = PythonScalar.holding(any_of([occurs for x, occurs in leaves if x == widest]))
    return flow_trace().branch(
        holds, lambda: _promoting([(widest, None), *rest], dtype, make), lambda: _promoting(rest, dtype, make)
    )


def concatenated(rows: Rows, least_rank: int = 1) -> Tracer | None:
    """Along the first axis, for arrays of any length. None if they all have one shape."""
    kinds: Any = rows.kinds.get(ITEM, ())
    if len(kinds) < 2 and not any(isinstance(x, ArrayKind) and x.shape is None for x in kinds):
        return None
    trace, items = flow_trace(), list[Any]()
    heap.mark(holder := list[Any](), rows)
    flat, shape = Rows(list, *rows.suspects), None
    if not all(isinstance(x, ArrayKind) and x.ndim >= least_rank for x in kinds):
        return None
    dtype = np.result_type(*(x.dtype for x in kinds))
    if len({(x.dtype, x.ndim) for x in kinds}) > 1:
        raise rows.obstacle(
            "These arrays are joined, and array data decides which dtypes and ranks they have."
        )
    flat.kinds[ITEM] = (NumberKind(dtype.type),)
    heap.mark(items, flat)
    shape = trace.subscripted(holder)[0].shape[1:]
    length: Any = 0

    def add(x: Tracer) -> None:
        nonlocal length
        for own, wanted in zip(x.window.shape[1:], shape, strict=True):
            trace.require(index(own).equal(index(wanted)), ValueError, "the arrays' other dimensions differ")
        trace.call(items.extend, x.ravel())
        length = length + trace.call(len, x)

    trace.flow.for_each(holder, add)
    joined = to_array(trace.containers.view(items).rows, dtype).read()
    return Tracer.fresh(reshaped(joined, (as_extent(length.read()), *shape)))


def rows_of_array(x: Tracer, *, as_python: bool = False) -> Rows:
    """Those of `list(x)`, or of `x.tolist()`."""
    rows, value, containers = Rows(list), x.read(), flow_trace().containers
    count = value.shape[0]
    if x.ndim > 1 and as_python:
        own: ItemKind = NestedKind(list, value.shape[1] if type(value.shape[1]) is int else None)
        inside, iota = (*ITEM, own), value.builder.iota(count)
        flat = reshaped(value, (count * value.shape[1], *value.shape[2:]))
        rows.pools[inside] = rows_of_array(Tracer.fresh(flat), as_python=True)
        width = index(value.shape[1]).broadcast((count,))
        headers = rows.pool(pools.headers_of(inside))
        headers.fill({pools.START: iota * width, pools.LENGTH: width, pools.ROOM: width}, index(count))
        fields = {pools.number_of(inside): iota}
    elif x.ndim > 1:
        own = ArrayKind(x.dtype, value.shape[1:], x.ndim - 1)
        fields = {(*ITEM, own, ARRAY): value}
    else:
        own = NumberKind(PYTHON_TYPES[kind(x.dtype).replace("u", "i")] if as_python else x.dtype.type)
        fields = {(*ITEM, own.dtype): value.cast(own.dtype)}
    tags = value.builder.full((count,), containers.code(own), TAG)
    rows.kinds[ITEM] = (own,)
    rows.fill(fields | {tag_of(ITEM): tags}, index(count))
    for column in rows.arrays.values():
        share(column, [x.storage], rows.aliasing_obstacle())
    return rows
