"""Reads a subscript: applies its basic part as a view, and leaves the index arrays for a gather."""

import operator
from typing import Any, NamedTuple

import numpy as np

from tenfold.dialects.affine.sizes import (
    Size,
    is_empty,
    is_exactly,
    is_from_data,
    is_symbolic,
    pieces,
    provably,
    unasked,
)
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend.foreign import ForeignArray
from tenfold.frontend.masks import lie_within
from tenfold.frontend.promotion import convert, python_type_of
from tenfold.frontend.scalars import concrete
from tenfold.frontend.sizes import as_size, size_of
from tenfold.frontend.slicing import run_time_range
from tenfold.frontend.steps import Range, Selection
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Scalar, Tracer, asarray

_VALID = (
    "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays "
    "are valid indices"
)


class IndexArray(NamedTuple):
    array: Tracer
    axis: int | None
    """The first axis that it addresses in the subscripted array, for messages. None if it needs no check."""


class Subscript(NamedTuple):
    view: Tracer
    """What the integers and slices select, with the axes of `arrays` first. A 0-d mask gets a new one."""
    arrays: list[IndexArray]
    place: int
    """Where the axes of the index arrays go in the result."""
    is_element: bool
    copies: bool
    """An integer was given as a 0-d array, which makes NumPy copy."""


def parse(x: Tracer, key: Any) -> Subscript:
    given = key if isinstance(key, tuple) else (key,)
    items = [classified(item) for item in given]
    used = _axes_used(items, x.ndim)

    ranges, turns = [Range(0, size) for size in x.shape], dict[int, int | None]()
    indexed: list[int | None] = []
    kept: list[int | None] = []
    arrays: list[IndexArray] = []
    # Beside an index array, an integer counts as one too: (position in the key, axes kept before it).
    advanced: list[tuple[int, int]] = []
    axis = 0
    for position, item in enumerate(items):
        covered = x.ndim - used if item is ... else width(item)
        if item is None:
            kept.append(None)
        elif item is ...:
            kept += range(axis, axis + covered)
        elif isinstance(item, slice):
            ranges[axis], turns[axis] = _slice_range(item, x.shape[axis])
            kept.append(axis)
        else:
            advanced.append((position, len(kept)))
            if is_integer(item):
                ranges[axis] = _integer_range(item, x.shape[axis], axis)
            else:
                _require_mask_fits(item, x, axis)
                arrays.append(IndexArray(item, axis))
                indexed += range(axis, axis + covered) or [None]
        axis += covered
    axes = (*indexed, *kept, *range(axis, x.ndim))
    adjacent = arrays and advanced[-1][0] - advanced[0][0] < len(advanced)
    window = x.window.select(Selection(tuple(ranges), axes))
    for axis, backwards in turns.items():
        window = window if backwards is None else window.turn(axes.index(axis), backwards)
    return Subscript(
        view=x.through(window),
        arrays=arrays,
        place=advanced[0][1] if adjacent else 0,
        is_element=not axes and len(items) == x.ndim == len(advanced),
        copies=any(python_type_of(item) is np.ndarray for item in given),
    )


def row_of(x: Tracer, index: Any) -> Tracer:
    """`x[index]`, for an index that is known to lie inside."""
    ranges = Range(0, 1, 1, convert(index, INDEX)), *(Range(0, size) for size in x.shape[1:])
    row = x.through(x.window.select(Selection(ranges, tuple(range(1, x.ndim)))))
    return row if row.ndim else Scalar.holding(row.read())


