import itertools
import operator

import numpy as np
import pytest

from support.tracing import Recording, assert_traces, hooked
from tenfold import CompileError
from tenfold.dialects import ten
from tenfold.dialects.dtypes import DTYPES, kind
from tenfold.frontend.ufunc_loops import CLIP, UFUNCS

ALL = list(DTYPES.values())
NUMERIC = {x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature} - {np.isnat}
BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and_", "or_", "xor"]
COMPARE = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def values(dtype, shift=0):
    numbers = {
        "b": [0, 1, 1, 0, 1, 0, 0],
        "u": [0, 1, 2, 7, 100, 255, 3],
        "i": [0, 1, -2, 7, -128, 127, 3],
        "f": [0.0, -0.0, 0.75, -2.5, np.inf, np.nan, 100.0],
        "c": [0, 1j, 0.75 - 2j, -2.5, 3 + 4j, -1 - 1j, 0.5],
    }
    return np.roll(np.array(numbers[kind(np.dtype(dtype))]), shift).astype(dtype)


def test_every_numeric_ufunc_is_known():
    assert set(UFUNCS) == NUMERIC | {CLIP}


@pytest.mark.parametrize("ufunc", sorted(NUMERIC, key=str), ids=lambda ufunc: ufunc.__name__)
def test_ufunc_on_dtypes(ufunc, sample):
    mixed = sample(itertools.product(ALL, repeat=ufunc.nin), 12)
    for dtypes in {*mixed, *((dtype,) * ufunc.nin for dtype in ALL)}:
        assert_traces(ufunc, *(values(dtype, 2 * k) for k, dtype in enumerate(dtypes)), ulps=1)


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8"])
def test_clip_ufunc(dtype):
    assert_traces(CLIP, values(dtype) + 1, values(dtype, 2) - 3, values(dtype, 3) + 5)


@pytest.mark.parametrize("name", BINARY)
def test_operators_with_scalars(name, sample):
    plain, in_place = getattr(operator, name), getattr(operator, f"i{name.rstrip('_')}")
    scalars = [True, 2, -1, 300, 0.5, 2.0, 1.5j, np.float32(0.5), np.int16(3), np.float64(2)]
    for dtype, scalar in sample(itertools.product(ALL, scalars), 25):
        x = values(dtype)
        for function in (plain, in_place, lambda a, s: plain(s, a), lambda a, s: plain(a[3], s)):
            assert_traces(function, x, scalar, ulps=2)
            assert_traces(lambda a: function(a, scalar), x, ulps=2)  # noqa: B023


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "f8"])
@pytest.mark.parametrize("exponent", [2, -1, 0, 1, 0.5, 2.0, -1.0, np.float32(0.5)])
def test_power_shortcuts(dtype, exponent):
    x = np.array([-np.inf, -0.0, 3.0, 0.1] if "f" in dtype else [0, 1, 1, 0]).astype(dtype)
    for power in (operator.pow, np.power, lambda a, p: a[0] ** p):
        assert_traces(power, x, exponent)
        assert_traces(lambda a: power(a, exponent), x)  # noqa: B023


def test_one_trace_serves_every_float_exponent():
    x = np.array([-np.inf, -0.0, 3.0])
    recording = Recording(operator.pow, x, 1.25)
    assert not recording.specialised and not recording.pins
    for exponent in (0.5, 2.0, -1.0, 3.0):
        assert_traces(operator.pow, x, exponent, recording=recording)


@pytest.mark.parametrize("compare", COMPARE)
@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u8", "i8"])
def test_integers_compare_exactly(compare, dtype):
    x = values(dtype)
    for function in (compare, lambda a, k: compare(k, a)):
        recording = Recording(function, x, 1)
        for k in (-(2**63), -129, -1, 7, 255, 256, 2**63 - 1):
            assert_traces(function, x, k, recording=recording)
        for k in (-(2**70), -1, 7, 2**63, 2**70):
            assert_traces(lambda a: function(a, k), x)  # noqa: B023
        unsigned = np.array([0, 1, 2**63, 7, 2**64 - 128, 2**53 + 1, 3], np.uint64)
        assert_traces(function, x, unsigned)


def test_run_time_int_must_fit():
    recording = Recording(operator.add, values("u1"), 3)
    assert_traces(operator.add, values("u1"), 300, recording=recording, message=True)


def test_negative_integer_power_follows_the_data():
    base, exponents = np.arange(3), np.array([2, -2, 1])
    assert_traces(operator.pow, base, exponents, message=True)
    assert_traces(lambda a, p: np.power(a, p, out=a, where=p >= 0), base, exponents)
    assert_traces(lambda a, p: a[:0, None] ** p, base, exponents)


