"""What a sparse matrix does with dense arrays, on the arrays of its format."""

from typing import Any

import numpy as np

from tenfold.scipy.lowering import is_differentiated, is_for_cpu, unchecked


def expanded(starts: Any, count: Any) -> Any:
    """For each entry of a compressed format, its row or column."""
    marks = np.zeros(count + 1, np.int64)
    np.add.at(marks, starts[1:-1], 1)
    return np.cumsum(marks[:-1])


def by_rows(data: Any, indices: Any, starts: Any, x: Any) -> Any:
    """A product in the compressed row format."""
    if is_differentiated():
        return by_entries(data, expanded(starts, len(data)), indices, x, len(starts) - 1)
    y = np.zeros((len(starts) - 1, *x.shape[1:]), np.result_type(data, x))
    # A GPU takes the rows side by side. On a CPU that means masked gathers, which are slower than scalar
    # code, so there each row starts where the last has ended.
    k, in_turn = starts[0], is_for_cpu()
    for row in range(len(y)):
        if not in_turn:
            k = starts[row]
        total, end = np.zeros(x.shape[1:], y.dtype)[()], starts[row + 1]
        while k < end:
            total = total + unchecked(data, k) * unchecked(x, unchecked(indices, k))
            k = k + 1
        y[row] = total
    return y


def by_entries(data: Any, rows: Any, columns: Any, x: Any, length: Any) -> Any:
    y = np.zeros((length, *x.shape[1:]), np.result_type(data, x))
    np.add.at(y, rows, data.reshape(len(data), *[1] * (x.ndim - 1)) * x[columns])
    return y


def dense(data: Any, rows: Any, columns: Any, shape: Any, order: Any) -> Any:
    full = np.zeros(shape, data.dtype, order)
    np.add.at(full, (rows, columns), data)
    return full
