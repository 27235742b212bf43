"""Takes Python's values apart into the fields of rows.

Each part of an item has one of several *kinds*, and a tag says which. All tags are written. Mostly a part has
just one kind, and then nothing reads its tags, and they are dead code.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from tenfold.dialects.affine.sizes import is_from_data
from tenfold.dialects.dtypes import BOOL, INDEX, DType
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend import kinds
from tenfold.frontend.choices.alternatives import any_of, dtype_of, is_number
from tenfold.frontend.choices.choice import Choice
from tenfold.frontend.containers.rows import (
    ARRAY,
    ITEM,
    VALUE,
    Fact,
    Field,
    Fields,
    Rows,
    constant_of,
    index,
    share,
)
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.paths import DEAD
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.flow.variants import Option, Variant
from tenfold.frontend.promotion import assemble, python_type_of
from tenfold.frontend.stand_ins import HOLDERS, Marker, stand_in_of
from tenfold.frontend.texts import DeferredText
from tenfold.frontend.tracer import PythonScalar, Tracer
from tenfold.frontend.wrappers import is_proxy, unwrapped

TAG = np.dtype(np.int16)
_LONGEST_RECORD = 8
_DEEPEST = 24
_MOST_KINDS = 1000


@dataclass(frozen=True)
class ItemKind:
    def members(self) -> tuple[Any, ...]:
        """The Python objects that it keeps as they are."""
        return ()


@dataclass(frozen=True)
class NumberKind(ItemKind):
    cls: type

    @property
    def dtype(self) -> DType:
        return dtype_of(self.cls)


@dataclass(frozen=True)
class ConstantKind(ItemKind):
    """One object, such as None, a string or a function. The tag is all that a row needs."""

    identity: Hashable
    value: Any = field(compare=False)

    def members(self) -> tuple[Any, ...]:
        return (self.value,)


@dataclass(frozen=True)
class ArrayKind(ItemKind):
    dtype: DType
    shape: Shape | None
    """None if it depends on data. The elements are then in a pool."""
    ndim: int


@dataclass(frozen=True)
class RecordKind(ItemKind):
    """A tuple, a deferred text, an object, or a short list or dictionary that no longer changes."""

    cls: Any
    keys: tuple[Hashable, ...]

    def build(self, parts: Sequence[Any]) -> Any:
        if issubclass(self.cls, tuple):
            return tuple.__new__(self.cls, parts)
        if self.cls in (list, dict):
            return list(parts) if self.cls is list else dict(zip(self.keys, parts, strict=True))
        return kinds.rebuild(self.cls, self.keys, tuple(parts))  # type: ignore[arg-type]


@dataclass(frozen=True)
class TextKind(RecordKind):
    """Its `cls` is the function that makes the text."""

    def build(self, parts: Sequence[Any]) -> Any:
        return DeferredText(self.cls, *parts)


@dataclass(frozen=True)
class NestedKind(ItemKind):
    """A container whose own rows are in a pool."""

    cls: type
    length: int | None
    recipe: Any = None


class Kept:
    """Is stored in the place of an object that rows are to hold by its identity. It comes back as that."""

    def __init__(self, identity: Hashable, value: Any) -> None:
        self.kind = ConstantKind(identity, value)


def tag_of(at: Field) -> Field:
    return *at, "tag"


class Encoder:
    """Notes in a draft what kinds its items have, and fills its pools."""

    def __init__(
        self,
        rows: Rows,
        root: Any = None,
        way: tuple[Field, ...] = (),
        contents_of: Callable[[Any], Any] = heap.contents_of,
    ) -> None:
        """The rows are those of the container `root`, or of the pool to which the `way` leads from there.

        Without a root, the items are only looked at, as the key of a search is.
        """
        self.rows, self.root, self.way, self.contents_of = rows, root, way, contents_of
        self.keeps, self._trace = root is not None, flow_trace()
        self._arrays: list[tuple[Field, Tracer]] = []
        self.moved: list[tuple[Any, Marker]] = []
        """The containers that live in a pool from now on, each with its new marker."""

    def inside(self, at: Field) -> Encoder:
        """For one of its pools."""
        inner = Encoder(self.rows.pools[at], self.root, (*self.way, at), self.contents_of)
        inner.moved = self.moved
        return inner

    def fields(self, items: Sequence[Any], at: Field = ITEM) -> Fields:
        """With a row for each item. `DEAD` is for a row that has no such part."""
        if len(at) > _DEEPEST or len(self.rows.kinds) > _MOST_KINDS:
            raise self.rows.obstacle("The items of this container lead to each other, or nest too deeply.")
        items = [self._trace.operand(x) if type(x) is np.ndarray else unwrapped(x) for x in items]
        if any(isinstance(x, Variant | Choice) for x in items):
            return self._either(items, at)
        lengths = {self._length(x) for x in items if type(x) is list}
        found = [x if x is DEAD else self._kind_of(x, is_ragged=len(lengths) > 1) for x in items]
        code = self._trace.containers.code
        fields = {tag_of(at): self._constants([0 if x is DEAD else code(x) for x in found], TAG)}
        for kind in dict.fromkeys(x for x in found if x is not DEAD):
            self.rows.kinds[at] = tuple(sorted({kind, *self.rows.kinds.get(at, ())}, key=code))
            is_own = [x == kind for x in found]
            own = self._of_kind(
                kind, [x if mine else DEAD for x, mine in zip(items, is_own, strict=True)], at
            )
            fields = self._selected(lambda mask=is_own: self._constants(mask, BOOL), own, fields)  # type: ignore[misc]
        return fields

    def entries(self, *contents: heap.Contents) -> Fields:
        """Those of some ordinary containers, one after another."""
        if not (values := [x for each in contents for x in each.values()]):
            return {}
        if not issubclass(self.rows.cls, dict):
            return self.fields(values)
        return self.fields([key for each in contents for key in each]) | self.fields(values, VALUE)

    def link(self) -> None:
        """Comes when the fields have been written."""
        for at, array in self._arrays if self.keeps else ():
            share(self.rows.arrays[at], [array.storage], self.rows.aliasing_obstacle())
        self._arrays.clear()

    def _constants(self, numbers: Sequence[Any], dtype: DType) -> Value:
        builder = self._trace.builder
        is_uniform = len(set(numbers)) == 1
        return (
            builder.full((len(numbers),), numbers[0], dtype)
            if is_uniform
            else builder.constant(numbers, dtype)
        )

    def _selected(self, mask: Callable[[], Value], chosen: Fields, otherwise: Fields) -> Fields:
        fields = otherwise | chosen
        for at, new in chosen.items():
            if at in otherwise:
                fields[at] = (
                    mask().reshape((*new.shape[:1], *[1] * (new.ndim - 1))).select(new, otherwise[at])
                )
        return fields

    def _either(self, items: Sequence[Any], at: Field) -> Fields:
        """Each item's first option where that holds, and otherwise its others."""
        firsts, others, whens = zip(*map(_split, items), strict=True)
        mask = assemble([x if x is True else PythonScalar.holding(x) for x in whens], BOOL)
        return self._selected(lambda: mask, self.fields(firsts, at), self.fields(others, at))

    # Kinds

    def _length(self, holder: Any) -> int | None:
        contents = self.contents_of(holder)
        marker = heap.marker_in(holder, contents)
        return len(contents) if marker is None else constant_of(self._trace.containers.rows_of(marker).length)

    def _kind_of(self, x: Any, *, is_ragged: bool) -> ItemKind:
        if type(x) is Kept:
            return x.kind
        if is_number(x):
            if type(x) is int and not -(2**63) <= x < 2**63:
                raise self.rows.obstacle("This container would hold an int beyond 64 bits.")
            return NumberKind(python_type_of(x))
        if isinstance(x, Tracer):
            return ArrayKind(x.dtype, None if is_from_data(*x.shape) or not x.size else x.shape, x.ndim)
        if type(x) is DeferredText:
            return TextKind(x._make, tuple(range(len(x._parts))))
        if isinstance(x, tuple) and not is_proxy(x):
            return RecordKind(type(x), tuple(range(len(x))))
        if type(x) in HOLDERS:
            return self._kind_of_container(x, is_ragged=is_ragged)
        if heap.is_instance(x):
            return RecordKind(type(x), tuple(self.contents_of(x)))
        if isinstance(x, kinds.VALUE_TYPES) and not isinstance(x, slice):
            return ConstantKind(cast(Hashable, (type(x), repr(x))), x)
        if not isinstance(x, Marker) and (kinds.is_constant(x) or self._trace.is_outside(x)):
            return ConstantKind(id(x), x)
        name = (found._type if (found := stand_in_of(x)) is not None else type(x)).__name__
        raise self.rows.obstacle(f"Array data decides what this container holds, so it cannot hold a {name}.")

    def _kind_of_container(self, x: Any, *, is_ragged: bool) -> ItemKind:
        contents, containers = self.contents_of(x), self._trace.containers
        recipe = recipe_of(x)
        if containers.shares_inner and self.keeps:
            return NestedKind(type(x), None, recipe)
        if heap.marker_in(x, contents) is None and contents:
            if type(x) is dict and all(type(key) is str for key in contents):
                return RecordKind(dict, tuple(contents))
            if type(x) is list and len(contents) <= _LONGEST_RECORD and not is_ragged:
                return RecordKind(list, tuple(contents))
        return NestedKind(
            type(x), (self._length(x) or None) if type(x) is list and not is_ragged else None, recipe
        )

    # The fields of each

    def _of_kind(self, kind: ItemKind, items: Sequence[Any], at: Field) -> Fields:
        from tenfold.frontend.containers import pools

        match kind:
            case NumberKind():
                return {(*at, kind.dtype): _stacked([0 if x is DEAD else x for x in items], kind.dtype)}
            case ArrayKind(shape=None):
                return pools.store_arrays(self, kind, items, (*at, kind))
            case ArrayKind():
                return self._arrays_of(kind, items, (*at, kind))
            case RecordKind():
                return self._records(kind, items, (*at, kind))
            case NestedKind():
                return pools.store_containers(self, kind, items, (*at, kind))
        return {}

    def _arrays_of(self, kind: ArrayKind, items: Sequence[Any], at: Field) -> Fields:
        present = [x for x in items if x is not DEAD]
        distinct = list({id(x): x for x in present}.values())
        # Twice is enough to tell that the column repeats an array.
        self._arrays += [((*at, ARRAY), x) for x in (*distinct, *present[: len(distinct) < len(present)])]
        filled = [present[0] if x is DEAD else x for x in items]
        origins = {id(x): self._trace.containers.origin_number(x) for x in distinct}
        return {
            (*at, ARRAY): _stacked(filled, kind.dtype),
            (*at, "origin"): _stacked([origins[id(x)] for x in filled], INDEX),
        }

    def _records(self, kind: RecordKind, items: Sequence[Any], at: Field) -> Fields:
        def parts(x: Any) -> Sequence[Any]:
            if x is DEAD or isinstance(x, tuple | DeferredText):
                return [DEAD] * len(kind.keys) if x is DEAD else x if isinstance(x, tuple) else x._parts
            if self.keeps:
                self._trace.containers.freeze(x, self.contents_of(x), self.rows)
            return list(self.contents_of(x).values())

        fields: Fields = {}
        for key, column in zip(kind.keys, zip(*map(parts, items), strict=True), strict=True):
            fields |= self.fields(column, (*at, key))
        return fields


