"""Linear systems, inverses and determinants."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import SlogdetResult

from tenfold.dialects.affine.sizes import greatest, provably
from tenfold.dialects.dtypes import IS_NUMPY_2_6
from tenfold.dialects.ten import Value, matrices
from tenfold.frontend.sizes import shown
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.conventions import OMITTED, provides, require_all
from tenfold.numpy.linalg.decompositions import NO_SVD
from tenfold.numpy.linalg.stacks import arrays, attempt, square, stack
from tenfold.numpy.moments import squared_magnitude
from tenfold.numpy.typing import ArrayLike, Axis, Int

__all__ = ["det", "inv", "lstsq", "pinv", "slogdet", "solve", "tensorinv", "tensorsolve"]

_EPSILON = float(np.finfo(np.float64).eps)


def solution(solver: str, a: Value, b: Value) -> Tracer:
    """A `b` with one axis is a vector. Any other is a stack of matrices."""
    sides = matrices.as_column(b) if b.ndim == 1 else b
    if sides.ndim < 2 or sides.shape[-2] != a.shape[-1]:
        raise ValueError(f"a matrix of size {a.shape[-1]} does not fit a right-hand side of shape {b.shape}")
    x, is_regular = matrices.solve(solver, a, sides.cast(a.dtype))
    if 0 not in x.shape[:-2]:
        require_all(is_regular, LinAlgError, "Singular matrix")
    return finish(x.reshape(x.shape[:-1]) if b.ndim == 1 else x)


@provides(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Tracer:
    b = asarray(b)
    return solution("solve", square(a, b), b.read())


@provides(np.linalg.inv)
def inv(a: ArrayLike) -> Tracer:
    matrix = square(a)
    return solution("solve", matrix, matrices.identity(matrix.builder, matrix.shape[-1], matrix.dtype))


@provides(np.linalg.det)
def det(a: ArrayLike) -> Tracer:
    matrix = square(a)
    return finish(matrix.builder.library("det", matrix)[0])


@provides(np.linalg.slogdet)
def slogdet(a: ArrayLike) -> Any:
    matrix = square(a)
    *results, _ = matrix.builder.library("slogdet", matrix)
    return SlogdetResult._make(arrays(results))


@provides(np.linalg.pinv)
def pinv(
    a: ArrayLike, rcond: ArrayLike | None = None, hermitian: bool = False, *, rtol: ArrayLike = OMITTED
) -> Tracer:
    a = asarray(a)
    a = a.astype(np.float64) if IS_NUMPY_2_6 and a.dtype.kind in "biu" else a
    if rcond is not None and rtol is not OMITTED:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    if rcond is None:
        rcond = (
            1e-15 if rtol is OMITTED else max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
        )
    if a.ndim >= 2 and 0 in a.shape[-2:]:
        return finish(matrices.transposed(a.read()))
    matrix = matrices.hermitian(square(a)) if hermitian else stack(a)
    cutoff = asarray(rcond, np.float64).read().broadcast(matrix.shape[:-2])
    return finish(attempt("pinv", matrix, cutoff, failure=NO_SVD)[0])


def least_squares(
    a: ArrayLike, b: ArrayLike, rcond: ArrayLike | None
) -> tuple[Tracer, Tracer, Tracer, Tracer]:
    """As `lstsq`, but with the residuals whatever the rank."""
    a, b = asarray(a), asarray(b)
    sides = b[:, None] if b.ndim == 1 else b
    for x in (a, sides):
        if x.ndim != 2:
            raise LinAlgError(f"{x.ndim}-dimensional array given. Array must be two-dimensional")
    if a.shape[0] != sides.shape[0]:
        raise LinAlgError("Incompatible dimensions")
    cutoff = asarray(_EPSILON * shown(greatest(*a.shape)) if rcond is None else rcond, np.float64).read()
    # LAPACK takes half an epsilon for a cutoff out of range. The derivative must drop the same values.
    cutoff = ((cutoff > 0) & (cutoff < 1)).select(cutoff, _EPSILON / 2)
    matrix = stack(a, b)
    wide = [x.read().cast(np.promote_types(matrix.dtype, np.float64)) for x in (a, sides)]
    x, rank, s = attempt("lstsq", *wide, cutoff, failure=f"{NO_SVD} in Linear Least Squares")
    real = np.finfo(matrix.dtype).dtype
    residuals = squared_magnitude(finish(wide[1] - matrices.product(wide[0], x))).sum(0).astype(real)
    x = x.reshape(x.shape[: b.ndim]).cast(matrix.dtype)
    return finish(x), residuals, finish(rank.cast(np.int32)), finish(s.cast(real))


@provides(np.linalg.lstsq)
def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: ArrayLike | None = None
) -> tuple[Tracer, Tracer, Tracer, Tracer]:
    x, residuals, rank, s = least_squares(a, b, rcond)
    return x, reported_residuals(residuals, rank, *asarray(a).shape), rank, s


def reported_residuals(residuals: Tracer, rank: Tracer, rows: int, columns: int) -> Tracer:
    """NumPy gives them only for a tall matrix of full rank, so their number is a run-time size."""
    if provably(rows, "<=", columns):
        return residuals[:0]
    return residuals[: ((rank == columns) & (shown(rows - columns) > 0)) * shown(residuals.size)]


@provides(np.linalg.tensorsolve)
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[Axis] | None = None) -> Tracer:
    a, b = asarray(a), asarray(b)
    order = list(range(a.ndim))
    for axis in () if axes is None else map(operator.index, axes):
        order.append(order.pop(order.index(axis)))
    a = a.transpose(order)
    shape = a.shape[b.ndim - a.ndim :]
    if a.size != (size := math.prod(shape)) ** 2:
        raise LinAlgError("Input arrays must satisfy prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])")
    return solve(a.reshape(size, size), b.ravel()).reshape(shape)


@provides(np.linalg.tensorinv)
def tensorinv(a: ArrayLike, ind: Int = 2) -> Tracer:
    a, split = asarray(a), operator.index(ind)
    if split <= 0:
        raise ValueError("Invalid ind argument.")
    return inv(a.reshape(math.prod(a.shape[split:]), -1)).reshape(a.shape[split:] + a.shape[:split])
