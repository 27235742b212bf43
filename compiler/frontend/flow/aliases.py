"""Joins arrays, and keeps track of which memory each may be.

A variable that holds different arrays on different paths gets a new storage. It is linked to each storage
that it may really be, by a run-time condition, and a write to either goes to both where that holds. Mostly
nothing reads the other one again, and that work is dropped as dead. Where the arrays lie differently in their
memory, the link is loose: it is the error to raise if one side is read after the other was written.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from tenfold.dialects.affine.sizes import ENDLESS, answered_by, generically, is_exactly
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.packing import pack
from tenfold.dialects.types import Shape, array_type
from tenfold.errors import CompileError
from tenfold.frontend import layout
from tenfold.frontend.flow.merges import KeyPath, Merges, Mismatch, living
from tenfold.frontend.flow.paths import DEAD, BlockPath
from tenfold.frontend.flow.resizing import SizeJoin
from tenfold.frontend.scope import home_of
from tenfold.frontend.steps import Range, Reshape, Selection, ViewStep
from tenfold.frontend.storage import Original, Storage
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer

_INTEGER = array_type((), INDEX)


class _Joined(NamedTuple):
    place: KeyPath
    storage: Storage
    sources: Sequence[Any]
    """Its storage on each path."""
    copy: Tracer | None = None
    """If it holds the contents of the `arrays`, and not the whole of its sources."""
    arrays: Sequence[Any] = ()

    @property
    def is_copy(self) -> bool:
        return self.copy is not None


class Aliases:
    def __init__(self, merges: Merges, loose: Callable[[], CompileError]) -> None:
        self._merges, self._loose = merges, loose
        self._blocks = [path.block for path in merges.paths if isinstance(path, BlockPath)]
        self._joined: list[_Joined] = []
        self._tracers: dict[tuple[int, ...], tuple[KeyPath, Tracer]] = {}
        self.sizes = SizeJoin(merges)
        self._links: list[tuple[Storage, Storage, list[Any]]] = []

    def join(self, place: KeyPath, arrays: Sequence[Any]) -> Tracer:
        if len({(x.ndim, x.dtype) for x in living(arrays)}) > 1:
            raise Mismatch("", may_settle=True)
        if (key := tuple(map(id, arrays))) not in self._tracers:
            axes = ([x if x is DEAD else x.shape[n] for x in arrays] for n in range(living(arrays)[0].ndim))
            shape = tuple(self.sizes.join((*place, "length", n), sizes) for n, sizes in enumerate(axes))
            with generically():
                made = self._view(place, arrays, shape)
                self._tracers[key] = place, self._copy(place, arrays, shape) if made is None else made
        self._merges.signature["array", place], tracer = self._tracers[key]
        return tracer

    def is_local(self, value: Value | None) -> bool:
        return value is not None and home_of(value.handle) in self._blocks

    def _view(self, place: KeyPath, arrays: Sequence[Any], shape: Shape) -> Any:
        """The same kind of window on each path, on one storage that stands for theirs."""
        first, *others = present = living(arrays)
        is_visible = self._merges.paths[0].trace.data_sizes.is_visible
        if not all(is_visible(x.storage.value.shape, x.storage.rows, x.strides) for x in present):
            return None
        if any(_layout(x) != _layout(first) for x in others):
            return None
        if first.storage.rows is not None and any(x.storage is not first.storage for x in others):
            return None
        storages = [x if x is DEAD else x.storage for x in arrays]
        if all(map(self._is_fixed, present)) and all(x.window.same_elements(first.window) for x in others):
            storage = self._storage(place, storages)
            return first if storage is first.storage else Tracer(storage, first.window)
        cuts: list[Any] = [x if x is DEAD else _selection(x) for x in arrays]
        if None in cuts or not math.prod(shape) or len({_pattern(x) for x in living(cuts)}) > 1:
            return None
        axes, sizes = living(cuts)[0].axes, [1] * first.storage.value.ndim
        for axis, size in zip(axes, shape, strict=True):
            if axis is not None:
                sizes[axis] = size
            elif not is_exactly(size, 1):
                return None
        ranges = tuple(
            self._range((*place, "axis", axis), [x if x is DEAD else x.ranges[axis] for x in cuts], size)
            for axis, size in enumerate(sizes)
        )
        entire = Tracer.of(self._storage(place, storages))
        window = entire.window.select(Selection(ranges, axes))
        return entire.through(window._replace(writeable=first.writeable))

    def _range(self, place: KeyPath, ranges: Sequence[Any], size: int) -> Range:
        first, *others = (x._replace(size=size) for x in living(ranges))
        is_visible = self._merges.paths[0].trace.data_sizes.is_visible(first.start)
        if all(x == first for x in others) and is_visible and not self.is_local(first.shift):
            return first

        def lowest(cut: Range) -> int:
            return 0 if cut.step > 0 else -cut.step * (cut.size - 1)

        def shift(cut: Range) -> Value:
            fixed = current_trace().builder.constant(cut.start - lowest(cut), INDEX)
            return fixed if cut.shift is None else cut.shift + fixed

        return first._replace(start=lowest(first), shift=self._merges.add(place, _INTEGER, ranges, shift))

    def _storage(self, place: KeyPath, storages: Sequence[Any]) -> Storage:
        first, *others = living(storages)
        if all(x is first for x in others) and not first.stale:
            return first
        for joined in self._joined:
            pairs = zip(storages, joined.sources, strict=True)
            if not joined.is_copy and all(own is DEAD or own is other for own, other in pairs):
                self._merges.signature["storage", place] = joined.place
                return joined.storage
        value = self._merges.add(place, first.value.type, storages, Storage.current)
        storage = Storage(value, first.strides, first.writeable)
        storage.rows = first.rows
        return self._add(_Joined(place, storage, storages))

    def _copy(self, place: KeyPath, arrays: Sequence[Any], shape: Shape) -> Tracer:
        present = living(arrays)
        if open_axes := max((n + 1 for n, size in enumerate(shape) if self.sizes.is_new(size)), default=0):
            tracer = self._endless(place, arrays, shape, open_axes)
            is_uniform = all(x.writeable and layout.is_c_contiguous(x) for x in present)
        else:
            type = array_type(shape, present[0].dtype)
            value = self._merges.add(place, type, arrays, lambda x: x.read().refine(shape))
            tracer = Tracer.fresh(value, present[:1], "K")
            is_uniform = all(x.writeable and _steps(x) == _steps(tracer) for x in present)
        self._add(
            _Joined(place, tracer.storage, [x if x is DEAD else x.storage for x in arrays], tracer, arrays)
        )
        # The strides decide whether a reshape is a view, so where they differ no write can be followed.
        self._merges.signature["copy", place] = is_uniform
        if not is_uniform:
            tracer.storage.links[tracer.storage] = self._loose()
        return tracer

    def _endless(self, place: KeyPath, arrays: Sequence[Any], shape: Shape, axes: int) -> Tracer:
        """The start of an array whose endless first axis stands for the first `axes` of the shape."""
        rows, row, dtype = math.prod(shape[:axes]), shape[axes:], living(arrays)[0].dtype
        type = array_type((ENDLESS, *row), dtype)

        def contents(x: Tracer) -> Value:
            with answered_by(None):
                is_start = x.storage.value.type == type and _is_start(x)
            if is_start:
                return x.storage.current()
            value = x.read().refine((*x.shape[:axes], *row))
            with answered_by(None):
                return pack(value, axes)

        strides = layout.dense((1, *row), dtype.itemsize, range(type.ndim))
        whole = Tracer.of(Storage(self._merges.add(place, type, arrays, contents), strides))
        whole.storage.rows = rows
        window = whole.window.select(Selection.arranging((rows, *row), range(type.ndim)))
        if axes > 1:
            strides = layout.dense(shape, dtype.itemsize, range(len(shape)))
            window = window.then(Reshape(shape), shape=shape, strides=strides)
        return whole.through(window)

    def _add(self, joined: _Joined) -> Storage:
        joined.storage.exported = any(x.exported for x in living(joined.sources))
        self._merges.signature["exported", joined.place] = joined.storage.exported
        self._joined.append(joined)
        return joined.storage

    @property
    def storages(self) -> list[Storage]:
        return [joined.storage for joined in self._joined]

    def sources(self, side: int) -> set[Storage]:
        """The storages of one path that live on, whole, in those that it has made."""
        return {joined.sources[side] for joined in self._joined if not joined.is_copy}

    def link(self) -> None:
        """Comes when all arrays are joined."""
        found = []
        for joined in self._joined:
            related = dict.fromkeys(x for source in living(joined.sources) for x in (source, *source.links))
            outer = (_Joined((x,), x, [x] * len(joined.sources)) for x in related if not x.stale)
            found += [(joined, other) for other in outer]
            for storage in (x for x in related if joined.is_copy and not x.stale):
                self._note_original(joined, storage)
            if doubts := [x.links[x] for x in living(joined.sources) if x in x.links]:
                self._merges.signature["doubt", joined.place] = True
                joined.storage.links[joined.storage] = doubts[0]
        for one, other in (*found, *combinations(self._joined, 2)):
            relations = list(map(_relation, one.sources, other.sources))
            if one.is_copy or other.is_copy:
                relations = [x if x is False else self._loose() for x in relations]
            self._link(("link", frozenset([one.place, other.place])), one.storage, other.storage, relations)

    def _note_original(self, joined: _Joined, storage: Storage) -> None:
        """If on each path the copy is either of one array in `storage`, or has nothing to do with that."""
        arrays, conditions = [], list[Any]()
        for x in joined.arrays:
            if x is DEAD or _relation(x.storage, storage) is False:
                conditions.append(False)
            elif x.storage is storage and self._is_fixed(x):
                arrays.append(x)
                conditions.append(True)
            elif (earlier := x.storage.originals.get(storage)) and earlier.copy is x:
                arrays.append(earlier.array)
                conditions.append(earlier.holds)
            else:
                return
        if arrays and all(x is arrays[0] for x in arrays):
            assert joined.copy is not None
            holds = self._merges.add(
                ("original", joined.place, storage), array_type((), BOOL), conditions, _condition
            )
            joined.storage.originals[storage] = Original(joined.copy, arrays[0], holds)

    def _is_fixed(self, x: Tracer) -> bool:
        """Whether its window means the same after the join."""
        is_visible = self._merges.paths[0].trace.data_sizes.is_visible
        moves = any(self.is_local(shift) for shift, _ in x.window.moves)
        return not moves and is_visible(x.shape, x.window.start, *map(_sizes_of, x.window.steps))

    def _link(self, place: KeyPath, one: Storage, other: Storage, relations: list[Any]) -> None:
        if all(x is False for x in relations):
            return
        link: Any = next((x for x in relations if isinstance(x, CompileError)), None)
        if link is None:
            link = self._merges.add(place, array_type((), BOOL), relations, _condition)
        self._merges.signature[place] = isinstance(link, Value)
        one.links[other] = other.links[one] = link
        self._links.append((one, other, relations))

    def keep_only(self, side: int) -> None:
        """Drop the links that only the other paths need."""
        for one, other, relations in self._links:
            if relations[side] is False:
                del one.links[other], other.links[one]


def _relation(one: Any, other: Any) -> Any:
    """Whether two storages are the same memory: a bool, a condition, or a loose link."""
    return False if DEAD in (one, other) else one is other or one.links.get(other, False)


def _condition(relation: Any) -> Value:
    return relation if isinstance(relation, Value) else current_trace().builder.constant(relation)


def _layout(x: Tracer) -> Any:
    storage = x.storage
    strides = [stride for stride, size in zip(storage.strides, storage.value.shape, strict=True) if size > 1]
    return storage.value.type, strides, storage.writeable, x.writeable


def _steps(x: Tracer) -> list[int]:
    return [stride for stride, size in zip(x.strides, x.shape, strict=True) if size > 1]


def _selection(x: Tracer) -> Selection | None:
    step, *others = x.window.steps or [Selection.arranging(x.shape, range(x.ndim))]
    return step if type(step) is Selection and not others else None


def _pattern(cut: Selection) -> Any:
    return cut.axes, tuple(x.step for x in cut.ranges)


def _sizes_of(step: ViewStep) -> tuple[Any, ...]:
    return tuple(vars(step).values())


def _is_start(x: Tracer) -> bool:
    """Whether its elements are the first ones of its storage, in their order."""
    is_plain = all(type(step) in (Selection, Reshape) for step in x.window.steps)
    dense = layout.dense(x.shape, x.itemsize, range(x.ndim))
    return is_plain and is_exactly(x.window.start, 0) and not x.window.moves and x.strides == dense
