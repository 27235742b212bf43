"""A NaN or an inf that the loss leaves out stays out of the gradient. One that reaches the loss shows."""

import numpy as np
import pytest

import tenfold
from tenfold.dialects import ten

PRODUCTS = {
    "vector": (lambda x, w: x @ w, (40, 5), (5,)),
    "tiles": (lambda x, w: x @ w, (50, 19), (19, 37)),
    "turned": (lambda x, w: (w @ x.T).T, (50, 19), (37, 19)),
    "deep": (lambda x, w: np.dot(x, w), (4500, 6), (6, 5)),
    "layers": (lambda x, w: np.tanh(x @ w) @ w, (30, 16), (16, 16)),
    "einsum": (lambda x, w: np.einsum("bij,ijk->bik", x, w), (20, 3, 12), (3, 12, 12)),
    "complex": (lambda x, w: abs((x + 1j) @ (w * (1 + 2j))), (24, 16), (16, 16)),
    "mapped": (lambda x, w: tenfold.vmap(lambda row: w @ row)(x), (24, 16), (16, 16)),
    "convolve": (lambda x, w: np.convolve(x.ravel(), w, "same").reshape(-1, 8)[:, 2:6], (6, 8), (3,)),
    "images": (lambda x, w: tenfold.nn.conv(x, w, padding="same"), (4, 8, 8, 4), (3, 3, 4, 8)),
    "sides": (lambda x, w: np.linalg.solve(w + 9 * np.eye(6), x.T).T, (9, 6), (6, 6)),
    "systems": (lambda x, w: np.linalg.solve(x + 9 * np.eye(5), w), (4, 5, 5), (5,)),
    "determinants": (lambda x, w: np.linalg.slogdet(x + w + 9 * np.eye(5))[1], (4, 5, 5), (5, 5)),
}


def problem(name, dtype=np.float64):
    product, *shapes = PRODUCTS[name]
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=shape).astype(dtype) for shape in shapes)

    def loss(w, x, is_kept):
        return np.sin(np.where(is_kept, product(x, w).T, 0)).sum()

    return loss, w, x, np.arange(len(x)) != 1


@pytest.mark.parametrize("name", PRODUCTS)
def test_only_what_reaches_the_loss_reaches_the_gradient(name):
    loss, w, x, is_kept = problem(name)
    gradient = tenfold.compile(tenfold.grad(loss, (0, 1)))
    expected = gradient(w, x, is_kept)
    for bad in (np.inf, np.nan):
        x[1].flat[3] = bad
        for found, wanted in zip(gradient(w, x, is_kept), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=1e-12)
    assert np.isnan(gradient(w, x, np.ones_like(is_kept))[0]).any()


@pytest.mark.parametrize("name", ["vector", "tiles", "images", "systems"])
def test_a_tensor_leaves_out_the_same(name):
    loss, w, x, is_kept = problem(name, np.float32)
    expected = tenfold.grad(loss)(w, x, is_kept)
    x[1].flat[3] = np.nan
    loss(leaf := tenfold.Tensor(w), x, is_kept).backward()
    np.testing.assert_allclose(leaf.grad.value, expected, rtol=1e-4, atol=1e-4)


def test_second_derivatives_leave_out_the_same():
    loss, w, x, is_kept = problem("vector")
    expected = tenfold.hessian(loss)(w, x, is_kept)
    x[1] = np.nan
    for outer in (tenfold.jacfwd, tenfold.jacrev):
        np.testing.assert_allclose(outer(tenfold.grad(loss))(w, x, is_kept), expected, rtol=1e-12)


@pytest.mark.parametrize("guard", [0, 1])
def test_the_reference_is_the_sum_of_the_guarded_products(guard):
    rng = np.random.default_rng(1)
    left, right = rng.choice([0, 0, 0, 1.5, -2, 3, -1, np.inf, -np.inf, np.nan], (2, 60, 2))
    with np.errstate(invalid="ignore"):
        found = ten.ContractOp.evaluate(left, right, over=((1, 1),), batch=(), guard=guard)
        expected = np.where((left[:, None], right)[guard] == 0, 0, left[:, None] * right).sum(-1)
    np.testing.assert_array_equal(found, expected)


def test_a_cotangent_that_happens_to_be_zero_still_has_a_derivative():
    a, solution = np.array([[2.0, 0.0], [0.0, 4.0]]), np.array([1.0, 0.5])
    hessian = tenfold.hessian(lambda b: ((np.linalg.solve(a, b) - solution) ** 2).sum())
    np.testing.assert_allclose(hessian(a @ solution), [[0.5, 0], [0, 0.125]])


@pytest.mark.parametrize("extreme", [lambda y: np.maximum(y, 0), lambda y: y.min(1), lambda y: y.clip(-1, 1)])
def test_a_nan_shows_through_an_extreme(extreme):
    x = np.array([[1.0, 2.0], [np.nan, 3.0]])
    assert np.isnan(tenfold.grad(lambda w: extreme(x @ w).sum())(np.ones((2, 2)))).any()
