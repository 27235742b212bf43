"""Norms, condition numbers and ranks."""

import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import matrices
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import PythonScalar, Tracer, asarray, finish
from tenfold.numpy.conventions import axis_tuple, builder, provides
from tenfold.numpy.linalg.decompositions import svd, svdvals
from tenfold.numpy.linalg.stacks import square, stack
from tenfold.numpy.moments import squared_magnitude
from tenfold.numpy.reductions import kept_shape
from tenfold.numpy.typing import ArrayLike, Axes
from tenfold.numpy.versions import is_at_least

__all__ = ["cond", "matrix_norm", "matrix_rank", "norm", "vector_norm"]


def _inexact(x: Any) -> Tracer:
    x = asarray(x)
    return x if x.dtype.kind in "fc" else asarray(x, np.float64)


def _vector_norm(x: Tracer, order: float | str | None, axes: tuple[int, ...], keepdims: bool) -> Tracer:
    if isinstance(order, str):
        raise ValueError(f"Invalid norm order {order!r} for vectors")
    if order is None or order == 2:
        return np.sqrt(squared_magnitude(x).sum(axes, keepdims=keepdims))
    if order == math.inf:
        return abs(x).max(axes, keepdims=keepdims, initial=0)
    if order == -math.inf:
        return abs(x).min(axes, keepdims=keepdims)
    if order == 0:
        return (x != 0).sum(axes, x.real.dtype, keepdims=keepdims)
    if order == 1:
        return abs(x).sum(axes, keepdims=keepdims)
    total = (abs(x) ** order).astype(x.real.dtype).sum(axes, keepdims=keepdims)
    return total ** np.reciprocal(order, dtype=total.dtype)


def _matrix_norm(x: Tracer, order: float | str | None, axes: tuple[int, ...], keepdims: bool) -> Tracer:
    if order in (None, "fro", "f"):
        return _vector_norm(x, 2, axes, keepdims)
    if order in (2, -2, "nuc"):
        s = svdvals(x.transpose(*(axis for axis in range(x.ndim) if axis not in axes), *axes))
        size = s.sum(-1) if order == "nuc" else s.max(-1, initial=0) if order == 2 else s.min(-1)
        return size.reshape(kept_shape(x.shape, axes)) if keepdims else size
    if order not in (1, -1, math.inf, -math.inf):
        raise ValueError("Invalid norm order for matrices.")
    sums = _vector_norm(x, 1, axes[:1] if abs(order) == 1 else axes[1:], keepdims=True)
    return _vector_norm(sums, math.copysign(math.inf, order), axes, keepdims)


@provides(np.linalg.norm)
def norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axes | None = None, keepdims: bool = False
) -> Tracer:
    x, order = _inexact(x), concrete(ord)
    axes = axis_tuple(axis, x.ndim)
    is_euclidean = order is None or (order, x.ndim) in ((2, 1), ("fro", 2), ("f", 2))
    if axis is None and is_euclidean and x.dtype == np.float16:
        # NumPy takes this one from a dot product, whose terms neither round nor overflow.
        squares = asarray(x, np.float32) ** 2
        return np.sqrt(squares.sum(keepdims=keepdims).astype(x.dtype))
    if len(axes) == 1 or (axis is None and order is None):
        return _vector_norm(x, order, axes, keepdims)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    return _matrix_norm(x, order, axes, keepdims)


@provides(np.linalg.vector_norm)
def vector_norm(
    x: ArrayLike, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float | str = 2
) -> Tracer:
    x = _inexact(x)
    return _vector_norm(x, concrete(ord), axis_tuple(axis, x.ndim), keepdims)


@provides(np.linalg.matrix_norm)
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tracer:
    return norm(x, ord, (-2, -1), keepdims)


@provides(np.linalg.cond)
def cond(x: ArrayLike, p: float | str | None = None) -> Tracer:
    x, order = asarray(x), concrete(p)
    if 0 in x.shape[-2:]:
        raise LinAlgError("cond is not defined on empty arrays")

    def singular_values(a: Tracer) -> Tracer:
        """From NumPy 2.5 on, they are NaN where the SVD fails."""
        return finish(builder().library("svdvals", stack(a))[0]) if is_at_least(np, 2, 5) else svdvals(a)

    def size(a: Tracer) -> Tracer:
        return singular_values(a).sum(-1) if order == "nuc" else matrix_norm(a, ord=order)

    if order in (None, 2, -2):
        s = singular_values(x)
        ratio = s[..., -1] / s[..., 0] if order == -2 else s[..., 0] / s[..., -1]
    else:
        a = square(x)
        inverse, _ = matrices.solve("solve", a, matrices.identity(a.builder, a.shape[-1], a.dtype))
        ratio = size(x) * size(Tracer.fresh(inverse))
    is_singular = np.isnan(ratio) & ~np.isnan(x).any((-2, -1))
    return finish(is_singular.read().select(math.inf, ratio.read()))


@provides(np.linalg.matrix_rank)
def matrix_rank(
    A: ArrayLike, tol: ArrayLike | None = None, hermitian: bool = False, *, rtol: ArrayLike | None = None
) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("`tol` and `rtol` can't be both set.")
    a = asarray(A)
    if a.ndim < 2:
        return PythonScalar.holding((a != 0).any().read().cast(INDEX))
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return (s > asarray(tol)[..., None]).sum(-1)
    relative = max(a.shape[-2:]) * np.finfo(s.dtype).eps if rtol is None else asarray(rtol)[..., None]
    return (s > s.max(-1, keepdims=True, initial=0) * relative).sum(-1)
