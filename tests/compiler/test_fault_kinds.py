"""Each kind of fault among the value cases, over the axes, layouts, dtypes and sizes that could hide it."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees

INTEGERS = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")
FLOATS = ("f2", "f4", "f8")
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "reversed": lambda x: np.ascontiguousarray(x[::-1, ::-1])[::-1, ::-1],
    "gaps": lambda x: np.repeat(x, 3, -1)[..., ::3],
}


def in_each_context(expression, a):
    """One elementwise result as a kernel of its own would compute it, and fused into other kinds of loop."""
    return expression(a), expression(a[::-3]), expression(a[5]), expression(a).max(), np.sort(expression(a))


def test_long_sums_are_as_accurate_as_pairwise_summation(sample):
    """Also along outer axes, where NumPy itself adds in one chain."""
    shapes = [
        ((1, 600_000), None),
        ((3, 200_000), 1),
        ((200_000, 3), 0),
        ((20_000, 40), 0),
        ((900, 700), None),
    ]
    for (shape, axis), layout, dtype in sample(itertools.product(shapes, LAYOUTS, ("f4", "f8", "c8")), 14):
        x = LAYOUTS[layout](np.full(shape, 0.7, dtype))
        count = x.size if axis is None else shape[axis]
        sums = tenfold.compile(
            lambda x, axis: (x.sum(axis), x.mean(axis) * count, np.nansum(x, axis), (x * 1).T.T.sum(axis))  # noqa: B023
        )
        exact = np.clongdouble(x[0, 0]) * count
        for total in sums(x, axis):
            assert np.max(abs(total - exact)) <= 6 * np.finfo(dtype).eps * abs(exact), (shape, layout, dtype)


@pytest.mark.parametrize("layout", ["C", "F"])
def test_long_sums_of_halves_do_not_stall(layout):
    x = LAYOUTS[layout](np.ones((5000, 3), "f2"))
    total, mean = tenfold.compile(lambda x: (x.sum(0), x.mean(0)))(x)
    assert total.tolist() == [5000] * 3 and mean.tolist() == [1] * 3


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_variance_survives_a_large_mean(dtype):
    x = (np.random.default_rng(0).normal(size=(3000, 5)) + np.finfo(dtype).eps ** -0.5).astype(dtype)
    for axis in (0, None):
        actual = tenfold.compile(lambda x, axis: x.var(axis))(x, axis)
        np.testing.assert_allclose(actual, x.astype(np.longdouble).var(axis).astype(dtype), rtol=1e-5)


_DIGEST = """
import hashlib, numpy as np, tenfold

@tenfold.compile
def sums(x, i):
    counts = np.zeros(7, x.dtype)
    np.add.at(counts, i, x[:, 0])
    return x.sum(), x.sum(0), x.var(1), x.T @ x, x[:, 0] @ x, np.cumsum(x), np.exp(x).mean(), counts

x = np.random.default_rng(0).normal(size=(9001, 67)).astype("f4")
for _ in range(2):
    print(hashlib.sha256(b"".join(r.tobytes() for r in sums(x, np.arange(9001) % 7))).hexdigest())
"""


def test_sums_have_the_same_bits_on_every_run_and_thread_count():
    digests = []
    for threads in "125":
        environment = os.environ | {"TENFOLD_NUM_THREADS": threads}
        digests += subprocess.check_output([sys.executable, "-c", _DIGEST], env=environment).split()
    assert len(digests) == 6 and len(set(digests)) == 1


def extremes(x, axis):
    return x.max(axis), x.min(axis), x.argmax(axis), x.argmin(axis), np.fmax.reduce(x, axis)


def test_nan_and_ties_are_found_at_every_position(sample):
    """The positions cover each lane of a vector, its tail, and the edges of the tasks of several threads."""
    shapes = [((1, 131), None), ((1, 300_001), None), ((3, 131), 1), ((131, 19), 0), ((40_001, 5), 0)]
    for (shape, axis), layout, dtype in sample(itertools.product(shapes, LAYOUTS, FLOATS), 10):
        compiled, length = tenfold.compile(extremes), max(shape)
        positions = range(length) if length < 200 else [*range(0, length, length // 7), length - 1]
        for position in positions:
            x = LAYOUTS[layout](np.ones(shape, dtype))
            line = x[-1] if shape[1] == length else x[:, -1]
            line[[position, (position + length) // 2]] = (np.nan, np.nan, 2, -2)[position % 4]
            assert_agrees(extremes, x, axis, compiled=compiled)


def test_extremes_of_nothing_but_the_identity():
    for dtype in ("?", "i1", "u8", "f4"):
        limits = (-np.inf, np.inf) if dtype == "f4" else (0, 1) if dtype == "?" else (np.iinfo(dtype).min, -1)
        compiled = tenfold.compile(extremes)
        for limit in limits:
            assert_agrees(extremes, np.full((67, 3), limit).astype(dtype), 0, compiled=compiled)


@pytest.mark.parametrize("dtype", FLOATS)
def test_each_step_is_rounded_wherever_it_is_fused(dtype):
    """No FMA, no reciprocal, no reassociation and no wider intermediate, even beside a contraction's FMA."""

    def steps(a, b, identity):
        def residue(a):
            return (a * a - a * (a + 0)) + ((a + 1000) - 1000) / 49 - a / 49

        product = (identity @ b) * b - b * b
        return *in_each_context(residue, a), product, (a * a - a * (a + 0)).sum(), (b * b - 1) @ identity

    a = np.random.default_rng(0).uniform(1, 2, 67 * 19).astype(dtype)
    assert_agrees(steps, a, a.reshape(67, 19)[:19], np.eye(19, dtype=dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_no_identity_of_real_numbers_is_assumed(dtype):
    def identities(a, zero, one):
        return [
            (a * z, a + z, z + a, a - z, z - a, z / a, a * o, a / o, a * -o, a**z, a**o, a * z == z)
            for z, o in ((0, 1), (-0.0, True), (zero, one), (np.zeros_like(a), np.ones_like(a)))
        ], (a - a, a / a, a + -a, a == a, a <= a, ~(a < 1), -(a - 1), np.sqrt(a) ** 2, np.where(a > 0, a, -a))

    tiny = np.finfo(dtype).smallest_subnormal
    a = np.tile(np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -3, tiny, np.finfo(dtype).max], dtype), 8)
    assert_agrees(identities, a, 0.0, 1.0)


