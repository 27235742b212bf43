"""Products of matrices, and the Array API's forms of functions that NumPy also has at its top level."""

import operator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tenfold.frontend.promotion import convert, result_type
from tenfold.frontend.tracer import Tracer, asarray
from tenfold.numpy import diagonals, products
from tenfold.numpy.contraction import Labelled, sum_of_products
from tenfold.numpy.conventions import deliver, provides
from tenfold.numpy.linalg.solving import inv
from tenfold.numpy.products import tensordot
from tenfold.numpy.shapes import matrix_transpose
from tenfold.numpy.ufuncs import UFUNCS

__all__ = [
    "cross", "diagonal", "matmul", "matrix_power", "matrix_transpose", "multi_dot", "outer", "tensordot",
    "trace", "vecdot",
]  # fmt: skip

matmul, vecdot = UFUNCS["matmul"], UFUNCS["vecdot"]


@provides(np.linalg.diagonal)
def diagonal(x: Any, /, *, offset: Any = 0) -> Tracer:
    return diagonals.diagonal(x, offset, -2, -1)


@provides(np.linalg.trace)
def trace(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Tracer:
    return diagonals.trace(x, offset, -2, -1, dtype)


@provides(np.linalg.outer)
def outer(x1: Any, x2: Any, /) -> Tracer:
    x1, x2 = asarray(x1), asarray(x2)
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ValueError(f"Input arrays must be one-dimensional, but they have {x1.ndim} and {x2.ndim} axes.")
    return products.outer(x1, x2)


@provides(np.linalg.cross)
def cross(x1: Any, x2: Any, /, *, axis: Any = -1) -> Tracer:
    x1, x2 = asarray(x1), asarray(x2)
    if (x1.shape[axis], x2.shape[axis]) != (3, 3):
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors.")
    return products.cross(x1, x2, axis=axis)


@provides(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Tracer:
    a, n = asarray(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    if n < 0:
        return matrix_power(inv(a), -n)
    if n == 0:
        return Tracer.fresh(diagonals.eye(a.shape[-1], dtype=a.dtype).read().broadcast(a.shape), [a], "K")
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
