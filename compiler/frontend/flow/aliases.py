"""Joins arrays, and keeps track of which memory each may be.

A variable that holds different arrays on different paths gets a new storage. It is linked to each storage
that it may really be, by a run-time condition, and a write to either goes to both where that holds. Mostly
nothing reads the other one again, and that work is dropped as dead. Where the arrays lie differently in their
memory, the link is loose: it is the error to raise if one side is read after the other was written.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.types import array_type
from tenfold.errors import CompileError
from tenfold.frontend.affine import assume_between
from tenfold.frontend.bounded.array import Bounded, flatten, parts
from tenfold.frontend.bounded.extents import prefix, whole
from tenfold.frontend.flow.merges import KeyPath, Merges, Mismatch, living
from tenfold.frontend.flow.paths import DEAD, BlockPath
from tenfold.frontend.scope import home_of
from tenfold.frontend.steps import Range, Selection
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer

_INTEGER = array_type((), INDEX)


class _Joined(NamedTuple):
    place: KeyPath
    storage: Storage
    sources: Sequence[Any]
    """Its storage on each path."""
    is_copy: bool = False
    """It holds the contents of a view, not the whole of its sources."""


class Aliases:
    def __init__(self, merges: Merges, loose: Callable[[], CompileError]) -> None:
        self._merges, self._loose = merges, loose
        self._blocks = [path.block for path in merges.paths if isinstance(path, BlockPath)]
        self._joined: list[_Joined] = []
        self._tracers: dict[tuple[int, ...], tuple[KeyPath, Tracer]] = {}
        self._unfinished: list[tuple[Bounded, Tracer, dict[int, Value]]] = []
        self._links: list[tuple[Storage, Storage, list[Any]]] = []

    def join(self, place: KeyPath, arrays: Sequence[Any]) -> Tracer:
        first, *others = present = living(arrays)
        if isinstance(first, Bounded) and not others and not first.scope.ended:
            return first
        is_bounded = any(isinstance(x, Bounded) for x in present)
        if len({(x.ndim if is_bounded else x.shape, x.dtype) for x in present}) > 1:
            raise Mismatch("", may_settle=True)
        if (key := tuple(map(id, arrays))) not in self._tracers:
            made = self._bounded(place, arrays) if is_bounded else self._view(place, arrays)
            self._tracers[key] = place, self._copy(place, arrays) if made is None else made
        self._merges.signature["array", place], tracer = self._tracers[key]
        return tracer

    def _is_local(self, value: Value | None) -> bool:
        return value is not None and home_of(value.handle) in self._blocks

    def _view(self, place: KeyPath, arrays: Sequence[Any]) -> Any:
        """The same kind of window on each path, on one storage that stands for theirs."""
        first, *others = present = living(arrays)
        if any(_layout(x) != _layout(first) for x in others):
            return None
        storages = [x if x is DEAD else x.storage for x in arrays]
        is_fixed = not any(self._is_local(shift) for x in present for shift, _ in x.window.moves)
        if is_fixed and all(x.window.same_elements(first.window) for x in others):
            storage = self._storage(place, storages)
            return first if storage is first.storage else Tracer(storage, first.window)

        cuts: list[Any] = [x if x is DEAD else _selection(x) for x in arrays]
        if None in cuts or not first.size or len({_pattern(x) for x in living(cuts)}) > 1:
            return None
        ranges = tuple(
            self._range((*place, "axis", axis), [x if x is DEAD else x.ranges[axis] for x in cuts])
            for axis in range(first.storage.value.ndim)
        )
        entire = Tracer.of(self._storage(place, storages))
        window = entire.window.select(Selection(ranges, living(cuts)[0].axes))
        return entire.through(window._replace(writeable=first.writeable))

    def _range(self, place: KeyPath, ranges: Sequence[Any]) -> Range:
        first, *others = living(ranges)
        if all(x == first for x in others) and not self._is_local(first.shift):
            return first
        lowest = max(0, -first.step * (first.size - 1))

        def shift(cut: Range) -> Value:
            fixed = current_trace().builder.constant(cut.start - lowest, INDEX)
            return fixed if cut.shift is None else cut.shift + fixed

        return first._replace(start=lowest, shift=self._merges.add(place, _INTEGER, ranges, shift))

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
        return self._add(_Joined(place, Storage(value, first.strides, first.writeable), storages))

    def _copy(self, place: KeyPath, arrays: Sequence[Any]) -> Tracer:
        present = living(arrays)
        type = array_type(present[0].shape, present[0].dtype)
        tracer = Tracer.fresh(self._merges.add(place, type, arrays, Tracer.read), present[:1], "K")
        self._add(_Joined(place, tracer.storage, [x if x is DEAD else x.storage for x in arrays], True))
        # The strides decide whether a reshape is a view, so where they differ no write can be followed.
        is_uniform = all(x.writeable and _steps(x) == _steps(tracer) for x in present)
        self._merges.signature["copy", place] = is_uniform
        if not is_uniform:
            tracer.storage.links[tracer.storage] = self._loose()
        return tracer

    def _bounded(self, place: KeyPath, arrays: Sequence[Any]) -> Tracer:
        """A copy of run-time size, with room for each of the arrays."""
        padded = [x if x is DEAD else parts(x)[0] for x in arrays]
        shape = tuple(map(max, zip(*(x.shape for x in living(padded)), strict=True)))
        type = array_type(shape, living(padded)[0].dtype)

        def contents(x: Tracer) -> Value:
            value = flatten(x)[0]
            room = value if value.shape == shape else value.builder.full(shape, 0, type.dtype)
            return room if room is value or not value.size else room.update(value, (0,) * len(shape))

        def length(x: Tracer, axis: int) -> Value:
            return parts(x)[1][axis].length.value()

        lengths = {
            axis: self._merges.add((*place, "length", axis), _INTEGER, arrays, partial(length, axis=axis))
            for axis, extents in enumerate(zip(*(parts(x)[1] for x in living(arrays)), strict=True))
            if not all(extent.is_static and extent.size == shape[axis] for extent in extents)
        }
        tracer, made = Tracer.fresh(self._merges.add(place, type, arrays, contents)), Bounded.__new__(Bounded)
        self._add(_Joined(place, tracer.storage, [x if x is DEAD else x.storage for x in padded], True))
        tracer.storage.links[tracer.storage] = self._loose()
        made.padded = tracer  # A choice asks for the dtype before the lengths exist.
        self._unfinished.append((made, tracer, lengths))
        return made

    def complete(self) -> None:
        """Comes when the merges are bound, since a run-time size must exist before its array does."""
        for made, padded, lengths in self._unfinished:
            extents = tuple(
                prefix(size, assume_between(lengths[axis], 0, size)) if axis in lengths else whole(size)
                for axis, size in enumerate(padded.shape)
            )
            Bounded.__init__(made, padded, extents)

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
            if doubts := [x.links[x] for x in living(joined.sources) if x in x.links]:
                self._merges.signature["doubt", joined.place] = True
                joined.storage.links[joined.storage] = doubts[0]
        for one, other in (*found, *combinations(self._joined, 2)):
            relations = list(map(_relation, one.sources, other.sources))
            if one.is_copy or other.is_copy:
                relations = [x if x is False else self._loose() for x in relations]
            self._link(("link", frozenset([one.place, other.place])), one.storage, other.storage, relations)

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
    return cut.axes, tuple((x.size, x.step) for x in cut.ranges)
