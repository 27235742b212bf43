"""Subscripts in which the array, an index or the selection has a run-time size."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tenfold.dialects.affine import I64
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend.affine import linear
from tenfold.frontend.bounded.alignment import ASSIGNMENT, Agreement, assigned, broadcast_extents, fitted
from tenfold.frontend.bounded.array import Bounded, bounded, derived, narrowed, parts
from tenfold.frontend.bounded.extents import AxisExtent, Extents, Mask, filled, inside, padded_shape, whole
from tenfold.frontend.bounded.positions import nonzero, varies
from tenfold.frontend.bounded.slicing import cut, directions
from tenfold.frontend.layout import replaced
from tenfold.frontend.promotion import convert, convert_element, python_type_of
from tenfold.frontend.subscript import (
    Subscript,
    checked_index,
    classified,
    is_integer,
    parse,
    placement,
    spelled_out,
    width,
)
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Scalar, Tracer, asarray

_MASK_FITS = Agreement(
    IndexError, "boolean index of length {} did not match an indexed axis of length {}", excuses_empty=True
)
_INDICES_FIT = Agreement(IndexError, "shape mismatch: indexing arrays have lengths {} and {}", True)


def applies(x: Tracer, key: Any, value: Any = None) -> bool:
    def has_run_time_size(item: Any) -> bool:
        if isinstance(item, slice):
            return any(isinstance(bound, Tracer) for bound in (item.start, item.stop, item.step))
        if isinstance(item, list | tuple):
            return any(map(has_run_time_size, item))
        return isinstance(item, Bounded) or (isinstance(item, Tracer) and item.dtype == BOOL and varies(item))

    items = key if isinstance(key, tuple) else (key,)
    return isinstance(x, Bounded) or isinstance(value, Bounded) or any(map(has_run_time_size, items))


class _Selection(NamedTuple):
    subscript: Subscript
    """Of the padded array."""
    kept: Extents
    """The axes of the subscript's view that no index array addresses."""
    picked: Extents = ()
    """The axes that the index arrays make."""
    places: tuple[Value, ...] = ()
    """For each addressed axis of the view. A lone mask needs none, since it leaves the elements in place."""

    @property
    def extents(self) -> Extents:
        """Of the selection, with the axes of the index arrays first."""
        return (*self.picked, *self.kept)

    @property
    def axes(self) -> tuple[int, ...]:
        """The transposition from `extents` to NumPy's order."""
        return placement(len(self.picked), len(self.kept), self.subscript.place)


def _select(x: Tracer, key: Any) -> _Selection:
    padded, extents = parts(x)
    given = key if isinstance(key, tuple) else (key,)
    items = spelled_out([classified(item) for item in given], x.ndim)
    has_one_array = sum(isinstance(item, Tracer) and not is_integer(item) for item in items) == 1

    static_key: list[Any] = []
    kept: list[AxisExtent] = []
    indices: list[tuple[Tracer, AxisExtent, int]] = []
    mask = None
    axis = 0
    for item in items:
        own = extents[axis : axis + width(item)]
        if item is None or item is ...:
            kept += [whole(1)] if item is None else []
            static_key.append(item)
        elif isinstance(item, slice):
            padded, extent = cut(padded, axis, own[0], item)
            kept.append(extent)
            static_key.append(slice(None))
        elif is_integer(item):
            if not own[0].is_static:
                place = _checked_places(convert(item, INDEX), (), own[0], axis)
                padded, item = narrowed(padded, axis, linear(place), 1), 0
            static_key.append(item)
        elif item.dtype != BOOL:
            indices.append((item, own[0], axis))
            static_key.append(parts(item)[0])
        else:
            holds = Tracer.fresh(filled(fitted(item, own, _MASK_FITS).read(), own, False))
            if has_one_array and holds.size and varies(holds):
                mask = Mask(holds.read().reshape((holds.size,)))
                static_key.append(holds)
            elif not own:
                return _select(*_without_scalar_mask(x, items, item))
            else:
                # These count places already, so they address the padded axes.
                found = nonzero(holds)
                indices += [(index, whole(own[i].size), axis + i) for i, index in enumerate(found)]
                static_key += [parts(index)[0] for index in found]
        axis += len(own)

    subscript = parse(padded, tuple(static_key))
    subscript = subscript._replace(copies=any(python_type_of(item) is np.ndarray for item in given))
    if not indices:
        return _Selection(subscript, tuple(kept), () if mask is None else (mask,))
    picked = broadcast_extents([index for index, _, _ in indices], _INDICES_FIT)
    places = (_index_places(index, picked, extent, axis) for index, extent, axis in indices)
    return _Selection(subscript, tuple(kept), picked, tuple(places))


