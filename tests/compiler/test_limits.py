"""Past a limit there is a clear error, and just within it the right answer."""

import importlib.util
import itertools
import pickle

import numpy as np
import pytest

import tenfold
from support.agreement import assert_same
from tenfold import CompileError
from tenfold.frontend import trace
from tenfold.passes import expansion
from tenfold.pipeline import Compilation
from tenfold.tools import cli

X = np.arange(4.0)


def test_a_program_that_is_too_long(monkeypatch):
    monkeypatch.setattr(trace, "MOST_OPS", 500)
    with pytest.raises(CompileError, match=r"over 500 operations(?s:.*)itertools.count(?s:.*)scan"):
        tenfold.compile(lambda x: [x * k for k in itertools.count()])(X)


def test_derivatives_that_grow_too_long(monkeypatch):
    monkeypatch.setattr(expansion, "MOST_TRANSFORMED_OPS", 200)

    def function(x):
        return np.sin(np.exp(x) * x)

    for _ in range(20):
        function = tenfold.grad(function)
    with pytest.raises(CompileError, match="under grad, vmap or the like has over 200 operations"):
        function(1.0)


def wrapped(x, depth):
    for _ in range(depth):
        x = [x]
    return x


def endless(x):
    x += 1
    return endless(x)


def loops(x, depth):
    if not depth:
        return x + 1
    return tenfold.fori_loop(0, x[0].astype(int) + 1, lambda _, x: loops(x, depth - 1), x)


@pytest.mark.parametrize(
    ("function", "depth"), [(lambda x: x, 5000), (endless, 0), (lambda x: loops(x, 500), 0)], ids=range(3)
)
def test_nesting_that_is_too_deep(function, depth):
    x = X.copy()
    with pytest.raises(CompileError, match="nest too deeply") as caught:
        tenfold.compile(function)(wrapped(x, depth))
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), RecursionError)
    assert_same(x, X)


def test_deep_nesting_within_the_limits():
    assert_same(tenfold.compile(lambda x: x)(wrapped(X, 50)), wrapped(X, 50))
    assert_same(tenfold.compile(lambda x: loops(x, 24))(X), X + 1)


def test_an_expression_of_a_thousand_terms(tmp_path):
    (path := tmp_path / "generated.py").write_text(f"def total(x):\n    return {' + '.join('x' * 1000)}\n")
    spec = importlib.util.spec_from_file_location("generated", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert_same(tenfold.compile(module.total)(X), 1000 * X)


def test_rank():
    x = np.arange(64.0).reshape((1,) * 58 + (2,) * 6)
    assert_same(tenfold.compile(lambda x: (x.T * x).sum(-1))(x), (x.T * x).sum(-1))
    with pytest.raises(ValueError, match="at most 64 axes, but this would have 65"):
        tenfold.vmap(lambda x: x.reshape((1,) * 64).sum())(X)


def test_sizes_beyond_64_bits():
    with pytest.raises(ValueError, match="array is too big"):
        tenfold.compile(lambda x: np.zeros((2**40, 2**40)) + x[0])(X)

    def three_large_temporaries(x):
        a, b, c = (np.sort(np.broadcast_to(x[k], 2**59) * 2) for k in range(3))
        return (a * b * c).max()

    with pytest.raises(MemoryError, match="for intermediate arrays"):
        tenfold.compile(three_large_temporaries)(X)


@pytest.mark.parametrize("command", ["opt", "run"])
def test_an_ir_file_that_is_too_large(command, tmp_path, capsys):
    with (path := tmp_path / "large.mlir").open("wb") as file:
        file.truncate(1 << 36)
    assert cli.main([command, str(path)])
    assert "larger than 64 MiB" in capsys.readouterr().err


def branches(x, y, z, depth):
    x[depth % 4] += 1
    y[depth % 4] += x[0]
    z[depth % 4] -= y[1]
    if depth and x[1] > -depth:
        branches(x, y, z, depth - 1)


@pytest.mark.parametrize("transform", [lambda f: f, tenfold.grad], ids=["plain", "grad"])
def test_nested_branches_do_not_take_exponential_time(transform):
    def function(x):
        x, y, z = x * 1, x * 2, x * 3
        branches(x, y, z, 20)
        return (x + y + z).sum()

    slopes = np.array([function(X + step) - function(X) for step in np.eye(4)])
    assert_same(tenfold.compile(transform(function))(X), slopes if transform is tenfold.grad else function(X))


@pytest.mark.parametrize("kind", [KeyboardInterrupt, MemoryError])
def test_an_error_while_an_import_makes_a_class(kind, monkeypatch):
    class Struck:
        def __set_name__(self, owner, name):
            raise kind

    monkeypatch.setattr(Compilation, "_emitter", lambda _: type("Imported", (), {"field": Struck()}))
    with pytest.raises(kind):
        tenfold.compile(lambda x: x + 1)(X)
