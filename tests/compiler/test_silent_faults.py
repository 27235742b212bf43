"""A compiled function gives Python's answer and leaves Python's state, or is refused."""

import abc
import builtins
import contextlib
import enum
import functools
import math
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.integrate
import scipy.stats

import tenfold
from support import silent_cases
from support.agreement import assert_agrees, assert_same

CASES = [name.removeprefix("case_") for name in vars(silent_cases) if name.startswith("case_")]


@contextlib.contextmanager
def or_refused(is_allowed=True):
    with contextlib.suppress(*[tenfold.CompileError] * is_allowed):
        yield


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case = getattr(silent_cases, f"case_{name}")
    function, args, *gradient = case()
    may_refuse = hasattr(case, "may_refuse")
    with or_refused(may_refuse):
        if not gradient:
            compiled = tenfold.compile(function)
            for _ in range(2):
                assert_agrees(function, *args, compiled=compiled, rtol=1e-12)
            assert compiled.cache_info().misses == 1
            return
        found, wanted = np.asarray(tenfold.compile(tenfold.grad(function))(*args)), np.asarray(gradient[0])
        if not (may_refuse and np.isnan(found).any()):
            rtol = getattr(case, "rtol", 2e-5 if wanted.dtype == np.float32 else 1e-9)
            assert_same(found, wanted, rtol=rtol, atol=rtol * abs(wanted).max())


# Faults that need two calls, or company


def follows(f, change):
    compiled, x = tenfold.compile(f), np.ones(1)
    compiled(x)
    change()
    assert compiled(x) == f(x), "stale"


def test_enum_class_attribute():
    class Mode(enum.Enum):
        FAST = 1

        def factor(self):
            return Mode.scale

    Mode.scale = 2
    follows(lambda x: x * Mode.FAST.factor(), lambda: setattr(Mode, "scale", 3))


@or_refused()
def test_singledispatch():
    shift = functools.singledispatch(lambda kind, x: x + 1)
    follows(lambda x: shift("a", x), lambda: shift.register(str, lambda kind, x: x - 1))


def test_abc_register():
    base, other = abc.ABCMeta("Base", (), {}), silent_cases.Counter()
    follows(lambda x: x + isinstance(other, base), lambda: base.register(silent_cases.Counter))


def test_name_in_builtins(monkeypatch):
    monkeypatch.setattr(builtins, "SCALE", 1, raising=False)
    follows(lambda x: x * SCALE, lambda: setattr(builtins, "SCALE", 2))  # noqa: F821


def test_equal_ranges():
    compiled = tenfold.compile(lambda x, steps: x * steps.stop)
    assert [compiled(1.0, range(0, stop, 2)) for stop in (5, 6)] == [5, 6], "stale"


@or_refused()
def test_samplers_are_not_frozen():
    compiled = tenfold.compile(lambda x: x + scipy.stats.Normal().sample(1))
    assert compiled(np.ones(1)) != compiled(np.ones(1)), "frozen"
    compiled = tenfold.compile(lambda x: x + statistics.NormalDist().samples(1)[0])
    assert compiled(np.ones(1)) != compiled(np.ones(1)), "frozen"


@or_refused()
def test_errstate_around_the_call():
    compiled = tenfold.compile(lambda x: np.log(x))
    compiled(np.ones(3))
    with np.errstate(all="raise"):
        np.testing.assert_raises(FloatingPointError, compiled, -np.ones(3))


def test_function_attributes():
    def half_gone(t, y):
        return y[0] - 0.5

    half_gone.terminal = True
    end = scipy.integrate.solve_ivp(lambda t, y: -y, (0, 5), [1.0], events=tenfold.compile(half_gone)).t[-1]
    assert abs(end - math.log(2)) < 1e-2, f"ran on to {end}"


def test_threads_write_their_own_rows():
    @tenfold.compile
    def relax(u, r):
        old = u.copy()
        for _ in range(300):
            u[r] = np.sin(u[r]) + 1
        return np.abs(u[r] - old[r]).max() + old.sum() * 0

    u = np.zeros((2, 20000))
    relax(u.copy(), 0)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda r: relax(u, r), [0, 1]))
    assert (u > 1).all(), "a write was lost"


def test_thread_with_small_stack():
    compiled, a, results = tenfold.compile(lambda a: np.tanh(a @ a) @ a), np.ones((600, 600)), []
    compiled(a)
    thread = threading.Thread(target=lambda: results.append(compiled(a)[0, 0]))
    usual = threading.stack_size(128 * 1024)
    try:
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert results == [600]


def test_history_is_not_dropped():
    w, losses = tenfold.Tensor(np.array([1.0, 2.0])), np.zeros(2)
    try:
        for i in range(2):
            losses[i] = w[i] ** 2
    except (RuntimeError, TypeError, ValueError):
        return
    (losses.sum() + w.sum()).backward()
    assert w.grad.value.tolist() == [3, 5], w.grad.value
