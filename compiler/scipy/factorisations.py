"""`scipy.linalg`'s banded solver, and its LU factorisation."""

from typing import Any

import numpy as np
import scipy.linalg

from tenfold.scipy.lowering import floats, is_differentiated, leave_to_the_host, lowers

_WIDEST_BAND = 16


def _checked(x: Any, is_checked: Any) -> Any:
    x = floats(x, "fci")
    leave_to_the_host(unless=x.ndim in (1, 2) and x.size > 0 and x.dtype.itemsize >= 4)
    if is_checked and not np.isfinite(x).all():
        raise ValueError("array must not contain infs or NaNs")
    return x.astype(np.float64) if x.dtype.kind == "i" else x


def _magnitude(x: Any) -> Any:
    """By which LAPACK chooses a pivot."""
    return abs(x.real) + abs(x.imag)


@lowers(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    """Gaussian elimination with partial pivoting, on the few rows with an entry in the current column."""
    lower, upper = (int(n) for n in l_and_u)
    leave_to_the_host(
        unless=np.ndim(ab) == 2 and 0 < lower + upper <= _WIDEST_BAND and len(ab) == lower + upper + 1
    )
    ab, b = _checked(ab, check_finite), _checked(b, check_finite)
    n, width, dtype = ab.shape[1], lower + upper + 1, np.result_type(ab, b)
    leave_to_the_host(unless=len(b) == n > 1)
    # Row i has the columns from i - lower on, and then its right-hand sides. The rows after the last are
    # zeros.
    bands = [
        np.pad(
            ab[width - 1 - j, max(j - lower, 0) : max(n + j - lower, 0)][:n],
            (max(lower - j, 0), n + lower + 1),
        )[: n + lower + 1]
        for j in list(range(width))
    ]
    rows = np.concatenate([np.stack(bands, 1), np.pad(b.reshape(n, -1), ((0, lower + 1), (0, 0)))], 1).astype(
        dtype
    )

    def shifted(row: Any, by: int) -> Any:
        return np.concatenate([row[by:width], np.zeros(by, dtype), row[width:]])

    window, factor = (
        [shifted(rows[i], lower - i) for i in list(range(lower + 1))],
        np.zeros((n, rows.shape[1]), dtype),
    )
    for k in range(n):
        pivot, others = window[0], []
        for row in window[1:]:
            is_larger = _magnitude(row[0]) > _magnitude(pivot[0])
            others.append(np.where(is_larger, pivot, row))
            pivot = np.where(is_larger, row, pivot)
        factor[k] = pivot
        window = [shifted(row - row[0] / pivot[0] * pivot, 1) for row in others] + [
            rows[k + lower + 1].copy()
        ]
    if (factor[:, 0] == 0).any():
        raise np.linalg.LinAlgError("singular matrix")
    x = np.zeros((n + width - 1, rows.shape[1] - width), dtype)
    for k in range(n - 1, -1, -1):
        known = sum([factor[k, j] * x[k + j] for j in list(range(1, width))])
        x[k] = (factor[k, width:] - known) / factor[k, 0]
    return x[:n].reshape(b.shape).copy("F")


@lowers(scipy.linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    """LAPACK is faster, but has no derivative."""
    leave_to_the_host(unless=is_differentiated() and np.ndim(a) == 2 and a.shape[0] == a.shape[1])
    lu = _checked(a, check_finite).copy("F")
    positions, pivots = np.arange(len(lu)), np.zeros(len(lu), np.int32)
    for k in range(len(lu)):
        pivots[k] = p = np.where(positions >= k, _magnitude(lu[:, k]), -1).argmax()
        lu[k], lu[p] = lu[p].copy(), lu[k].copy()
        multipliers = np.where(positions > k, lu[:, k] / np.where(lu[k, k] == 0, 1, lu[k, k]), 0)
        lu -= np.outer(multipliers, np.where(positions > k, lu[k], 0))
        lu[:, k] = np.where(positions > k, multipliers, lu[:, k])
    return lu, pivots


@lowers(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    lu, pivots, b = floats(lu_and_piv[0], "fc"), lu_and_piv[1], _checked(b, check_finite)
    leave_to_the_host(unless=lu.ndim == 2 and len(lu) == len(b) and trans in (0, 1, 2))
    order = np.arange(len(lu))
    for k in range(len(lu)):
        order[k], order[pivots[k]] = order[pivots[k]], order[k]
    # With a zero on the diagonal, SciPy divides by it and does not raise.
    diagonal = np.diagonal(lu) if trans < 2 else np.diagonal(lu).conj()
    upper = lu / np.diagonal(lu)[:, None]
    diagonal = diagonal if b.ndim == 1 else diagonal[:, None]
    options = {"trans": trans, "unit_diagonal": True, "check_finite": False}
    if trans == 0:
        half = scipy.linalg.solve_triangular(lu, b[order], lower=True, **options)
        return scipy.linalg.solve_triangular(upper, half / diagonal, **options)
    half = scipy.linalg.solve_triangular(upper, b, **options)
    return scipy.linalg.solve_triangular(lu, half / diagonal, lower=True, **options)[np.argsort(order)].copy(
        "F"
    )
