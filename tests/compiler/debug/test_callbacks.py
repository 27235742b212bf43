"""`debug.print` and `debug.callback` run as often, and in the same order, as in plain Python."""

import collections
import functools
import logging

import numpy as np
import pytest

import tenfold
from tenfold import debug

X = np.array([0.5, -1.0, 2.0])
SEEN = []


def in_loops_and_branches(x):
    total = 0.0
    for i in range(40):
        total = total + x[i % 3]
        if total > 12:
            debug.print("step {} has {total:.1f}", i, total=total)
    while total > 15:
        total = total / 1.1
        debug.print("down to {}", total)
    return total


def around_writes(x):
    y = x.copy()
    debug.print("{}", y)
    y[1:] += 1
    debug.print("{}", y[::-1])
    debug.print("again")
    debug.print("again")
    return y


def with_trees(x):
    debug.print("{!r} {!r} {!r} {}", {"a": x[0], "b": (x[:0], None)}, len(x), x.sum() > 0, "text")
    debug.print("positive: {}", x[x > 0])
    return x


def in_independent_steps(x):
    y = np.zeros(64)
    for i in range(64):
        debug.print("first {}", i)
        y[i] = x[0] * i
        debug.print("second {}", y[i])
    return y


@pytest.mark.parametrize("f", [in_loops_and_branches, around_writes, with_trees, in_independent_steps])
def test_prints_are_pythons(f, device, capsys):
    expected, printed = f(X), capsys.readouterr().out
    compiled = tenfold.compile(f, device=device)
    for _ in range(2):
        np.testing.assert_allclose(compiled(X), expected)
        assert capsys.readouterr().out == printed != ""
    assert compiled.cache_info().misses == 1


def test_a_loop_that_prints_stays_rolled():
    assert tenfold.compile(in_independent_steps).lower(X).ir("traced").count("ten.callback") == 2


def squared(x):
    def step(carry, item):
        debug.callback(SEEN.append, item)
        return carry + tenfold.cond(item > 0, noted, lambda v: v, item), None

    def noted(item):
        debug.callback(SEEN.append, 10 * item)
        return item**2

    return tenfold.scan(step, 0.0, x)[0]


def halved(x):
    total = x.sum() * 4
    while total > 1:
        debug.callback(SEEN.append, total)
        total = total / 2
    return total**2


DERIVATIVES = {
    "grad": tenfold.grad,
    "checkpoint": lambda f: tenfold.grad(tenfold.checkpoint(f)),
    "jvp": lambda f: lambda x: tenfold.jvp(f, (x,), (x,)),
    "vjp": lambda f: lambda x: tenfold.vjp(f, x)[1](1.0),
    "jacrev": tenfold.jacrev,
    "hessian": tenfold.hessian,
}


@pytest.mark.parametrize("name", DERIVATIVES)
@pytest.mark.parametrize(("f", "expected"), [(squared, [0.5, 5, -1, 2, 20]), (halved, [6, 3, 1.5])])
def test_a_derivative_calls_back_once(name, f, expected):
    SEEN.clear()
    DERIVATIVES[name](f)(X)
    assert expected == SEEN


def test_a_backward_rule_sees_the_cotangent():
    seen = []
    spy = tenfold.custom_vjp(lambda x: x)
    spy.defvjp(lambda x: (x, None), lambda _, g: (debug.callback(seen.append, g) or g,))
    tenfold.grad(lambda x: (spy(x) ** 2).sum())(X)
    np.testing.assert_array_equal(seen, [2 * X])


def test_vmap_calls_back_only_for_the_examples_that_get_there(device, capsys):
    def one(x):
        debug.print("once")
        if x > 0:
            debug.print("positive")
        while x > 1:
            debug.print("{}", x)
            x = x - 1
        return x

    x = np.array([[2.5, -1], [0.5, 1.25]])
    tenfold.compile(tenfold.vmap(tenfold.vmap(one)), device=device)(x)
    assert capsys.readouterr().out.split() == ["once", *["positive"] * 3, "2.5", "1.25", "1.5"]


