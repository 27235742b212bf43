"""Python's sums of floats and its complex arithmetic, which are not NumPy's."""

import itertools
import math
import operator
import sys

import numpy as np
import pytest

import tenfold


def outcome(function, *args):
    try:
        return repr(function(*args))
    except (ArithmeticError, ValueError) as error:
        return type(error)


def assert_exact(function, calls):
    compiled = tenfold.compile(function)
    for args in calls:
        with np.errstate(all="ignore"):
            assert outcome(compiled, *args) == outcome(function, *args), args


def cancelling(rng):
    sizes = rng.integers(-1074, 1000) + rng.integers(0, rng.choice([2, 60, 200]), 4)
    x = np.ldexp(rng.choice([1.0, -1.0, *rng.standard_normal(2)], 4), np.minimum(sizes, 1000))
    return rng.permutation([*x, -x.max(), -x[0] * rng.choice([0, 2.0**-53])])


def test_fsum_is_exact():
    rng = np.random.default_rng(0)
    special = [[1e100, 1, -1e100], [1, 2**-53, 5e-324], [1, 2**-53, -5e-324], [-0.0] * 3, [math.inf, 1, 2]]
    special += [[math.inf, -math.inf, 1], [math.nan, math.inf, 0], [1e308, 1e308, 0], [1, 2**-53, 0]]
    arrays = [np.array([*x, 0, 0, 0], float) for x in special] + [cancelling(rng) for _ in range(2000)]
    assert_exact(lambda x: (math.fsum(x), math.fsum([*(y for y in x), 0, 0.0])), [(x,) for x in arrays])
    assert_exact(lambda x: math.fsum(x), [(rng.standard_normal(100_000).astype(np.float32),)])


def test_fsum_has_a_gradient():
    x = np.arange(3.0)
    np.testing.assert_array_equal(tenfold.grad(lambda x: math.fsum(x * x))(x), 2 * x)


PARTS = [0.0, -0.0, 1.5, -3.0, 1e-320, 1e200, math.inf, math.nan]
COMPLEX = [complex(*pair) for pair in itertools.product(PARTS, repeat=2)]


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv"])
def test_complex_arithmetic(name):
    function = getattr(operator, name)
    pairs = list(itertools.product(COMPLEX, repeat=2))
    if name == "mul" and sys.version_info >= (3, 14):
        # Python then recovers an infinity from a product whose parts are both NaN.
        pairs = [
            (z, w)
            for z, w in pairs
            if not np.isnan([z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real]).all()
        ]
    pairs += [pair for z in COMPLEX for x in (*PARTS, 2) for pair in ((z, x), (x, z))]
    assert_exact(lambda z, w: function(z, w), pairs)


@pytest.mark.parametrize("exponent", [0, 2, 5.0, -3])
def test_whole_powers_of_complex_numbers(exponent):
    power = eval(f"lambda z: z ** {exponent}")
    assert_exact(power, [(z,) for z in COMPLEX if sys.version_info < (3, 14) or abs(z) < 1e100])
