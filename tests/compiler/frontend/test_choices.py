"""A value whose type the data chooses has Python's value and Python's type."""

import math
import re
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

import tenfold
from support.agreement import assert_agrees
from support.statement_programs import ScalarProgram, check_statement_program

PROGRAMS = {}


def program(*dtypes, **tolerance):
    def register(function):
        PROGRAMS.update({f"{function.__name__}-{x}": (function, x, tolerance) for x in dtypes})
        return function

    return register


def inputs(dtype):
    """They take each side of every test against 0, 100 and 250."""
    rows = [7, 3, 0, 9, 1, 5], [120, 3, 110, 9, 125, 5], [0] * 6, [-7, -3, -1, -9, -2, -5]
    return [np.array(row).astype(dtype) for row in rows]


@program("u1", "i1", "f4", "i8")
def clamps(x):
    return max(x[0], 250) + 10, min(x[0], 100) * 3, max(x[0], 0.5), min(x[0], x[1], 4, 2.5)


@program("f4", "f8", "i8", "u1")
def finds_the_best(x):
    best, at = 0.0, -1
    for i in range(len(x)):
        if x[i] > best:
            best, at = x[i], i
    return best, at, best * 2, -best, x / (best + 1)


@program("i8", "u8", "f4")
def starts_from_infinity(x):
    least = math.inf
    for v in x + 2**60:
        if v < least and v > 2**60:
            least = v
    return least, x - least


@program("f4", "f8", "i4")
def divides_by_a_count(x):
    total, count = 0, 0
    for v in x:
        if v > 100:
            total, count = total + v, count + 1
    return total / count


@program("i2", "f4")
def loops_perhaps_never(x):
    total = 0
    for i in range(int(x[0]) % 4):
        total = total * 31 + x[i]
    return total, total * 1000


@program("u1")
def passes_constants_on(x):
    b, c = 0, -3
    for _ in range(int(x[1]) % 4):
        b, c = c, -min(c, x[3])
    return b


@program("i8", "f4", "f8")
def builds_arrays(x):
    rates = np.array([max(0, v) for v in x])
    grid = np.array([[max(0, x[0]), 1], [2, min(x[1], 0.5)]], np.float32)
    return rates, rates * 2, grid, np.full(3, max(x[0], 1.0)), np.mean([max(0, v) for v in x])


@program("u1", "f4", "f8")
def meets_numpy(x):
    top = max(x[0], 100)
    return np.clip(x, 2, top), np.where(x > 4, x, top), x < max(x[0], 1000), np.append(x, top), np.sqrt(top)


@program("i8", "u1", "u8")
def indexes(x):
    lo, hi = max(1, x[1] % 3), min(x[0] % 9, 5)
    out = np.zeros(6, np.int8)
    for i in range(lo, hi + 1):
        out[i] = max(x[i] % 100, 2)
    out[lo:hi] += 1
    return out, x[hi], x[lo:hi].sum(), [10, 20, 30][lo]


@program("i8", "f4")
def asks_for_the_type(x):
    v = max(x[0], 8)
    return isinstance(v, int), isinstance(v, np.generic), hasattr(v, "shape"), v.real, round(v), divmod(v, 3)


@program("f8", "u1")
def calls_what_only_one_type_has(x):
    return max(x[0], 8).item()


@program("f8")
def inverts_a_flag(x):
    flag = x[0] > 100 and True
    return ~flag, flag + flag, not flag


@program("i8", "f4")
def chooses_an_array(x):
    y = x if x[0] > 100 else x.astype(np.float64)
    y += 1
    y[1:3] *= 2
    return y, y.T, y.sum(), y @ y, y[y > 4], len(y), y.shape, np.sort(y)[1]


@program("i8")
def carries_an_array(x):
    y = x.copy()
    for i in range(len(x)):
        y = y * (1 if x[i] < 100 else 0.5)
    return y


@program("i8")
def writes_what_may_not_fit(x):
    x += 1 if x[0] < 100 else 0.5


@program("f4", "i2")
def stores(x):
    box = SimpleNamespace(top=0)
    for v in x:
        box.top = max(box.top, v)
    return box.top


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_python(name):
    function, dtype, tolerance = PROGRAMS[name]
    compiled = tenfold.compile(function)
    for x in inputs(dtype):
        assert_agrees(function, x, compiled=compiled, **tolerance)
    assert compiled.cache_info().misses == 1


