"""The work of tracing stays in proportion to the source."""

import runpy

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from tenfold.frontend.capture.tracing import CapturingTrace


@pytest.fixture
def emitted(monkeypatch):
    """How many ops each trace has emitted."""
    counts, leave = [], CapturingTrace.__exit__
    monkeypatch.setattr(
        CapturingTrace, "__exit__", lambda self, *x: (counts.append(self.builder.emitted), leave(self))[1]
    )
    return counts


def defined(source, folder):
    (folder / "program.py").write_text(source)
    return runpy.run_path(str(folder / "program.py"))["f"]


def test_deeply_nested_loops(tmp_path, emitted):
    lines = ["def f(x):", "    total = 0.0"]
    for depth in range(1, 13):
        lines += [
            "    " * depth + text
            for text in (f"i{depth} = 0", f"while i{depth} < x[{depth}]:", f"    i{depth} += 1")
        ]
    lines += ["    " * 13 + "total += x[0]", "    return total"]
    assert_agrees(defined("\n".join(lines), tmp_path), np.array([0.5] + [1, 2] * 6))
    assert sum(emitted) < 10_000


def test_many_early_returns(tmp_path):
    tests = "".join(f"    if x[{n}] > 0:\n        return x[{n}] * {n}\n" for n in range(60))
    function = defined(f"def f(x):\n{tests}    return -1.0\n", tmp_path)
    compiled = tenfold.compile(function)
    for first in 0, 37, 59, 60:
        assert_agrees(function, np.arange(60.0) - first + 0.5, compiled=compiled)


def test_a_refusal_comes_before_a_long_loop_is_unrolled(emitted):
    def f(x):
        names = {}
        for i in range(100_000):
            x = names[f"step {i}"] = np.sin(x)
        return names

    with pytest.raises(tenfold.CompileError, match="too long to unroll"):
        tenfold.compile(f)(np.ones(3))
    assert sum(emitted) < 2000


def test_a_loop_that_unrolls_far_says_so():
    def f(x):
        for name in map(str, range(4000)):
            x = x * int(name[0]) + 1
        return x

    with pytest.warns(tenfold.UnrollingWarning) as caught:
        tenfold.compile(f).lower(np.ones(3))
    assert caught[0].lineno == f.__code__.co_firstlineno + 1


def test_long_work_on_constants_is_left_to_the_program(monkeypatch):
    def f():
        field = np.linspace(0, 1, 500_000)
        for _ in range(40):
            field = np.cos(field)
            if field.max() < 0.5:
                break
        return field[np.argmax(field)] if field.sum() > 0 else 0.0

    from tenfold.frontend import partial_evaluation

    work, evaluate = [], partial_evaluation.evaluate
    monkeypatch.setattr(
        partial_evaluation, "evaluate", lambda op, xs: (work.extend(x.size for x in xs), evaluate(op, xs))[1]
    )
    assert_agrees(f, rtol=1e-12)
    assert sum(work) < 20_000_000  # To fold it all takes 400 million.
