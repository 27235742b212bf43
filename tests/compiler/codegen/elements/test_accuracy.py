"""The vector math in its hard places, against references with more digits."""

import math
from dataclasses import replace

import mpmath
import numpy as np
import pytest

from support.elements import assert_nowhere, differs, operands_for, precise, ulp_errors
from support.lanes import TARGETS, run
from tenfold.dialects.ten import ELEMENTWISE

pytestmark = pytest.mark.parametrize("dtype", ["f4", "f8"])


def apply(name, *operands, **options):
    return run(lambda x, *others: x.apply(name, *others), *operands, **options)


def assert_accurate(name, operands, actual):
    exact = precise(name, *operands)
    assert_nowhere(ulp_errors(actual, exact) > 4, operands, actual, exact, name)


def test_complex_tanh_beside_its_poles(dtype):
    real, imag = 10 ** np.random.default_rng(0).uniform(-4, 0, (2, 100_000))
    z = (real + 1j * (np.pi / 2 + imag)).astype(np.result_type(dtype, 1j))
    actual, exact = apply("tanh", z), np.tanh(z.astype(np.clongdouble))
    size = np.maximum(abs(exact.real), abs(exact.imag))
    for part in (np.real, np.imag):
        assert_nowhere(ulp_errors(part(actual), part(exact), size) > 4, [z], actual, exact, "tanh")


@pytest.mark.parametrize("target", TARGETS)
def test_results_that_people_notice_are_exact(dtype, target):
    def exactly(name, expected, *operands):
        operands = [np.array(x, dtype) for x in np.broadcast_arrays(*operands)]
        actual = apply(name, *operands, target=TARGETS[target])
        expected = np.array(expected, dtype)
        assert_nowhere(differs(actual, expected), operands, actual, expected, name)

    facts = np.finfo(dtype)
    exponents = np.arange(facts.minexp - facts.nmant, facts.maxexp)
    twos, tens = np.ldexp(1.0, exponents), [10.0**k for k in range(11 if dtype == "f4" else 23)]
    exactly("exp2", twos, exponents)
    exactly("log2", exponents, twos)
    exactly("power", twos, 2, exponents)
    exactly("log10", range(len(tens)), tens)
    exactly("log10", range(-1, -30, -1), [float(f"1e-{k}") for k in range(1, 30)])
    exactly("power", tens, 10, range(len(tens)))
    powers = [(n, k, n**k) for n in range(-60, 3000) for k in range(34) if abs(n**k) < 2 ** (facts.nmant + 1)]
    bases, counts, results = zip(*powers, strict=True)
    exactly("power", results, bases, counts)
    roots = np.arange(1, 250)
    exactly("power", roots, roots**2, 0.5)
    exactly("cbrt", -roots, -(roots**3))
    exactly("hypot", 5 * roots, 3 * roots, 4 * roots)
    exactly("exp", [1], [0])
    exactly("log", [0, math.log(2)], [1, 2])
    exactly("sin", [1, -1], [math.pi / 2, -math.pi / 2])
    exactly("cos", [1, -1], [0, math.pi])
    exactly("arccos", [0, math.pi / 2, math.pi], [1, 0, -1])
    exactly("arctan2", np.arange(5) * math.pi / 4, [0, 1, 1, 1, 0], [1, 1, 0, -1, -1])
    exactly("tanh", [1, -1], [20, -1e30])
    exactly("erf", [1, -1], [6, -1e30])
    exactly("erfc", [1, 2], [0, -6])
    counts = range(1, 15 if dtype == "f4" else 24)
    exactly("gamma", [float(math.factorial(n - 1)) for n in counts], counts)
    exactly("gammaln", [0, 0], [1, 2])


@pytest.mark.parametrize("target", TARGETS)
def test_angles_next_to_multiples_of_half_pi(dtype, target):
    counts = [*range(1, 3000), *np.unique(np.geomspace(3000, 2.0**52, 2000).astype(int)).tolist()]
    with mpmath.workprec(120):
        x = np.array([float(count * mpmath.pi / 2) for count in counts], dtype)
    # The floats that come closest of all to such a multiple.
    x = np.append(x, np.array(16367173 * 2.0**72 if dtype == "f4" else 6381956970095103 * 2.0**797, dtype))
    names = ("sin", "cos", "tan")
    results = run(lambda x: tuple(map(x.apply, names)), x, target=TARGETS[target], lanes=8)
    for name, actual in zip(names, results, strict=True):
        assert_accurate(name, [x], actual)


@pytest.mark.parametrize("target", TARGETS)
def test_powers_that_magnify_the_logarithm_most(dtype, target):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.6, 1.5, 50_000).astype(dtype)
    y = (rng.uniform(-1.06, 1.01, len(x)) * np.log(np.finfo(dtype).max) / np.log(x)).astype(dtype)
    assert_accurate("power", [x, y], apply("power", x, y, target=TARGETS[target]))


def test_gamma_where_it_overflows_and_vanishes(dtype):
    ends = [(35, 35.1), (-48, -33)] if dtype == "f4" else [(171.6, 171.65), (-195, -168)]
    x = np.concatenate([np.linspace(*each, 200) for each in ends]).astype(dtype)
    assert_accurate("gamma", [x], apply("gamma", x))


def test_constant_exponents(dtype):
    (x,) = operands_for([dtype], 20_000)
    exponents = [*np.arange(-5, 6.5, 0.5), -12, 7, 12, 31, -32, 33, 1 / 3, np.inf, np.nan]
    for start in range(0, len(exponents), 8):
        group = exponents[start : start + 8]
        results = run(lambda x, group=group: tuple(x.apply("power", y) for y in group), x, lanes=8)
        for y, actual in zip(group, results, strict=True):
            assert_accurate("power", [x, np.full_like(x, y)], actual)


@pytest.mark.parametrize("name", ["exp", "log", "sin", "power", "arctan2", "fmod", "hypot", "expm1"])
def test_a_result_depends_on_no_neighbour_width_or_fastmath(dtype, name):
    operands = operands_for([dtype] * ELEMENTWISE[name].arity, 5000)
    alone = apply(name, *operands, lanes=1)
    together = apply(name, *operands, lanes=64, target=replace(TARGETS["host"], fastmath=True))
    assert_nowhere(differs(together, alone), operands, together, alone, name)