def _axes_used(items: list[Any], ndim: int) -> int:
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if (used := sum(map(width, items))) > ndim:
        raise IndexError(f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed")
    return used


def placement(index_rank: int, other_rank: int, place: int) -> tuple[int, ...]:
    """The transposition that takes a gather's result, whose index axes come first, to NumPy's."""
    others = range(index_rank, index_rank + other_rank)
    return (*others[:place], *range(index_rank), *others[place:])


def classified(item: Any) -> Any:
    """None, an ellipsis, a slice, an int, or a tracer of integers or booleans."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if (size := size_of(item)) is not None:
        return size
    if isinstance(item, ForeignArray):
        item = asarray(item)
    if not isinstance(item, Tracer | np.ndarray | bool | np.bool_ | list | tuple | range):
        if not hasattr(item, "__index__"):
            raise IndexError(_VALID)
        return operator.index(item)
    array = item if isinstance(item, Tracer) else asarray(item)
    is_array = python_type_of(item) is np.ndarray
    if not is_array and is_empty(array.shape):
        return asarray(array, INDEX)
    if array.dtype.kind not in "biu":
        raise IndexError(
            "arrays used as indices must be of integer (or boolean) type" if is_array else _VALID
        )
    return array


def is_integer(item: Any) -> bool:
    return isinstance(item, int | Size) or (isinstance(item, Tracer) and not item.ndim and item.dtype != BOOL)


def width(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if isinstance(item, Tracer) and item.dtype == BOOL else 1


def _require_mask_fits(index: Tracer, x: Tracer, first: int) -> None:
    for axis, size in enumerate(index.shape if index.dtype == BOOL else (), first):
        if size not in (x.shape[axis], 0):
            raise IndexError(
                f"boolean index did not match indexed array along axis {axis}; size of axis is "
                f"{x.shape[axis]} but size of corresponding boolean axis is {size}"
            )


def _static(bound: Any) -> Any:
    """A scalar that depends on constants alone, as itself."""
    if isinstance(bound, Tracer) and not bound.ndim and bound.dtype.kind in "iu":
        constant = current_trace().constant(bound.read())
        return bound if constant is None else constant.item()
    return bound


def _out_of_bounds(axis: int, extent: int) -> str:
    """For a symbolic extent, it takes that as a second detail."""
    return f"index {{}} is out of bounds for axis {axis} with size {'{}' if is_symbolic(extent) else extent}"


def _integer_range(index: int | Tracer, extent: int, axis: int) -> Range:
    index = _static(index)
    if not isinstance(index, Tracer) and is_from_data(index, extent):
        if provably(index, ">=", 0) and provably(index, "<", extent):
            return Range(index, 1)
        index = Scalar.holding(current_trace().builder.constant(index, INDEX))
    if isinstance(index, Tracer):
        return Range(0, 1, 1, checked_index(index, extent, axis))
    if not -extent <= index < extent:
        raise IndexError(_out_of_bounds(axis, extent).format(index, extent))
    return Range(index + extent if index < 0 else index, 1)


def checked_index(index: Tracer, extent: int, axis: int) -> Value:
    """Indices into an axis, as i64 counted from its start. One outside it raises IndexError."""
    trace, given = current_trace(), index.read()
    if (key := ("index", given, extent)) in trace.memo:
        return trace.memo[key]
    positions, message = given.cast(INDEX), _out_of_bounds(axis, extent)
    may_be_negative = index.dtype.kind == "i" or index.itemsize == INDEX.itemsize
    if lie_within(given, extent):
        return given
    if not is_from_data(extent) and (constant := trace.constant(positions)) is not None:
        if constant.size and not -extent <= int(constant.min()) <= int(constant.max()) < extent:
            extent = int(extent)
            raise IndexError(message.format(constant[(constant < -extent) | (constant >= extent)][0], extent))
        may_be_negative = bool((constant < 0).any())
    elif not is_from_data(extent, *index.shape) and not extent and index.size:
        raise IndexError(f"every index is out of bounds for axis {axis} with size 0")
    elif not is_empty(index.shape):
        lowest, highest = (
            positions.reduce(end) if index.ndim else positions for end in ("minimum", "maximum")
        )
        culprit = (highest >= extent).select(highest, lowest) if index.ndim else positions
        details = [culprit, culprit.like(extent)] if is_symbolic(extent) else [culprit]
        trace.require((lowest >= -extent) & (highest < extent), IndexError, message, *details)
    trace.memo[key] = (positions < 0).select(positions + extent, positions) if may_be_negative else positions
    return trace.memo[key]


def _slice_range(cut: slice, extent: int) -> tuple[Range, int | None]:
    parts = cut.start, cut.stop, cut.step
    if any(isinstance(part, Tracer) for part in parts) or is_from_data(extent, *parts):
        return run_time_range(cut, extent)
    if is_symbolic(extent, cut.start, cut.stop):
        return _symbolic_range(cut, extent), None
    positions = range(extent)[concrete(cut)]
    return Range(positions.start if positions else 0, len(positions), positions.step), None


def _symbolic_range(cut: slice, extent: int) -> Range:
    """`slice.indices`, where each comparison is a guard."""
    if not (step := 1 if cut.step is None else operator.index(cut.step)):
        raise ValueError("slice step cannot be zero")
    first, last = (0, extent) if step > 0 else (-1, extent - 1)

    def place(given: Any, default: int) -> int:
        if given is None:
            return default
        bound = as_size(given)
        return max(bound + extent, first) if bound < 0 else min(bound, last)

    start, stop = (
        place(*pair)
        for pair in zip((cut.start, cut.stop), (first, last)[:: 1 if step > 0 else -1], strict=True)
    )
    distance = stop - start if step > 0 else start - stop
    return (
        Range(start, pieces(distance, abs(step)), step)
        if distance >= 0 and not is_exactly(distance, 0)
        else Range(0, 0, step)
    )


def gather(x: Value, *indices: Value) -> Value:
    """At indices of one shape that have been checked. So an empty axis needs no case of its own."""
    if is_empty(x.shape) and is_from_data(*indices[0].shape):
        return x.like(0).broadcast((*indices[0].shape, *x.shape[len(indices) :]))
    with unasked(*x.shape, *indices[0].shape):
        return x.gather(*indices)
