"""Derivatives through factorisations whose values tie: right where there is one, and else NaN."""

import numpy as np
import pytest

import tenfold
from support.spectral import OF_ANY_MATRIX, OF_HERMITIAN, applied, normal, rotation, tied_matrix

LOSSES = OF_HERMITIAN | OF_ANY_MATRIX
GAPS = (0, 1e-14, 1e-11, 1e-9, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3)


def eagerly(loss):
    def gradient(a, *others):
        loss(leaf := tenfold.Tensor(a), *others).backward()
        return leaf.grad.value

    return gradient


def assert_near(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6 * abs(expected).max())


def check(name, dtype, transform, level=2.0, gaps=GAPS):
    (loss, expected), rng = LOSSES[name], np.random.default_rng(0)
    gradient = transform(loss)
    for gap in gaps:
        a = tied_matrix(rng, gap, dtype, None if name in OF_HERMITIAN else 6, level)
        w = normal(rng, a.shape, dtype)
        assert_near(gradient(a, w), expected(a, w))


@pytest.mark.sampled(6)
@pytest.mark.parametrize("name", LOSSES)
def test_reverse_mode(name):
    check(name, np.float64, tenfold.grad)


@pytest.mark.parametrize(("name", "dtype"), [("scipy", "f"), ("polar", "f"), ("log", "D"), ("inverse", "F")])
def test_other_dtypes(name, dtype):
    check(name, dtype, tenfold.grad)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ["log", "chain", "thresholding"])
def test_forward_mode(name):
    check(name, np.float64, tenfold.jacfwd)


@pytest.mark.parametrize("name", ["exp", "whitening", "identity"])
def test_a_tie_at_zero(name):
    check(name, np.float64, tenfold.grad, level=0.0)


@pytest.mark.parametrize(("name", "dtype"), [("log", "d"), ("chain", "f"), ("polar", "D"), ("eig", "d")])
def test_a_tensor(name, dtype):
    check(name, dtype, eagerly, gaps=(0, 1e-10, 1e-3, 0.3))


def test_a_batch_with_and_without_ties():
    (loss, expected), rng = LOSSES["log"], np.random.default_rng(1)
    a, w = np.stack([tied_matrix(rng, gap, float) for gap in (0, 0.3, 1e-9)]), normal(rng, (3, 4, 4), float)
    for gradient in (tenfold.grad(loss), tenfold.vmap(tenfold.grad(loss))):
        assert_near(gradient(a, w), np.stack(list(map(expected, a, w))))


def test_the_value_is_that_of_the_plain_function():
    loss, a, w = LOSSES["log"][0], np.diag([2.0, 2.0, 5.0]), np.arange(9.0).reshape(3, 3)
    assert tenfold.value_and_grad(loss)(a, w)[0] == pytest.approx(loss(a, w), rel=1e-14)


@pytest.mark.parametrize("transform", [tenfold.grad, tenfold.jacfwd, eagerly])
def test_one_vector_of_a_tie_has_no_derivative(transform):
    gradient, rng = transform(lambda a: np.linalg.eigh(a)[1][0, 1] ** 2), np.random.default_rng(2)
    assert np.isnan(gradient(tied_matrix(rng, 0, float))).any()
    assert np.isfinite(gradient(tied_matrix(rng, 1e-9, float))).all()


def test_a_tie_among_unused_vectors_leaves_second_derivatives_alone():
    def loss(a):
        return np.linalg.eigh(a + a.T)[1][0, -1] ** 2

    a, step = tied_matrix(np.random.default_rng(3), 0, float), np.eye(4)[:, :1] * 1e-6 * np.ones(4)
    slope = tenfold.grad(loss)
    assert_near(tenfold.jvp(slope, (a,), (step,))[1], (slope(a + step) - slope(a - step)) / 2)


def test_second_derivatives_at_a_tie():
    a, d = 2 * np.eye(3), np.arange(9.0).reshape(3, 3)
    of_values = tenfold.grad(lambda a: np.log(np.linalg.eigvalsh((a + a.T) / 2)).sum())
    assert_near(tenfold.jvp(of_values, (a,), (d,))[1], -(d + d.T) / 8)
    of_vectors = tenfold.grad(lambda a: (applied(np.log, a) ** 2).sum())
    assert np.isnan(tenfold.jvp(of_vectors, (a / 2,), (d - np.diag(np.diag(d)),))[1]).any()


def test_a_defective_matrix_gives_nan():
    assert np.isnan(tenfold.grad(LOSSES["eig"][0])(np.array([[1.0, 1], [0, 1]]), np.ones((2, 2)))).any()


FULL_FACTORS = {"svd": lambda a: np.linalg.svd(a)[0], "qr": lambda a: np.linalg.qr(a, "complete")[0]}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", FULL_FACTORS)
def test_the_further_columns_of_a_full_factor(name):
    rng, factor = np.random.default_rng(4), FULL_FACTORS[name]
    a, w = rng.normal(size=(5, 2)), rng.normal(size=(5, 5))
    expected = tenfold.grad(lambda a: (w * (a @ np.linalg.solve(a.T @ a, a.T))).sum())(a)

    def projection(a, columns):
        return (w * (factor(a)[:, columns] @ factor(a)[:, columns].T)).sum()

    assert_near(tenfold.grad(lambda a: projection(a, slice(2)))(a), expected)
    assert_near(tenfold.grad(lambda a: projection(a, slice(2, 5)))(a), -expected)
    assert np.isnan(tenfold.grad(lambda a: projection(a, slice(2, 3)))(a)).any()


def test_a_single_further_row_is_unique():
    a = np.random.default_rng(5).normal(size=(2, 3))
    tenfold.debug.check_grads(lambda a: np.linalg.svd(a)[2][-1] ** 2, (a,))


def test_a_tie_that_feeds_another_in_its_own_basis_is_never_wrong():
    def mean(a, b, w):
        """The geometric mean, which does not depend on the factor of `a` that whitens `b`."""
        values, v = np.linalg.eigh((a + a.T) / 2)
        whitening, factor = v / np.sqrt(values), v * np.sqrt(values)
        return (w * (factor @ applied(np.sqrt, whitening.T @ b @ whitening) @ factor.T)).sum()

    rng = np.random.default_rng(6)
    q, w, gradient = rotation(rng, 3, float), rng.normal(size=(3, 3)), tenfold.grad(mean)
    found = gradient(q @ q.T, np.eye(3), w)
    assert_near(np.where(np.isnan(found), (w + w.T) / 4, found), (w + w.T) / 4)
    b = w @ w.T + np.eye(3)
    assert_near(gradient(q @ q.T, b, w), gradient(np.eye(3) + 2e-8 * b @ b / abs(b @ b).max(), b, w))


def test_a_tensor_s_tie_notices_an_operand_that_has_changed():
    a, offset = tenfold.Tensor(2 * np.eye(3)), np.ones((3, 3))
    loss = ((applied(np.log, a) + offset) ** 2).sum()
    offset[...] = 5
    with pytest.raises(RuntimeError, match="got another value"):
        loss.backward()
