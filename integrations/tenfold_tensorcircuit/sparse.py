"""Sparse matrices. One class serves for both of TensorCircuit's formats, and SciPy's are accepted too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from tensorcircuit.backends.numpy_backend import NumpyBackend

from tenfold import sparse


@dataclass(frozen=True, eq=False)
class Matrix(sparse.COO):
    """Has the arithmetic with which Hamiltonians are put together."""

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def __add__(self, other: Any) -> Any:
        if not isinstance(other := for_tenfold(other), sparse.COO):
            return sparse.to_dense(self) + other
        if other.shape != self.shape:
            raise ValueError(f"Sparse matrices of the shapes {self.shape} and {other.shape} cannot be added.")
        indices, values = np.vstack([self.indices, other.indices]), np.hstack([self.values, other.values])
        return Matrix(indices, values, self.shape)

    def __mul__(self, factor: Any) -> "Matrix":
        if np.ndim(factor):
            raise TypeError("A sparse matrix can be scaled only by a number. Use @ for a product.")
        return Matrix(self.indices, self.values * factor, self.shape)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Matrix":
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __truediv__(self, divisor: Any) -> "Matrix":
        return self * (1 / divisor)


def for_tenfold(a: Any) -> Any:
    return Matrix(**vars(sparse.from_scipy(a))) if scipy.sparse.issparse(a) else a


def for_scipy(a: Any) -> Any:
    if not isinstance(a, sparse.COO):
        return a
    return scipy.sparse.coo_matrix((np.array(a.values), np.array(a.indices).T), a.shape)


class SparseMatrices(NumpyBackend):
    def coo_sparse_matrix(self, indices: Any, values: Any, shape: Any) -> Matrix:
        rows, columns = map(int, shape)
        return Matrix(self.convert_to_tensor(indices), self.convert_to_tensor(values), (rows, columns))

    def csr_sparse_matrix(self, indptr: Any, indices: Any, values: Any, shape: Any) -> Matrix:
        ends, columns = self.convert_to_tensor(indptr)[1:], self.convert_to_tensor(indices)
        rows = np.searchsorted(ends, self.arange(len(columns)), "right")
        return self.coo_sparse_matrix(np.stack([rows, columns], 1), values, shape)

    def sparse_csr_from_coo(self, coo: Any, strict: bool = False) -> Any:
        return for_tenfold(coo)

    def sparse_dense_matmul(self, sp_a: Any, b: Any) -> Any:
        return for_tenfold(sp_a) @ b

    def to_dense(self, sp_a: Any) -> Any:
        return sparse.to_dense(for_tenfold(sp_a))

    def is_sparse(self, a: Any) -> bool:
        return isinstance(a, sparse.COO) or scipy.sparse.issparse(a)