def test_on_every_device(device):
    for x in inputs("f4"):
        assert_agrees(finds_the_best, x, device=device)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_eigenvalues_are_real_where_numpy_gives_reals(dtype):
    def spectrum(a):
        values, vectors = np.linalg.eig(a)
        order = np.argsort(abs(values), kind="stable")
        real = np.linalg.eigvals(a).real
        real[real < 0] = 0
        again = vectors @ np.diag(values) @ np.linalg.inv(vectors)
        return values, abs(vectors[:, order]), real, again, np.iscomplexobj(values), values.max()

    compiled = tenfold.compile(spectrum)
    for a in [[2, 1], [1, -3]], [[1, -2], [2, 1]]:
        assert_agrees(spectrum, np.array(a, dtype), compiled=compiled, atol=1e-5)


@pytest.mark.parametrize("a", [[[2.0, 1], [1, -3]], [[1.0, -2], [2, 1]]])
def test_so_are_scipys_eigenvectors(a):
    assert_agrees(lambda a: (scipy.linalg.eig(a)[1] ** 2,), np.array(a), atol=1e-14)


def test_a_gradient_passes_through_a_choice():
    def hinge(x):
        total = 0
        for v in x:
            total += max(0, 1 - v) ** 2
        return total

    x = np.array([0.5, 2, -1, 0, 3, 1.5], np.float32)
    assert tenfold.grad(hinge)(x).tolist() == [-1, 0, -4, -2, 0, 0]


def test_a_transform_gives_it_the_promoted_type():
    clamped = tenfold.vmap(lambda v: max(v, 0.5))(np.array([0, 1], np.float32))
    total, _ = tenfold.scan(lambda c, v: (min(c + v, 10), None), np.int32(0), np.arange(9, dtype=np.int32))
    assert (clamped.dtype, clamped.tolist(), total.dtype, total) == (np.float32, [0.5, 1], np.int32, 10)


@pytest.mark.parametrize(
    "use", [type, lambda v: v is True, lambda v: np.zeros(2, (np.ones(2, np.int8) * v).dtype)]
)
def test_refuses_where_python_needs_the_type(use):
    with pytest.raises(tenfold.CompileError, match="array data"):
        tenfold.compile(lambda x: use(x[0] if x[0] > 1 else True))(np.ones(2))


def _search(start):
    def search(x, out):
        best = total = start
        for i in range(len(x)):
            if x[i] > best:
                best = x[i]
                total += best
            out[i] = best + x[i] * total

    return search


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u1"])
def test_a_tag_that_nothing_reads_costs_nothing(dtype):
    def ops(start):
        text = tenfold.compile(lambda x, out: _search(start(0))(x, out)).lower(x, x.copy()).ir()
        return sorted(re.findall(r"ten\.\w+", text.replace("ten.less", "ten.greater")))

    x = np.ones(100, dtype)
    assert ops(int) == ops(x.dtype.type)


@pytest.mark.parametrize("name", ["shape", "dtype", "ndim", "T", "sum", "astype", "item"])
def test_a_python_number_has_no_attributes_of_arrays(name):
    namespace = {}
    exec(f"def f(rate):\n try: rate.{name}\n except AttributeError: return 1\n return 2", namespace)
    assert [tenfold.compile(namespace["f"])(rate) for rate in (0.5, 3, np.float64(3))] == [1, 1, 2]


@pytest.mark.parametrize("use", [lambda n: n[0], lambda n: n[...], lambda n: 3 in n, len, list])
def test_a_python_number_is_no_container(use):
    assert_agrees(lambda n: use(n), 3)


def test_random_programs(sample):
    for seed in sample(range(150), 12):
        check_statement_program(ScalarProgram(seed))


def test_two_types_that_trade_places():
    def swaps(k):
        a, b = 0.0, 0
        for _ in range(k[0]):
            a, b = b, a
        return np.full(2, b), a

    compiled = tenfold.compile(swaps)
    for k in range(4):
        assert_agrees(swaps, np.array([k]), compiled=compiled)


def test_a_chosen_python_int_outgrows_the_int64_beside_it():
    for n in (3, 2**62):
        assert repr(tenfold.compile(lambda x, n: max(x[7], n) * 250)(np.arange(8), n)) == repr(
            max(np.int64(7), n) * 250
        )


@pytest.mark.parametrize("seed", [200369, 200506, 200528])
def test_an_alternative_that_is_not_chosen_does_not_fail(seed):
    """By an error of two choices together, or by an int that overflows."""
    check_statement_program(ScalarProgram(seed))


def test_a_loop_that_leaves_only_the_int_of_a_choice():
    check_statement_program(ScalarProgram(200854))


def test_a_branch_after_a_loop_that_needs_peeling():
    def program(x, t, n):
        a, i = x[8], 0
        while i < n:
            a, i = x[i] // t, i + 1
        if x[0] == 2:
            a = x[1]
        return a

    assert_agrees(program, np.arange(9), 0.5, 3)