def _split(x: Any) -> tuple[Any, Any, Any]:
    """Its first option, what is left, and when it is the first."""
    if not isinstance(x, Variant | Choice):
        return x, DEAD, True
    options = (
        x._options
        if isinstance(x, Variant)
        else [Option(cast(Value, y.when), y.traced()) for y in x.alternatives]
    )
    first, *rest = options
    return (
        first.item,
        Variant(rest) if len(rest) > 1 else rest[0].item if rest else DEAD,
        any_of([first.when]),
    )


def _stacked(items: Sequence[Any], dtype: DType) -> Value:
    if all(x is items[0] for x in items):
        row = assemble(items[0], dtype)
        return row.broadcast((len(items), *row.shape))
    return assemble(list(items), dtype)


def recipe_of(holder: Any) -> Any:
    return holder.maxlen if type(holder) is deque else getattr(holder, "default_factory", None)


def encoded(holder: Any, root: Any, *suspects: Any, contents_of: Any = heap.contents_of) -> Encoder:
    """Its rows have what an ordinary container holds, and are meant for the container `root`."""
    rows, contents = Rows(type(holder), *suspects), contents_of(holder)
    encoder = Encoder(rows, root, (), contents_of)
    rows.fill(encoder.entries(contents), index(len(contents)))
    rows.facts |= Fact.UNCHANGED
    rows.recipe = recipe_of(holder)
    encoder.link()
    return encoder
