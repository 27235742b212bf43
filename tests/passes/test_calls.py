"""Repeated code becomes calls, and once they are inlined the program is the one that it would have been."""

from collections import Counter

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from tenfold.dialects import ten
from tenfold.dialects.ten.calls import calls_in
from tenfold.dialects.text import parse
from tenfold.passes import ENTRIES, inline_calls, outline
from tenfold.pipeline import compile_function
from tenfold.tools import programs

COUNT = 6
rng = np.random.default_rng(0)
X, WS = rng.normal(size=(4, 4)), list(rng.normal(size=(COUNT, 4, 4)) / 2)


@pytest.fixture(autouse=True)
def few_calls_pay(monkeypatch):
    for module in (outline, inline_calls):
        monkeypatch.setattr(module, "FEWEST_SPARED", 30)
    monkeypatch.setitem(ENTRIES, "outline", ENTRIES["outline"]._replace(fewest_ops=30))


def layer(x, w):
    x = x - x.mean(axis=-1, keepdims=True)
    x = x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5)
    return x + np.maximum(x @ w.T, 0) * w[0]


def shares_work(x, w):
    return np.tanh(x @ np.exp(-X * X) + w) * np.cos(w).sum() / 4 + np.sin(x) ** 2


def gathers(x, w):
    rows = np.argsort(w[:, 0])
    return np.tanh(x[rows] * w[rows[::-1]] + x[1] * w[:, 2])


def loops(x, w):
    x, _ = tenfold.scan(lambda x, row: (np.sin(x * w) + X, row), x, np.ones(5))
    return np.cos(x) * np.exp(-w * w) + np.tanh(x - w) * w


def ends_in_a_root(x, w):
    """The root of one call is squared in the next."""
    return np.sqrt((x * x) @ np.exp(-w * w) + np.tanh(w) ** 2 * w[0] * w[0])


def ends_in_a_pole(x, w):
    return np.log(np.exp(x) * (w * w + np.cos(w) ** 2 + np.tanh(w) ** 2) / 2)


def stack(helper):
    def function(x, ws):
        for w in ws:
            x = helper(x, w)
        return x

    return function


def total(function):
    return lambda x, ws: np.sin(function(x, ws)).sum()


def gradient(function):
    return tenfold.grad(total(function), (0, 1))


def shared_gradient(function):
    return tenfold.grad(lambda x, ws: total(function)(x, [ws[0]] * COUNT), (0, 1))


def tangent(function):
    return lambda x, ws: tenfold.jvp(lambda x: function(x, ws), (x,), (np.ones_like(x),))


def batch(function):
    return lambda x, ws: tenfold.vmap(lambda x: function(x, ws))(np.stack([x, -x]))


def plain(function):
    return function


def dataflow(module):
    """Equal for programs that compute the same in the same way, on the same lines, in any order."""
    (function,) = module.ops

    def number(block):
        known, found = {x: x.index for x in block.args}, Counter()
        for op in block.ops:
            blocks = [frozenset(number(region.block).items()) for region in op.regions]
            key = op.name, *op.properties.values(), *(known[x] for x in op.operands), *blocks
            known.update((x, hash((key, x.index))) for x in op.results)
            found[op.name, hash(key), op.location if isinstance(op, ten.ContractOp) else None] += 1
        return found

    return number(function.body)


def optimized(compilation):
    """The most calls that one callee ever had, and the IR."""
    most = 0
    for _, module in compilation.after_each_pass(["optimize"]):
        most = max([most, *Counter(call.symbol for call in calls_in(module)).values()])
    module.verify()
    return most, module


CASES = [
    *((layer, each) for each in (plain, gradient, tangent, batch, shared_gradient)),
    *((each, gradient) for each in (shares_work, gathers, loops, ends_in_a_root, ends_in_a_pole)),
    (shares_work, plain),
    (gathers, batch),
    (loops, shared_gradient),
]


@pytest.mark.parametrize(("helper", "transform"), CASES, ids=lambda x: x.__name__)
def test_calls_leave_no_trace(helper, transform, monkeypatch):
    compilation = tenfold.compile(transform(stack(helper))).lower(X, WS)._compilation
    most, module = optimized(compilation)
    assert most >= 3 or (helper, transform) == (loops, shared_gradient)
    monkeypatch.setattr(outline, "FEWEST_SPARED", np.inf)
    none, flat = optimized(compilation)
    assert not none
    assert dataflow(module) == dataflow(flat)


@pytest.mark.parametrize("transform", [lambda f: batch(gradient(f)), lambda f: tangent(gradient(f))])
def test_transforms_nest(transform, monkeypatch):
    function = stack(lambda x, w: np.tanh(x @ w + w[0]) * np.cos(x) + np.exp(-x * x))
    lowered = tenfold.compile(transform(function)).lower(X, WS)
    most, module = optimized(lowered._compilation)
    assert most >= COUNT - 2
    monkeypatch.setattr(outline, "FEWEST_SPARED", np.inf)
    expected = programs.outcome_of(lowered.function, [X, *WS]).results
    np.testing.assert_array_equal(ten.interpret(programs.entry_of(module), [X, *WS]), expected)


