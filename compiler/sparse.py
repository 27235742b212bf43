"""Sparse matrices in coordinate form, differentiable in their values."""

from typing import Any

import numpy as np

from tenfold.containers import COO
from tenfold.coordinates import entries_of, product
from tenfold.frontend.eager import eagerly
from tenfold.frontend.tracer import Tracer, finish
from tenfold.numpy.conventions import builder

__all__ = ["COO", "from_scipy", "matmul", "to_dense"]


def from_scipy(matrix: Any) -> COO:
    """A copy of one of SciPy's sparse matrices or arrays, in any of its formats."""
    import scipy.sparse

    if not scipy.sparse.issparse(matrix):
        raise TypeError(f"from_scipy takes a sparse matrix of SciPy's, not {type(matrix).__name__!r}")
    if matrix.ndim != 2:
        raise ValueError(f"a COO has 2 dimensions, not {matrix.ndim}")
    entries = matrix.tocoo()
    return COO(np.stack([entries.row, entries.col], 1), entries.data.copy(), entries.shape)


@eagerly
def to_dense(matrix: COO) -> Tracer:
    """The same matrix as an ordinary array."""
    if not isinstance(matrix, COO):
        raise TypeError(f"to_dense takes a COO, not {type(matrix).__name__!r}")
    places, entries, shape = entries_of(matrix)
    zeros = builder().full(shape, 0, entries.dtype)
    return finish(zeros.scatter(entries, *places, combine="add") if zeros.size else zeros)


@eagerly
def matmul(a: Any, b: Any) -> Tracer:
    """`a @ b`, where one is a `COO` and the other a dense vector, matrix or stack of matrices."""
    if isinstance(a, COO) == isinstance(b, COO):
        raise TypeError("matmul takes one COO and one dense array")
    return product(a, b, True) if isinstance(a, COO) else product(b, a, False)
