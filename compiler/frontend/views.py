"""The primitive views and copies, from which the library composes NumPy's shape functions."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from tenfold.dialects.affine.sizes import generically, is_exactly, is_from_data, same_shape
from tenfold.dialects.dtypes import real_dtype
from tenfold.dialects.ten.primitive import stretches_to
from tenfold.dialects.ten.sizing import stretch_step
from tenfold.dialects.types import Shape
from tenfold.frontend import layout
from tenfold.frontend.registry import interceptable
from tenfold.frontend.scalars import concrete
from tenfold.frontend.sizes import as_size, size_of
from tenfold.frontend.steps import Broadcast, ComplexPart, Range, Reinterpret, Reshape, Selection, reshaped
from tenfold.frontend.storage import ViewOrCopy
from tenfold.frontend.strided import as_strided, lattice
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, supported_dtype

__all__ = [
    "as_shape", "as_strided", "astype", "broadcast_to", "copy", "flip", "imag", "lattice", "ravel", "real",
    "reinterpret", "reshape", "transpose",
]  # fmt: skip


def as_shape(sizes: Any) -> Shape:
    """An integer or a sequence of them, as a tuple."""
    if type(sizes) not in (tuple, list):
        is_one = size_of(sizes) is not None or (isinstance(sizes, Tracer) and not sizes.ndim)
        sizes = [sizes] if is_one else concrete(sizes)
    return tuple(map(as_size, sizes if np.iterable(sizes) else (sizes,)))


@interceptable
def transpose(x: Tracer, axes: Any = None) -> Tracer:
    axes = range(x.ndim)[::-1] if axes is None else as_shape(axes)
    if len(axes) != x.ndim:
        raise ValueError("axes don't match array")
    return x.through(x.window.arrange(normalize_axis_tuple(tuple(axes), x.ndim)))


@interceptable
def flip(x: Tracer, axes: Iterable[int]) -> Tracer:
    ranges = [Range(0, size) for size in x.shape]
    for axis in axes:
        ranges[axis] = Range(x.shape[axis] - (not is_exactly(x.shape[axis], 0)), x.shape[axis], -1)
    return x.through(x.window.select(Selection(tuple(ranges), tuple(range(x.ndim)))))


@interceptable
def reshape(x: Tracer, shape: Any, order: str | None = "C", copy: bool | None = None) -> Tracer:
    """A view where the strides allow one, and otherwise a copy."""
    shape = layout.complete_shape(as_shape(shape), x.size, _hold_as_many)
    order = layout.order_letter(order, "C")
    if order == "K":
        raise ValueError("order 'K' is not permitted for reshaping")
    if order == "F" or (order == "A" and layout.is_f_contiguous(x) and not layout.is_c_contiguous(x)):
        return transpose(reshape(transpose(x), shape[::-1], "C", copy))
    strides = x.strides if same_shape(shape, x.shape) else layout.reshaped_strides(x, shape)
    if copy or strides is None:
        if copy is not None and not copy:
            raise ValueError("Unable to avoid creating a copy while reshaping.")
        return Tracer.fresh(reshaped(x.read(), shape)) if copy else _copy_for_want_of_strides(x, shape)
    long_axes = [axis for axis, size in enumerate(x.shape) if not is_exactly(size, 1)]
    if same_shape(
        tuple(x.shape[axis] for axis in long_axes), tuple(n for n in shape if not is_exactly(n, 1))
    ):
        # As a selection, this merges with the indexing around it.
        axes = [None if is_exactly(size, 1) else long_axes.pop(0) for size in shape]
        return x.through(x.window.arrange(axes)._replace(strides=strides))
    return x.through(x.window.then(Reshape(shape), shape=shape, strides=strides))


def _hold_as_many(a: int, b: int) -> bool:
    sizes = current_trace().data_sizes if is_from_data(a - b) else None
    return a == b if sizes is None else sizes.hold_as_many(a, b)


@interceptable
def ravel(x: Tracer, order: str | None = "C") -> Tracer:
    """Unlike `reshape`, this always gives contiguous memory."""
    order = layout.order_letter(order, "C")
    x = transpose(x, layout.axis_order(x.ndim, None if order == "K" else order, (x,)))
    with generically():
        is_contiguous = layout.is_c_contiguous(x)
    return reshape(x, (x.size,)) if is_contiguous else _copy_for_want_of_strides(x, (x.size,))


def _copy_for_want_of_strides(x: Tracer, shape: tuple[int, ...]) -> Tracer:
    value = reshaped(x.read(), shape)
    if is_from_data(*x.shape, *x.strides):
        return Tracer.of(ViewOrCopy(value, x.storage, range(len(shape))))
    return Tracer.fresh(value)


@interceptable
def broadcast_to(x: Tracer, shape: Any) -> Tracer:
    shape = as_shape(shape)
    if any(size < 0 for size in shape):
        raise ValueError("all elements of broadcast shape must be non-negative")
    added = len(shape) - x.ndim
    if added < 0 or not all(
        stretches_to(own, size) for own, size in zip(x.shape, shape[added:], strict=True)
    ):
        raise ValueError(f"cannot broadcast an array of shape {x.shape} to shape {shape}")
    strides = (0,) * added + tuple(
        s * (stretch_step(n) if is_from_data(n) and not is_exactly(n - size, 0) else not is_exactly(n, 1))
        for n, size, s in zip(x.shape, shape[added:], x.strides, strict=True)
    )
    return x.through(x.window.then(Broadcast(shape), shape=shape, strides=strides, writeable=False))


@interceptable
def real(x: Tracer) -> Tracer:
    if x.dtype.kind != "c":
        return x
    return x.through(x.window.then(ComplexPart("real"), dtype=real_dtype(x.dtype)))


@interceptable
def imag(x: Tracer) -> Tracer:
    if x.dtype.kind != "c":
        zeros = Tracer.fresh(x.read().builder.full(x.shape, 0, x.dtype), (x,), "A")
        return zeros.through(zeros.window._replace(writeable=False))
    part = real_dtype(x.dtype)
    return x.through(x.window.then(ComplexPart("imag"), dtype=part, start=x.window.start + part.itemsize))


def reinterpret(x: Tracer, dtype: DTypeLike) -> Tracer:
    """`x.view(dtype)`."""
    dtype = supported_dtype(dtype)
    if dtype == x.dtype:
        return x.through(x.window)
    shape: Sequence[int] = x.shape
    strides: Sequence[int] = x.strides
    if dtype.itemsize != x.itemsize:
        if not x.ndim:
            raise ValueError(
                "Changing the dtype of a 0d array is only supported if the itemsize is unchanged"
            )
        if x.size and shape[-1] != 1 and strides[-1] != x.itemsize:
            raise ValueError("To change to a dtype of a different size, the last axis must be contiguous")
        count, left_over = divmod(shape[-1] * x.itemsize, dtype.itemsize)
        if left_over:
            raise ValueError("The new dtype's size must be a divisor of the last axis's size in bytes")
        shape, strides = (*shape[:-1], count), (*strides[:-1], dtype.itemsize)
    return x.through(x.window.then(Reinterpret(dtype), dtype=dtype, shape=shape, strides=strides))


@interceptable
def copy(x: Tracer, order: str | None = "K") -> Tracer:
    return Tracer.fresh(x.read(), (x,), layout.order_letter(order, "K"))


@interceptable
def astype(
    x: Tracer,
    dtype: DTypeLike,
    order: str | None = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Tracer:
    dtype, order = supported_dtype(dtype), layout.order_letter(order, "K")
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"Cannot cast array data from {x.dtype!r} to {dtype!r} by the rule {casting!r}")
    in_order = order == "K" or layout.is_dense(x, layout.axis_order(x.ndim, order, (x,)))
    if not copy and dtype == x.dtype and in_order:
        return x
    return Tracer.fresh(x.read().cast(dtype), (x,), order)
