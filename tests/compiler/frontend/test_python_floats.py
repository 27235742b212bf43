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


SUMS = [
    lambda x: sum(x.tolist()),
    lambda x: sum(float(y) for y in x),
    lambda x: sum(float(y) for y in x if y != 3),
    lambda x: sum(y for y in x),
    lambda x: sum([float(x[0]), 1, float(x[1]), True, *x[2:].tolist()], 0.5),
    lambda x: sum([*x[:3].tolist(), x[3], *x[4:].tolist()]),
    lambda x: sum(float(y) if y != 3 else 3 for y in x),
    lambda x: sum(float(y) if y != 3 else y for y in x),
    lambda x: sum([complex(y, -y) for y in x] + [float(x[0]), x[1]]),
    lambda x: sum([1e100, 1.0, -1e100][i % 3] for i in range(3)),
]


@pytest.mark.parametrize("function", SUMS)
def test_sum_compensates_where_python_does(function):
    arrays = (
        [1e100, 1, -1e100, 3, 0.1, 0.2],
        [0.1] * 6,
        [1, math.inf, 1, 1, 1, 1],
        [3] * 6,
        [1e100, 3, 1, -1e100, 1, 1],
    )
    assert_exact(function, [(np.array(x, float),) for x in arrays])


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


def test_data_chooses_the_type_of_a_power():
    def ints(x):
        total, k = 0, int(x[0])
        for each in x:
            total += 3 ** int(each)
        return 2**-k, int(x[1]) ** k, total, (-1) ** k * 2

    assert_exact(
        ints,
        [
            (np.array(x),)
            for x in ([2, 5, 1, 0, 3], [-3, 2, 1, 1, 1], [0] * 5, [-1, 0, 1, 1, 1], [-70, 2, 1, 1, 1])
        ],
    )
    root = tenfold.compile(lambda x: float(x[0]) ** float(x[1]) + 1)
    for x in itertools.product([4.0, -1.0, -8.0, 0.0, -math.inf], [0.5, 2.0, 1 / 3]):
        actual, expected = root(np.array(x)), x[0] ** x[1] + 1
        assert type(actual) is type(expected) and actual == pytest.approx(expected, rel=1e-15)


def test_a_falling_counter_as_an_exponent():
    def series(n):
        total, k = 0, 3
        while k > -n:
            total, k = total + 2**k, k - 1
        return total

    assert_exact(series, [(0,), (1,), (5,)])


def test_a_power_of_one_type_makes_no_choice():
    def function(x, n):
        total, k, bits = 0.0, 0, 0
        while k < len(x):
            total += (float(x[k]) - 1) ** 2
            bits += 2**k
            k += 1
        a, b = float(x[0]), float(x[1])
        return (total / n) ** 0.5, (a * a + b**2) ** 1.5, float(x @ x) ** 0.5, int((x > 0).sum()) ** 0.5, bits

    args = np.arange(-3.0, 7.0), 4
    compiled = tenfold.compile(function)
    assert compiled(*args) == pytest.approx(function(*args), rel=1e-15)
    text = compiled.lower(*args).ir("traced")
    assert "c128" not in text and text.count("ten.power") == 6


def test_a_table_of_mixed_types():
    def function(k):
        return [0, 0.5, 7, np.float32(2), 2**64][k[0]] * 2, [max(k[0], 1), 2.5][k[1]]

    compiled = tenfold.compile(function)
    for k in itertools.product(range(-1, 5), range(2)):
        assert repr(compiled(np.array(k))) == repr(function(np.array(k)))
    with pytest.raises(IndexError):
        compiled(np.array([5, 0]))
