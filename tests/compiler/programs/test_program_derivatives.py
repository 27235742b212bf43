"""Derivatives through lists, draws, SciPy and host calls, against central differences."""

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.sparse.linalg
import scipy.spatial
import scipy.special
import scipy.stats

import tenfold
from support.library_programs import B_SPLINE, GRID
from tenfold.passes.autodiff.routines.special import _PARTIALS

X = np.random.default_rng(3).uniform(-1, 1, 12)
RIGID = scipy.sparse.diags([-1.0, 3.0, -1.0], [-1, 0, 1], shape=(12, 12), format="csr")


def differences(function, x):
    steps = 1e-6 * np.eye(len(x))
    return np.array([function(x + step) - function(x - step) for step in steps]) / 2e-6


def through_lists(x):
    kept, states = [], [x]
    for v in x:
        if v > 0:
            kept.append(v * (kept[-1] if kept else 1.0))
    while abs(states[-1]).max() > 0.1:
        states.append(np.sin(states[-1]) / 2)
    return sum(kept) + (np.array(states) ** 2).sum()


def through_a_dictionary(x):
    sums = {}
    for v in x:
        sums[int(v * 3)] = sums.get(int(v * 3), 1.0) * v
    return max(sums.values())


def through_draws(x):
    rng, total = np.random.default_rng(0), 0.0
    for _ in range(20):
        if rng.random() < 0.7:
            total += (rng.normal(x, np.exp(x[0])) ** 2).sum()
    return total


def sparse_solves(x):
    a = RIGID * (2 + x[0]) + RIGID.T * x[1]
    direct = scipy.sparse.linalg.spsolve(a, x) + scipy.sparse.linalg.splu(a.tocsc()).solve(a @ x**2)
    return (direct + scipy.sparse.linalg.cg(a, x, rtol=1e-13)[0]) @ x


def dense_solves(x):
    banded = scipy.linalg.solve_banded((1, 1), x.reshape(3, 4), x[:4])
    return banded.sum() + scipy.linalg.lu_solve(scipy.linalg.lu_factor(x[:9].reshape(3, 3)), x[9:]).sum()


def filters(x):
    image = scipy.signal.convolve2d(x.reshape(3, 4), x[:4].reshape(2, 2)) ** 2
    smooth = scipy.ndimage.gaussian_filter(image, 0.6)
    return (smooth**2).sum() + scipy.signal.lfilter(x[:2], np.array([1, 0.3]) + x[2:4] / 9, x).sum()


def distributions_and_splines(x):
    likelihood = (
        scipy.stats.norm.logpdf(x, x[0], 2 + x[1])
        + scipy.stats.gamma.cdf(x, 2)
        + scipy.stats.t.pdf(x, 3 + x[2])
    )
    distances = scipy.spatial.distance.cdist(x.reshape(4, 3), x.reshape(4, 3))
    return scipy.integrate.trapezoid(likelihood + B_SPLINE(x)) + distances.sum() + GRID(x.reshape(6, 2)).sum()


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "function",
    [
        through_lists,
        through_a_dictionary,
        through_draws,
        sparse_solves,
        dense_solves,
        filters,
        distributions_and_splines,
    ],
)
def test_gradient(function):
    np.testing.assert_allclose(tenfold.grad(function)(X), differences(function, X), 1e-5, 1e-6)


def test_every_special_function():
    points = np.array([0.7, 0.45, 0.6])

    def values(x):
        found = []
        for name, partials in _PARTIALS.items():
            operands = [x[n] if rule else points[n] for n, rule in enumerate(partials)]
            found.append(getattr(scipy.special, name)(*operands))
        return np.array(found)

    np.testing.assert_allclose(tenfold.jacfwd(values)(points), differences(values, points).T, 1e-6, 1e-7)


def test_the_backward_pass_does_not_draw_again():
    def f(x):
        for _ in range(10):
            x = np.sin(x) * np.random.normal(x, 0.1)
        return x.sum()

    def after(function):
        np.random.seed(0)
        return function(X), np.random.random()

    (value, gradient), following = after(tenfold.value_and_grad(f))
    assert (value, following) == pytest.approx(after(f))
    np.testing.assert_allclose(gradient, differences(lambda x: (np.random.seed(0), f(x))[1], X), 1e-5, 1e-9)


def test_vmap_draws_and_calls_element_by_element():
    def f(x):
        return x * np.random.random() + scipy.stats.skew(x) + scipy.special.j0(x)

    np.random.seed(0)
    expected = np.array([f(row) for row in X.reshape(3, 4)])
    np.random.seed(0)
    np.testing.assert_allclose(tenfold.vmap(f)(X.reshape(3, 4)), expected)
    np.testing.assert_allclose(
        tenfold.vmap(lambda x: scipy.special.jv(x[0], x + 2))(X.reshape(3, 4))[1],
        scipy.special.jv(X[4], X[4:8] + 2),
    )


@pytest.mark.parametrize("transform", [tenfold.grad, tenfold.jacfwd])
def test_a_host_call_has_no_derivative(transform):
    with pytest.raises(tenfold.CompileError, match="skew runs as a host call, which has no derivative"):
        transform(lambda x: scipy.stats.skew(x) + x.sum())(X)
    with pytest.raises(tenfold.CompileError, match="jv has no derivative"):
        transform(lambda x: scipy.special.jv(x[0], 1.0))(X)


def test_a_custom_rule_gives_a_host_call_one():
    @tenfold.custom_vjp
    def cube(x):
        return tenfold.host_call(lambda v: v**3, x, result=tenfold.Spec(x.shape, x.dtype))

    cube.defvjp(
        lambda x: (cube(x), x),
        lambda x, g: (g * tenfold.host_call(lambda v: 3 * v**2, x, result=tenfold.Spec(x.shape, x.dtype)),),
    )
    np.testing.assert_allclose(tenfold.grad(lambda x: cube(x).sum())(X), 3 * X**2)


def test_a_tensors_backward_neither_draws_nor_calls_again(capsys):
    x = tenfold.Tensor(X, requires_grad=True)
    tenfold.compile(lambda x: (print("once"), (x * x).sum())[1])(x).backward()
    np.testing.assert_allclose(np.asarray(x.grad), 2 * X)
    assert capsys.readouterr().out == "once\n"
    noisy = tenfold.compile(lambda x: (x * np.random.normal(size=12)).sum())(x)
    with pytest.raises(RuntimeError, match="cannot repeat its random draws"):
        noisy.backward()
