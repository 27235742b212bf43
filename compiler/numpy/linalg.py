"""`numpy.linalg`: the functions that need no decomposition."""

import math
import operator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tenfold.errors import CompileError
from tenfold.frontend.promotion import convert, result_type
from tenfold.frontend.scalars import concrete
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy.contraction import Labelled, sum_of_products
from tenfold.numpy.conventions import MOVE_IT_OUT, axis_tuple, deliver, on_constants, provides
from tenfold.numpy.diagonals import eye
from tenfold.numpy.moments import squared_magnitude

__all__ = ["LinAlgError", "matrix_norm", "matrix_power", "multi_dot", "norm", "vector_norm"]


def _inexact(x: Any) -> Tracer:
    x = asarray(x)
    return x if x.dtype.kind in "fc" else asarray(x, np.float64)


def _vector_norm(x: Tracer, order: Any, axes: tuple[int, ...], keepdims: Any) -> Tracer:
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


def _matrix_norm(x: Tracer, order: Any, axes: tuple[int, ...], keepdims: Any) -> Tracer:
    if order in (None, "fro", "f"):
        return _vector_norm(x, 2, axes, keepdims)
    if order in (2, -2, "nuc"):
        refusal = CompileError(
            f"Tenfold cannot compile the matrix norm ord={order!r}: it needs an SVD.", MOVE_IT_OUT
        )
        return on_constants(np.linalg.norm, refusal, x, order, axes, keepdims)
    if order not in (1, -1, math.inf, -math.inf):
        raise ValueError("Invalid norm order for matrices.")
    sums = _vector_norm(x, 1, axes[:1] if abs(order) == 1 else axes[1:], keepdims=True)
    return _vector_norm(sums, math.copysign(math.inf, order), axes, keepdims)


@provides(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Tracer:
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
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Tracer:
    x = _inexact(x)
    return _vector_norm(x, concrete(ord), axis_tuple(axis, x.ndim), keepdims)


@provides(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Tracer:
    return norm(x, ord, (-2, -1), keepdims)


@provides(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Tracer:
    a, n = asarray(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    if n < 0:
        refusal = CompileError(
            "Tenfold cannot compile a negative matrix power: it needs an inverse.", MOVE_IT_OUT
        )
        return on_constants(np.linalg.matrix_power, refusal, a, n)
    if n == 0:
        return Tracer.fresh(eye(a.shape[-1], dtype=a.dtype).read().broadcast(a.shape), [a], "K")
    if n == 1:
        return a
    even = matrix_power(a @ a, n // 2)
    return even @ a if n % 2 else even


@provides(np.linalg.multi_dot)
def multi_dot(arrays: Any, *, out: Any = None) -> Tracer:
    chain = [asarray(x) for x in arrays]
    if len(chain) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(chain) == 2:
        return chain[0].dot(chain[1], out)
    # Neighbours share a label. A vector at either end lacks the outer one.
    labels: list[tuple[int, ...]] = [(place, place + 1) for place in range(len(chain))]
    labels[0], labels[-1] = labels[0][-chain[0].ndim :], labels[-1][: chain[-1].ndim]
    if any(x.ndim != len(own) or not own for x, own in zip(chain, labels, strict=True)):
        raise LinAlgError("Every array but the first and the last must be two-dimensional")
    if any(left.shape[-1] != right.shape[0] for left, right in pairwise(chain)):
        raise ValueError(f"shapes {', '.join(str(x.shape) for x in chain)} not aligned")
    factors = [Labelled(convert(x, result_type(*chain)), own) for x, own in zip(chain, labels, strict=True)]
    return deliver(sum_of_products(factors, labels[0][:-1] + labels[-1][1:]), out, casting="no")
