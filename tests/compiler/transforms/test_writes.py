"""Writes inside a transformed function act as in the plain call or loop, or are refused."""

import re
from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import tenfold
from support.agreement import assert_same
from support.plain_loops import assert_as_in_python
from tenfold import CompileError, checkpoint, cond, fori_loop, grad, scan, vmap, while_loop

X = np.array([0.5, -1.0, 2.0, 4.0])
A = np.arange(12.0).reshape(4, 3)


def test_grad_hands_writes_to_its_caller():
    log, x, scratch = np.zeros(2), X.copy(), np.zeros(4)

    def f(x, scratch):
        x *= 3
        scratch[...] = x * x
        log[1] += scratch.max()
        return scratch.sum()

    assert_same(grad(f)(x, scratch), 18 * X)
    assert_same((x, scratch, log), (3 * X, 9 * X * X, np.array([0.0, 144.0])))


def test_a_write_inside_one_derivative_counts_in_the_next():
    def outer(x):
        seen = np.zeros(4)

        def inner(y):
            seen[...] = y * x
            return y.sum()

        grad(inner)(x * 2)
        return seen.sum()

    assert_same(grad(outer)(X), 4 * X)


def test_a_jacobian_writes_once():
    calls = np.zeros(1)

    def f(x):
        calls[0] += 1
        return np.sum(x**3)

    assert_same(tenfold.hessian(f)(X), np.diag(6 * X), atol=1e-12)
    assert calls[0] == 1


def test_stores_and_prints_in_a_function_that_runs_once(capsys):
    state = SimpleNamespace(steps=0, mean=None)

    def f(x):
        state.steps += 1
        state.mean = x.mean()
        print(x.max())
        return x @ x

    for gain in (1, 2):
        assert_same(grad(checkpoint(f))(gain * X), 2 * gain * X)
    assert (state.steps, state.mean, capsys.readouterr().out) == (2, 2 * X.mean(), "4.0\n8.0\n")


def test_read_only_arguments_stay_so():
    def double(x):
        x *= 2
        return x.sum()

    frozen = np.broadcast_to(X, (2, 4))
    for call in (grad(double), vmap(double), lambda x: fori_loop(0, 2, lambda i, c: c + double(c), x)):
        with pytest.raises(ValueError, match="read-only"):
            call(frozen)


def test_checkpoint_and_cond_write_as_a_call_does():
    def program(flow, x, out):
        def fill(view):
            view += 1
            out[0] = view.sum()
            return view

        def clear(view):
            out[1:] = 0
            return view

        flow.checkpoint(fill)(x[1:])[0] = 7
        flow.cond(x[0] > 0, fill, clear, x[::2])[1] = 9

    assert_as_in_python(program, (X, X + 1), (-X, X + 1))


def test_vmap_writes_mapped_arguments():
    def program(flow, a):
        def normalise(row):
            total = np.zeros(1)
            total[0] = row.sum()
            row /= total
            return total

        return flow.vmap(normalise)(a.T[1:])

    assert_as_in_python(program, (A,))
    a = A.copy()
    vmap(lambda column: column.fill(column[1]), in_axes=1)(a)
    assert_same(a, np.tile(A[1], (4, 1)))


def test_a_carry_that_is_written_and_returned_is_the_callers_array():
    def body(i, c):
        c[i] += c[i - 1]
        return c

    x = X.copy()
    assert fori_loop(1, 4, body, x) is x
    assert_same(x, np.cumsum(X))


@dataclass
class Totals:
    total: np.ndarray


def test_closed_over_arrays_become_carries():
    def program(flow, x, state):
        table = np.zeros((4, 4))
        before, diagonal = table.copy(), table.reshape(-1)[::5]

        def outer(i, _):
            def inner(j, _):
                table[i, j] = table[i - 1, j] + x[j] + before[0, 0] + diagonal.sum()
                state.total += x[j]

            flow.fori_loop(0, i + 1, inner, None)
            flow.cond(x[i] < 0, lambda: x.fill(3), lambda: None)

        flow.fori_loop(0, 4, outer, None)
        return table, before

    assert_as_in_python(program, (X, Totals(np.zeros(2))))


