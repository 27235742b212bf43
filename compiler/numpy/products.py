"""Matrix, tensor and vector products."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape
from tenfold.frontend import layout, views
from tenfold.frontend.promotion import convert, result_type
from tenfold.frontend.registry import unsupported
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, asarray, destination, finish, supported_dtype
from tenfold.numpy.contraction import LabelledOperand, Labels, memory_order, sum_of_products
from tenfold.numpy.conventions import axis_tuple, deliver, provides
from tenfold.numpy.creation import array
from tenfold.numpy.joining import stack
from tenfold.numpy.shapes import expand_dims, moveaxis
from tenfold.numpy.typing import ArrayLike, Axes, Axis, Casting, DTypeLike, Int, Writable
from tenfold.numpy.versions import is_at_least

__all__ = ["cross", "dot", "inner", "kron", "outer", "tensordot", "vdot"]

# The labels of core axes. Batch axes are labelled from the right: -1, -2, ...
_ROW, _SUMMED, _COLUMN = range(3)
_VECTOR, _LEFT_MATRIX, _RIGHT_MATRIX = (_SUMMED,), (_ROW, _SUMMED), (_SUMMED, _COLUMN)


def _conjugated(x: Value) -> Value:
    return x.apply("conjugate") if x.dtype.kind == "c" else x


def _batched_product(
    ufunc: np.ufunc,
    operands: Sequence[Tracer],
    cores: Sequence[Labels],
    out: Writable | None,
    *,
    dtype: DTypeLike | None = None,
    casting: Casting = "same_kind",
    order: str | None = "K",
    subok: bool = True,
    **others: Any,
) -> Tracer:
    """A generalised ufunc that sums products over the core axis `_SUMMED` of two operands."""
    name = ufunc.__name__
    for keyword in others:
        if keyword not in ("axes", "signature"):
            raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}")
        raise unsupported(f"numpy.{name} with the argument {keyword!r}")
    wanted = (None, None, None if dtype is None else supported_dtype(dtype))
    *_, dtype = ufunc.resolve_dtypes((*(x.dtype for x in operands), None), signature=wanted, casting=casting)
    labels = []
    for number, (x, core) in enumerate(zip(operands, cores, strict=True)):
        if x.ndim < len(core):
            raise ValueError(f"{name}: Input operand {number} does not have enough dimensions")
        labels.append((*range(len(core) - x.ndim, 0), *core))
    left, right = (LabelledOperand(convert(x, dtype), own) for x, own in zip(operands, labels, strict=True))
    sizes = [x.value.shape[x.labels.index(_SUMMED)] for x in (left, right)]
    if sizes[0] != sizes[1]:
        raise ValueError(
            f"{name}: Input operand 1 has a mismatch in its core dimension: shapes {left.value.shape} and "
            f"{right.value.shape} (size {sizes[1]} is different from {sizes[0]})"
        )
    if ufunc in (np.vecdot, np.vecmat):
        left = left._replace(value=_conjugated(left.value))

    output = tuple(sorted({*left.labels, *right.labels} - {_SUMMED}))
    product = sum_of_products([left, right], output)
    batch = tuple(label for label in output if label < 0)
    if out is not None:
        # The result may be repeated over batch axes of `out`, but not over its core axes.
        shape = destination(*out).shape if isinstance(out, tuple) else destination(out).shape
        if (
            len(shape) >= product.ndim
            and shape[len(shape) - len(output) + len(batch) :] == product.shape[len(batch) :]
        ):
            product = views.broadcast_to(Tracer.fresh(product), shape).read()
        return deliver(product, out, casting=casting)
    if layout.order_letter(order, "K") != "K":
        return finish(product, operands, order)
    nesting = memory_order(list(zip(operands, labels, strict=True)), batch) + output[len(batch) :]
    return finish(product, order=tuple(map(output.index, nesting)))


@provides(np.matmul, np.linalg.matmul)
def _matmul(x1: ArrayLike, x2: ArrayLike, /, out: Writable | None = None, **options: Any) -> Tracer:
    a, b = asarray(x1), asarray(x2)
    cores = (_VECTOR if a.ndim == 1 else _LEFT_MATRIX, _VECTOR if b.ndim == 1 else _RIGHT_MATRIX)
    return _batched_product(np.matmul, (a, b), cores, out, **options)


@provides(np.matvec)
def _matvec(x1: ArrayLike, x2: ArrayLike, /, out: Writable | None = None, **options: Any) -> Tracer:
    return _batched_product(np.matvec, (asarray(x1), asarray(x2)), (_LEFT_MATRIX, _VECTOR), out, **options)


@provides(np.vecmat)
def _vecmat(x1: ArrayLike, x2: ArrayLike, /, out: Writable | None = None, **options: Any) -> Tracer:
    return _batched_product(np.vecmat, (asarray(x1), asarray(x2)), (_VECTOR, _RIGHT_MATRIX), out, **options)


@provides(np.vecdot, np.linalg.vecdot)
def _vecdot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    out: Writable | None = None,
    *,
    axis: Axis = -1,
    keepdims: bool = False,
    **options: Any,
) -> Tracer:
    operands = [moveaxis(x, axis, -1) if x.ndim else x for x in (asarray(x1), asarray(x2))]
    if not keepdims:
        return _batched_product(np.vecdot, operands, (_VECTOR, _VECTOR), out, **options)
    kept = expand_dims(_batched_product(np.vecdot, operands, (_VECTOR, _VECTOR), None, **options), axis)
    return kept if out is None else deliver(kept.read(), out, casting=options.get("casting", "same_kind"))


def _contracted(a: Tracer, b: Tracer, over: Sequence[tuple[int, int]]) -> Value:
    """The product's axes are those left of `a`, then those left of `b`."""
    for i, j in over:
        if a.shape[i] != b.shape[j]:
            raise ValueError(
                f"shapes {layout.shape_text(a.shape)} and {layout.shape_text(b.shape)} not aligned: "
                f"{a.shape[i]} (dim {i}) != {b.shape[j]} (dim {j})"
            )
    dtype = result_type(a, b)
    left, right = convert(a, dtype), convert(b, dtype)
    return left.contract(right, tuple(over)) if over else left.reshape(a.shape + (1,) * b.ndim) * right