KEYWORDS = [
    lambda a, b, m: np.add(a, 1, out=b) is b,
    lambda a, b, m: np.add(a, 1, b, where=m),
    lambda a, b, m: np.add(a[0], 1, out=(b,), where=m[0]),
    lambda a, b, m: np.add(a, 1, out=b[0]),
    lambda a, b, m: np.add(a, b, out=m),
    lambda a, b, m: np.add(a, b, out=m, casting="unsafe"),
    lambda a, b, m: np.add(a, b, casting="no"),
    lambda a, b, m: np.add(a, b, dtype=np.float16),
    lambda a, b, m: np.add(a, b, dtype=int),
    lambda a, b, m: np.add(a, b, dtype=int, casting="unsafe"),
    lambda a, b, m: np.add(a, b, signature="ff->f"),
    lambda a, b, m: np.add(a, b, where=a),
    lambda a, b, m: np.add(a, b, order="F").strides,
    lambda a, b, m: np.less(a, 2, out=m, where=m),
    lambda a, b, m: np.divmod(a, 2, out=(a, b)),
    lambda a, b, m: np.modf(a / 4, None, b),
    lambda a, b, m: np.add(a[0, 0], 1, out=b[0, 0, ...]),
    lambda a, b, m: np.add(a[0, 0], 1, out=b[0, 0]),
    lambda a, b, m: np.subtract(a[:, 1:], a[:, :-1], out=a[:, 1:]),
    lambda a, b, m: np.multiply.outer(a, b[0]),
    lambda a, b, m: a + [1, 2, b[0, 0]],  # noqa: RUF005
    lambda a, b, m: (a == None, a != "auto", a[0, 0] == None),  # noqa: E711
    lambda a, b, m: a + None,
    lambda a, b, m: (divmod(a, 4), divmod(7, b), -a, +a, abs(a), ~m),
    lambda a, b, m: -m,
    lambda a, b, m: (hooked(np.sqrt)(2), hooked(np.add)(1, 2.5), hooked(np.less)(1, 2)),
]


@pytest.mark.parametrize("function", KEYWORDS, ids=lambda f: f"line {f.__code__.co_firstlineno}")
def test_keywords_and_operands(function):
    a = np.arange(6.0).reshape(2, 3)
    assert_traces(function, a, a.astype(np.float32) + 1, a % 2 == 0)


def test_shapes_that_do_not_broadcast():
    assert_traces(operator.add, np.ones((2, 3)), np.ones(4), message=True)
    assert_traces(operator.iadd, np.ones(3), np.ones((2, 3)), message=True)


def test_broadcasts_stay_implicit():
    assert not Recording(operator.mul, np.ones((2, 1)), np.ones(3)).count(ten.BroadcastOp)


@pytest.mark.parametrize("ufunc", [np.add, np.subtract, np.multiply, np.maximum, np.minimum])
@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
def test_at(ufunc, dtype):
    x, i = np.arange(12).reshape(4, 3).astype(dtype), np.array([2, 0, 2, -2])
    assert_traces(lambda a, i: ufunc.at(a, i, 3), x, i)
    assert_traces(lambda a, i, v: ufunc.at(a.T, (slice(1, None), i), v), x, i, x[:, 0].copy())
    assert_traces(lambda a, i: ufunc.at(a, (i, i // 2), a[:, 1] + 1), x, i)
    assert_traces(lambda a, i: ufunc.at(a, a > 4, 7), x, i)
    assert_traces(lambda a, i: ufunc.at(a, 1, 7), x, i)
    assert_traces(lambda a, i: ufunc.at(a, i * 2, 7), x, i)


def test_at_with_integers_that_are_too_wide_to_win():
    x, i, wide = np.arange(4, dtype=np.int8), np.array([0, 1, 1]), np.array([1000, -5, 2**40])
    assert_traces(lambda a, i, v: np.minimum.at(a, i, v), x, i, wide)
    assert_traces(lambda a, i, v: np.maximum.at(a, i, -v), x, i, wide)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda a: np.subtract.reduceat(a, [0]), "reduceat"),
        (lambda a: np.negative.at(a, [0]), "negative.at"),
        (lambda a: np.isnat(a), "isnat"),
        (lambda a: np.add(a, 1, axes=[0]), None),
        (lambda a: np.polymul(a, a), "polymul"),
        (lambda a: a.byteswap(), "byteswap"),
        (lambda a: a.view(type=np.matrix), "'type'"),
        (lambda a: a.astype(object), "object"),
    ],
)
def test_refusals_name_what_is_missing(function, named):
    with pytest.raises(CompileError if named else TypeError, match=named):
        Recording(function, np.ones(3))
