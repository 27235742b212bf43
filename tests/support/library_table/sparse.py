"""`tenfold.sparse` against dense matrices, and `tenfold.ragged` against a loop over the rows."""

from typing import NamedTuple

import numpy as np
import scipy.special

from support.library_calls import Rows

_OPERANDS = {
    "at": lambda rng, dtype: np.array([[0, 1], [3, 4], [0, 1], *rng.integers(0, 3, (4, 2))], np.int32),
    "ids": lambda rng, dtype: np.array([3, 0, 3, 3, *rng.choice([0, 2], 3)]),
}

SPARSE = Rows(
    """
sparse.to_dense(sparse.COO(at, v, (4, 5))), sparse.to_dense(sparse.COO(at[:0], v[:0], (0, k)))
sparse.to_dense(sparse.COO(at, v, (4, 4)))
sparse.to_dense(sparse.COO(-at, v, (4, 5)))
sparse.matmul(sparse.COO(at, v, (4, 5)), m.T), sparse.matmul(sparse.COO(at, v, (4, 5)), p[:5])
sparse.matmul(sparse.COO(at, v, (4, 5)), t.mT), sparse.matmul(t, sparse.COO(at, v, (5, 6)))
sparse.matmul(w[:4], sparse.COO(at, v, (4, 5))), sparse.matmul(sparse.COO(at[:0], v[:0], (2, 0)), e)
sparse.COO(at, v, (4, 5)).T @ m, m @ sparse.COO(at, v, (5, 5))
sparse.matmul(sparse.COO(at, v, (4, 5)), m)
sparse.matmul(sparse.COO(at, v, (4, 5)), z)
""",
    operands=_OPERANDS,
)

RAGGED = Rows(
    """
ragged.sum(ragged.Ragged(4, v, ids)), ragged.sum(ragged.Ragged(5, m, ids[:4]))
ragged.sum(ragged.Ragged(k, e, ids[:0])), ragged.sum(ragged.Ragged(0, e, ids[:0]))
ragged.sum(ragged.Ragged(3, v, ids))
ragged.sum(ragged.Ragged(4, m, ids))
ragged.max(ragged.Ragged(4, v.real, ids)), ragged.max(ragged.Ragged(4, gaps.real, ids[:4]))
ragged.min(ragged.Ragged(4, v.real, ids)), ragged.min(ragged.Ragged(4, t.real, ids[:3]))
ragged.softmax(ragged.Ragged(4, p, ids)).values, ragged.softmax(ragged.Ragged(4, m.real, ids[:4])).values
ragged.softmax(ragged.Ragged(4, p * 900, ids)).values, ragged.softmax(ragged.Ragged(0, p[:0], ids[:0])).values
""",
    operands=_OPERANDS,
)


def COO(indices, values, shape):
    if not ((indices >= 0) & (indices < shape)).all():
        raise ValueError
    dense = np.zeros(shape, values.dtype)
    np.add.at(dense, tuple(indices.T), values)
    return dense


to_dense, matmul = np.copy, np.matmul


class Ragged(NamedTuple):
    rows: int
    values: np.ndarray
    row_ids: np.ndarray


def _by_row(ufunc, x, initial):
    if len(x.values) != len(x.row_ids) or not set(x.row_ids) <= set(range(x.rows)):
        raise ValueError
    empty = ufunc.reduce(x.values[:0], initial=initial)
    rows = [ufunc.reduce(x.values[x.row_ids == row], initial=initial) for row in range(x.rows)]
    return np.array(rows, empty.dtype).reshape(x.rows, *empty.shape)


def _limits(dtype):
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def sum(x):
    return _by_row(np.add, x, 0)


def max(x):
    return _by_row(np.maximum, x, _limits(x.values.dtype)[0])


def min(x):
    return _by_row(np.minimum, x, _limits(x.values.dtype)[1])


def softmax(x):
    values = np.empty(x.values.shape, np.result_type(x.values, 1.0))
    for row in set(x.row_ids):
        values[x.row_ids == row] = scipy.special.softmax(x.values[x.row_ids == row].astype(float), 0)
    return x._replace(values=values)
