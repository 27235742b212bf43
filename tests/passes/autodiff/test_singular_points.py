"""Derivatives where the chain rule alone goes wrong: squares of roots at zero, and ties."""

import numpy as np
import pytest
import scipy.special

import tenfold
from tenfold.dialects import ten
from tenfold.pipeline import compile_function

norm = np.linalg.norm


def interpreted(f, x):
    lowered = tenfold.compile(f).lower(x)
    *_, (_, module) = compile_function(lowered.function).after_each_pass(("autodiff", "vmap", "inline"))
    return ten.interpret(module.ops.first, [x])[0]


def in_a_loop(x):
    return tenfold.fori_loop(0, 3, lambda i, total: total + norm(x * i) ** 2, 0.0)


SQUARES = {
    "norm": (lambda x: norm(x) ** 2, lambda x: (x * x).sum()),
    "product": (lambda x: norm(x) * norm(x), lambda x: (x * x).sum()),
    "weighted": (lambda x: -0.5 * norm(x) * norm(x), lambda x: -0.5 * (x * x).sum()),
    "gaussian": (lambda x: np.exp(-((norm(x) / 3) ** 2)), lambda x: np.exp(-(x * x).sum() / 9)),
    "rows": (lambda x: (norm(x.reshape(2, 2), axis=1)[:, None] ** 2).sum(), lambda x: (x * x).sum()),
    "std": (lambda x: x.std() ** 2, lambda x: x.var()),
    "abs": (lambda x: (abs(x) ** 2).sum(), lambda x: (x * x).sum()),
    "complex abs": (lambda x: np.square(abs(x[:2] + 1j * x[2:])).sum(), lambda x: (x * x).sum()),
    "complex norm": (lambda x: norm(x[:2] + 1j * x[2:]) ** 2, lambda x: (x * x).sum()),
    "hypot": (lambda x: (np.hypot(x[:2], x[2:]) ** 2).sum(), lambda x: (x * x).sum()),
    "hypot.reduce": (lambda x: np.hypot.reduce(x) ** 2, lambda x: (x * x).sum()),
    "loop": (in_a_loop, lambda x: 5 * (x * x).sum()),
}


@pytest.mark.parametrize("name", SQUARES)
def test_the_square_of_a_root_is_smooth(name):
    f, smooth = SQUARES[name]
    for x in (np.zeros(4), np.array([0.0, 0.3, 0.0, -0.7])):
        expected = interpreted(tenfold.hessian(smooth), x)
        np.testing.assert_allclose(interpreted(tenfold.hessian(f), x), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("outer", [tenfold.jacfwd, tenfold.jacrev])
@pytest.mark.parametrize("inner", [tenfold.jacfwd, tenfold.jacrev])
def test_the_compiled_hessian_of_a_squared_norm(outer, inner):
    np.testing.assert_array_equal(outer(inner(lambda x: norm(x) ** 2))(np.zeros(3)), 2 * np.eye(3))


def test_a_fourth_power_has_its_fourth_derivative():
    f = lambda x: np.hypot(x, 2 * x) ** 4  # noqa: E731
    for _ in range(4):
        f = tenfold.grad(f)
    assert interpreted(f, np.array(0.0)) == pytest.approx(25 * 24)


def test_the_values_of_squares_stay_as_they_are():
    def f(x):
        return np.sqrt(x) ** 2

    x = np.array([2.0, 3.0, 0.0, -0.0, -1.0, np.inf, 5e-324])
    values, slopes = tenfold.jvp(f, (x,), (np.ones_like(x),))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(values, f(x))
    assert not np.signbit(values[2:4]).any()
    np.testing.assert_allclose(slopes[:4], 1)


@pytest.mark.parametrize(("extreme", "sign"), [(np.maximum, 1), (np.minimum, -1), (np.fmax, 1)])
def test_ties_in_a_running_extreme_share_evenly(extreme, sign):
    x = sign * np.array([1.0, 1.0, 0.0, 1.0, 2.0, 1.0, 2.0, 2.0, 2.0])
    tied = np.tril(x == extreme.accumulate(x)[:, None])
    for jacobian in (tenfold.jacfwd, tenfold.jacrev):
        found = interpreted(jacobian(lambda x: extreme.accumulate(x)), x)
        np.testing.assert_allclose(found, tied / tied.sum(axis=1, keepdims=True), rtol=1e-14)


EVEN_FUNCTIONS = {
    "cos": (lambda x: np.cos(norm(x)), -1),
    "factors": (lambda x: (norm(x) + 1) * (norm(x) - 1), 2),
    "sinc": (lambda x: np.sinc(norm(x)), -(np.pi**2) / 3),
    "matern": (lambda x: (1 + norm(x)) * np.exp(-norm(x)), -1),
    "rows": (lambda x: np.cosh(2 * norm(x.reshape(2, 1), axis=1)[:, None]).sum(), 4),
    "abs": (lambda x: np.cos(abs(x)).sum(), -1),
    "huber": (lambda x: (np.minimum(abs(x), 1) ** 2).sum(), 2),
    "softplus": (lambda x: (np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))).sum(), 0.25),
    "power": (lambda x: np.cos((x * x).sum() ** 0.5), -1),
    "loop": (lambda x: tenfold.fori_loop(0, 3, lambda i, total: total + np.cos(i * norm(x)), 0.0), -5),
}


@pytest.mark.parametrize("name", EVEN_FUNCTIONS)
def test_the_hessian_of_a_smooth_function_of_a_root(name):
    f, curvature = EVEN_FUNCTIONS[name]
    for outer in (tenfold.jacfwd, tenfold.jacrev):
        np.testing.assert_allclose(interpreted(outer(tenfold.grad(f)), np.zeros(2)), curvature * np.eye(2))


