"""Views, copies and joins."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tenfold.dialects.ten import Value
from tenfold.frontend import layout, views
from tenfold.frontend.affine import Linear
from tenfold.frontend.bounded.alignment import SAME, broadcast_extents, common, fitted
from tenfold.frontend.bounded.array import Bounded, as_python, bounded, derived, narrowed, parts
from tenfold.frontend.bounded.extents import AxisExtent, Extents, Mask, Span, inside, padded_shape, whole
from tenfold.frontend.bounded.rules import UNHANDLED, rule
from tenfold.frontend.bounded.slicing import as_linear
from tenfold.frontend.layout import replaced
from tenfold.frontend.registry import Function
from tenfold.frontend.storage import ViewOrCopy
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.addressing import as_indices
from tenfold.numpy.conventions import axis_index, axis_tuple
from tenfold.numpy.reductions import one_axis
from tenfold.numpy.typing import Axes, Axis, DTypeLike, Writable


def _view_or_copy(x: Bounded, value: Value, extents: Iterable[AxisExtent], order: str = "C") -> Any:
    if all(extent.length.is_known for extent in x.extents):
        return UNHANDLED
    axes = layout.axis_order(value.ndim, order, (x.padded,))
    return bounded(Tracer.of(ViewOrCopy(value, x.padded.storage, axes)), extents)


def _is_rows(x: Bounded) -> bool:
    """Whether `x` is consecutive rows of its padded array, and so contiguous just when that is."""
    first, *others = x.extents
    return (first.is_run or isinstance(first, Mask)) and all(extent.is_static for extent in others)


@rule(np.shape)
def _shape(_: Function, /, a: Any) -> Any:
    return a.shape if isinstance(a, Bounded) else UNHANDLED


@rule(np.ndim, np.result_type, np.iscomplexobj, np.isrealobj, np.iterable)
def _ask_padded(function: Function, /, *operands: Any) -> Any:
    return function(*(x.padded if isinstance(x, Bounded) else x for x in operands))


@rule(len)
def _len(function: Function, x: Any, /) -> Any:
    return as_python(x.extents[0].length) if isinstance(x, Bounded) else function(x)


@rule(views.transpose)
def _transpose(function: Function, /, x: Bounded, axes: Axes | None = None) -> Tracer:
    padded = function(x.padded, axes)
    order = range(x.ndim)[::-1] if axes is None else normalize_axis_tuple(views.as_shape(axes), x.ndim)
    return derived(x, padded, (x.extents[axis] for axis in order))


@rule(views.flip)
def _flip(function: Function, /, x: Bounded, axes: Iterable[int]) -> Tracer:
    axes = tuple(axes)
    extents = (extent.flipped() if axis in axes else extent for axis, extent in enumerate(x.extents))
    return derived(x, function(x.padded, axes), extents)


@rule(views.astype)
def _astype(
    function: Function,
    /,
    x: Bounded,
    dtype: DTypeLike | None,
    order: str | None = "K",
    *args: Any,
    **options: Any,
) -> Any:
    padded = function(x.padded, dtype, order, *args, **options)
    if padded is not x.padded:
        return bounded(padded, x.extents)
    letter = layout.order_letter(order, "K")
    if letter == "K" or (_is_rows(x) and (letter != "F" or x.ndim == 1)):
        return x
    return _view_or_copy(x, padded.read(), x.extents, letter)


@rule(np.squeeze)
def _squeeze(function: Function, /, a: Bounded, axis: Axes | None = None) -> Any:
    if axis is None or not all(a.extents[i].is_static for i in axis_tuple(axis, a.ndim)):
        return UNHANDLED
    kept = (extent for i, extent in enumerate(a.extents) if i not in axis_tuple(axis, a.ndim))
    return derived(a, function(a.padded, axis), kept)


@rule(views.ravel)
def _ravel(function: Function, /, x: Bounded, order: str | None = "C") -> Any:
    if x.ndim > 1 and layout.order_letter(order, "C") != "C":
        return UNHANDLED
    if _is_rows(x):
        return derived(x, function(x.padded), [_flat_extent(x)])
    return _view_or_copy(x, x.padded.read().reshape((x.padded.size,)), [_flat_extent(x)])


@rule(np.ndarray.flatten)
def _flatten(function: Function, /, x: Bounded, order: str | None = "C") -> Any:
    if x.ndim > 1 and layout.order_letter(order, "C") != "C":
        return UNHANDLED
    return bounded(function(x.padded), [_flat_extent(x)])


def _flat_extent(x: Bounded) -> AxisExtent:
    first, size = x.extents[0], x.padded.size
    if x.ndim == 1:
        return first
    if _is_rows(x) and isinstance(first, Span):
        row = math.prod(x.padded.shape[1:])
        return Span(size, first.start * row, first.length * row)
    holds = inside(x.extents)
    assert holds is not None
    return Mask(holds.reshape((size,)))


@rule(views.reshape)
def _reshape(
    function: Function, /, x: Any, shape: Any, order: str | None = "C", copy: bool | None = None
) -> Any:
    if not isinstance(x, Bounded) or layout.order_letter(order, "C") != "C" or not x.padded.size:
        return UNHANDLED
    is_sequence = isinstance(shape, tuple | list) or bool(getattr(shape, "ndim", 0))
    sizes = [as_linear(size) for size in (shape if is_sequence else (shape,))]
    if (extents := _regrouped(x.extents, sizes)) is not None:
        return derived(x, function(x.padded, padded_shape(extents), "C", copy), extents)
    if sizes.count(Linear.of(-1)) == 1 and set(sizes) <= {Linear.of(-1), Linear.of(1)}:
        extents = tuple(whole(1) if size == Linear.of(1) else _flat_extent(x) for size in sizes)
        if _is_rows(x) or copy:
            return derived(x, function(x.padded, padded_shape(extents), "C", copy), extents)
        return _view_or_copy(x, x.padded.read().reshape(padded_shape(extents)), extents)

    # A static shape fixes the length of a single run-time axis.
    (axis, extent), *others = ((i, extent) for i, extent in enumerate(x.extents) if not extent.is_static)
    if others or not (isinstance(extent, Span) and extent.is_run) or any(size.low < 0 for size in sizes):
        return UNHANDLED
    total, rest = math.prod(views.as_shape(shape)), x.padded.size // extent.size
    length, message = extent.length.value(), f"cannot reshape an array with an axis of {{}} to size {total}"
    if total % rest or total // rest > extent.size:
        raise ValueError(f"cannot reshape an array of at most {x.padded.size} elements to size {total}")
    current_trace().require(length.equal(total // rest), ValueError, message, length)
    return derived(x, function(narrowed(x.padded, axis, extent.start, total // rest), shape, "C", copy), ())


def _regrouped(extents: Extents, sizes: list[Linear]) -> Extents | None:
    """The extents of a reshape that keeps each run-time axis whole, and regroups the static ones."""
    trace, pending = current_trace(), [extent for extent in extents if not extent.is_static]
    moving = list(pending)
    new: list[AxisExtent | None] = []
    for size in sizes:
        length = pending[0].length if pending and size.terms else None
        if length is not None and (size == length or not size.is_known):
            if size != length:
                message = "cannot reshape an axis of length {} into one of length {}"
                trace.require(
                    size.value().equal(length.value()), ValueError, message, length.value(), size.value()
                )
            new.append(pending.pop(0))
        elif length is not None and length.is_known and trace.decide(size.value().equal(length.value())):
            new.append(pending.pop(0))
        elif size.is_known:
            new.append(None if (number := size.decided()) < 0 else whole(number))
        else:
            return None
    if new.count(None) == 1:
        if pending:
            missing = pending.pop(0)
        else:
            # NumPy cannot infer a size beside an empty axis.
            for extent in moving:
                trace.require(extent.length.value() > 0, ValueError, "cannot reshape array of size 0")
            missing = whole(math.prod(padded_shape(extents)) // max(math.prod(x.size for x in new if x), 1))
        new[new.index(None)] = missing
    result = tuple(extent for extent in new if extent is not None)
    return result if len(result) == len(new) and _groups(result) == _groups(extents) else None


def _groups(extents: Extents) -> list[Any]:
    """The run-time axes, and the number of static elements before, between and behind them."""
    groups: list[Any] = [1]
    for extent in extents:
        if extent.is_static:
            groups[-1] *= extent.size
        else:
            groups += [extent, 1]
    return groups


@rule(np.meshgrid)
def _meshgrid(function: Function, /, *vectors: Any, **options: Any) -> Any:
    return function(*vectors, **options) if options.get("sparse") else UNHANDLED


@rule(np.diff)
def _diff(function: Function, /, a: Any, *args: Any, **keywords: Any) -> Any:
    if len(args) > 2 or (keywords.keys() - {"n", "axis"} and asarray(a).ndim > 1):
        return UNHANDLED
    return function(a, *args, **keywords)


@rule(np.take)
def _take(
    _: Function,
    /,
    a: Any,
    indices: Any,
    axis: Axis | None = None,
    out: Writable | None = None,
    mode: str = "raise",
) -> Any:
    if out is not None or mode != "raise":
        return UNHANDLED
    a, axis = one_axis(a, axis)
    return a[(*[slice(None)] * axis, as_indices(indices))]


@rule(np.concatenate)
def _concatenate(
    function: Function, arrays: Any, /, axis: Axis | None = 0, out: Writable | None = None, **options: Any
) -> Any:
    if out is not None or isinstance(arrays, Bounded):
        return UNHANDLED
    pieces = [asarray(x) if axis is not None else views.reshape(asarray(x), -1) for x in arrays]
    if len({piece.ndim for piece in pieces}) > 1:
        raise ValueError("all the input arrays must have same number of dimensions")
    axis = axis_index(0 if axis is None else axis, pieces[0].ndim)
    if options.get("dtype") is None:
        options["dtype"] = np.result_type(*(asarray(x) if isinstance(x, tuple | list) else x for x in arrays))
    shapes = [parts(piece)[1] for piece in pieces]
    extents = tuple(common(column, SAME) for column in zip(*shapes, strict=True))
    padded = [fitted(x, replaced(extents, axis, parts(x)[1][axis]), SAME) for x in pieces]
    return bounded(
        function(padded, axis, **options), replaced(extents, axis, _joined([x[axis] for x in shapes]))
    )


def _joined(extents: list[AxisExtent]) -> AxisExtent:
    *before, last = extents
    size = sum(padded_shape(extents))
    if (
        all(x.is_static for x in before)
        and isinstance(last, Span)
        and last.is_run
        and last.start == Linear.of(0)
    ):
        return Span(size, last.start, last.length + (size - last.size))
    return Mask(current_trace().builder.concatenate([x.inside() for x in extents if x.size], 0))


@rule(np.stack)
def _stack(
    function: Function, /, arrays: Any, axis: Axis = 0, out: Writable | None = None, **options: Any
) -> Any:
    if out is not None or isinstance(arrays, Bounded):
        return UNHANDLED
    pieces = [asarray(x) for x in arrays]
    if len({piece.ndim for piece in pieces}) > 1:
        raise ValueError("all input arrays must have the same shape")
    extents, axis = broadcast_extents(pieces, SAME), axis_index(axis, pieces[0].ndim + 1)
    stacked = function([fitted(piece, extents, SAME) for piece in pieces], axis, **options)
    return bounded(stacked, (*extents[:axis], whole(len(pieces)), *extents[axis:]))


@rule(np.column_stack)
def _column_stack(_: Function, /, tup: Any) -> Any:
    if isinstance(tup, Bounded):
        return UNHANDLED
    return np.concatenate([x if x.ndim > 1 else views.reshape(x, (-1, 1)) for x in map(asarray, tup)], 1)
