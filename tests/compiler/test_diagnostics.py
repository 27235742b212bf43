"""`TENFOLD_DEBUG`, `TENFOLD_DISABLE`, the warning about recompilation, progress and tracebacks."""

import io
import subprocess
import sys
import threading
import traceback
import warnings

import numpy as np
import pytest

import tenfold
from tenfold.diagnostics import WARN_AT, progress
from tenfold.passes.lower.producers.inlining import Inliner

X = np.ones(8, np.float32)
MODE = "sum"


@pytest.fixture
def reasons(monkeypatch, capsys):
    """Gives the reason for each compilation since it was last called."""
    monkeypatch.setenv("TENFOLD_DEBUG", "1")
    return lambda: [line.partition(" of it tracing: ")[2] for line in capsys.readouterr().err.splitlines()]


def general(x, extra=None, *, size=1, rate=1.0):
    if isinstance(extra, np.ndarray):
        extra[0] = 1
    elif isinstance(extra, dict):
        x = x + extra["w"]
    elif callable(extra):
        x = extra(x)
    x = x * rate if rate > 0 else x
    return getattr(x, MODE)() + np.zeros(size)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("X", "np.ones(9, 'f')", "argument x: f32[8] became f32[n]"),
        ("X", "np.ones(8)", "argument x: f32[8] became f64[8]"),
        ("X[:4]", "X[::2]", "argument x: f32[4] became f32[4] with strides (8,)"),
        ("X", "np.broadcast_to(X, 8)", "argument x: f32[8] became read-only f32[8]"),
        ("X, {'w': X}", "X, {'w': 2.0}", "argument extra['w']: f32[8] became float"),
        ("X, [X]", "X, [X, X]", "argument extra: list of 1 item became list of 2 items"),
        ("X, 'a'", "X, 'b'", "argument extra: 'a' became 'b'"),
        ("X, np.sin", "X, np.cos", "argument extra: sin became cos"),
        ("X, size=2", "X, size=3", "argument size: 2 became n"),
        ("X, rate=1.0", "X, rate=-1.0", "a condition on rate came out differently"),
        ("X, X.copy()", "X, X", "its arrays or objects share memory in another way"),
        (
            "X",
            "X, None",
            "the arguments: 1 by position and 0 by keyword became 2 by position and 0 by keyword",
        ),
    ],
)
def test_each_compilation_has_its_reason(first, second, expected, reasons):
    names = {"f": tenfold.compile(general), "X": X, "np": np}
    for arguments in (first, first, second, second):
        eval(f"f({arguments})", names)
    assert reasons() == ["first call", expected]


def test_globals_and_helpers_are_reasons_too(reasons, monkeypatch):
    f = tenfold.compile(general)
    f(X, lambda x: x)
    f(X, lambda x: -x)
    f(X)
    monkeypatch.setitem(globals(), "MODE", "max")
    f(X)
    _, helper, _, name = reasons()
    assert helper.startswith("the code of argument extra: <lambda> (line") and "became <lambda>" in helper
    assert name == "MODE: 'sum' became 'max'"


@pytest.mark.parametrize(
    ("setting", "count"), [("", 0), ("0", 0), ("yes", 1), ("1", 1), ("2", 2), ("3", 3), ("4", 4), ("9", 4)]
)
def test_the_ladder_adds_one_thing_at_each_step(setting, count, monkeypatch, capsys):
    def increment(x):
        tenfold.debug.print("called")
        x += 1

    monkeypatch.setenv("TENFOLD_DEBUG", setting)
    tenfold.compile(increment)(x := np.zeros(3))
    out, err = capsys.readouterr()
    signs = [
        "tenfold: compiled increment(x: f64[3]) in ",
        "the best of several runs",
        "kernel.launch",
        "define ",
    ]
    assert [sign in err for sign in signs] == [True] * count + [False] * (4 - count)
    assert (out, x.tolist(), "\x1b" in err) == ("called\n", [1, 1, 1], False)


