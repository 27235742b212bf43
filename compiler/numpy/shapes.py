"""Views: the same memory under another shape or order."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError
from numpy.lib import stride_tricks
from numpy.lib.array_utils import normalize_axis_tuple

from tenfold.dialects.affine.sizes import least
from tenfold.dialects.ten.primitive import broadcast_shapes
from tenfold.frontend import layout, views
from tenfold.frontend.registry import implements
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import PythonScalar, Scalar, Tracer, asarray, finish
from tenfold.numpy.conventions import along, axis_index, axis_tuple, is_known, provides
from tenfold.numpy.typing import ArrayLike, Axes, Axis, Int, ShapeLike

__all__ = [
    "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_to", "dsplit",
    "expand_dims", "flip", "fliplr", "flipud", "hsplit", "matrix_transpose", "moveaxis", "permute_dims",
    "ravel", "reshape", "rollaxis", "rot90", "sliding_window_view", "split", "squeeze", "swapaxes",
    "transpose", "unstack", "vsplit",
]  # fmt: skip


def _of_same_kind(original: Any, view: Tracer) -> Tracer:
    """A NumPy scalar's own methods give a scalar where an array's give a 0-d array."""
    is_scalar = isinstance(original, Scalar | np.generic) and not isinstance(original, PythonScalar)
    return finish(view.read()) if is_scalar and not view.ndim else view


def _of_rank(a: Any, least: int) -> Tracer:
    a = asarray(a)
    if a.ndim < least:
        raise ValueError(f"Input must have at least {least} dimensions, but it has {a.ndim}.")
    return a


@provides(np.reshape)
def reshape(
    a: ArrayLike, /, shape: ShapeLike, order: str | None = "C", *, copy: bool | None = None
) -> Tracer:
    return _of_same_kind(a, views.reshape(asarray(a), shape, order, concrete(copy)))


@provides(np.ravel)
def ravel(a: ArrayLike, order: str | None = "C") -> Tracer:
    return views.ravel(asarray(a), order)


@provides(np.transpose)
def transpose(a: ArrayLike, axes: Axes | None = None) -> Tracer:
    return _of_same_kind(a, views.transpose(asarray(a), axes))


permute_dims = transpose


@provides(np.swapaxes)
def swapaxes(a: ArrayLike, axis1: Axis, axis2: Axis) -> Tracer:
    a = asarray(a)
    first, second = axis_index(axis1, a.ndim), axis_index(axis2, a.ndim)
    return views.transpose(a, [{first: second, second: first}.get(axis, axis) for axis in range(a.ndim)])


@provides(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: ArrayLike, /) -> Tracer:
    return swapaxes(_of_rank(x, 2), -1, -2)


@provides(np.moveaxis)
def moveaxis(a: ArrayLike, source: Axes, destination: Axes) -> Tracer:
    a = asarray(a)
    sources, targets = (normalize_axis_tuple(concrete(axes), a.ndim) for axes in (source, destination))
    if len(sources) != len(targets):
        raise ValueError("`source` and `destination` arguments must have the same number of elements")
    placed = dict(zip(targets, sources, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in sources)
    return views.transpose(a, [placed[axis] if axis in placed else next(others) for axis in range(a.ndim)])


@provides(np.rollaxis)
def rollaxis(a: ArrayLike, axis: Axis, start: Axis = 0) -> Tracer:
    a, start = asarray(a), operator.index(start)
    axis = axis_index(axis, a.ndim)
    if abs(start) > a.ndim:
        raise AxisError(f"'start' must lie between {-a.ndim} and {a.ndim}, but it is {start}")
    start += a.ndim * (start < 0)
    return moveaxis(a, axis, start - (axis < start))


@provides(np.expand_dims)
def expand_dims(a: ArrayLike, axis: Axes) -> Tracer:
    a, axis = asarray(a), views.as_shape(axis)
    ndim, sizes = a.ndim + len(axis), iter(a.shape)
    added = axis_tuple(axis, ndim)
    return views.reshape(a, [1 if axis in added else next(sizes) for axis in range(ndim)])


@provides(np.squeeze)
def squeeze(a: ArrayLike, axis: Axes | None = None) -> Tracer:
    x = asarray(a)
    ones = {axis for axis, size in enumerate(x.shape) if size == 1}
    dropped = ones if axis is None or (not x.ndim and axis in (0, -1)) else set(axis_tuple(axis, x.ndim))
    if not dropped <= ones:
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    shape = [size for axis, size in enumerate(x.shape) if axis not in dropped]
    return _of_same_kind(a, views.reshape(x, shape) if dropped else x)


def _widened(arrays: tuple[Any, ...], *keys: Any) -> Any:
    """Index each array of rank `i` by `keys[i]`, and leave those of higher rank as they are."""
    results = tuple(x[keys[x.ndim]] if x.ndim < len(keys) else x for x in map(asarray, arrays))
    return results[0] if len(results) == 1 else results


@provides(np.atleast_1d)
def atleast_1d(*arys: ArrayLike) -> Any:
    return _widened(arys, None)


@provides(np.atleast_2d)
def atleast_2d(*arys: ArrayLike) -> Any:
    return _widened(arys, (None, None), None)


@provides(np.atleast_3d)
def atleast_3d(*arys: ArrayLike) -> Any:
    return _widened(arys, (None, None, None), (None, ..., None), (..., None))


@provides(np.broadcast_to)
def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> Tracer:
    return views.broadcast_to(asarray(array), shape)


@provides(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tracer, ...]:
    """The stretched views are read-only. NumPy has deprecated writing to them."""
    arrays = [asarray(x) for x in args]
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else views.broadcast_to(x, shape) for x in arrays)


@provides(np.flip)
def flip(m: ArrayLike, axis: Axes | None = None) -> Tracer:
    m = asarray(m)
    flipped = views.flip(m, axis_tuple(axis, m.ndim))
    return flipped if m.ndim else finish(m.read())


@provides(np.flipud)
def flipud(m: ArrayLike) -> Tracer:
    return flip(_of_rank(m, 1), 0)


@provides(np.fliplr)
def fliplr(m: ArrayLike) -> Tracer:
    return flip(_of_rank(m, 2), 1)


@provides(np.rot90)
def rot90(m: ArrayLike, k: Int = 1, axes: Sequence[Axis] = (0, 1)) -> Tracer:
    m, axes = asarray(m), views.as_shape(axes)
    if len(axes) != 2 or not all(-m.ndim <= i < m.ndim for i in axes) or (axes[0] - axes[1]) % m.ndim == 0:
        raise ValueError(f"axes={axes} must be two different axes of an array of {m.ndim} dimensions")
    turns = int(k % 4)
    flips: list[Axes] = [(), axes[1], axes, axes[0]]
    flipped = flip(m, flips[turns])
    return swapaxes(flipped, *axes) if turns % 2 else flipped


@provides(stride_tricks.sliding_window_view)
def sliding_window_view(
    x: ArrayLike,
    window_shape: ShapeLike,
    axis: Axes | None = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Tracer:
    x, window = asarray(x), views.as_shape(window_shape)
    axes = (
        tuple(range(x.ndim)) if axis is None else tuple(axis_index(i, x.ndim) for i in views.as_shape(axis))
    )
    if len(window) != len(axes):
        raise ValueError(f"window_shape has {len(window)} elements, but there are {len(axes)} axes")
    places = list(x.shape)
    for along_axis, size in zip(axes, window, strict=True):
        if not 0 <= size <= places[along_axis]:
            raise ValueError("window shape cannot be negative or larger than input array shape")
        places[along_axis] -= size - 1
    directions = [tuple(int(i == walked) for i in range(x.ndim)) for walked in (*range(x.ndim), *axes)]
    return views.lattice(x, (0,) * x.ndim, (*places, *window), directions, bool(writeable) and x.writeable)


@implements(stride_tricks.as_strided)
def _as_strided(
    x: ArrayLike,
    shape: ShapeLike | None = None,
    strides: Sequence[Int] | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> Tracer:
    x = asarray(x)
    shape = x.shape if shape is None else views.as_shape(shape)
    if strides is None:
        # NumPy describes the view to itself by `__array_interface__`, which omits contiguous strides.
        strides = layout.dense(shape, x.itemsize, range(len(shape))) if x.flags.c_contiguous else x.strides
    if len(strides) != len(shape):
        raise ValueError("mismatch in length of strides and shape")
    return views.as_strided(x, shape, views.as_shape(strides), bool(writeable) and x.writeable)


def _pieces(ary: Any, indices_or_sections: Any, axis: Axis, *, equal: bool) -> list[Tracer]:
    a, cuts = asarray(ary), indices_or_sections
    axis = axis_index(axis, a.ndim)
    if isinstance(cuts, Tracer) and is_known(cuts):
        cuts = concrete(cuts)
    if not (cuts.ndim if isinstance(cuts, Tracer) else np.iterable(cuts)):
        cuts = concrete(cuts)
        if equal and a.shape[axis] % cuts:
            raise ValueError("array split does not result in an equal division")
        if (count := int(cuts)) <= 0:
            raise ValueError("number sections must be larger than 0.")
        size, longer = divmod(a.shape[axis], count)
        cuts = [piece * size + least(piece, longer) for piece in range(1, count)]
    return [along(a, axis, slice(*ends)) for ends in zip([0, *cuts], [*cuts, None], strict=True)]


@provides(np.split)
def split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: Axis = 0) -> list[Tracer]:
    return _pieces(ary, indices_or_sections, axis, equal=True)


@provides(np.array_split)
def array_split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: Axis = 0) -> list[Tracer]:
    return _pieces(ary, indices_or_sections, axis, equal=False)


def _splitter(original: Any, axis: int, least_rank: int) -> Callable[..., Any]:
    def function(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[Tracer]:
        a = _of_rank(ary, least_rank)
        return split(a, indices_or_sections, min(axis, a.ndim - 1))

    function.__name__ = function.__qualname__ = original.__name__
    return provides(original)(function)


vsplit = _splitter(np.vsplit, axis=0, least_rank=2)
hsplit = _splitter(np.hsplit, axis=1, least_rank=1)
dsplit = _splitter(np.dsplit, axis=2, least_rank=3)


@provides(np.unstack)
def unstack(x: ArrayLike, /, *, axis: Axis = 0) -> tuple[Tracer, ...]:
    return tuple(moveaxis(_of_rank(x, 1), axis, 0))
