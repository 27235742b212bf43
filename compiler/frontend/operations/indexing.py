"""`x[key]`, `x[key] = value` and `ufunc.at`."""

from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import is_empty, is_from_data, unasked
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.primitive import broadcast_shapes, stretches_to
from tenfold.dialects.types import Shape
from tenfold.frontend import layout
from tenfold.frontend.layout import shape_text
from tenfold.frontend.masks import flat_positions, positions
from tenfold.frontend.promotion import convert, convert_element
from tenfold.frontend.registry import implements
from tenfold.frontend.sizes import with_sizes
from tenfold.frontend.subscript import IndexArray, Subscript, checked_index, gather, parse, placement
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Scalar, Tracer

__all__ = ["checked_index", "combine_at", "getitem", "setitem"]


@implements(np.ndarray.__getitem__)
def getitem(x: Tracer, key: Any) -> Tracer:
    subscript = parse(x, with_sizes(key))
    view = subscript.view
    if subscript.is_element:
        return Scalar.holding(view.read())
    if not subscript.arrays:
        return Tracer.fresh(view.read(), (view,), "K") if subscript.copies else view
    source, indices, shape = _addressed(subscript)
    rest = source.ndim - len(indices)
    axes = placement(len(shape), rest, subscript.place)
    gathered = gather(source, *indices).transpose(axes)
    # NumPy keeps the axes of the indices outermost in memory, wherever they go in the result.
    outer = layout.axis_order(len(shape), None, [i.array for i in subscript.arrays if i.array.dtype != BOOL])
    inner = (len(shape) + axis for axis in layout.by_stride(view.strides[view.ndim - rest :]))
    return Tracer.fresh(gathered, order=tuple(map(axes.index, (*outer, *inner))))


@implements(np.ndarray.__setitem__)
def setitem(x: Tracer, key: Any, value: Any) -> None:
    x.require_writeable("assignment destination")
    subscript = parse(x, with_sizes(key))
    view = subscript.view
    if not subscript.arrays:
        _assign(view, value, subscript.is_element)
        return
    mask = _sole_mask(subscript)
    new = convert(value, x.dtype)
    if mask is not None and (spread := _same_for_all(new, mask, subscript)) is not None:
        _select(view, mask, spread)
    else:
        _scatter(subscript, new, None)


def _assign(view: Tracer, value: Any, is_element: bool) -> None:
    if (
        isinstance(value, Tracer)
        and value.storage is view.storage
        and value.window.same_elements(view.window)
    ):
        return  # This is how `x[key] += y` ends.
    is_sequence = isinstance(value, list | tuple)
    if is_element and (is_sequence or getattr(value, "ndim", 0) > 0):
        # Which error this is, if any, varies with the dtype and with NumPy's version.
        np.empty(1, view.dtype)[0] = [0] if is_sequence else np.broadcast_to(0, value.shape)
    new = convert_element(value, view.dtype)
    if is_sequence and new.ndim > view.ndim:
        raise ValueError("setting an array element with a sequence.")
    view.write(_fitted(new, view.shape, "could not broadcast input array from shape {} into shape {}"))


def combine_at(x: Tracer, key: Any, values: Tracer, combine: str) -> None:
    """`ufunc.at`, for the primitive `combine` and values of the array's dtype."""
    subscript, new = parse(x, with_sizes(key)), values.read()
    view, mask = subscript.view, _sole_mask(subscript)
    if not subscript.arrays:
        view.write(view.read().apply(combine, _fitted(new, view.shape, _MISMATCH)))
    elif mask is not None and (spread := _same_for_all(new, mask, subscript)) is not None:
        _select(view, mask, view.read().apply(combine, spread))
    else:
        _scatter(subscript, new, combine)


_MISMATCH = "shape mismatch: value array of shape {} could not be broadcast to indexing result of shape {}"


def _fitted(new: Value, shape: Shape, complaint: str) -> Value:
    """`new` broadcast for an assignment, which also drops leading axes of size 1."""
    extra = max(new.ndim - len(shape), 0)
    sizes = zip(reversed(new.shape), (*reversed(shape), *(1,) * extra), strict=False)
    if not all(stretches_to(size, wanted) for size, wanted in sizes):
        raise ValueError(complaint.format(shape_text(new.shape), shape_text(shape)))
    return new.reshape(new.shape[extra:]).broadcast(shape)


