"""Lets `scipy.linalg` reach Tenfold's functions. The registry loads this once SciPy is imported."""

import operator
from typing import Any

import numpy as np
import scipy.linalg

from tenfold.dialects.ten import matrices as values
from tenfold.frontend.registry import unsupported
from tenfold.frontend.tracer import PythonScalar, Tracer, asarray, finish
from tenfold.linalg import matrices
from tenfold.numpy import eye, full, linalg
from tenfold.numpy.conventions import require_choice
from tenfold.numpy.linalg.decompositions import NO_EIGENVALUES, real_if_possible
from tenfold.numpy.linalg.solving import least_squares, reported_residuals
from tenfold.numpy.linalg.stacks import arrays, attempt
from tenfold.numpy.versions import is_at_least
from tenfold.scipy.arguments import finite, lapack_dtype, result_dtype, square, stands_in
from tenfold.transforms import stop_gradient

_SINCE_1_18 = is_at_least(scipy, 1, 18)
_STRUCTURES = (
    *(None, "gen", "general", "banded", "sym", "symmetric", "her", "hermitian", "pos", "positive definite"),
    *("diagonal", "tridiagonal", "upper triangular", "lower triangular"),
)


def _hermitian(a: Any, lower: Any) -> Any:
    return finish(values.hermitian(a.read() if lower else values.adjoint(a.read())))


def _solve_factored(factor: Any, lower: Any, b: Any) -> Any:
    is_vector = b.ndim == 1
    b = b[:, None] if is_vector else b
    for trans in "NC" if lower else "CN":
        b = matrices.solve_triangular(factor, b, lower, trans=trans)
    return b[..., 0] if is_vector else b


def _solve(a: Any, b: Any, structure: Any, lower: Any, transposed: Any = False) -> Any:
    require_choice("assume_a", structure, _STRUCTURES)
    match structure:
        case "pos" | "positive definite":
            return _solve_factored(linalg.cholesky(a, upper=not lower), lower, b)
        case "upper triangular" | "lower triangular":
            return matrices.solve_triangular(a, b, "lower" in structure, trans="T" if transposed else "N")
        case "her" | "hermitian":
            a = _hermitian(a, lower)
        case "sym" | "symmetric":
            a = np.tril(a if lower else a.mT)
            a = a + np.tril(a, -1).mT
        case "diagonal" | "tridiagonal":
            width = int(structure == "tridiagonal")
            a = np.triu(np.tril(a, width), -width)
    return linalg.solve(a.mT if transposed else a, b)


@stands_in("a", "b")
def solve(a: Any, b: Any, lower: Any, assume_a: Any, transposed: Any) -> Any:
    if transposed and a.dtype.kind == "c":
        raise NotImplementedError("scipy.linalg.solve does not transpose complex matrices")
    return _solve(square(np.atleast_2d(a)), np.atleast_1d(b), assume_a, lower, transposed)


@stands_in("a")
def inv(a: Any, assume_a: Any = None, lower: Any = False) -> Any:
    return _solve(square(a), eye(a.shape[-1], dtype=a.dtype), assume_a, lower)


@stands_in("a", "b")
def solve_triangular(a: Any, b: Any, trans: Any, lower: Any, unit_diagonal: Any) -> Any:
    return matrices.solve_triangular(square(a), b, lower, trans=trans, unit_diagonal=unit_diagonal)


@stands_in("a")
def det(a: Any) -> Any:
    matrix = square(a).astype(result_dtype(scipy.linalg.det, a)).read()
    return finish(matrix.builder.library("det_by_pivots", matrix)[0])


@stands_in("a")
def cholesky(a: Any, lower: Any) -> Any:
    return linalg.cholesky(square(np.atleast_2d(a)), upper=not lower)


@stands_in()
def cho_factor(a: Any, lower: Any, overwrite_a: Any, check_finite: Any) -> Any:
    given = square(np.atleast_2d(finite(asarray(a), check_finite)))
    factor = linalg.cholesky(a := given.astype(lapack_dtype(given)), upper=not lower)
    # Where SciPy works in place, on the matrix or on a copy, the other triangle stays as it was.
    if not _SINCE_1_18 or (a.ndim == 2 and (overwrite_a or a.dtype != given.dtype)):
        factor = factor + (np.triu(a, 1) if lower else np.tril(a, -1))
    return factor, full(a.shape[:-2], lower) if _SINCE_1_18 or a.ndim > 2 else lower


@stands_in()
def cho_solve(c_and_lower: Any, b: Any, check_finite: Any) -> Any:
    factor, b = (finite(asarray(x), check_finite) for x in (c_and_lower[0], b))
    dtype, lower = lapack_dtype(factor, b), c_and_lower[1]
    factor = square(factor).astype(dtype)
    if isinstance(lower, np.ndarray) or type(lower) is Tracer:
        # `cho_factor` gives an array of flags, which is data if it was called outside.
        factor, lower = np.where(asarray(lower)[..., None, None], factor, factor.mT.conj()), True
    return _solve_factored(factor, lower, b.astype(dtype))


@stands_in("a")
def qr(a: Any, mode: Any) -> Any:
    require_choice("mode", mode, ("full", "qr", "r", "economic"))
    q, r = linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@stands_in("a")
