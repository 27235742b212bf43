"""A library call is evaluated once only if it is pure, and its objects change only where Python runs."""

import contextlib
import copy
import decimal
import random
import statistics
from fractions import Fraction

import numpy as np
import pytest
import scipy.interpolate
import scipy.optimize
import scipy.signal
import scipy.sparse
import scipy.sparse.linalg
import scipy.stats

import tenfold
from support.agreement import assert_same
from support.observing import assert_same_program

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")

UP, DOWN = np.ones(2), -np.ones(2)
SHIFT = 1.0

PURE = {
    "filter": lambda: scipy.signal.butter(3, 0.2)[0].sum(),
    "nodes": lambda: np.polynomial.legendre.leggauss(5)[0][0],
    "generator": lambda: copy.deepcopy(np.random.default_rng(0)).normal(size=2),
    "legacy generator": lambda: np.random.RandomState(0).rand(2),
    "seeded distribution": lambda: scipy.stats.norm.rvs(size=2, random_state=0),
    "seeded samples": lambda: statistics.NormalDist().samples(1, seed=3)[0],
    "fraction": lambda: float(Fraction(1, 3) * 2),
    "callback": lambda: scipy.optimize.brentq(lambda t: t * t - 2, 0, 2),
    "factors": lambda: scipy.sparse.linalg.splu(scipy.sparse.csc_array(np.eye(2) * 2)).solve(np.ones(2)),
    "bytes": lambda: len(bytes(np.arange(3))),
}
UNSEEDED = {
    "generator": lambda: np.random.default_rng().random(),
    "entropy": lambda: np.random.default_rng(np.random.SeedSequence(pool_size=8)).random(),
    "legacy generator": lambda: np.random.RandomState().rand(),
    "design": lambda: scipy.stats.qmc.LatinHypercube(2).random(1)[0, 0],
}
IMPURE = {
    "sparse sampler": lambda: scipy.sparse.random_array((4, 4), density=0.5).sum(),
    "progress report": lambda: scipy.optimize.fmin(lambda t: t[0] ** 2, 1.0),
}
REFUSED = {
    "python's generator": (lambda: statistics.NormalDist().samples(1)[0], "exists only while compiling"),
    "setting": (lambda: np.setbufsize(8192), "would run only once"),
}


@pytest.mark.parametrize("name", list(PURE))
def test_a_pure_call_is_evaluated(name):
    make = PURE[name]
    assert_same(tenfold.compile(lambda x: x + make())(UP), UP + make())


@pytest.mark.parametrize("name", list(UNSEEDED))
def test_each_call_takes_new_entropy(name):
    compiled = tenfold.compile(UNSEEDED[name])
    assert len({compiled() for _ in range(3)}) == 3


@pytest.mark.parametrize("name", list(IMPURE))
def test_an_impure_call_happens_once_in_each_call(name):
    assert_same_program(lambda x: x + IMPURE[name](), (UP,), (UP,))


def test_the_date_is_not_a_constant():
    compiled = tenfold.compile(lambda: np.datetime64("now").astype(int))
    assert np.datetime64("now").astype(int) <= compiled() <= np.datetime64("now").astype(int)
    assert "datetime64" in {x.name.rpartition(".")[2] for x in compiled.lower().host_calls}


@pytest.mark.parametrize("name", list(REFUSED))
def test_an_impure_call_that_the_host_cannot_make_is_refused(name):
    function, cause = REFUSED[name]
    with pytest.raises(tenfold.CompileError, match=cause) as caught:
        tenfold.compile(function)()
    assert caught.value.line.file == __file__


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_librarys_object_is_copied_as_in_python(duplicate):
    def function(x, matrix, *generators):
        return duplicate(matrix) @ x, [(duplicate(each).random(), each.random()) for each in generators]

    objects = scipy.sparse.csr_array(np.eye(2)), np.random.default_rng(0), random.Random(0)
    assert_same_program(function, (UP, *objects), (DOWN, *objects))


def test_a_method_of_a_librarys_object_may_be_passed_to_the_host():
    rng = np.random.default_rng(0)
    assert_same_program(lambda x, rng: tenfold.host_call(rng.normal, x), (UP, rng), (DOWN, rng))


def test_redirected_output_is_refused():
    def quiet(x):
        with contextlib.redirect_stdout(None):
            print(x)

    with pytest.raises(tenfold.CompileError, match="redirect_stdout"):
        tenfold.compile(quiet)(UP)


@pytest.mark.parametrize(
    "make",
    [
        lambda: scipy.sparse.linalg.splu(scipy.sparse.csc_array(np.eye(2))).solve,
        lambda: scipy.sparse.linalg.factorized(scipy.sparse.csc_array(np.eye(2))),
        lambda: scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 4]),
    ],
)
def test_no_handler_runs_when_a_librarys_object_meets_data(make):
    def function(x):
        try:
            return make()(x)
        except Exception:
            return x * 7

    assert_same_program(function, (UP,), (DOWN,))


def test_no_handler_catches_the_refusal_of_data_for_a_librarys_object():
    def function(x):
        try:
            return memoryview(x)
        except Exception:
            return x

    with pytest.raises(tenfold.CompileError):
        tenfold.compile(function)(UP)


def test_the_users_code_that_a_library_calls_is_guarded(monkeypatch):
    shifted = np.frompyfunc(lambda t: t + SHIFT, 1, 1)
    compiled = tenfold.compile(lambda x: x * shifted(1))
    for shift in (1.0, 5.0):
        monkeypatch.setitem(globals(), "SHIFT", shift)
        assert_same(compiled(UP), UP * (1 + shift))


