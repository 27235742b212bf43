"""The Krylov solvers on operators far larger than their bases, against SciPy's."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from numpy.linalg import LinAlgError

import tenfold
from tenfold import linalg

N = 120
B = np.random.default_rng(0).normal(size=N)
DIAGONAL = np.linspace(1, 6, N) ** 2


def banded(v, diagonal, drift):
    return diagonal * v + (0.5 + drift) * np.roll(v, 1) + (0.5 - drift) * np.roll(v, -1)


def matrix(drift):
    return scipy.sparse.csr_array(np.array([banded(unit, DIAGONAL, drift) for unit in np.eye(N)]).T)


def test_gmres_takes_scipys_steps_and_reports_as_it_does():
    @tenfold.compile
    def solve(b, restarts):
        return linalg.gmres(banded, b, [DIAGONAL, 0.2], tol=1e-10, num_krylov_vectors=6, maxiter=restarts)

    for restarts, converges in [(2, False), (1000, True)]:
        x, info = solve(B, restarts)
        theirs, their_info = scipy.sparse.linalg.gmres(
            matrix(0.2), B, rtol=1e-10, restart=6, maxiter=restarts
        )
        assert info == their_info and (info == 0) == converges
        np.testing.assert_allclose(x, theirs, atol=1e-8)
    x, info = solve(B * np.nan, 1000)
    assert info > 0 and np.isnan(x).all()
    x, info = solve(B * 0, 1000)
    assert info == 0 and not x.any()


def test_gmres_with_a_preconditioner_and_without_a_solution():
    @tenfold.compile
    def solve(diagonal):
        return linalg.gmres(lambda v: diagonal * v, B, num_krylov_vectors=2, M=lambda v: v / DIAGONAL)

    x, info = solve(DIAGONAL)
    assert info == 0
    np.testing.assert_allclose(x, B / DIAGONAL)
    assert solve(DIAGONAL * (np.arange(N) > 0))[1] > 0


def test_eigenpairs_are_arpacks_or_an_error(sample):
    for case in sample([("eigsh", 0.0, "SA"), ("eigs", 0.2, "LR")], 1):
        check_eigenpairs(*case)


def check_eigenpairs(name, drift, which):
    solver = getattr(linalg, name)

    @tenfold.compile
    def pairs(diagonal):
        return solver(banded, [diagonal, drift], B, num_krylov_vecs=16, numeig=2, tol=1e-10, maxiter=100)

    values, vectors = pairs(DIAGONAL)
    theirs, _ = getattr(scipy.sparse.linalg, name)(matrix(drift), 2, which=which, v0=B)
    np.testing.assert_allclose(np.sort(values), np.sort(theirs), rtol=1e-9)
    for value, vector in zip(values, vectors, strict=True):
        np.testing.assert_allclose(matrix(drift) @ vector, value * vector, atol=1e-8)
        assert np.linalg.norm(vector) == pytest.approx(1)
    # The wanted eigenvalues crowd together at one end of a vast spectrum.
    crowded = np.geomspace(1e-3, 1e7, N) * (1 if which == "SA" else -1)
    for hopeless in (crowded, DIAGONAL * np.nan):
        with pytest.raises(LinAlgError, match=r"converge|NaN"):
            pairs(hopeless)


@pytest.mark.parametrize(
    ("error", "says", "function"),
    [
        (TypeError, "must be a function", lambda: linalg.gmres(np.eye(N), B)),
        (ValueError, "keep the shape", lambda: linalg.gmres(lambda v: v[1:], B)),
        (ValueError, "x0", lambda: linalg.gmres(lambda v: v, B, x0=B[1:])),
        (ValueError, "tol", lambda: linalg.gmres(lambda v: v, B, tol=-1.0)),
        (ValueError, "initial_state", lambda: linalg.eigsh_lanczos(lambda v: v)),
        (ValueError, "numeig", lambda: linalg.eigsh_lanczos(lambda v: v, shape=N, numeig=20)),
        (ValueError, "which", lambda: linalg.eigsh(lambda v: v, shape=N, which="LI")),
    ],
)
def test_bad_arguments(error, says, function):
    with pytest.raises(error, match=says):
        function()


@pytest.mark.parametrize("is_hermitian", [True, False])
def test_every_copy_of_a_repeated_eigenvalue_is_found(is_hermitian):
    rng = np.random.default_rng(0)
    solver, which = (tenfold.linalg.eigsh, "SA") if is_hermitian else (tenfold.linalg.eigs, "SR")

    @tenfold.compile
    def lowest(a):
        return solver(lambda v: a @ v, shape=120, num_krylov_vecs=20, numeig=5, which=which)

    for first in ([1, 1, 1, 2, 2, 2], [0, 0, 0, 0, 0, 0], [-3, -2, 0, 1, 2, 2.5]):
        basis = np.linalg.qr(rng.normal(size=(120, 120))).Q
        basis = basis if is_hermitian else basis + 0.03 * rng.normal(size=(120, 120))
        a = basis * np.r_[first, np.linspace(3, 9, 114)] @ np.linalg.inv(basis)
        values, vectors = lowest(a)
        vectors = np.stack(vectors, 1)
        np.testing.assert_allclose(values, first[:5], atol=1e-6)
        np.testing.assert_allclose(a @ vectors, vectors * values, atol=1e-6)
        assert np.linalg.svdvals(vectors).min() > (0.999 if is_hermitian else 0.01)
