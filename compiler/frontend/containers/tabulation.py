"""Makes arrays of a real container on each call, and rows of those arrays while tracing."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.dtypes import INDEX, NAMES
from tenfold.dialects.ten import Value
from tenfold.frontend.choices.alternatives import PYTHON_NUMBERS, dtype_of
from tenfold.frontend.containers import pools
from tenfold.frontend.containers.encoding import TAG, ArrayKind, NestedKind, NumberKind, RecordKind, tag_of
from tenfold.frontend.containers.rows import ARRAY, ITEM, VALUE, Fact, Field, Fields, Rows, index
from tenfold.frontend.flow.trace import flow_trace

_DEEPEST, _WIDEST = 4, 16


class TableLayout(NamedTuple):
    """Of one part of the items. It says which arrays follow, and in what order."""

    kinds: tuple[Any, ...] = ()
    parts: tuple[TableLayout, ...] = ()

    @property
    def has_identities(self) -> bool:
        return any(type(x) in (ArrayKind, NestedKind) for x in self.kinds) or any(
            x.has_identities for x in self.parts
        )


class _Irregular(Exception):
    pass


def tabulated(holder: Any) -> tuple[Hashable, ...]:
    """The layouts of the items and of their values, and then the arrays.

    Just None if the items are not alike.
    """
    arrays: list[NDArray[Any]] = []
    try:
        return _layouts([holder], arrays, 0), *arrays  # type: ignore[arg-type]
    except (_Irregular, OverflowError):
        return (None,)


def _layouts(holders: Sequence[Any], arrays: list[NDArray[Any]], depth: int) -> tuple[TableLayout, ...]:
    columns = [holders, *([[x.values() for x in holders]] if isinstance(holders[0], dict) else [])]
    return tuple(_layout(list(chain.from_iterable(each)), arrays, depth + 1) for each in columns)


def _layout(items: list[Any], arrays: list[NDArray[Any]], depth: int) -> TableLayout:
    if not (classes := sorted(set(map(type, items)), key=repr)):
        return TableLayout()
    if all(
        x in PYTHON_NUMBERS or (issubclass(x, np.number | np.bool_) and np.dtype(x) in NAMES) for x in classes
    ):
        if len(classes) > 1:
            arrays.append(np.array([classes.index(type(x)) for x in items], TAG))
        for cls in classes:
            arrays.append(
                np.array(
                    items if len(classes) == 1 else [x if type(x) is cls else 0 for x in items], dtype_of(cls)
                )
            )
        return TableLayout(tuple(map(NumberKind, classes)))
    if len(classes) > 1 or depth > _DEEPEST:
        raise _Irregular
    (cls,), first = classes, items[0]
    if issubclass(cls, tuple) and set(map(len, items)) == {len(first)} and 0 < len(first) <= _WIDEST:
        parts = (_layout(list(column), arrays, depth + 1) for column in zip(*items, strict=True))
        return TableLayout((RecordKind(cls, tuple(range(len(first)))),), tuple(parts))
    if (
        cls is np.ndarray
        and first.size
        and first.dtype in NAMES
        and len({(x.shape, x.dtype) for x in items}) == 1
    ):
        arrays.append(np.array(items).reshape(len(items), -1))
        return TableLayout((ArrayKind(first.dtype, first.shape, first.ndim),))
    if cls not in (list, dict):
        raise _Irregular
    arrays.append(np.fromiter(map(len, items), INDEX, len(items)))
    return TableLayout((NestedKind(cls, None),), _layouts(items, arrays, depth))


def rows_from(cls: type, layouts: Sequence[TableLayout], arrays: Iterator[Value]) -> Rows:
    rows, fields = Rows(cls), dict[Field, Value]()
    for layout, at in zip(layouts, (ITEM, VALUE), strict=False):
        fields |= _fields(rows, layout, arrays, at)
    length = next((x.shape[0] for x in fields.values()), 0)
    # The arguments' lengths are equal, but their types need not say so.
    rows.fill({at: x.refine((length, *x.shape[1:])) for at, x in fields.items()}, index(length))
    rows.facts |= Fact.UNCHANGED
    for column in rows.arrays.values():
        column.exported = True
    return rows


def _fields(rows: Rows, layout: TableLayout, arrays: Iterator[Value], at: Field) -> Fields:
    if not layout.kinds:
        return {}
    code, builder, fields = flow_trace().containers.code, flow_trace().builder, dict[Field, Value]()
    rows.kinds[at], codes = (
        tuple(sorted(layout.kinds, key=code)),
        builder.constant(list(map(code, layout.kinds)), TAG),
    )
    tags = codes.gather(next(arrays).cast(INDEX)) if len(layout.kinds) > 1 else None
    for kind in layout.kinds:
        own = (*at, kind)
        match kind:
            case NumberKind():
                column, other = next(arrays), fields.get((*at, kind.dtype))
                fields[(*at, kind.dtype)] = (
                    column if other is None or tags is None else tags.equal(code(kind)).select(column, other)
                )
            case RecordKind():
                for key, part in zip(kind.keys, layout.parts, strict=True):
                    fields |= _fields(rows, part, arrays, (*own, key))
            case ArrayKind():
                fields[(*own, ARRAY)] = (flat := next(arrays)).reshape((flat.shape[0], *kind.shape))  # type: ignore[misc]
            case NestedKind():
                lengths = next(arrays)
                header: dict[Any, Value] = {
                    pools.START: lengths.cumulative("add", 0) - lengths,
                    pools.LENGTH: lengths,
                }
                rows.pool(pools.headers_of(own)).fill(header, index(lengths.shape[0]))
                rows.pools[own] = rows_from(kind.cls, layout.parts, arrays)
                fields[pools.number_of(own)] = builder.iota(lengths.shape[0])
    length = next(iter(fields.values())).shape[0]
    return fields | {tag_of(at): codes.reshape(()).broadcast((length,)) if tags is None else tags}
