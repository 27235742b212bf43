"""Arrays made from other objects, or filled with one value."""

import operator
from typing import Any

import numpy as np

from tenfold.dialects.types import Shape
from tenfold.frontend import layout, tracer, views
from tenfold.frontend.promotion import convert, python_type_of
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Scalar, Tracer, supported_dtype
from tenfold.numpy.conventions import provides, require_choice, require_plain_array
from tenfold.numpy.typing import ArrayLike, DTypeLike, Int, ShapeLike

__all__ = [
    "array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "astype", "copy", "empty",
    "empty_like", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


@provides(np.array)
def array(
    object: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: Int = 0,
    like: ArrayLike | None = None,
) -> Tracer:
    require_plain_array(like=like)
    copy, order = concrete(copy), layout.order_letter(order, "K")
    if isinstance(object, Tracer | np.ndarray) and not isinstance(object, Scalar):
        source: Tracer | None = tracer.asarray(object)
        dtype = object.dtype if dtype is None else dtype
        # Without a copy, "A" accepts any layout.
        order = "K" if order == "A" and not copy else order
        result = views.astype(tracer.asarray(object), dtype, order, copy=bool(copy))
    else:
        source, result = None, tracer.asarray(object, dtype)
        result = views.copy(result, "F") if order == "F" else result
    if copy is not None and not copy and result.storage is not getattr(source, "storage", None):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    missing = operator.index(ndmin) - result.ndim
    return result[(None,) * missing] if missing > 0 else result


@provides(np.asarray, np.asanyarray)
def asarray(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    like: ArrayLike | None = None,
) -> Tracer:
    require_plain_array(device)
    return array(a, dtype, copy=copy, order=order, like=like)


asanyarray = asarray


@provides(np.ascontiguousarray)
def ascontiguousarray(
    a: ArrayLike, dtype: DTypeLike | None = None, *, like: ArrayLike | None = None
) -> Tracer:
    return array(a, dtype, copy=None, order="C", ndmin=1, like=like)


@provides(np.asfortranarray)
def asfortranarray(a: ArrayLike, dtype: DTypeLike | None = None, *, like: ArrayLike | None = None) -> Tracer:
    return array(a, dtype, copy=None, order="F", ndmin=1, like=like)


@provides(np.copy)
def copy(a: ArrayLike, order: str | None = "K", subok: bool = False) -> Tracer:
    return array(a, order=order)


@provides(np.astype)
def astype(x: Any, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None) -> Tracer:
    require_plain_array(device)
    if not issubclass(python_type_of(x), np.ndarray | np.generic):
        raise TypeError(f"Input should be a NumPy array or scalar. It is a {python_type_of(x)} instead.")
    return (x if isinstance(x, Tracer | np.generic) else tracer.asarray(x)).astype(dtype, copy=copy)


def new_shape(sizes: Any) -> Shape:
    shape = views.as_shape(sizes)
    if any(size < 0 for size in shape):
        raise ValueError("negative dimensions are not allowed")
    return shape


def _filled(shape: Shape, fill: Any, dtype: Any, order: Any, like: tuple[Tracer, ...] = ()) -> Tracer:
    # Only a Python integer must fit; any other number is cast as an array would be.
    value = convert(fill if python_type_of(fill) is int else tracer.asarray(fill), supported_dtype(dtype))
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = value.reshape(value.shape[1:])
    return Tracer.fresh(views.broadcast_to(Tracer.fresh(value), shape).read(), like, order)


@provides(np.full)
def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: str | None = None,
    like: ArrayLike | None = None,
) -> Tracer:
    require_plain_array(device, like)
    require_choice("order", order := layout.order_letter(order, "C"), ("C", "F"))
    dtype = tracer.asarray(fill_value).dtype if dtype is None else dtype
    return _filled(new_shape(shape), fill_value, dtype, order)


@provides(np.zeros, np.empty)
def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: str | None = None,
    like: ArrayLike | None = None,
) -> Tracer:
    return full(shape, 0, np.dtype(dtype), order, device=device, like=like)


@provides(np.ones)
def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: str | None = None,
    like: ArrayLike | None = None,
) -> Tracer:
    return full(shape, 1, np.dtype(dtype), order, device=device, like=like)


@provides(np.full_like)
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: str | None = None,
) -> Tracer:
    require_plain_array(device)
    a, order = tracer.asarray(a), layout.order_letter(order, "K")
    shape = a.shape if shape is None else new_shape(shape)
    order = "C" if order == "K" and len(shape) != a.ndim else order
    return _filled(shape, fill_value, a.dtype if dtype is None else dtype, order, (a,))


@provides(np.zeros_like, np.empty_like)
def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: str | None = None,
) -> Tracer:
    return full_like(a, 0, dtype, order, subok, shape, device=device)


@provides(np.ones_like)
def ones_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: str | None = None,
) -> Tracer:
    return full_like(a, 1, dtype, order, subok, shape, device=device)


# Values are pure, so "uninitialised" has to be some value. Zeros that are overwritten cost nothing.
empty, empty_like = zeros, zeros_like
