"""Joins the contents of a container, where paths disagree on its length or keys, or one has a marker."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, cast

from tenfold.dialects.affine.sizes import ENDLESS, same_shape
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.packing import pack
from tenfold.dialects.types import ArrayType, array_type
from tenfold.errors import CompileError
from tenfold.frontend.containers import hashing
from tenfold.frontend.containers.encoding import Encoder, encoded
from tenfold.frontend.containers.pools import Handle
from tenfold.frontend.containers.rows import Fact, Rows, constant_of, index, is_endless, successor
from tenfold.frontend.flow import heap
from tenfold.frontend.flow.merges import KeyPath, living
from tenfold.frontend.flow.paths import DEAD, Path
from tenfold.frontend.flow.regions import LENGTH
from tenfold.frontend.flow.trace import flow_trace
from tenfold.frontend.stand_ins import Marker
from tenfold.frontend.tracer import Tracer

if TYPE_CHECKING:
    from tenfold.frontend.flow.joins import HeapJoin


class Lost(Marker):
    """Of a container that is an inner one on some paths only. That matters only if it is used again."""

    def __init__(self, obstacle: CompileError) -> None:
        self.obstacle = obstacle

    @property
    def _members(self) -> tuple[Any, ...]:
        return ()

    def decompose(self, *_: Any) -> Any:
        raise self.obstacle

    view = rows = decompose


def join(heap_join: HeapJoin, place: KeyPath, made: Any, holders: Sequence[Any]) -> Marker:
    """The marker for `made`, which stands for one of the holders on each path."""
    paths = heap_join.paths
    markers = [
        x if x is DEAD else heap.marker_in(x, heap_join.state_on(path, x))
        for path, x in zip(paths, holders, strict=True)
    ]
    for marker in living(markers):
        if marker is not None and not isinstance(marker, Handle | Lost):
            marker.rows()  # What stands for a part of an outside container must now stand for all of it.
    if any(isinstance(x, Handle | Lost) for x in markers):
        return _handle(heap_join, place, markers)
    sides = [
        _encoded(heap_join, path, x, made) if marker is None else marker
        for path, x, marker in zip(paths, holders, markers, strict=True)
    ]
    if any(Fact.INDEXED in x.facts for x in living(sides)):
        sides = [
            x if x is DEAD else _indexed(path, cast(Rows, x)) for path, x in zip(paths, sides, strict=True)
        ]
    return _RowsJoin(heap_join).rows(place, sides)


def _handle(heap_join: HeapJoin, place: KeyPath, markers: Sequence[Any]) -> Marker:
    first, *others = present = living(markers)
    if all(type(x) is Handle for x in present) and all(x.fields == first.fields for x in others):
        roots = [x if x is DEAD else x.root for x in markers]
        numbers = [x if x is DEAD else x.number for x in markers]
        heap_join.merges.signature["handle", place] = first.fields
        root = heap_join.joined((*place, "root"), roots)
        return Handle(root, first.fields, _RowsJoin(heap_join).value((*place, "number"), numbers))
    heap_join.merges.signature["handle", place] = None
    return Lost(
        heap_join.obstacle(
            "Whether this container lies inside another depends on the way through this statement.",
            "Store a copy of it, or take it from the other container on every path.",
        )
    )


def _encoded(heap_join: HeapJoin, path: Path, holder: Any, made: Any) -> Rows:
    """Once for all the rounds of a loop, whose signatures could otherwise never agree."""
    if (key := ("rows", id(holder))) not in path.cache:
        flow_trace().containers.require_not_iterated(holder, is_new=not heap_join.is_old(holder))
        with path.entered():
            contents_of = partial(heap_join.contents_on, path)
            path.cache[key] = encoded(holder, made, heap_join.suspect, contents_of=contents_of)
    encoder: Encoder = path.cache[key]
    for inner, handle in encoder.moved:
        assert isinstance(handle, Handle)
        heap_join.note_move(path, inner, Handle(made, handle.fields, handle.number))
    return encoder.rows


def _indexed(path: Path, rows: Rows) -> Rows:
    if Fact.INDEXED not in rows.facts and (key := ("indexed", id(rows))) not in path.cache:
        with path.entered():
            hashing.build_index(draft := rows.draft())
        path.cache[key] = draft, rows
    return rows if Fact.INDEXED in rows.facts else path.cache["indexed", id(rows)][0]


class _RowsJoin:
    """None stands for what a path lacks, which is all zeros."""

    def __init__(self, heap_join: HeapJoin) -> None:
        self._join, self._merges, self._trace = heap_join, heap_join.merges, flow_trace()

    def rows(self, place: KeyPath, sides: Sequence[Any]) -> Rows:
        present = [x for x in living(sides) if x is not None]
        suspects = dict.fromkeys([*(x for rows in present for x in rows.suspects), self._join.suspect])
        made = Rows(present[0].cls, *suspects)
        made.facts, made.recipe = reduce(operator.and_, (x.facts for x in present)), present[0].recipe
        for rows in present:
            made.include_kinds(rows)
        self._merges.signature["rows", place] = made.facts, made.kinds

        joins = {"counters": self._counter, "columns": self.value, "arrays": self._array, "pools": self.rows}
        for part, join in joins.items():
            for name in dict.fromkeys(x for rows in present for x in getattr(rows, part)):
                values = [x if x is DEAD or x is None else getattr(x, part).get(name) for x in sides]
                getattr(made, part)[name] = join((*place, part, LENGTH if name == "length" else name), values)
        return made

    def _counter(self, place: KeyPath, values: Sequence[Any]) -> Value:
        numbers = {0 if x is None else constant_of(x) for x in living(values)}
        if len(numbers) == 1 and None not in numbers and not self._join.is_carried(place):
            return index(numbers.pop())  # type: ignore[arg-type]
        return self.value(place, values)

    def _common_type(self, values: Sequence[Any]) -> Any:
        first = next(x for x in living(values) if x is not None)
        is_alike = all(x is not None and _has_type(x, first.type) for x in living(values))
        if not first.ndim or (is_alike and self._trace.data_sizes.is_visible(first.shape)):
            return first.type
        return array_type((ENDLESS, *first.shape[1:]), first.dtype)

    def value(self, place: KeyPath, values: Sequence[Any]) -> Value:
        first, *others = living(values)
        if all(x is first for x in others) and not (
            self._join.is_local(first) or self._join.is_carried(place)
        ):
            return first
        type, sources = self._common_type(values), [DEAD if x is None else x for x in values]
        return self._merges.add(place, type, sources, lambda x: x if _has_type(x, type) else pack(x, 1))

    def _array(self, place: KeyPath, storages: Sequence[Any]) -> Any:
        type = self._common_type([x if x is DEAD or x is None else x.value for x in storages])
        wholes = []
        for path, storage in zip(self._merges.paths, storages, strict=True):
            if storage is not DEAD and storage is not None and not _has_type(storage.value, type):
                if (key := ("packed", storage)) not in path.cache:
                    with path.entered():
                        assert not is_endless(storage.value)
                        path.cache[key] = successor(
                            storage, pack(storage.current(), 1), self._join.loose_link()
                        )
                storage = path.cache[key]
            wholes.append(DEAD if storage is None or storage is DEAD else Tracer.of(storage))
        self._join.keep_alive += wholes
        return self._join.aliases.join(place, wholes).storage


def _has_type(x: Value, type: ArrayType) -> bool:
    return x.dtype == type.dtype and same_shape(x.shape, type.shape)