def _scatter(subscript: Subscript, new: Value, combine: str | None) -> None:
    view = subscript.view
    target, indices, shape = _addressed(subscript)
    gathered = shape + target.shape[len(indices) :]
    axes = placement(len(shape), len(gathered) - len(shape), subscript.place)
    new = _fitted(new, tuple(gathered[axis] for axis in axes), _MISMATCH)
    if not (is_empty(new.shape) or is_empty(view.shape)):
        new = new.transpose(map(axes.index, range(len(axes))))
        view.write(scatter(target, new, *indices, combine=combine).reshape(view.shape))


def scatter(x: Value, new: Value, *indices: Value, combine: str | None = None) -> Value:
    """At indices that have been checked, as for `gather`."""
    if is_empty(x.shape):
        return x
    new = (
        new.refine((*indices[0].shape, *x.shape[len(indices) :]))
        if is_from_data(*new.shape, *indices[0].shape)
        else new
    )
    with unasked(*x.shape, *new.shape):
        return x.scatter(new, *indices, combine=combine)


def _addressed(subscript: Subscript) -> tuple[Value, list[Value], Shape]:
    """The view's contents, their indices, and the shape of those. The axes under a lone mask become one."""
    contents = subscript.view.read()
    if (mask := _sole_mask(subscript)) is not None and current_trace().constant(mask) is None:
        found = flat_positions(mask)
        return contents.reshape((mask.size, *contents.shape[mask.ndim :])), [found], found.shape
    indices, shape = _indices(subscript)
    is_open = any(is_from_data(*x.shape) for x in (contents, *indices))
    return contents, [x.broadcast(shape) for x in indices] if is_open else indices, shape


def _indices(subscript: Subscript) -> tuple[list[Value], Shape]:
    """An index for each leading axis of the view, and the shape to which they broadcast."""
    arrays = [integers for index in subscript.arrays for integers in _as_integers(index)]
    try:
        shape = broadcast_shapes(*(index.array.shape for index in arrays))
    except ValueError:
        shapes = " ".join(shape_text(index.array.shape) for index in arrays)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes} "
        ) from None
    if is_empty(shape) if is_from_data(*shape) else 0 in shape:
        return [current_trace().builder.full(shape, 0, INDEX)] * len(arrays), shape
    extents = zip(arrays, subscript.view.shape, strict=False)
    return [
        x.array.read() if x.axis is None else checked_index(x.array, n, x.axis) for x, n in extents
    ], shape


def _as_integers(index: IndexArray) -> list[IndexArray]:
    if index.array.dtype != BOOL:
        return [index]
    mask = index.array.read()
    return [IndexArray(Tracer.fresh(found), None) for found in positions(mask.reshape(mask.shape or (1,)))]


def _sole_mask(subscript: Subscript) -> Value | None:
    """The mask over the view's leading axes, if that is the only index array."""
    if len(subscript.arrays) != 1 or (mask := subscript.arrays[0].array).dtype != BOOL:
        return None
    if is_empty(mask.shape) or (mask.ndim and mask.shape != subscript.view.shape[: mask.ndim]):
        return None
    return mask.read().reshape(mask.shape or (1,))


def _same_for_all(new: Value, mask: Value, subscript: Subscript) -> Value | None:
    """`new` for the axes behind the mask, unless it varies from one selected element to the next."""
    rest, place = subscript.view.shape[mask.ndim :], subscript.place
    if (axis := new.ndim - len(rest) + place - 1) >= 0 and is_from_data(new.shape[axis]):
        return None
    try:
        return _fitted(new, (*rest[:place], 1, *rest[place:]), _MISMATCH).reshape(rest)
    except ValueError:
        behind = len(rest) - place
        if new.ndim <= behind:
            raise
        return None


def _select(view: Tracer, mask: Value, new: Value) -> None:
    condition = mask.reshape(mask.shape + (1,) * (view.ndim - mask.ndim))
    view.write(condition.select(new, view.read()))
