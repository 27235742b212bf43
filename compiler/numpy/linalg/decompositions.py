"""Factorisations and eigenvalue problems."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult, EigResult, QRResult, SVDResult

from tenfold.dialects.ten.matrices import adjoint, transposed
from tenfold.frontend.choices.alternatives import Alternative
from tenfold.frontend.choices.choice import Choice
from tenfold.frontend.registry import implements
from tenfold.frontend.scalars import concrete
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer, asarray, finish
from tenfold.numpy.conventions import provides, require_choice
from tenfold.numpy.linalg.stacks import arrays, attempt, square, stack
from tenfold.numpy.typing import ArrayLike

__all__ = ["cholesky", "eig", "eigh", "eigvals", "eigvalsh", "qr", "svd", "svdvals"]

NO_EIGENVALUES = "Eigenvalues did not converge"
NO_SVD = "SVD did not converge"
_NOT_FINITE = f"Array must not contain infs or NaNs, or else: {NO_EIGENVALUES}"


@provides(np.linalg.cholesky)
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Tracer:
    matrix = square(a)
    (lower,) = attempt(
        "cholesky", adjoint(matrix) if upper else matrix, failure="Matrix is not positive definite"
    )
    return finish(adjoint(lower) if upper else lower)


@provides(np.linalg.qr)
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    require_choice("mode", mode, ("reduced", "complete", "r", "raw"))
    matrix = stack(a := asarray(a))
    is_reduced = mode == "reduced" or (mode == "complete" and matrix.shape[-2] <= matrix.shape[-1])
    *factors, _ = matrix.builder.library("qr" if is_reduced else f"qr_{mode}", matrix)
    # NumPy factorises a copy of `a` in place, so these results have its layout.
    if mode == "raw":
        return finish(transposed(factors[0]), [a], "K").mT, finish(factors[1])
    r: Any = np.triu(finish(factors[-1], [a], "K"))
    return r if mode == "r" else QRResult._make((finish(factors[0]), r))


def _is_upper(triangle: Any) -> bool:
    require_choice("UPLO", triangle.upper(), ("L", "U"))
    return triangle.upper() == "U"


@provides(np.linalg.eigh)
def eigh(a: ArrayLike, UPLO: str = "L") -> Any:
    routine = "eigh_upper" if _is_upper(UPLO) else "eigh"
    return EighResult._make(arrays(attempt(routine, square(a), failure=NO_EIGENVALUES)))


@provides(np.linalg.eigvalsh)
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tracer:
    matrix = adjoint(square(a)) if _is_upper(UPLO) else square(a)
    return finish(attempt("eigvalsh", matrix, failure=NO_EIGENVALUES)[0])


@provides()
def eig(a: ArrayLike) -> Any:
    """The results are complex even where all the eigenvalues are real."""
    return EigResult._make(arrays(attempt("eig", square(a), failure=_NOT_FINITE)))


@provides()
def eigvals(a: ArrayLike) -> Tracer:
    """The result is complex even where all the eigenvalues are real."""
    return finish(attempt("eigvals", square(a), failure=_NOT_FINITE)[0])


@implements(np.linalg.eig)
def _numpys_eig(a: ArrayLike) -> Any:
    return EigResult._make(_as_numpy_gives(a, eig(a)))


@implements(np.linalg.eigvals)
def _numpys_eigvals(a: ArrayLike) -> Tracer:
    return _as_numpy_gives(a, [eigvals(a)])[0]


def _as_numpy_gives(a: Any, results: Sequence[Tracer]) -> Sequence[Tracer]:
    gives_reals = np.linalg.eigvals(np.eye(1)).dtype.kind == "f"  # Before NumPy 2.5.
    return real_if_possible(a, results[0], results) if gives_reals else results


def real_if_possible(a: ArrayLike, values: Tracer, results: Sequence[Tracer]) -> Sequence[Tracer]:
    """The real parts of `results`, if the matrices `a` are real and so are all their eigenvalues."""
    if asarray(a).dtype.kind == "c":
        return results
    is_real = values.read().apply("imag").equal(0).reduce("bitwise_and")
    if (trace := current_trace()).sources(is_real) is not None:
        return [x.real for x in results] if trace.decide(is_real) else results
    is_complex = ~is_real
    return [Choice.among([Alternative(is_real, x.real), Alternative(is_complex, x)]) for x in results]


@provides(np.linalg.svd)
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    if concrete(hermitian):
        return _hermitian_svd(a) if compute_uv else np.sort(abs(eigvalsh(a)))[..., ::-1]
    if not compute_uv:
        return svdvals(a)
    matrix = stack(a)
    routine = "svd_full" if full_matrices and matrix.shape[-2] != matrix.shape[-1] else "svd"
    return SVDResult._make(arrays(attempt(routine, matrix, failure=NO_SVD)))


def _hermitian_svd(a: Any) -> Any:
    values, vectors = eigh(a)
    order = np.argsort(abs(values))[..., ::-1]
    values, u = np.take_along_axis(values, order, -1), np.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, abs(values), (u * np.copysign(1.0, values)[..., None, :]).mT.conj())


@provides(np.linalg.svdvals)
def svdvals(x: ArrayLike, /) -> Tracer:
    return finish(attempt("svdvals", stack(x), failure=NO_SVD)[0])
