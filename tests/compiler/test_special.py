"""Higher derivatives of the special functions. The library's table has their values."""

import mpmath
import numpy as np
import pytest

import tenfold
from tenfold import special


@pytest.mark.parametrize(
    ("function", "exact", "points"),
    [
        (
            special.gammaln,
            lambda x: mpmath.log(abs(mpmath.gamma(x))),
            [-20.3, -0.4, 1e-3, 1, 2, 7.9, 13, 1e4],
        ),
        (special.gamma, mpmath.gamma, [-3.3, 0.1, 1, 30]),
        (special.erfinv, mpmath.erfinv, [-0.999, 0.01, 0.5]),
    ],
    ids=["gammaln", "gamma", "erfinv"],
)
def test_derivatives_to_fifth_order(function, exact, points):
    orders = [function]
    for _ in range(5):
        orders.append(tenfold.grad(orders[-1]))
    actual = tenfold.vmap(lambda x: np.stack([order(x) for order in orders[1:]]))(np.array(points, float))
    with mpmath.workprec(200):
        expected = [[float(mpmath.diff(exact, x, n)) for n in range(1, 6)] for x in points]
    np.testing.assert_allclose(actual, expected, rtol=1e-13)