SLOPES = {
    "cos": (lambda x: np.cos(np.sqrt(x)), -0.5),
    "sin": (lambda x: np.sqrt(x) * np.sin(3 * np.sqrt(x)), 3),
    "product": (lambda x: x * np.sqrt(abs(x)), 0),
    "cube": (lambda x: np.sqrt(x) ** 3, 0),
    "cbrt": (lambda x: np.cbrt(x) ** 3, 1),
    "fourth": (lambda x: (x**0.25) ** 4, 1),
    "angle": (lambda x: np.arccos(1 - x) ** 2, 2),
    "hyperbolic": (lambda x: np.arccosh(1 + x) ** 2, 2),
    "masked": (lambda x: np.where(x > 0, np.cos(np.sqrt(x)), 0), 0),
    "steep": (lambda x: np.exp(np.sqrt(x)), np.inf),
}


@pytest.mark.parametrize("name", SLOPES)
def test_the_slope_of_a_function_of_a_root(name):
    f, slope = SLOPES[name]
    for transform in (tenfold.grad, tenfold.jacfwd):
        assert interpreted(transform(f), np.array(0.0)) == pytest.approx(slope)


def test_what_the_series_leaves_out_is_not_finite():
    assert not np.isfinite(tenfold.grad(tenfold.grad(lambda x: np.cos(np.sqrt(x))))(0.0))


def test_a_root_is_expanded_once():
    def f(x):
        return tenfold.value_and_grad(lambda x: np.cos(np.sqrt(x)))(x)[0]

    assert tenfold.grad(f)(0.0) == -0.5


def forward_algorithm(p):
    likelihood = np.log(p)
    for _ in range(6):
        likelihood = scipy.special.logsumexp(likelihood[:, None] + np.log([[0.5, 0.5], [0.25, 0.75]]), axis=0)
    return np.exp(likelihood).sum()


FLATTENED = {
    "exp": (lambda x: np.exp(np.log(x)).sum(), 1),
    "product": (lambda x: np.exp(np.log(x).sum()), 0),
    "loop": (forward_algorithm, 1),
    "logistic": (lambda x: scipy.special.expit(np.log(x)).sum(), 1 / 9),
    "harmonic": (lambda x: 1 / (1 / x).sum(), 0),
    "arctan": (lambda x: np.arctan(1 / x).sum(), -0.2),
    "dot": (lambda x: np.sqrt(x) @ np.sqrt(x), 1),
    "two roots": (lambda x: (np.sqrt(x) * np.sqrt(4 * x)).sum(), 2),
    "outer": (lambda x: np.trace(np.sqrt(x)[:, None] * np.sqrt(x)), 1),
    "reduced": (lambda x: np.prod(np.sqrt(x)) ** 2, 0),
}


@pytest.mark.parametrize("name", FLATTENED)
def test_a_flattened_pole_gives_nan_and_spares_the_other_slopes(name):
    f, other = FLATTENED[name]
    for transform in (tenfold.grad, tenfold.jacfwd):
        with np.errstate(all="ignore"):
            at_pole, elsewhere = interpreted(transform(f), np.array([0.0, 2.0]))
        assert np.isnan(at_pole) and elsewhere == pytest.approx(other, rel=1e-12, abs=1e-100)


def test_a_masked_pole_has_no_slope():
    def f(x):
        return np.where(x > 0, np.exp(2 * np.log(x)), 0).sum()

    np.testing.assert_allclose(tenfold.grad(f)(np.array([0.0, 2.0], np.float32)), [0, 4], rtol=1e-6)


def sigmoid(x):
    small = np.exp(-abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


SIGNED = {
    "sigmoid": (sigmoid, 0.25),
    "symlog": (lambda x: np.sign(x) * np.log1p(abs(3 * x)), 3),
    "copysign": (lambda x: np.copysign(np.expm1(abs(x)), x), 1),
    "pinball": (lambda x: np.where(x >= 0, 0.9 * abs(x), 0.1 * abs(x)), 0),
    "step": (lambda x: np.sign(x) * np.exp(abs(x)), 0),
    "signed root": (lambda x: np.sign(x) * np.sqrt(abs(x)), 0),
}


@pytest.mark.parametrize("name", SIGNED)
def test_a_kink_that_a_sign_cancels(name):
    f, slope = SIGNED[name]
    for transform in (tenfold.grad, tenfold.jacfwd):
        with np.errstate(all="ignore"):
            assert interpreted(transform(f), np.array(0.0)) == pytest.approx(slope)
    tenfold.debug.check_grads(f, (np.array([-0.5, 2.0]),))


def test_library_functions_are_smooth_where_their_formulas_branch():
    x, b = np.array([1.0, 1.0, 0.0]), np.array([0.7, 0.2, 0.0])
    p = b * np.exp(x) / (b @ np.exp(x))
    by_x, by_b = tenfold.grad(lambda x, b: scipy.special.logsumexp(x, b=b), argnums=(0, 1))(x, b)
    np.testing.assert_allclose([by_x, by_b], [p, np.exp(x) / (b @ np.exp(x))])
    np.testing.assert_allclose(tenfold.hessian(scipy.special.logsumexp)(np.zeros(3)), np.eye(3) / 3 - 1 / 9)
    assert tenfold.grad(scipy.special.xlogy)(0.0, 2.0) == pytest.approx(np.log(2))