class Marked(float):
    pass


class Box:
    count = 0


def masked():
    m = np.ma.array([1.0, 2.0], mask=[False, True])
    return lambda: m.__iadd__(1), lambda: m.sum()


def mask():
    m = np.ma.array(np.arange(20.0), mask=False)
    return lambda: m.__setmask__(np.arange(20) <= m.size - m.count()), lambda: m.count()


def record():
    row = np.rec.fromarrays([[1.0], [2.0]], names="a,b")[0]
    return lambda: row.__setitem__("a", row["a"] + 1), lambda: row["a"]


def text():
    words = np.strings.ljust(["a"], 20)
    return lambda: words.__setitem__(0, words[0].strip() + "b"), lambda: len(words[0].strip())


def objects():
    lists = np.frompyfunc(lambda _: [], 1, 1)([1, 2])
    return lambda: lists[0].append(1), lambda: len(lists[0])


def sparse():
    m = scipy.sparse.lil_array((2, 2))
    return lambda: m.__setitem__((0, 0), m[0, 0] + 1), lambda: m.sum()


def sparse_data():
    held = [scipy.sparse.csr_array(np.eye(2)).data]

    def change():
        held[0] *= 2

    return change, lambda: held[0]


def context():
    def change():
        decimal.getcontext().prec -= 1

    return change, lambda: decimal.getcontext().prec


def looping(x, make):
    change, read = make()
    for _ in range(9):
        change()
    return x + read()


def branching(x, make):
    change, read = make()
    if x[0] > 0:
        change()
    return x + read()


@pytest.mark.parametrize("make", [masked, mask, record, text, objects, sparse, sparse_data, context])
def test_a_change_to_a_librarys_object_happens_in_each_step(make):
    with decimal.localcontext():
        expected = looping(UP, make)
    with decimal.localcontext():
        assert_same(tenfold.compile(looping)(UP, make), expected)


@pytest.mark.parametrize("make", [objects, sparse, sparse_data])
def test_a_change_that_the_program_can_make_happens_only_in_its_branch(make):
    assert_same_program(branching, *[(x, make) for x in (DOWN, UP, UP, DOWN)])


@pytest.mark.parametrize("make", [masked, mask, record, text, context])
def test_any_other_change_is_refused_in_a_branch(make):
    cause = r"only Python can keep|Some list|different"
    with decimal.localcontext(), pytest.raises(tenfold.CompileError, match=cause):
        tenfold.compile(branching)(DOWN, make)


def test_an_operator_in_place_changes_the_callers_matrix_in_each_step():
    def function(x, m):
        total = 0.0
        for _ in range(int(x[0]) + 20):
            total += m.data.sum()
            m *= 1.1
        return total

    m = scipy.sparse.csr_array(np.eye(2))
    assert_same_program(function, (UP, m), (DOWN, m))


def test_a_branch_may_read_a_matrix_or_a_masked_array():
    def function(x):
        m, masked = np.matrix([[1.0, 2.0]]), np.ma.array([1.0, 2.0], mask=[False, True])
        return x + m[0, 1] + masked.filled(0).sum() + masked[:1].mean() if x[0] > 0 else x

    compiled = tenfold.compile(function)
    for x in (UP, DOWN):
        assert_same(compiled(x), function(x))


def test_attributes_of_exceptions_numbers_and_keys_are_carried():
    def function(x):
        error, number, keyed = ValueError(), Marked(1), {Box(): 1}
        error.count = number.count = 0
        for key in keyed:
            key.count = 0
        for v in x:
            if v > 0:
                error.count += 1
                number.count += 2
                for key in keyed:
                    key.count += 3
        return error.count, number.count, [key.count for key in keyed]

    x = np.arange(9.0) - 3
    assert_same(tenfold.compile(function)(x), function(x))


def stale_view(x):
    m = scipy.sparse.csr_array(np.eye(2))
    view = m.data[:]
    m *= 3
    return x + view


def stale_source(x):
    source = np.arange(2.0)
    np.ma.array(source)[0] = 7
    return x + source


def lost_write(x):
    m = np.matrix([[1.0, 2.0]])
    m.getA()[0, 0] = 5
    return x + m.sum()


def stale_argument(x):
    m = scipy.sparse.csr_array((x, np.arange(2), np.arange(3)))
    m *= 3


def stale_in_the_next_step(x):
    m = scipy.sparse.csr_array(np.diag(x))
    data, total = m.data, 0.0
    for _ in range(int(x[0]) + 20):
        total += data.sum()
        m *= 2
    return total


@pytest.mark.parametrize(
    "function", [stale_view, stale_source, lost_write, stale_argument, stale_in_the_next_step]
)
def test_a_write_to_memory_that_is_shared_with_a_library_is_refused(function):
    with pytest.raises(tenfold.CompileError, match=r"has changed it since|would not see this write"):
        tenfold.compile(function)(UP)


def test_a_sparse_matrix_sees_a_write_to_its_data_through_another_argument():
    def doubled(m, data):
        data *= 2
        return m @ UP

    compiled = tenfold.compile(doubled)
    m, other = scipy.sparse.csr_array(np.diag([1.0, 2.0])), np.ones(2)
    assert_same(compiled(m, m.data), np.array([2.0, 4.0]))
    assert_same(compiled(m, other), np.array([2.0, 4.0]))
    assert_same(compiled(m, m.data), np.array([4.0, 8.0]))