def _without_scalar_mask(x: Tracer, items: list[Any], mask: Tracer) -> tuple[Tracer, tuple[Any, ...]]:
    """A mask without axes is a mask over a new axis of one element."""
    position = next(i for i, item in enumerate(items) if item is mask)
    before = sum(map(width, items[:position]))
    return x[(*[slice(None)] * before, None)], replaced(items, position, asarray(mask)[None])


def _index_places(index: Tracer, picked: Extents, extent: AxisExtent, axis: int) -> Value:
    index = fitted(index, picked, _INDICES_FIT)
    shape = padded_shape(picked)
    if 0 in shape:
        return current_trace().builder.full(shape, 0, INDEX)
    if extent.is_static and all(own.is_static for own in picked):
        return checked_index(index, extent.size, axis)
    return _checked_places(index.read().cast(INDEX).broadcast(shape), picked, extent, axis)


def _checked_places(index: Value, extents: Extents, extent: AxisExtent, axis: int) -> Value:
    """The places in `extent` of indices, whose own padding may hold anything."""
    length, lowest, highest = extent.length.value(), index, index
    if index.ndim:
        lowest = filled(index, extents, I64.high).reduce("minimum")
        highest = filled(index, extents, I64.low).reduce("maximum")
    current_trace().require(
        (lowest >= -length) & (highest < length),
        IndexError,
        f"index {{}} is out of bounds for axis {axis} with size {{}}",
        (highest >= length).select(highest, lowest),
        length,
    )
    return extent.place((index < 0).select(index + length, index))


def _gathered(selection: _Selection) -> Value:
    source, shape = selection.subscript.view.read(), padded_shape(selection.extents)
    if not selection.places:
        return source.reshape(shape)
    return source.gather(*selection.places) if source.size else source.builder.full(shape, 0, source.dtype)


def getitem(x: Tracer, key: Any) -> Tracer:
    if ways := directions(key):
        from tenfold.frontend.choices.speculation import merge, speculate

        return merge(speculate([(holds, partial(getitem, x, way)) for holds, way in ways]))
    selection = _select(x, key)
    view, axes = selection.subscript.view, selection.axes
    if selection.subscript.is_element:
        return Scalar.holding(view.read())
    if selection.picked:
        gathered = Tracer.fresh(_gathered(selection).transpose(axes), order=_inverse(axes))
        return bounded(gathered, (selection.extents[axis] for axis in axes))
    if selection.subscript.copies:
        view = Tracer.fresh(view.read(), (view,), "K")
    return derived(x, view, selection.kept)


def setitem(x: Tracer, key: Any, value: Any, combine: str | None = None) -> None:
    """`x[key] = value`, or `ufunc.at` for the primitive `combine`."""
    if ways := directions(key):
        from tenfold.frontend.choices.distribution import branch

        branch([(holds, partial(setitem, x, way, value, combine)) for holds, way in ways])
        return
    selection = _select(x, key)
    view, extents, axes = selection.subscript.view, selection.extents, selection.axes
    if selection.subscript.is_element and combine is None:
        if isinstance(value, Bounded):
            value.settle("an assignment to one element")
        view[()] = value
        return
    if isinstance(value, Tracer) and not isinstance(value, Scalar):
        source, own = parts(value)
        is_itself = source.storage is view.storage and source.window.same_elements(view.window)
        if is_itself and own == extents and not selection.picked and combine is None:
            return  # This is how `x[key] += y` ends.
        new = bounded(Tracer.fresh(source.read().cast(x.dtype)), own)
    else:
        new = Tracer.fresh((convert if selection.picked else convert_element)(value, x.dtype))
    spread = assigned(new, tuple(extents[axis] for axis in axes), ASSIGNMENT).transpose(_inverse(axes))
    if not (spread.size and view.size):
        return
    if selection.places:
        view.write(_scattered(selection, spread, combine))
        return
    old, spread, holds = view.read(), spread.reshape(view.shape), inside(extents)
    spread = spread if combine is None else old.apply(combine, spread)
    view.write(spread if holds is None else holds.reshape(view.shape).select(spread, old))


def _scattered(selection: _Selection, new: Value, combine: str | None) -> Value:
    old, (first, *others) = selection.subscript.view.read(), selection.places
    if combine is None:
        new = filled(new, selection.extents, _gathered(selection), range(len(selection.picked), new.ndim))
    if (holds := inside(selection.picked)) is None:
        result = old.scatter(new, first, *others, combine=combine)
    else:
        # What the padding of the indices addresses is a spare row.
        room = old.builder.concatenate([old, old.builder.full((1, *old.shape[1:]), 0, old.dtype)], 0)
        result = room.scatter(new, holds.select(first, old.shape[0]), *others, combine=combine)
        result = result.slice((0,) * old.ndim, old.shape)
    addressed = map(whole, old.shape[: len(selection.places)])
    return result if combine is None else filled(result, (*addressed, *selection.kept), old)


def _inverse(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(axes.index, range(len(axes))))
