"""Stores are replayed, pure calls are evaluated, and other effects happen on each call or are refused."""

import collections
import copy
import dataclasses
import functools
import math
import operator
import os
import random
import sys
import time
import warnings

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.stats

import tenfold
from support.agreement import assert_agrees, assert_same
from support.observing import assert_same_program

X = np.arange(1.0, 5.0)
STEPS = 0
NUMBERS = iter(range(9))


class Optimiser:
    made = 0

    def __init__(self):
        self.t, self.params = 0, {"w": X.copy(), "b": X + 1}

    def step(self, gradient, rate):
        self.t += 1
        if not hasattr(self, "m"):
            self.m = np.zeros_like(gradient)
        self.m = 0.5 * self.m + gradient
        self.params["w"] = self.params["w"] - rate * self.m / self.t
        self.params["b"] -= rate
        return self.params["w"].sum()


def test_an_optimiser_keeps_its_state_across_calls():
    plain, traced, step = Optimiser(), Optimiser(), tenfold.compile(Optimiser.step)
    bias = traced.params["b"]
    for rate in (0.5, 0.25, 0.125, 1.0):
        assert_same(step(traced, X, rate), plain.step(X, rate), ulps=2)
        assert_same(traced, plain)
    assert traced.params["b"] is bias
    assert step.cache_info().misses == 2


def test_stores_into_globals_cells_and_classes_are_replayed(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "STEPS", 0)
    monkeypatch.setattr(Optimiser, "made", 0)
    total = X * 0

    def f(x, optimiser):
        global STEPS
        nonlocal total
        STEPS += 1
        Optimiser.made += 2
        total = total + x
        return STEPS + optimiser.made

    compiled = tenfold.compile(f)
    assert [compiled(X, Optimiser()) for _ in range(3)] == [3, 6, 9]
    assert (STEPS, Optimiser.made, total.tolist()) == (3, 6, (3 * X).tolist())
    assert compiled.cache_info().misses == 1


def test_entries_may_be_swapped_added_and_removed():
    def f(items, table):
        items[0], items[1] = items[1], items[0] * 2
        table["c"] = table.pop("a")
        table.update(d=[items[0], 1])

    assert_agrees(f, [X, X + 1], {"a": X * 3, "b": 2})


def test_attributes_may_be_deleted_cached_and_intercepted():
    class Module:
        def __setattr__(self, name, value):
            super().__setattr__(name, value * 2)

        @functools.cached_property
        def square(self):
            return self.w * self.w

    def f(module, x):
        module.w = x
        del module.old
        return module.square + module.square, sorted(vars(module))

    module = Module()
    module.old = 1
    assert_agrees(f, module, X)


def test_a_store_is_seen_through_every_path_to_its_object():
    def f(a, b):
        a["x"] = a["x"] + 1
        return b["x"] * 1

    compiled, one = tenfold.compile(f), {"x": X}
    for args in [(one, {"x": X}), (one, one), (one, {"x": X})]:
        assert_agrees(f, *args, compiled=compiled)


def test_dataclasses_are_built_replaced_and_copied():
    @dataclasses.dataclass(frozen=True)
    class State:
        x: np.ndarray
        tag: str = "a"
        extra: list = dataclasses.field(default_factory=list)

        def __post_init__(self):
            object.__setattr__(self, "x", self.x + np.ones(4))

    @dataclasses.dataclass(slots=True)
    class Point:
        x: np.ndarray

    def f(state, point):
        twin = copy.deepcopy(point)
        twin.x += 1
        return dataclasses.replace(state, tag="b"), State(point.x), state, twin, dataclasses.asdict(point)

    assert_agrees(f, State(X), Point(X))
    assert_agrees(lambda state: setattr(state, "x", 1), State(X))


def test_printing_and_warning_happen_on_each_call(capsys):
    def f(x, k):
        print("before", x, k, sep="|")
        x += k
        print(x.sum(), file=sys.stderr)
        warnings.warn("careful", stacklevel=1)

    compiled, x = tenfold.compile(f), np.zeros(2)
    for k in (1, 2):
        with pytest.warns(UserWarning, match="careful"):
            compiled(x, k)
    assert capsys.readouterr() == ("before|[0. 0.]|1\nbefore|[1. 1.]|2\n", "2.0\n6.0\n")
    assert compiled.cache_info().misses == 1


def test_an_f_string_is_printed_with_the_values_of_each_call(capsys):
    def f(x, step, name="loss"):
        print(f"{step:{len(name)}}: {name} {x.sum():.2f} {x} {x.__iadd__(1)[0]!r}", f"{x[:1]=}", f"{x.shape}")

    compiled, outputs = tenfold.compile(f), []
    for function in (f, compiled):
        for step in (1, 2):
            function(np.arange(2.0) / step, step)
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]
    assert compiled.cache_info().misses == 1