def test_integers_wrap_and_divide_as_in_numpy_wherever_they_are_fused(sample):
    def steps(a):
        def mixed(a):
            b = a - 1
            return (a + a) // 2 + a // b + a % b + (a << b) + (a >> b) + (a + 1 > a) + abs(a) // 3 + -a % 4

        return *in_each_context(mixed, a), (a * a).sum(), np.cumsum(a + a), (a + a).astype("f8")

    for dtype in sample(INTEGERS, 4):
        limits = np.iinfo(dtype)
        edges = [limits.min, limits.max, limits.max // 2 + 1, 0, 1, 2, limits.bits, limits.bits + 1, 100]
        assert_agrees(steps, np.tile(np.array(edges, dtype), 15))


def test_overlapping_assignments_act_as_if_the_source_were_copied(sample):
    statements = [
        lambda a, k: a.__setitem__(np.s_[k:], a[:-k]),
        lambda a, k: a.__setitem__(np.s_[:-k], a[k:] * 2),
        lambda a, k: a.__setitem__(np.s_[:, k:], a[:, :-k] + a[:, k:]),
        lambda a, k: a[:, :-k].__iadd__(a[:, k:]),
        lambda a, k: a.__setitem__(..., a[::-1, ::-1]),
        lambda a, k: a.__iadd__(a.T),
        lambda a, k: a.__isub__(a[k]),
        lambda a, k: a.__isub__(a[:, k, None]),
        lambda a, k: a.__isub__(a.max(0)),
        lambda a, k: np.matmul(a % 3, a % 2, out=a),
        lambda a, k: np.cumsum(a[::-1], 0, out=a),
        lambda a, k: a.__setitem__((np.arange(len(a)) + k) % len(a), a),
    ]
    for statement, layout, size in sample(itertools.product(statements, LAYOUTS, (5, 67, 400)), 30):
        a = LAYOUTS[layout](np.arange(size * size, dtype="f8").reshape(size, size))
        assert_agrees(statement, a, 1 + size % 3)


def test_empty_arrays_pass_through_every_kind_of_operation(sample):
    functions = [
        lambda x, axis: (x.sum(axis), x.prod(axis), x.all(axis), x.any(axis), x.mean(axis), x.var(axis)),
        lambda x, axis: (x.cumsum(axis), np.sort(x, axis), np.concatenate([x, x + 1], axis), x[::-1] * 2),
        lambda x, axis: (x @ x.mT, x.mT @ x, np.tensordot(x, x, (axis, axis))),
        lambda x, axis: x.max(axis),
        lambda x, axis: x.argmin(axis),
        lambda x, axis: x.take([0], axis),
    ]
    shapes = [(0, 3), (3, 0), (0, 0), (2, 0, 3)]
    for function, shape, axis in sample(itertools.product(functions, shapes, (0, 1)), 24):
        assert_agrees(function, np.zeros(shape, "f4"), axis)


@pytest.mark.parametrize("size", [67, 100_003])
def test_one_bad_element_raises_wherever_it_is_and_whether_or_not_it_is_used(size):
    def write(table, i):
        table[i] = 1

    functions = [lambda t, i: t[i].sum(), lambda t, i: t[i][:1], lambda t, i: (t[i], t)[1], write]
    for function, bad in [*((f, (5, -6, 2**62)) for f in functions), (lambda t, i: (2**i)[:1], (-1,))]:
        compiled = tenfold.compile(function)
        for position, value in itertools.product((0, size // 2, size - 1), (*bad, 4)):
            i = np.zeros(size, int)
            i[position] = value
            assert_agrees(function, np.arange(5.0), i, compiled=compiled)


def test_a_branch_on_empty_arrays_may_leave_an_unused_temporary():
    def function(x, empty):
        carry = np.diff(x, axis=0).copy()
        return x.copy(), tenfold.cond(
            x.sum() > 0, lambda c: np.tanh(c + empty), lambda c: c + c, carry
        ).copy()

    assert_agrees(function, np.ones((1, 1)), np.ones((0, 1)))