class Recorder:
    def __init__(self):
        self.log = []

    def note(self, value):
        self.log.append(value)

    __call__ = note


def ways_to_append(log, recorder, queue):
    def outer(value):
        log.append(value)

    def f(x):
        def inner(value, into=log, *, scale=1):
            for _ in range(scale):
                into.append(value)

        for target in (log.append, outer, inner, functools.partial(inner, scale=1), queue.append):
            debug.callback(target, x[0])
        for target in (recorder, recorder.note, recorder.log.append, lambda v: SEEN.append(v)):
            debug.callback(target, x[0])

    return f


def test_a_callback_reaches_the_real_objects_and_does_not_recompile():
    log, recorder, queue = [], Recorder(), collections.deque()
    SEEN.clear()
    compiled = tenfold.compile(ways_to_append(log, recorder, queue))
    for value in (1.0, 2.0, 3.0):
        compiled(np.array([value]))
    assert (log, recorder.log) == (sorted([1, 2, 3] * 4), sorted([1, 2, 3] * 3))
    assert list(queue) == SEEN == [1, 2, 3]
    assert compiled.cache_info().misses == 1


def test_a_callback_is_never_stale(disk_cache):
    compiled = tenfold.compile(lambda x, log: debug.callback(log.append, x[0]))
    method = tenfold.compile(lambda x, recorder: debug.callback(recorder.note, x[0]))
    logs, recorders = ([], []), (Recorder(), Recorder())
    for number in (0, 1, 0):
        compiled(X, logs[number])
        method(X, recorders[number])
    assert list(logs) == [x.log for x in recorders] == [[0.5, 0.5], [0.5]]


def test_the_function_may_also_read_what_its_callback_changes():
    log = []

    @tenfold.compile
    def f(x):
        debug.callback(log.append, x[0])
        return x * len(log)

    for count in range(3):
        np.testing.assert_array_equal(f(X), X * count)


def test_a_logger_is_a_callback(caplog):
    logger = logging.getLogger("training")
    tenfold.compile(lambda x: debug.callback(logger.warning, "loss %.2f", x.sum()))(X)
    assert caplog.messages == ["loss 1.50"]


def test_a_callback_gets_copies_and_may_call_the_function_again():
    seen = []

    def again(y, depth):
        y[:] = 0
        seen.append(f(X + 1, 0) if depth else None)

    @tenfold.compile
    def f(x, depth):
        y = np.cumsum(x)
        debug.callback(again, y, depth)
        return y * 2

    np.testing.assert_array_equal(f(X, 1), 2 * np.cumsum(X))
    np.testing.assert_array_equal(seen[1], 2 * np.cumsum(X + 1))


def test_prints_keep_their_order_with_errors(device, capsys):
    def stop(value):
        raise KeyError(value)

    def f(x, i):
        debug.print("before")
        x[i[0]]
        debug.callback(stop, 3)
        debug.print("after")

    for index, error in ((7, IndexError), (0, KeyError)):
        with pytest.raises(error):
            tenfold.compile(f, device=device)(X, np.array([index]))
        assert capsys.readouterr().out == "before\n"


def test_a_print_comes_out_before_an_error_in_shapes(capsys):
    with pytest.raises(ValueError, match="broadcast"):
        tenfold.compile(lambda x: debug.print("{}", x[0]) or x + x[:2])(X)
    assert capsys.readouterr().out == "0.5\n"


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda x: debug.callback(lambda: print(x)), tenfold.CompileError, "as an argument"),
        (lambda x: debug.callback([].append, x), tenfold.CompileError, "Make it outside"),
        (lambda x: debug.print(f"{x}"), tenfold.CompileError, "print"),
        (lambda x: debug.print("{} {}", x), IndexError, 'test_callbacks.py", line'),
        (lambda x: debug.print(x), TypeError, "format string"),
        (lambda x: debug.callback(x), TypeError, "takes a function"),
    ],
)
def test_misuse_is_named(f, error, words):
    with pytest.raises(error, match=words):
        tenfold.compile(f)(X)
