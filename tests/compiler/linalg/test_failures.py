"""What the table of calls cannot say about bad matrices, unsupported keywords and missing derivatives."""

import itertools

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
from numpy.linalg import LinAlgError

import tenfold
from support.agreement import assert_agrees
from support.observing import assert_same_program

ROUTINES = {
    "solve": lambda a: np.linalg.solve(a, np.ones(a.shape[-1], a.dtype)),
    "inv": lambda a: np.linalg.inv(a),
    "cholesky": lambda a: np.linalg.cholesky(a),
}
SHAPES = {"generated": (37, 3, 3), "called": (2, 3, 5, 5), "factorised": (3, 64, 64), "shared": (400, 9, 9)}


def positive_definite(shape, dtype="float64"):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    a = real + 1j * imaginary if np.dtype(dtype).kind == "c" else real
    return (a @ a.mT.conj() / shape[-1] + np.eye(shape[-1])).astype(dtype)


def spoilt(a, position):
    """One matrix of the batch has a row and a column of zeros."""
    a = a.copy()
    matrix = a.reshape(-1, *a.shape[-2:])[position]
    matrix[1] = matrix[:, 1] = 0
    return a


@pytest.mark.parametrize("way", SHAPES)
def test_one_bad_matrix_fails_its_batch_and_no_later_call(way, sample):
    for name, dtype in sample(itertools.product(ROUTINES, ["float32", "float64", "complex128"]), 2):
        good, compiled = positive_definite(SHAPES[way], dtype), tenfold.compile(ROUTINES[name])
        for position in (0, 2, -1):
            with pytest.raises(LinAlgError):
                compiled(spoilt(good, position))
        assert_agrees(ROUTINES[name], good, compiled=compiled, atol=200 * np.finfo(dtype).eps)
        assert compiled.cache_info().misses == 1


@pytest.mark.parametrize("name", ROUTINES)
def test_generated_code_leaves_doubtful_matrices_to_lapack(name, monkeypatch):
    from tenfold.dialects.ten.routines.routine import MatrixRoutine

    calls, run = [], MatrixRoutine.run
    monkeypatch.setattr(MatrixRoutine, "run", lambda *args: calls.append(name) or run(*args))
    good, compiled = positive_definite((16, 2, 2)), tenfold.compile(ROUTINES[name])
    compiled(good)
    assert not calls
    for doubtful in (
        [[1, 2], [2, 4]],
        [[0.1, 0.3], [0.3, 0.9]],
        [[1, 1], [1, 1 + 2**-50]],
        [[-1, 0], [0, 1]],
        [[0, 1], [1, 0]],
        [[1e-200, 0], [0, 1e-200]],
        [[1e300, 1e299], [1e299, 1e300]],
        [[np.nan, 0], [0, 1]],
        [[np.inf, 1], [1, 1]],
    ):
        good[7] = doubtful
        assert_agrees(ROUTINES[name], good, compiled=compiled, rtol=1e-12)
    assert calls


@pytest.mark.parametrize("name", ["solve", "cholesky"])
def test_the_error_comes_through_the_transforms(name, sample):
    routine = ROUTINES[name]
    transformed = [
        tenfold.vmap(routine),
        tenfold.grad(lambda a: routine(a).sum()),
        lambda a: tenfold.scan(lambda _, x: (None, routine(x)), None, a),
    ]
    for function in sample(transformed, 2):
        function(good := positive_definite((16, 2, 2)))
        with pytest.raises(LinAlgError):
            function(spoilt(good, 9))


def test_a_branch_that_is_not_taken_raises_nothing():
    def guarded(a):
        return tenfold.cond(np.linalg.det(a) != 0, np.linalg.inv, np.zeros_like, a)

    a = spoilt(positive_definite((3, 5, 5)), 1)
    expected = [np.linalg.inv(a[0]), np.zeros((5, 5)), np.linalg.inv(a[2])]
    np.testing.assert_allclose(tenfold.vmap(guarded)(a), expected)


def test_an_unused_result_still_fails():
    def is_checked(a):
        np.linalg.cholesky(a)
        return a + 1

    with pytest.raises(LinAlgError, match="positive definite"):
        tenfold.compile(is_checked)(-np.eye(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: scipy.linalg.qr(a, pivoting=True),
        lambda a: scipy.linalg.eig(a, left=True),
        lambda a: scipy.linalg.eig(a, a),
        lambda a: scipy.linalg.eigh(a, subset_by_value=(0, 1)),
        lambda a: scipy.linalg.eigh(a, a, type=2),
        lambda a: scipy.linalg.schur(a, sort="lhp"),
        lambda a: scipy.linalg.pinv(a, return_rank=True),
        lambda a: scipy.linalg.lstsq(a, a, lapack_driver="gelsy"),
    ],
)
def test_a_keyword_that_is_not_compiled_is_left_to_scipy(function):
    a = np.diag([0.5, 2.0, 3.0]) + 0.125
    assert_same_program(function, (a,), (a * a,))


def test_a_keyword_that_scipy_refuses_gives_its_error():
    with pytest.raises(NotImplementedError, match="precomputed plan"):
        tenfold.compile(lambda a: scipy.fft.fft(a, plan=1))(np.eye(3))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.linalg.solve(a, a, sideways=True),
        lambda a: np.fft.fft(a, sideways=True),
        lambda a: scipy.linalg.solve(a, a, sideways=True),
        lambda a: tenfold.linalg.expm(a, sideways=True),
        lambda a: tenfold.linalg.gmres(lambda v: v, a, sideways=True),
    ],
)
def test_an_unknown_keyword_is_a_type_error(function):
    with pytest.raises(TypeError, match="sideways"):
        tenfold.compile(function)(np.eye(3))


def test_a_result_without_a_derivative_is_refused():
    with pytest.raises(tenfold.CompileError, match="schur has no derivative"):
        tenfold.grad(lambda a: tenfold.linalg.schur(a)[0].sum())(np.eye(2))
