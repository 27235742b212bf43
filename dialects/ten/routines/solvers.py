"""Linear systems. Each solver has a twin, with `_transposed` after its name, for the transposed matrix."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from tenfold.dialects.dtypes import INDEX, DType
from tenfold.dialects.ten.routines.routine import FROM_SCIPY, Array, MatrixRoutine, Routine

TRANSPOSED = "_transposed"


def twin(solver: str) -> str:
    return solver.removesuffix(TRANSPOSED) if solver.endswith(TRANSPOSED) else solver + TRANSPOSED


@cache
def _lapack(name: str, dtype: DType) -> Callable[..., Any]:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(name, dtype=dtype)


def _solution(x: Array, status: int) -> Array:
    if status:
        raise np.linalg.LinAlgError
    return x


def _general(a: Array, b: Array, transposed: bool) -> Array:
    return np.linalg.solve(a.mT if transposed else a, b)


def _triangular(a: Array, b: Array, transposed: bool, lower: bool) -> Array:
    if not b.size:
        return b
    # LAPACK takes the transpose of a C-ordered matrix without a copy.
    return _solution(*_lapack("trtrs", a.dtype)(a.T, b, not lower, not transposed))


def _tridiagonal(bands: Array, b: Array, transposed: bool) -> Array:
    """Each column of `bands` has what lies left of, on and right of the diagonal in one row of the matrix."""
    if len(b) < 2 or not b.size:
        return _solution(b / bands[1, :, None], not bands[1].all())
    beside = bands[0, 1:], bands[2, :-1]
    return _solution(*_lapack("gtsv", b.dtype)(beside[transposed], bands[1], beside[not transposed], b)[-2:])


def _lu(a: Array) -> tuple[Array, Array]:
    """The factors stay in LAPACK's order, and so are transposed. A singular matrix has them too."""
    factors, pivots, _ = _lapack("getrf", a.dtype)(a)
    return factors.T, pivots.astype(INDEX)


def _factored(factors: Array, pivots: Array, b: Array, transposed: bool) -> Array:
    return _lapack("getrs", b.dtype)(factors.T, pivots, b, transposed)[0]


def _lyapunov(a: Array, b: Array) -> Array:
    """Solves `a @ x + x @ a == b` for a Hermitian `a`."""
    values, vectors = np.linalg.eigh(a)
    inverse = vectors.conj().mT
    return vectors @ (inverse @ b @ vectors / (values[..., None] + values[..., None, :])) @ inverse


def _least_squares(a: Array, b: Array, cutoff: Array) -> tuple[Array, ...]:
    x, _, rank, singular_values = np.linalg.lstsq(a, b, float(cutoff))
    return x, np.array(rank, INDEX), singular_values


def _twins(name: str, takes: str, function: Callable[..., Array], **options: Any) -> dict[str, Routine]:
    return {
        each: MatrixRoutine(takes, "nk", partial(function, transposed=each != name), **options)
        for each in (name, twin(name))
    }


SOLVERS = {
    **_twins("solve", "nn nk", _general),
    **_twins("solve_lower", "nn nk", partial(_triangular, lower=True), **FROM_SCIPY),
    **_twins("solve_upper", "nn nk", partial(_triangular, lower=False), **FROM_SCIPY),
    **_twins("solve_tridiagonal", "3n nk", _tridiagonal, takes_stacks=False, blas=None),
}
"""These take a matrix and the right-hand sides as columns."""

ROUTINES: dict[str, Routine] = {
    **SOLVERS,
    **_twins("lu_solve", "nn n:index nk", _factored, **FROM_SCIPY),
    "lu": MatrixRoutine("nn", "nn n:index", _lu, **FROM_SCIPY),
    "lyapunov": MatrixRoutine("nn nn", "nn", _lyapunov),
    "lstsq": MatrixRoutine("mn mk :double", "nk :index p:real", _least_squares, takes_stacks=False),
    "pinv": MatrixRoutine("mn :double", "nm", np.linalg.pinv),
}