def test_the_condition_of_a_while_loop_may_write():
    def program(flow, tests):
        def goes_on(c):
            tests[0] += 1
            return c < 5

        return flow.while_loop(goes_on, lambda c: c + tests[0], 0.0)

    assert_as_in_python(program, (np.zeros(1),))


def written_then_replaced(c):
    a, b = c
    a += b
    return a * 2, b + 1


def swapped(c):
    a, b = c
    b[1:] = a[:-1] + b[1:]
    return b, a


def shifted(c):
    a, b = c
    b *= 3
    return b + 1, a


@pytest.mark.parametrize("body", [written_then_replaced, swapped, shifted])
def test_the_first_carry_is_written_as_in_a_python_loop(body):
    def program(flow, n, a, b):
        return flow.fori_loop(0, n, lambda i, c: body(c), (a, b))

    assert_as_in_python(program, *((n, X, X + 1) for n in range(5)))


def previous_row(flow, n, a):
    def body(i, previous):
        a[i] += previous
        return a[i]

    return flow.fori_loop(1, n, body, a[0]) + 0


def one_array_twice(flow, n, a):
    return sum(flow.fori_loop(0, n, lambda i, c: swapped(c), (a, a)))


def replaced_view(flow, n, a):
    return flow.fori_loop(0, n, lambda i, c: written_then_replaced(c), (a[:, 1], X + 1))[0] + 0


@pytest.mark.parametrize("program", [previous_row, one_array_twice, replaced_view])
def test_carries_that_share_written_memory(program):
    assert_as_in_python(program, *((n, A) for n in range(5)))


def swapping_statement(a, b, places):
    for i in range(len(places)):
        b[places[i]] = a[0] + i
        a, b = b, a


def swapping_transform(a, b, places):
    def body(i, c):
        c[1][places[i]] = c[0][0] + i
        return c[::-1]

    fori_loop(0, len(places), body, (a, b))


@pytest.mark.parametrize("loop", [swapping_statement, swapping_transform])
def test_arrays_that_trade_places_are_written_back_once_or_on_failure(loop):
    compiled = tenfold.compile(loop)
    for places in [1, 0, 2, 0, 3], [1, 0, 2, 9, 3]:
        expected, actual = [X.copy(), X + 1], [X.copy(), X + 1]
        for function, arrays in (swapping_statement, expected), (compiled, actual):
            with pytest.raises(IndexError) if 9 in places else nullcontext():
                function(*arrays, np.array(places))
        assert_same(actual, expected)
    traced = compiled.lower(X, X + 1, np.array(places)).ir("traced")
    carries = re.search(r"^ *(%.*) = ten\.scan", traced, re.M)[1].count("%")
    assert carries == 7  # The counter, two arrays, and whether each of those is each argument


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_sees_writes_to_its_sequence(reverse):
    def program(flow, a, b):
        def step(c, rows):
            rows[0][0] = c
            b[...] += 1
            return c + rows[0].sum() + rows[1][0], rows[1]

        return flow.scan(step, 0.0, (a, b), reverse=reverse)

    assert_as_in_python(program, (A, A + 1))


def test_stores_into_the_carry_reach_the_callers_container():
    def program(flow, state):
        def body(i, state):
            state["t"] += 1
            state["parts"][0] = state["parts"][0] * state["t"]
            return state

        return flow.fori_loop(0, 3, body, state) is state

    assert_as_in_python(program, ({"t": 1, "parts": [X, X]},))


def test_the_gradient_through_a_loop_that_fills_an_array():
    def f(x):
        products = np.ones(5)

        def body(i, _):
            products[i + 1] = products[i] * x[i]

        fori_loop(0, 4, body, None)
        return products[4]

    assert_same(grad(f)(X), X.prod() / X)


# Refusals