def _scaled_order(a: Tracer, b: Tracer) -> Shape | None:
    """The layout of `dot` with a scalar: C order from BLAS where that applies, and else a ufunc's."""
    ndim = max(a.ndim, b.ndim)
    return None if ndim <= 2 and result_type(a, b).char in "fdFD" else layout.axis_order(ndim, None, (a, b))


@provides(np.dot)
def dot(a: ArrayLike, b: ArrayLike, out: Writable | None = None) -> Tracer:
    a, b = asarray(a), asarray(b)
    product = _contracted(a, b, [(a.ndim - 1, max(b.ndim - 2, 0))] if a.ndim and b.ndim else [])
    if out is not None and (destination(out).dtype != product.dtype or not layout.is_c_contiguous(out)):
        raise ValueError("output array is not acceptable (must have the right datatype and be a C-Array)")
    result = deliver(product, out, None if a.ndim and b.ndim else _scaled_order(a, b))
    return result if product.ndim else finish(product)


@provides(np.inner)
def inner(a: ArrayLike, b: ArrayLike, /) -> Tracer:
    a, b = asarray(a), asarray(b)
    return finish(_contracted(a, b, [(a.ndim - 1, b.ndim - 1)] if a.ndim and b.ndim else []))


@provides(np.vdot)
def vdot(a: ArrayLike, b: ArrayLike, /) -> Tracer:
    a, b = Tracer.fresh(_conjugated(asarray(a).read())), asarray(b)
    if a.shape != b.shape:
        a, b = views.reshape(a, -1), views.reshape(b, -1)
    return finish(_contracted(a, b, [(axis, axis) for axis in range(a.ndim)]))


@provides(np.tensordot, np.linalg.tensordot)
def tensordot(a: ArrayLike, b: ArrayLike, axes: Int | Sequence[Axes] = 2) -> Tracer:
    a, b, axes = asarray(a), asarray(b), concrete(axes)
    if not np.iterable(axes):
        axes = range(-operator.index(axes), 0), range(axes)
    left, right = (axis_tuple(views.as_shape(own), x.ndim) for x, own in zip((a, b), axes, strict=True))
    if len(left) != len(right):
        raise ValueError("shape-mismatch for sum")
    return Tracer.fresh(_contracted(a, b, list(zip(left, right, strict=True))))


@provides(np.outer)
def outer(a: ArrayLike, b: ArrayLike, out: Any = None) -> Any:
    return np.multiply(views.reshape(asarray(a), (-1, 1)), views.reshape(asarray(b), (1, -1)), out)


@provides(np.kron)
def kron(a: ArrayLike, b: ArrayLike) -> Tracer:
    a, b = asarray(a), asarray(b)
    if not (a.ndim and b.ndim):
        return a * b
    ndim = max(a.ndim, b.ndim)
    a, b = array(a, copy=None, ndmin=ndim), array(b, copy=None, ndmin=ndim)
    blocks = expand_dims(a, range(1, 2 * ndim, 2)) * expand_dims(b, range(0, 2 * ndim, 2))
    return views.reshape(blocks, list(map(operator.mul, a.shape, b.shape)))


@provides(np.cross)
def cross(
    a: ArrayLike, b: ArrayLike, axisa: Axis = -1, axisb: Axis = -1, axisc: Axis = -1, axis: Axis | None = None
) -> Tracer:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = asarray(a), asarray(b)
    if not (a.ndim and b.ndim):
        raise ValueError("At least one array has zero dimension")
    u, v = (list(moveaxis(asarray(x, result_type(a, b)), own, 0)) for x, own in ((a, axisa), (b, axisb)))
    if not {len(u), len(v)} <= ({3} if is_at_least(np, 2, 5) else {2, 3}):
        raise ValueError(f"incompatible dimensions for cross product: {len(u)} and {len(v)}")

    def minor(i: int, j: int) -> Tracer:
        """`u[i] * v[j] - u[j] * v[i]`, without the term that a missing third component would give."""
        if i >= len(u) or j >= len(v):
            return -(u[j] * v[i])
        return u[i] * v[j] if j >= len(u) or i >= len(v) else u[i] * v[j] - u[j] * v[i]

    if len(u) == len(v) == 2:
        return views.copy(asarray(minor(0, 1)), "C")
    return moveaxis(views.copy(stack([minor(1, 2), minor(2, 0), minor(0, 1)], -1), "C"), -1, axisc)
