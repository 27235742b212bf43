"""The known traps of finding and rewriting a function's source."""

import ast
import importlib.util
import linecache
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees, assert_same
from support.observing import assert_same_program
from tenfold.frontend.capture.source import rewritten

X = np.arange(1.0, 5.0)

PROGRAM = """
import math
import numpy as np
from dataclasses import dataclass

TABLE = np.arange(8.0)

def helper(x):
    out = np.zeros(4, dtype=np.float32)
    out[1:] = x[1:]
    return out.astype(float)

class Base:
    rate = 1.0

    def scale(self, x):
        return x * TABLE[1] * Base.rate

@dataclass(frozen=True)
class Result:
    value: np.ndarray

    def __add__(self, other):
        return Result(self.value + other * TABLE[2])

class Model(Base):
    def __init__(self):
        self.__w, self.t = np.ones(4), 0

    def step(self, x, ids):
        self.t += 1
        self.__w[0] += float(x.sum()) + np.float32(x[0])
        assert isinstance(x, np.ndarray) and isinstance(self, Base)
        return Result(super().scale(helper(x)) + TABLE[ids] * self.__w * math.sqrt(x[3])) + self.t
"""


def check_program(plain, traced):
    models, step = (plain["Model"](), traced["Model"]()), tenfold.compile(traced["Model"].step)
    for call in range(3):
        ids = np.arange(4) + call
        assert_same(step(models[1], X, ids).value, models[0].step(X, ids).value)
        for namespace in (plain, traced):
            namespace["TABLE"] += 1
            namespace["Base"].rate += 1
    assert step.cache_info().misses == 1


def imported(path, text):
    path.write_text(textwrap.dedent(text))
    specification = importlib.util.spec_from_file_location(path.stem, path)
    specification.loader.exec_module(module := importlib.util.module_from_spec(specification))
    return vars(module)


def test_a_module(tmp_path):
    plain, traced = (imported(tmp_path / f"{name}.py", PROGRAM) for name in ("plain", "traced"))
    assert rewritten(traced["Model"].step.__code__) is not None
    check_program(plain, traced)


def test_functions_without_source():
    plain, traced = {"__name__": __name__}, {"__name__": __name__}
    for namespace in (plain, traced):
        exec(compile(PROGRAM, "<stdin>", "exec"), namespace)
    assert rewritten(traced["Model"].step.__code__) is None
    check_program(plain, traced)


def test_effects_are_repeated_or_refused_without_source():
    assert_same_program(eval("lambda x: x + np.random.rand()"), (X,), (X,))
    with pytest.raises(tenfold.CompileError, match="getpid"):
        tenfold.compile(eval("lambda x: x + os.getpid()", {"os": os}))(X)


def test_a_notebook_compiles_each_statement_alone(monkeypatch):
    cell = "<cell 1>"
    monkeypatch.setitem(linecache.cache, cell, (len(PROGRAM), None, PROGRAM.splitlines(keepends=True), cell))
    plain, traced = {"__name__": __name__}, {"__name__": __name__}
    for namespace in (plain, traced):
        for statement in ast.parse(PROGRAM).body:
            exec(compile(ast.Module([statement], []), cell, "exec"), namespace)
    assert rewritten(traced["helper"].__code__) is not None
    check_program(plain, traced)


def test_a_command_line_program_has_source():
    program = (
        "from tenfold.frontend.capture.source import rewritten\n"
        "print(rewritten((lambda x: x.y).__code__) is not None)"
    )
    run = subprocess.run([sys.executable, "-c", program, "extra"], capture_output=True, text=True, check=True)
    assert run.stdout == "True\n"


@pytest.mark.parametrize("edit", ["def f(x):\n    return x + 2\n", "def f(:", ""])
def test_a_file_edited_after_import_is_not_trusted(tmp_path, edit):
    f = imported(tmp_path / "edited.py", "def f(x):\n    return x + 1\n")["f"]
    (tmp_path / "edited.py").write_text(edit)
    assert_same(tenfold.compile(f)(X), X + 1)


def test_lambdas_on_one_line_are_told_apart():
    for function in (lambda x: x + 1, lambda x: x + 2, (lambda: lambda x: x + 3)()):
        assert rewritten(function.__code__) is not None
        assert_agrees(function, X)


def test_asserts_that_pytest_has_rewritten():
    def f(x):
        assert x.ndim == 1, "one axis"
        out = np.zeros(4)
        out[:] = x
        return out

    assert rewritten(f.__code__) is not None
    assert_agrees(f, X)
    assert_agrees(f, X[None])


def test_statements_keep_their_meaning():
    def halves(x):
        yield from (x[:2], x[2:])

    def f(x, mode):
        total: np.ndarray = np.zeros(2)
        with np.errstate(all="ignore"):
            for part in halves(x):
                total += part
        first, *rest = (y := total * 2)
        match mode:
            case {"scale": np.float32}:
                y = -y
            case str():
                y = y + len(locals())
        return y, f"{mode!r:>9}", first, [k + 1 for k in rest], 1 < len(x) < 9

    assert rewritten(f.__code__) is not None
    for mode in ("text", {"scale": np.float32}):
        assert_agrees(f, X, mode)