def test_the_disk_cache_is_mentioned(disk_cache, monkeypatch, capsys):
    monkeypatch.setenv("TENFOLD_DEBUG", "1")
    for _ in range(2):
        tenfold.compile(general).lower(X).compile()
    assert ["disk cache" in line for line in capsys.readouterr().err.splitlines()] == [False, True]


@pytest.mark.parametrize("wrap", [tenfold.compile, tenfold.grad])
def test_repeated_recompilation_warns_once(wrap):
    def total(x):
        return x.sum()

    with warnings.catch_warnings(record=True, action="always") as caught:
        f = wrap(total)
        for rank in range(1, WARN_AT + 3):
            f(np.ones((1,) * rank))
    (warning,) = caught
    assert (warning.category, warning.filename) == (tenfold.RecompilationWarning, __file__)
    assert str(warning.message).startswith(f"total has been compiled {WARN_AT} times")
    assert f"became f64{[1] * WARN_AT}" in str(warning.message)


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.shows_fusing = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        if "fusing" in text:
            self.shows_fusing.set()
        return super().write(text)


def test_a_long_compilation_shows_progress_and_clears_it(monkeypatch):
    terminal, run = Terminal(), Inliner.run
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(Inliner, "run", lambda self: terminal.shows_fusing.wait(60) and run(self))
    tenfold.compile(general)(X)
    assert "\r\x1b[Ktenfold: compiling general, " in terminal.getvalue()
    assert terminal.shows_fusing.is_set() and terminal.getvalue().endswith("\r\x1b[K")


def test_a_pipe_gets_no_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DELAY", 0)
    tenfold.compile(general)(X)
    assert capsys.readouterr().err == ""


def helper(x):
    return x @ x[:2]


def mismatched(x):
    return helper(x).sum()


def writes_first(x):
    x[0] = 1
    return helper(x)


def refused(x):
    return x * eval("2")


def out_of_range(x):
    return x[x.astype(int) + 8]


def frames(call):
    with pytest.raises((ValueError, IndexError, tenfold.CompileError)) as caught:
        call(X)
    return [frame.name for frame in traceback.extract_tb(caught.tb)][1:]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (tenfold.compile(mismatched), ["mismatched", "helper"]),
        (tenfold.compile(mismatched).lower, ["mismatched", "helper"]),
        (tenfold.grad(mismatched), ["mismatched", "helper"]),
        (tenfold.compile(writes_first), ["writes_first", "helper"]),
        (tenfold.compile(refused), ["refused"]),
        (tenfold.compile(out_of_range), []),
    ],
)
def test_a_traceback_has_only_the_users_frames_unless_debugging(call, expected, monkeypatch):
    assert frames(call) == expected
    monkeypatch.setenv("TENFOLD_DEBUG", "1")
    assert set(frames(call)) > set(expected)


def test_a_fault_of_the_compiler_keeps_its_frames(monkeypatch):
    monkeypatch.setattr(Inliner, "run", lambda _: [][0])
    assert "apply" in frames(tenfold.compile(general))


def test_disabling_runs_the_plain_function(monkeypatch, capsys):
    def f(x):
        with tenfold.debug.scope("s"):
            tenfold.debug.print("{}", type(tenfold.debug.named(x, "x")).__name__)
        return sys._getframe().f_code

    monkeypatch.setenv("TENFOLD_DISABLE", "1")
    assert tenfold.compile(f)(X) is f.__code__
    assert capsys.readouterr().out == "ndarray\n"


def test_none_of_this_is_imported_when_it_is_off():
    program = "import sys, numpy, tenfold; tenfold.compile(numpy.exp)(numpy.ones(3)); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    prefixes = ("tenfold.debug", "tenfold.diagnostics.", "tenfold.explain", "tenfold.performance", "pygments")
    assert [name for name in loaded.split() if name.startswith(prefixes)] == []
