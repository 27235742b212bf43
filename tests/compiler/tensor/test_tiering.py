"""Eager calls and steps of `backward` are interpreted until they are hot, and compiled from then on."""

import numpy as np
import pytest

import tenfold
from support.agreement import assert_same
from tenfold import Tensor, nn, no_grad, random
from tenfold.frontend import eager
from tenfold.frontend.tiering import Tiered
from tenfold.runtime import loader
from tenfold.tensor import programs, recipes

X = np.linspace(-2, 2, 24).reshape(4, 6)


@pytest.fixture
def hot_after_four(monkeypatch):
    """Makes a library function anew, with a list that grows whenever it is interpreted."""
    monkeypatch.setattr(eager, "_HOT_CALLS", 4)
    interpret = eager._interpret

    def make(function):
        runs = []
        with monkeypatch.context() as patch:
            patch.setattr(eager, "_interpret", lambda *args: runs.append(None) or interpret(*args))
            return eager.eagerly(function.__wrapped__), runs

    return make


def test_a_function_is_compiled_when_hot_and_then_serves_all_sizes(hot_after_four):
    softmax, runs = hot_after_four(nn.softmax)
    for rows in [4] * 10 + list(range(5, 40)):
        x = np.resize(X, (rows, 6))
        np.testing.assert_allclose(softmax(x), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-14)
    assert len(runs) == 6


def test_rare_signatures_are_not_compiled(hot_after_four, monkeypatch):
    relu, runs = hot_after_four(nn.relu)
    for _ in range(5):
        relu(X)
    monkeypatch.setattr(loader, "object_files", lambda *_: pytest.fail("compiled"))
    for x in 3 * [X.astype(np.float32), X[0], X.astype(int)]:
        assert_same(relu(x), np.maximum(x, 0))
    assert len(runs) == 3 + 9


def test_an_argument_that_keeps_changing_is_compiled_ever_more_rarely():
    tiered = Tiered(lambda name: True, lambda name: False, 4)
    assert [n for n in range(1, 60) if tiered.call((str(n),), {})] == [4, 8, 16, 32]


def test_both_tiers_draw_the_same_stream(hot_after_four):
    (next_key, _), (normal, runs) = hot_after_four(random.keys.next_key), hot_after_four(random.normal)
    generator = random.Generator(7)
    drawn = [normal(next_key(generator.state), 5) for _ in range(8)]
    assert len(runs) == 3 and generator.state[3] == 8
    assert_same(drawn, [random.normal(key, 5) for key in random.split(random.key(7), 8)])


def test_both_tiers_raise_the_same_errors(hot_after_four):
    uniform, _ = hot_after_four(random.uniform)
    key = random.key(0)
    for _ in range(10):
        assert_same(uniform(key, (), float, 1.0, 2.0), random.uniform(key, (), float, 1.0, 2.0))
        with pytest.raises(ValueError, match="must be finite"):
            uniform(key, (), float, 2.0, 1.0)
        with pytest.raises(TypeError, match="A key is"):
            uniform(key[:1], (), float, 1.0, 2.0)


def test_what_compiled_code_refuses_stays_interpreted(hot_after_four):
    sigmoid, runs = hot_after_four(nn.sigmoid)
    with np.errstate(all="raise"):
        for _ in range(10):
            assert sigmoid(np.array([-1e4, 1e4])).tolist() == [0, 1]
    assert len(runs) == 10


def test_tenfold_disable_keeps_the_interpreter(hot_after_four, monkeypatch):
    monkeypatch.setenv("TENFOLD_DISABLE", "1")
    relu, runs = hot_after_four(nn.relu)
    for _ in range(10):
        relu(X)
    assert len(runs) == 10


def test_hot_steps_of_backward_give_the_same_derivatives(hot_after_four, monkeypatch):
    for name in ("_HOT_RUNS", "_FEWEST_HOT_RUNS"):
        monkeypatch.setattr(programs, name, 3)
    monkeypatch.setattr(recipes, "_programs", {})
    (softmax, _), w = hot_after_four(nn.softmax), Tensor(X.T.copy())

    def loss(w, softmax=softmax):
        return (softmax(X @ w) ** 3).sum()

    expected = tenfold.jvp(tenfold.grad(lambda w: loss(w, nn.softmax)), (X.T,), (X.T,))
    for step in range(7):
        if step == 6:
            monkeypatch.setattr(
                programs.NodeProgram, "_steps", property(lambda _: pytest.fail("interpreted"))
            )
        loss(w).backward()
        slope, w.grad = w.grad, None
        with no_grad():
            slope.backward(X.T)
        np.testing.assert_allclose([slope.value, w.grad.value], expected, rtol=1e-11, atol=1e-15)
        w.zero_grad()
