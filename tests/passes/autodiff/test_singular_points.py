"""Derivatives where the chain rule alone goes wrong: squares of roots at zero, and ties."""

import numpy as np
import pytest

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
