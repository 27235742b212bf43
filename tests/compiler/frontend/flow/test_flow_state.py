"""What loops and branches carry and do: trip counts, types, stores, prints and aliases."""

import itertools
import math

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from support.flow_inputs import INPUTS, State, X


def test_a_trip_count_is_a_run_time_value():
    def decay(x, steps):
        for _ in range(steps):
            x = x * 0.5
        return x

    compiled = tenfold.compile(decay)
    for steps in (3, 0, -2, 1, 1000):
        assert_agrees(decay, X, steps, compiled=compiled)
    assert compiled.cache_info().misses == 1


def test_the_program_does_not_grow_with_the_trip_count():
    def total(x):
        result = 0.0
        for v in x:
            result += math.sqrt(abs(v))
        return result

    short, long = (tenfold.compile(total).lower(np.ones(n)).ir("traced") for n in (10, 100_000))
    assert short.count("\n") == long.count("\n")


def test_a_loop_that_is_empty_leaves_its_variable_unbound():
    def last(n):
        for i in range(n):  # noqa: B007
            pass
        return i

    compiled = tenfold.compile(last)
    assert assert_agrees(last, 9, compiled=compiled) == 8
    assert isinstance(assert_agrees(last, 0, compiled=compiled), UnboundLocalError)


def test_a_python_number_takes_numpys_type():
    def total(x):
        result, product = 0.0, 1
        for v in x:
            result, product = result + v, product * v
        return result, product

    assert_agrees(total, X.astype(np.float32))
    assert_agrees(total, X.astype(np.int8))


def test_stores_reach_outside_objects_once_however_often_the_loop_is_traced():
    state, table, calls = State(0.0, X.copy()), {"steps": 0}, 0

    @tenfold.compile
    def run(x):
        nonlocal calls
        state.x += 1
        for v in x:
            state.total += v
            table["steps"] += 1
            calls += 2
        for i in range(6):
            state.x[0] += [1, 2, 3, 4, 5, 6][i]

    run(X), run(X)
    assert (state.total, state.x[0], table, calls) == (2 * X.sum(), X[0] + 44, {"steps": 16}, 32)
    assert run.cache_info().misses <= 2


def test_prints_in_a_loop_happen_on_each_step(capsys):
    @tenfold.compile
    def report(x):
        for i in range(8):
            if i % 4 == 0:
                print(i, x[i])

    report(X)
    assert capsys.readouterr().out == "0 3.0\n4 5.0\n"


def test_a_print_in_a_branch_happens_if_that_is_taken(capsys):
    @tenfold.compile
    def report(x):
        if x[0] > 0:
            print("positive", x[0] * 2, sep=": ")
            if x[1] > 0:
                print(x[:2] + 1)
        else:
            print("negative")

    for x in INPUTS[:3]:
        report(x)
    assert capsys.readouterr().out == "positive: 6.0\nnegative\npositive: 6.0\n[4. 2.]\n"


def test_an_object_that_is_passed_in_and_made_anew():
    def advance(state, steps):
        for _ in range(steps):
            state = State(state.total + state.x[0], state.x * 0.5)
        return state

    compiled = tenfold.compile(advance)
    for steps in (9, 1, 30):
        assert_agrees(advance, State(0.0, X), steps, compiled=compiled)
    assert compiled.cache_info().misses == 1


def test_a_long_loop_that_cannot_stay_rolled_says_why(monkeypatch):
    def history(x):
        kept = {}
        for i in range(10**6):
            x = x + 1
            kept[f"step {i}"] = x
        return kept

    monkeypatch.setattr("tenfold.frontend.flow.iteration.MOST_UNROLLED_OPS", 100)
    with pytest.raises(tenfold.CompileError, match=r"(?s)too long to unroll.*kept") as raised:
        tenfold.compile(history)(X)
    assert raised.value.line.number == history.__code__.co_firstlineno + 2


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_chosen_result_is_the_same_object_as_its_source_in_any_order(order):
    def function(x, y):
        source = x + 1
        results = source[1:4], (source if x[0] > 0 else y), source
        return [results[place] for place in order]

    compiled = tenfold.compile(function)
    for x in (X, -X):
        assert_agrees(function, x, x * 2, compiled=compiled)


def test_a_loop_settles_if_a_write_changes_nothing():
    def function(x):
        one, clock = x[:1].copy(), 0.0
        while clock < 2.5:
            clock += 1 + np.sin(one[0]) / 2
            one[:] = one[::-1].copy()
        return one, clock

    assert_agrees(function, X)


def test_a_write_that_a_step_undoes_reaches_a_possible_alias():
    def function(x):
        own, total = x + 1, 0.0
        chosen = own if x[0] > 0 else x + 2
        while total < 50:
            saved = own.copy()
            own[...] = 7
            total += 1 + abs(chosen[1])
            own[...] = saved
        return total, own

    compiled = tenfold.compile(function)
    for x in (X, -X):
        assert_agrees(function, x, compiled=compiled)