def refuses(message, function, *args):
    before = [np.array(x) for x in args]
    with pytest.raises(CompileError, match=message) as caught:
        tenfold.compile(function)(*args)
    assert caught.value.line.file == __file__
    assert_same(list(args), before)


def test_an_unbatched_array_under_vmap():
    refuses(
        r"writes a f64\[4\] array that is not batched", lambda x: vmap(lambda v: x.fill(v))(x * 2), X.copy()
    )


def test_an_argument_that_is_reached_twice():
    def scale(x, y):
        y *= 2
        return x.sum()

    refuses("reaches in two ways", lambda x: grad(scale)(x, x), X.copy())
    refuses("reaches in two ways", lambda x: grad(lambda y: scale(x, y))(x), X.copy())
    refuses("reaches in two ways", lambda a: vmap(scale)(a, a[::-1]), A.copy())


def test_a_written_carry_that_lies_differently_from_step_to_step():
    def flipped(i, c):
        c[0] = i
        return c[::-1]

    def previous_row(c, row):
        c[0] = 0
        return row, None

    refuses("memory that its carry shares", lambda x: fori_loop(0, 3, flipped, x), X.copy())
    refuses("memory that its carry shares", lambda a: scan(previous_row, np.ones(3), a), A.copy())


def test_stores_into_a_copied_container():
    def f(p):
        p["x"] = p["x"] * 2
        return p["x"].sum()

    refuses("stores into the dict that it is given", lambda x: grad(f)({"x": x}), X)
    refuses(
        "returns another in its place", lambda x: fori_loop(0, 2, lambda i, p: {"x": f(p) * x}, {"x": x}), X
    )


OUTER, STEPS = SimpleNamespace(t=0), 0
REPEATERS = {
    "fori_loop": lambda f, x: fori_loop(0, 3, lambda i, c: f(), None),
    "while_loop": lambda f, x: while_loop(lambda c: c < 3, lambda c: f() or c + 1, 0),
    "scan": lambda f, x: scan(lambda c, row: (c, f()), None, x),
    "cond": lambda f, x: cond(x[0] > 0, f, lambda: None),
    "vmap": lambda f, x: vmap(lambda row: f())(x),
}
STORES = {
    "attribute": r"stores into `OUTER\.t`",
    "global": r"stores into `globals\(\)\['STEPS'\]`",
    "append": "changes a list",
    "nonlocal": "nonlocal variable",
    "object": "changes a SimpleNamespace",
    "iterator": "changes a list_iterator",
}


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("repeater", REPEATERS)
def test_python_stores_in_a_body_that_runs_many_times(repeater, store):
    def program(x):
        items, count, box, numbers = [], 0, SimpleNamespace(t=0), iter([1, 2, 3])

        def body():
            global STEPS
            nonlocal count
            match store:
                case "attribute":
                    OUTER.t += 1
                case "global":
                    STEPS += 1
                case "append":
                    items.append(1)
                case "nonlocal":
                    count += 1
                case "object":
                    box.t += 1
                case "iterator":
                    next(numbers)

        REPEATERS[repeater](body, x)

    refuses(STORES[store], program, X)
    assert OUTER.t == 0


def test_draws_and_prints_happen_each_time_that_a_body_runs(capsys):
    def program(flow, x):
        rng = np.random.default_rng(0)

        def draw():
            print("step")
            return rng.normal() - rng.random()

        return (
            flow.fori_loop(0, 3, lambda i, c: c + draw(), 0.0),
            flow.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] + draw()), (0, 0.0))[1],
            flow.scan(lambda c, row: (c, draw()), None, x),
            flow.cond(x[0] > 0, draw, lambda: 0.0),
            flow.vmap(lambda row: draw())(x),
            rng.random(),
        )

    assert_as_in_python(program, (X,), (-X,))
    assert capsys.readouterr().out == "step\n" * 2 * (15 + 14)


def test_a_custom_function_may_not_write():
    refuses("neither may have an effect", lambda x: tenfold.custom_jvp(lambda y: y.fill(0))(x), X.copy())
