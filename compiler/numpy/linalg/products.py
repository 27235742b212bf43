"""Products of matrices, and the Array API's forms of functions that NumPy also has at its top level."""

import operator
from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
from numpy.linalg import LinAlgError

from tenfold.dialects.affine.sizes import hint
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy import diagonals, products
from tenfold.numpy.conventions import provides
from tenfold.numpy.linalg.solving import inv
from tenfold.numpy.products import tensordot
from tenfold.numpy.shapes import matrix_transpose
from tenfold.numpy.typing import ArrayLike, Axis, DTypeLike, Int, Writable
from tenfold.numpy.ufuncs import UFUNCS

__all__ = [
    "cross", "diagonal", "matmul", "matrix_power", "matrix_transpose", "multi_dot", "outer", "tensordot",
    "trace", "vecdot",
]  # fmt: skip

matmul, vecdot = UFUNCS["matmul"], UFUNCS["vecdot"]


@provides(np.linalg.diagonal)
def diagonal(x: ArrayLike, /, *, offset: Int = 0) -> Tracer:
    return diagonals.diagonal(x, offset, -2, -1)


@provides(np.linalg.trace)
def trace(x: ArrayLike, /, *, offset: Int = 0, dtype: DTypeLike | None = None) -> Tracer:
    return diagonals.trace(x, offset, -2, -1, dtype)


@provides(np.linalg.outer)
def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tracer:
    x1, x2 = asarray(x1), asarray(x2)
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ValueError(f"Input arrays must be one-dimensional, but they have {x1.ndim} and {x2.ndim} axes.")
    return products.outer(x1, x2)


@provides(np.linalg.cross)
def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: Axis = -1) -> Tracer:
    x1, x2 = asarray(x1), asarray(x2)
    if (x1.shape[axis], x2.shape[axis]) != (3, 3):
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors.")
    return products.cross(x1, x2, axis=axis)


@provides(np.linalg.matrix_power)
def matrix_power(a: ArrayLike, n: Int) -> Tracer:
    a, n = asarray(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    if n < 0:
        return matrix_power(inv(a), -n)
    if n == 0:
        return Tracer.fresh(diagonals.eye(a.shape[-1], dtype=a.dtype).read().broadcast(a.shape), [a], "K")
    if n == 3:
        return a @ a @ a
    squares = [a]
    while len(squares) < n.bit_length():
        squares.append(squares[-1] @ squares[-1])
    return reduce(operator.matmul, (square for bit, square in enumerate(squares) if n >> bit & 1))


@provides(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[ArrayLike], *, out: Writable | None = None) -> Tracer:
    chain = [asarray(x) for x in arrays]
    if len(chain) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(chain) == 2:
        return chain[0].dot(chain[1], out)
    first, last = chain[0], chain[-1]
    chain[0], chain[-1] = first[None] if first.ndim == 1 else first, last[:, None] if last.ndim == 1 else last
    if any(x.ndim != 2 for x in chain):
        raise LinAlgError("Every array but the first and the last must be two-dimensional")
    sizes = [*(hint(x.shape[0]) for x in chain), hint(chain[-1].shape[1])]

    @cache
    def cheapest(i: int, j: int) -> tuple[int, int]:
        """The cost of `chain[i:j]` and where to split it. Of equal costs the first wins, as in NumPy."""
        splits = range(i + 1, j)
        costs = (cheapest(i, k)[0] + cheapest(k, j)[0] + sizes[i] * sizes[k] * sizes[j] for k in splits)
        return min(zip(costs, splits, strict=True), default=(0, i))

    def product(i: int, j: int, out: Writable | None = None) -> Tracer:
        if j == i + 1:
            return chain[i]
        _, split = cheapest(i, j)
        return product(i, split).dot(product(split, j), out)

    result = product(0, len(chain), out)
    if first.ndim == last.ndim == 1:
        return result[0, 0]
    return result.ravel() if 1 in (first.ndim, last.ndim) else result
