"""Puts the fields of rows together: into stand-ins while tracing, and real objects after a call."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenfold.dialects.ten import Value
from tenfold.frontend.choices.alternatives import PYTHON_NUMBERS, any_of, holding
from tenfold.frontend.choices.choice import alternatives_of
from tenfold.frontend.choices.speculation import merge_numbers
from tenfold.frontend.containers import pools
from tenfold.frontend.containers.encoding import (
    TAG,
    ArrayKind,
    ConstantKind,
    ItemKind,
    NestedKind,
    NumberKind,
    RecordKind,
    TextKind,
    tag_of,
)
from tenfold.frontend.containers.rows import ARRAY, HOLE, ITEM, SLOTS, VALUE, Field, Rows, row_view
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.flow.variants import Option, Variant, switch
from tenfold.frontend.registry import Function
from tenfold.frontend.tracer import Tracer


class Decoder:
    """Reads one row."""

    def __init__(self, rows: Rows, position: Value, root: Any = None, way: tuple[Field, ...] = ()) -> None:
        """The rows are those of the container `root`, or of the pool to which the `way` leads from there."""
        self._rows, self._position, self._root, self._way = rows, position, root, way
        self._trace = flow_trace()

    def item(self, at: Field = ITEM) -> Any:
        if len(kinds := self._rows.kinds[at]) == 1:
            return self._of_kind(kinds[0], at)
        tag = self._rows.scalar(tag_of(at), self._position, TAG)
        options = [Option(tag.equal(self._trace.containers.code(kind)), kind) for kind in kinds]
        if all(type(kind) is ConstantKind for kind in kinds):
            return Variant([Option(when, kind.value) for when, kind in options])
        if numbers := [x for x in options if type(x.item) is NumberKind]:
            number = merge_numbers(
                [(when, alternatives_of(self._number(kind, at))) for when, kind in numbers]
            )
            options = [x for x in options if type(x.item) is not NumberKind]
            options.append(Option(any_of([x.when for x in numbers]), number))
        return switch(options, lambda x: self._of_kind(x, at) if isinstance(x, ItemKind) else x, [self._root])

    def _number(self, kind: NumberKind, at: Field) -> Any:
        return holding(kind.cls, self._rows.scalar((*at, kind.dtype), self._position, kind.dtype))

    def _of_kind(self, kind: ItemKind, at: Field) -> Any:
        rows, containers, own = self._rows, self._trace.containers, (*at, kind)
        match kind:
            case NumberKind():
                return self._number(kind, at)
            case ConstantKind():
                return kind.value
            case ArrayKind(shape=None):
                return containers.copied(pools.load_array(rows, kind, self._position, own), rows)
            case ArrayKind():
                view = row_view(rows, (*own, ARRAY), self._position)
                return containers.copied(view, rows, rows.scalar((*own, "origin"), self._position))
            case RecordKind():
                made = kind.build([self.item((*own, key)) for key in kind.keys])
            case NestedKind():
                made, number = (
                    empty_like(kind.cls, kind.recipe),
                    rows.scalar(pools.number_of(own), self._position),
                )
                if containers.shares_inner and self._root is not None:
                    heap.mark(made, pools.Handle(self._root, (*self._way, own), number))
                    return containers.copied(made, rows)
                heap.mark(made, pools.inner_rows(rows, own, number))
        if (contents := heap.contents_of(made)) is None:
            return made
        containers.freeze(made, contents, rows)
        return containers.copied(made, rows)


def empty_like(cls: Any, recipe: Any) -> Any:
    return deque(maxlen=recipe) if cls is deque else cls() if recipe is None else cls(recipe)


# After the call


class _Schema(NamedTuple):
    """All about some rows that is the same on every call."""

    cls: type
    kinds: dict[Field, tuple[tuple[int, ItemKind], ...]]
    """Each with its tag."""
    fields: tuple[Field, ...]
    pools: dict[Field, _Schema]


def exported(rows: Rows) -> tuple[Function, tuple[Any, ...]]:
    """A function that makes the real container, and its traced arguments."""
    containers, constants = flow_trace().containers, dict[int, Any]()

    def export(rows: Rows) -> tuple[_Schema, tuple[Any, ...]]:
        kinds = {at: tuple((containers.code(x), x) for x in each) for at, each in rows.kinds.items()}
        constants.update((n, x.value) for each in kinds.values() for n, x in each if type(x) is ConstantKind)
        fields = [x for x in rows.all_columns() if x[-1] != "tag" or len(rows.kinds[x[:-1]]) > 1]
        inner = {at: export(pool) for at, pool in rows.pools.items() if at != SLOTS}
        # A constant's own object stays out of the plan, which gets it as an argument.
        kinds = {
            at: tuple((n, ItemKind() if n in constants else x) for n, x in each) for at, each in kinds.items()
        }
        schema = _Schema(rows.cls, kinds, tuple(fields), {at: x for at, (x, _) in inner.items()})
        columns = tuple(Tracer.fresh(rows.whole(field)) for field in fields)
        return schema, (columns, tuple(x for _, x in inner.values()))

    schema, data = export(rows)
    length, outer = holding(int, rows.length), tuple(flow_trace().outer_arrays() if has_arrays(rows) else ())
    return partial(_rebuilt, schema), (data, length, rows.recipe, constants, outer)


def has_arrays(rows: Rows) -> bool:
    return bool(rows.arrays) or any(map(has_arrays, rows.pools.values()))


def _rebuilt(schema: _Schema, data: Any, length: int, recipe: Any, constants: Any, outer: Any) -> Any:
    return _Builder(schema, data, constants, outer).container(schema.cls, recipe, np.arange(length))


class _Builder:
    def __init__(self, schema: _Schema, data: Any, constants: dict[int, Any], outer: Sequence[Any]) -> None:
        self._schema, self._constants, self._outer = schema, constants, outer
        self._columns = dict(zip(schema.fields, data[0], strict=True))
        pairs = zip(schema.pools.items(), data[1], strict=True)
        self._pools = {at: _Builder(inner, each, constants, outer) for (at, inner), each in pairs}
        self._made: dict[tuple[Field, int], Any] = {}

    def _column(self, field: Field, rows: NDArray[Any]) -> NDArray[Any]:
        return self._columns[field][rows] if field in self._columns else np.zeros(len(rows), int)

    def container(self, cls: Any, recipe: Any, rows: NDArray[Any]) -> Any:
        rows = rows[self._column(HOLE, rows) == 0]
        made, items = empty_like(cls, recipe), self._items(ITEM, rows)
        if issubclass(cls, dict):
            pairs = zip(items, self._items(VALUE, rows), strict=True)
            (dict.update if cls is Counter else cls.update)(made, pairs)
        else:
            (made.update if cls is set else made.extend)(items)
        return made

    def _items(self, at: Field, rows: NDArray[Any]) -> list[Any]:
        if not len(rows):
            return []
        if len(kinds := self._schema.kinds[at]) == 1:
            return self._of_kind(*kinds[0], at, rows)
        tags = self._column(tag_of(at), rows)
        streams = {n: iter(self._of_kind(n, kind, at, rows[tags == n])) for n, kind in kinds}
        return [next(streams[tag]) for tag in tags.tolist()]

    def _of_kind(self, tag: int, kind: ItemKind, at: Field, rows: NDArray[Any]) -> list[Any]:
        own = (*at, kind)
        match kind:
            case NumberKind():
                numbers = self._column((*at, kind.dtype), rows)
                return numbers.tolist() if kind.cls in PYTHON_NUMBERS else list(numbers)
            case ArrayKind(shape=None):
                flat = self._pools[own]._columns.get(pools.ELEMENTS, np.empty(0, kind.dtype))
                places = zip(*(self._column((*own, n), rows) for n in range(1 + kind.ndim)), strict=True)
                return [flat[n : n + int(np.prod(shape))].reshape(shape).copy() for n, *shape in places]
            case ArrayKind():
                arrays, origins = self._columns[(*own, ARRAY)], self._column((*own, "origin"), rows).tolist()
                pairs = zip(rows.tolist(), origins, strict=True)
                return [self._outer[n - 1] if n else arrays[row, ...].copy() for row, n in pairs]
            case RecordKind():
                parts = zip(*(self._items((*own, key), rows) for key in kind.keys), strict=True)
                build = (lambda x: kind.cls(*x)) if type(kind) is TextKind else kind.build
                return [build(x) for x in (parts if kind.keys else [()] * len(rows))]
            case NestedKind():
                return [self._inner(kind, own, n) for n in self._column(pools.number_of(own), rows).tolist()]
        return [self._constants[tag]] * len(rows)

    def _inner(self, kind: NestedKind, at: Field, number: int) -> Any:
        if (at, number) not in self._made:
            header = self._pools[pools.headers_of(at)]._columns
            rows = np.arange(header[pools.LENGTH][number]) + header[pools.START][number]
            self._made[at, number] = self._pools[at].container(kind.cls, kind.recipe, rows)
        return self._made[at, number]