def test_a_nested_compiled_function():
    function = stack(tenfold.compile(layer))
    assert optimized(tenfold.compile(function).lower(X, WS)._compilation)[0] == COUNT
    np.testing.assert_allclose(tenfold.compile(function)(X, WS), stack(layer)(X, WS), rtol=1e-10)


def test_runs_that_are_wired_otherwise_stay_apart():
    def function(x, ws):
        for n, w in enumerate(ws * 2):
            a, b = layer(x, w), np.cos(x)
            x = np.subtract(*((a, b), (b, a), (a, a))[n % 3]) + x / (2 + n % 2)
        return x

    lowered = tenfold.compile(function).lower(X, WS)
    most, module = optimized(lowered._compilation)
    assert most == 2 * COUNT
    np.testing.assert_allclose(ten.interpret(programs.entry_of(module), [X, *WS])[0], function(X, WS))


def test_a_failure_keeps_its_place_and_its_state():
    def step(x, w, places):
        x += layer(x, w) / 4
        return x.ravel()[places].sum()

    def function(x, ws, places):
        return sum(step(x, w, each) for w, each in zip(ws, places, strict=True))

    places = [np.array([1, 99 + n if n >= 3 else 2]) for n in range(COUNT)]
    compiled = tenfold.compile(function)
    assert optimized(compiled.lower(X.copy(), WS, places)._compilation)[0] == COUNT
    assert_agrees(function, X.copy(), WS, places, compiled=compiled, rtol=1e-10)


def test_a_check_in_a_differentiated_callee_names_its_line():
    def term(w, place):
        return np.sin(w.ravel()[place] * np.exp(-w * w)).sum() ** 2

    slopes = tenfold.grad(lambda ws, places: sum(map(term, ws, places)))
    places = [np.array([n + 13]) for n in range(COUNT)]
    assert optimized(tenfold.compile(slopes).lower(WS, places)._compilation)[0] == COUNT
    with pytest.raises(IndexError, match="index 16 ") as caught:
        tenfold.compile(slopes)(WS, places)
    assert f"{term.__code__.co_firstlineno + 1}" in "".join(caught.value.__notes__)


def test_a_result_whose_cotangent_turns_out_zero(monkeypatch):
    def helper(x, w):
        return layer(x, w), np.exp(x * w)

    def loss(x, ws):
        kept = []
        for w in ws:
            x, other = helper(x, w)
            kept.append(other)
        return np.sin(x).sum() + np.sign(np.stack(kept)).sum()

    compilation = tenfold.compile(tenfold.grad(loss)).lower(X, WS)._compilation
    most, module = optimized(compilation)
    assert most >= COUNT - 2
    monkeypatch.setattr(outline, "FEWEST_SPARED", np.inf)
    assert dataflow(module) == dataflow(optimized(compilation)[1])


def test_the_outliner_is_skipped_only_where_it_would_find_nothing(monkeypatch):
    monkeypatch.undo()
    assert ENTRIES["outline"].fewest_ops <= inline_calls.FEWEST_SPARED


CALLING = """
ten.func private @checked(%a: f64[2], %ok: bool) -> (f64[2]) {
  ten.check %ok error="ValueError" message="no"
  %e = ten.exp %a : f64[2]
  ten.return %e
}
ten.func @main(%x: f64[2], %ok: bool) -> (f64[2] into=0) {
  %doubled = ten.add %x, %x : f64[2]
  ten.frame_state %doubled into=[0]
  %unused = ten.call @checked(%x, %ok) : f64[2]
  %y = ten.call @checked(%doubled, %ok) : f64[2]
  ten.return %y
}"""


def test_a_callee_fails_in_its_callers_state():
    for _, module in compile_function(parse(CALLING)).after_each_pass(["dce", "cse", "optimize"]):
        outcome = programs.outcome_of(programs.entry_of(module), [np.ones(2), np.array(False)])
        assert isinstance(outcome.error, ValueError)
        np.testing.assert_array_equal(outcome.written[0], [2, 2])


def test_the_disk_cache_tells_callees_apart(monkeypatch, tmp_path):
    monkeypatch.setenv("TENFOLD_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TENFOLD_CACHE_MB", "16")
    for name in ("exp", "sin"):
        entry = programs.entry_of(parse(CALLING.replace("ten.exp", f"ten.{name}")))
        outcome = programs.execute(entry, [np.ones(2), np.array(True)], fastmath=False, device=None)
        np.testing.assert_allclose(outcome.written[0], getattr(np, name)(2.0))