def rq(a: Any, mode: Any) -> Any:
    require_choice("mode", mode, ("full", "r", "economic"))

    def mirrored(x: Any) -> Any:
        return x[..., ::-1, ::-1].mT.conj().copy()

    q, r = map(mirrored, linalg.qr(mirrored(a), "reduced" if mode == "economic" else "complete"))
    return r if mode == "r" else (r, q)


@stands_in("a")
def svd(a: Any, full_matrices: Any, compute_uv: Any) -> Any:
    return tuple(linalg.svd(a, full_matrices)) if compute_uv else linalg.svdvals(a)


@stands_in("a")
def svdvals(a: Any) -> Any:
    return linalg.svdvals(a)


def _eigh(a: Any, b: Any, lower: Any, eigvals_only: Any, subset: Any) -> Any:
    n, triangle = square(a).shape[-1], "L" if lower else "U"
    first, last = (0, n - 1) if subset is None else map(operator.index, subset)
    if subset is not None and not 0 <= first <= last < n:
        raise ValueError(f"Requested eigenvalue indices are not valid. Valid range is [0, {n - 1}]")
    if b is not None:
        factor = linalg.cholesky(_hermitian(square(b), lower))
        half = matrices.solve_triangular(factor, _hermitian(a, lower), True)
        a = matrices.solve_triangular(factor, half.mT.conj(), True)
    if eigvals_only:
        return linalg.eigvalsh(a, triangle)[..., first : last + 1]
    if b is None:
        w, v = arrays(
            attempt("eigh_robust" if lower else "eigh_robust_upper", a.read(), failure=NO_EIGENVALUES)
        )
    else:
        w, v = linalg.eigh(a, triangle)
        v = matrices.solve_triangular(factor, v, True, trans="C")
    return w[..., first : last + 1], v[..., first : last + 1]


@stands_in("a", "b")
def eigh(a: Any, b: Any, lower: Any, eigvals_only: Any, subset_by_index: Any) -> Any:
    return _eigh(a, b, lower, eigvals_only, subset_by_index)


@stands_in("a", "b")
def eigvalsh(a: Any, b: Any, lower: Any, subset_by_index: Any) -> Any:
    return _eigh(a, b, lower, True, subset_by_index)


@stands_in("a")
def eig(a: Any, right: Any) -> Any:
    if not right:
        return linalg.eigvals(square(a))
    values, vectors = linalg.eig(matrix := square(a))
    return values, *real_if_possible(matrix, values, [vectors])


@stands_in("a")
def eigvals(a: Any) -> Any:
    return linalg.eigvals(square(a))


@stands_in("a")
def schur(a: Any, output: Any) -> Any:
    return matrices.schur(square(a), {"r": "real", "c": "complex"}.get(output, output))


@stands_in()
def expm(A: Any) -> Any:
    a = asarray(A)
    return matrices.expm(
        (a.reshape(1, 1) if a.shape in ((), (1,)) else a).astype(result_dtype(scipy.linalg.expm, a))
    )


@stands_in("a")
def pinv(a: Any, atol: Any, rtol: Any) -> Any:
    cutoff = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    if atol is not None:
        cutoff = cutoff + atol / np.maximum(linalg.matrix_norm(a, ord=2), np.finfo(a.dtype).tiny)
    return linalg.pinv(a, cutoff)


@stands_in("a", "b")
def lstsq(a: Any, b: Any, cond: Any) -> Any:
    if max(a.ndim, b.ndim) > 2:
        raise unsupported("scipy.linalg.lstsq of a stack of matrices")
    x, residuals, rank, s = least_squares(a, b, np.finfo(a.dtype).eps if cond is None else cond)
    rows, columns = a.shape
    is_scalar = b.ndim == 1 and rows > columns
    if _SINCE_1_18:
        residuals = asarray(np.where(rank < columns, np.nan, residuals), a.dtype)
        residuals = residuals.reshape(()) if is_scalar else residuals if rows > columns else residuals[:0]
        return x, residuals, rank.astype(int), s
    # For a matrix of lower rank SciPy gives an empty array, but the number of axes cannot depend on data.
    residuals = residuals[0] if is_scalar else reported_residuals(residuals, rank, rows, columns)
    return x, residuals, PythonScalar.holding(rank.read().cast(int)), s


@stands_in()
def norm(a: Any, ord: Any, axis: Any, keepdims: Any, check_finite: Any) -> Any:
    a = finite(asarray(a), check_finite)
    size = linalg.norm(a, ord, axis, keepdims)
    if not a.size or a.dtype.char not in "fdFD" or axis is not None or keepdims:
        return size
    # SciPy takes these from BLAS or LAPACK, as Python floats. The Euclidean one does not overflow.
    if a.ndim == 1 and ord in (None, 2):
        largest = stop_gradient(abs(a).max())
        scale = np.where((largest > 0) & np.isfinite(largest), largest, 1)
        size = linalg.norm(a / scale) * scale
    elif not (a.ndim == 2 and ord in (1, np.inf) and a.flags.forc):
        return size
    return PythonScalar.holding(size.read().cast(float))
