"""Functions that read or write elements by index or by mask."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tenfold.dialects.affine.sizes import is_from_data
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.primitive import broadcast_shapes
from tenfold.dialects.types import Shape, dense_strides
from tenfold.frontend import views
from tenfold.frontend.operations.indexing import gather
from tenfold.frontend.promotion import as_operand, convert, is_weak, python_type_of, result_type
from tenfold.frontend.subscript import checked_index
from tenfold.frontend.tracer import Tracer, asarray, destination, finish, store_result
from tenfold.numpy.conventions import (
    axis_index,
    builder,
    coordinates,
    deliver,
    gather_along,
    join,
    provides,
    require_all,
    require_castable,
    require_choice,
    span,
)
from tenfold.numpy.reductions import one_axis
from tenfold.numpy.typing import ArrayLike, Axis, Casting, ShapeLike, Writable

__all__ = [
    "choose", "copyto", "put", "put_along_axis", "putmask", "ravel_multi_index", "take",
    "take_along_axis", "unravel_index",
]  # fmt: skip

_MODES = ("raise", "wrap", "clip")


def as_indices(x: Any) -> Tracer:
    """An array must hold integers or booleans already; anything else is converted."""
    if python_type_of(x) is np.ndarray:
        require_castable(x.dtype, INDEX, "same_kind")
    return asarray(x, INDEX)


def cycled(values: Value, size: int) -> Value:
    """A vector of `size` elements that goes through `values` over and over."""
    flat = values.reshape((values.size,))
    rounds = -(-size // flat.size)
    return span(flat.broadcast((rounds, flat.size)).reshape((rounds * flat.size,)), 0, 0, size)


def _in_range(index: Tracer, extent: int, mode: str, axis: int = 0) -> Value:
    require_choice("mode", mode, _MODES)
    message = "cannot take from, or put into, an empty axis"
    if is_from_data(index.size, extent):
        require_all(
            builder().constant(index.size, INDEX).equal(0) | (builder().constant(extent, INDEX) > 0),
            IndexError,
            message,
        )
    elif index.size and not extent:
        raise IndexError(message)
    if mode == "raise":
        return checked_index(index, extent, axis)
    value = index.read()
    return value % extent if mode == "wrap" else value.apply("minimum", extent - 1).apply("maximum", 0)


def _coordinate(index: Tracer, extent: int, mode: str) -> Value:
    """Like `_in_range`, but a negative index is an error, and errors are ValueErrors."""
    if mode != "raise":
        return _in_range(index, extent, mode)
    require_all((index >= 0) & (index < extent), ValueError, f"an index is out of bounds for size {extent}")
    return index.read()


def _target(a: Any) -> Tracer:
    if python_type_of(a) is not np.ndarray and not isinstance(a, np.ndarray):
        raise TypeError(f"the array to write must be a numpy.ndarray, not {python_type_of(a).__name__}")
    return destination(a)


@provides(np.take)
def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: Axis | None = None,
    out: Writable | None = None,
    mode: str = "raise",
) -> Tracer:
    a, axis = one_axis(a, axis)
    indices = as_indices(indices)
    if 0 in a.shape[:axis]:
        # NumPy looks at the indices once for each place along the earlier axes.
        index = builder().full(indices.shape, 0, INDEX)
    else:
        index = _in_range(indices, a.shape[axis], mode, axis)
    if out is not None:
        require_castable(destination(out).dtype, a.dtype, "safe")
    return deliver(gather_along(a.read(), index, axis), out)


def _along_axis(a: Tracer, indices: Any, axis: Axis | None) -> tuple[Value, list[Value], Shape]:
    """The values to address, the index along each of their axes, and the shape of those together."""
    a, indices = views.reshape(a, -1) if axis is None else a, asarray(indices)
    axis = axis_index(0 if axis is None else axis, a.ndim)
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    key = coordinates(a.shape, _in_range(indices, a.shape[axis], "raise", axis), axis)
    try:
        return a.read(), key, broadcast_shapes(*(index.shape for index in key))
    except ValueError:
        raise IndexError(f"shape mismatch: indices {indices.shape} for an array {a.shape}") from None


@provides(np.take_along_axis)
def take_along_axis(arr: ArrayLike, indices: ArrayLike, axis: Axis | None = -1) -> Tracer:
    values, key, shape = _along_axis(asarray(arr), indices, axis)
    return Tracer.fresh(gather(values, *(x.broadcast(shape) for x in key)), [indices])


@provides(np.put_along_axis)
def put_along_axis(arr: Writable, indices: ArrayLike, values: ArrayLike, axis: Axis | None) -> None:
    a = _target(arr)
    old, key, shape = _along_axis(a, indices, axis)
    new = views.broadcast_to(asarray(values, a.dtype), shape).read()
    a.write(old.scatter(new, *key).reshape(a.shape))


@provides(np.put)
def put(a: Writable, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
    a, indices = _target(a), views.reshape(as_indices(ind), -1)
    if (values := convert(v, a.dtype)).size:
        index = _in_range(indices, a.size, mode)
        a.write(a.read().reshape((a.size,)).scatter(cycled(values, index.size), index).reshape(a.shape))


@provides(np.putmask)
def putmask(a: Writable, /, mask: ArrayLike, values: Any) -> None:
    a, chosen = _target(a), convert(mask, BOOL)
    if chosen.size != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if python_type_of(values) is np.ndarray:
        require_castable(values.dtype, a.dtype, "safe")
    if (values := convert(values, a.dtype)).size:
        a.write(chosen.reshape(a.shape).select(cycled(values, a.size).reshape(a.shape), a.read()))


@provides(np.copyto)
def copyto(dst: Writable, src: ArrayLike, casting: Casting = "same_kind", where: ArrayLike = True) -> None:
    dst, src = _target(dst), as_operand(src)
    value = convert(src, result_type(src, dst)) if is_weak(src) else src.read()
    while value.ndim > dst.ndim and value.shape[0] == 1:
        value = value.reshape(value.shape[1:])
    store_result(value, dst, where, casting)


@provides(np.choose)
def choose(
    a: ArrayLike, choices: Iterable[ArrayLike], out: Writable | None = None, mode: str = "raise"
) -> Tracer:
    options = [as_operand(choice) for choice in choices]
    if not options:
        raise ValueError("0-length sequence.")
    index, dtype = _coordinate(as_indices(a), len(options), mode), result_type(*options)
    result, *others = (convert(asarray(option), dtype) for option in options)
    for number, option in enumerate(others, 1):
        result = index.equal(number).select(option, result)
    return deliver(result.broadcast(broadcast_shapes(result.shape, index.shape)), out)


def _element_strides(shape: Shape, order: str) -> Shape:
    require_choice("order", order, ("C", "F"))
    return dense_strides(shape) if order == "C" else dense_strides(shape[::-1])[::-1]


def _integers(x: Any) -> Tracer:
    return as_indices(asarray(x))


@provides(np.unravel_index)
def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[Tracer, ...]:
    shape = views.as_shape(shape)
    flat = _coordinate(_integers(indices), math.prod(shape), "raise")
    strides = _element_strides(shape, order)
    found = [flat // stride % size for stride, size in zip(strides, shape, strict=True)]
    if not (flat.ndim and found):
        return tuple(map(finish, found))
    # NumPy's are the columns of one table.
    table = Tracer.fresh(join([x.reshape((*x.shape, 1)) for x in found], flat.ndim))
    return tuple(table[..., axis] for axis in range(len(found)))


@provides(np.ravel_multi_index)
def ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: ShapeLike, mode: str | Sequence[str] = "raise", order: str = "C"
) -> Tracer:
    shape = views.as_shape(dims)
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(shape):
        raise ValueError(f"parameter multi_index must be a sequence of length {len(shape)}")
    flat = builder().constant(0, INDEX)
    for index, size, stride, own in zip(
        multi_index, shape, _element_strides(shape, order), modes, strict=True
    ):
        flat += _coordinate(_integers(index), size, own) * stride
    return finish(flat)