ONCE_ONLY = {
    "iterator": lambda x: x + next(NUMBERS),
    "open": lambda x: open(__file__).close(),
    "process": lambda x: x + os.getpid(),
    "eval": lambda x: eval("x"),
}


@pytest.mark.parametrize("name", ONCE_ONLY)
def test_an_effect_that_would_happen_once_is_refused(name):
    function = ONCE_ONLY[name]
    with pytest.raises(tenfold.CompileError) as caught:
        tenfold.compile(function)(X)
    assert caught.value.line == (__file__, function.__code__.co_firstlineno)
    assert operator.length_hint(NUMBERS) == 9


DRAWS = {
    "global generator": lambda x: x + np.random.rand(4),
    "seeding": lambda x: np.random.seed(0),
    "state": lambda x: np.random.get_state()[2],
    "scipy's draws": lambda x: x + scipy.stats.norm.rvs(),
    "random": lambda x: x + random.random(),
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_global_generators_are_used_on_each_call(name):
    assert_same_program(DRAWS[name], (X,), (X,), (X,))


def test_seeding_counts_even_where_it_changes_nothing_at_first():
    compiled = tenfold.compile(lambda: np.random.seed(0))
    np.random.seed(0)
    for _ in range(2):
        compiled()
        assert np.random.rand() == np.random.RandomState(0).rand()


def test_an_outer_generator_advances():
    outer, twin = np.random.default_rng(0), np.random.default_rng(0)
    compiled = tenfold.compile(lambda: outer.random())
    assert [compiled(), compiled(), outer.random()] == twin.random(3).tolist()


def test_the_clock_is_read_on_each_call():
    compiled = tenfold.compile(lambda: time.perf_counter())
    for _ in range(2):
        assert time.perf_counter() <= compiled() <= time.perf_counter()


def test_a_file_is_loaded_on_each_call(tmp_path):
    path = str(tmp_path / "weights.npy")
    compiled = tenfold.compile(lambda x: x + np.load(path))
    with pytest.raises(FileNotFoundError):
        compiled(X)
    for weights in (X, -X):
        np.save(path, weights)
        assert_same(compiled(X), X + weights)


def test_outer_containers_grow_on_each_call():
    def grow(x, log, items, queue, seen):
        log.append(x * 2)
        items += [1]
        queue.append(1)
        seen.add(int(x[0]))

    outer = [], [], collections.deque([1]), set()
    assert_same_program(grow, *[(X + k, *outer) for k in (0, 1, 1)])


def test_pure_functions_of_constants_are_evaluated():
    def f(x, n):
        window = np.hanning(n)
        window[0] = x[0]
        noise = np.random.default_rng(3).normal(size=4)
        grid = np.fromfunction(lambda i, j: i * 2 + j, (4, 4)) + scipy.linalg.hilbert(4)
        order = np.arange(4)
        np.random.default_rng(1).shuffle(order)
        return window, x[order] * noise * math.comb(5, 2), grid, np.r_[x, 0.0], scipy.stats.norm.ppf(0.75)

    compiled = tenfold.compile(f)
    for n in (4, 4, 6):
        assert_agrees(f, X, n, compiled=compiled)


def test_an_unknown_function_of_data_runs_on_each_call():
    assert_same_program(lambda x: scipy.linalg.toeplitz(x), (X,), (-X,))


def test_a_handler_cannot_swallow_a_refusal():
    def f(x):
        try:
            return x + os.getpid()
        except Exception:
            return x

    with pytest.raises(tenfold.CompileError, match="getpid"):
        tenfold.compile(f)(X)


def test_a_handler_runs_for_errors_that_scalars_or_data_decide():
    def f(x, i):
        try:
            return x[i] * 1
        except IndexError:
            return -1

    compiled = tenfold.compile(f)
    for i in (1, 9, 2, np.array([1]), np.array([9])):
        assert_agrees(f, X, i, compiled=compiled)


def test_a_write_that_an_untraced_object_should_see_is_refused():
    def f(x):
        z = np.zeros(4)
        for element in np.nditer(z, op_flags=["readwrite"]):
            element[...] = x[0]
        return z

    with pytest.raises(tenfold.CompileError, match="would not see this write"):
        tenfold.compile(f)(X)


def test_a_callback_of_an_evaluated_function_is_traced():
    class Line:
        slope = 2.0

        def __call__(self, t):
            return Line.slope * t

    def f(x):
        return x * scipy.integrate.quad(Line(), 0, 1)[0]

    compiled = tenfold.compile(f)
    for Line.slope in (2.0, 4.0):
        assert_agrees(f, X, compiled=compiled)
