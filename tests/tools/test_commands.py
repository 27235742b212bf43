"""`tenfold run`, `bench` and `explain`, and the colour of every command."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

from tenfold.dialects.ten.interpreter import Outcome
from tenfold.dialects.text import parse, to_text
from tenfold.passes import manager
from tenfold.tools import cli, programs
from tenfold.tools.comparison import difference

IR = """\
// Row maxima, and the scaled array in place. Ünïcode in a comment.
ten.func @scale(%x: f32[2, 3] strides=[1, 2], %s: f32) -> (f32[2], f32[2, 3] into=0) {
  %y = ten.multiply %x, %s : f32[2, 3]
  %m = ten.reduce %y combine="maximum" axes=[1] : f32[2]
  ten.return %m, %y
}
"""
MODEL = """\
import numpy as np
import tenfold

@tenfold.compile
def squares(x):
    return x * x

def total(x):
    tenfold.debug.print("running")
    return squares(x).sum()

def step(weights, rate):
    weights["w"] -= rate

def pick(x, i):
    return x[i]

def wrong(x):
    return x + x[:1].T.T.ravel()[:2]
"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    Path("scale.mlir").write_text(IR, "utf-8")
    Path("model.py").write_text(MODEL)
    np.save("x.npy", X)


@pytest.fixture
def tenfold(capsys):
    """Gives what a command prints. One that is to fail prints one message, and no result."""

    def run(line, status=0):
        assert cli.main(line.split()) == status, capsys.readouterr()
        out, err = capsys.readouterr()
        assert err.startswith("tenfold ") and "Traceback" not in err if status else err == ""
        return err if status else out

    return run


def test_an_ir_file_runs(tenfold, device):
    printed = tenfold(f"run scale.mlir x.npy 2 --check --device {device or 'cpu'}")
    assert (
        printed
        == f"result[0]: f32[2] = [ 4. 10.]\nresult[1]: f32[2, 3] =\n{2 * X}\nThe interpreter agrees.\n"
    )


def test_a_fused_program_runs(tenfold):
    Path("fused.mlir").write_text(tenfold("opt scale.mlir -p canonicalize-broadcasts,fuse"))
    assert tenfold("run fused.mlir:scale x.npy 2") == tenfold("run scale.mlir x.npy 2")


@pytest.mark.parametrize("pipeline", ["cpu", "gpu"])
def test_the_ir_after_each_pass_can_be_checked(tenfold, pipeline):
    device, seen = "triton-interpreter" if pipeline == "gpu" else "cpu", set()
    if pipeline == "gpu":
        pytest.importorskip("triton")
    module = parse(Path("scale.mlir").read_text())
    expected = tenfold("run scale.mlir x.npy 2 --check")
    for name in manager.after_each(module, [pipeline]):
        if (text := to_text(module)) not in seen:
            seen.add(text)
            Path("stage.mlir").write_text(text)
            assert tenfold(f"run stage.mlir x.npy 2 --check --device {device}") == expected, name


def test_a_false_promise_is_reported(tenfold):
    Path("promise.mlir").write_text("""
    kernel.func @k(%n: i64[1]) {
      %v = kernel.load %n[0] : i64
      %i = kernel.clamp %v < 4 proved=true
    }
    kernel.program @main {
      %n = kernel.argument shape=[] strides=[] : i64[1]
      kernel.launch %n kernel="k"
    }""")
    assert "agrees" in tenfold("run promise.mlir 3 --check")
    assert "the IR is at fault: the index 4 is not in 0 to 3" in tenfold("run promise.mlir 4 --check", 1)


def test_what_dump_prints_runs(tenfold):
    Path("grad.mlir").write_text(tenfold("dump model.py:total x.npy --grad --stage traced --lines"))
    assert tenfold("run grad.mlir x.npy --check -o slope.npy") == "running\nThe interpreter agrees.\n"
    np.testing.assert_array_equal(np.load("slope.npy"), 2 * X)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_line_ends_and_marks_change_nothing(tenfold, mark, end):
    commands = ("run scale.mlir x.npy 2", "opt scale.mlir", "run model.py:squares x.npy")
    expected = list(map(tenfold, commands))
    for name, text in (("scale.mlir", IR), ("model.py", MODEL)):
        Path(name).write_bytes((mark + text.replace("\n", end)).encode())
    assert list(map(tenfold, commands)) == expected


def test_a_function_runs_once(tenfold):
    assert (
        tenfold("run model.py:total x.npy --check")
        == "running\nresult: f32 = 55.0\nThe interpreter agrees.\n"
    )


def test_written_arguments_are_results(tenfold):
    np.savez("weights.npz", w=np.asfortranarray(X), b=X)
    tenfold("run model.py:step weights.npz 0.5 --check -o out.npz")
    np.testing.assert_equal(dict(np.load("out.npz")), {"arguments[0]['w']": X - 0.5})


def test_a_disagreement_is_reported(tenfold, monkeypatch):
    wrong = Outcome([X * X + (X == 4) * np.float32(0.01)], {})
    monkeypatch.setattr(programs, "outcome_of", lambda entry, arrays: wrong)
    message = tenfold("run model.py:squares x.npy --check", 1)
    assert "result 0 differs in 1 of 6 elements, first at [1, 1]: 16.0, not 16.01" in message
    assert "agrees" in tenfold("run model.py:squares x.npy --check --rtol 0.01")


def test_what_counts_as_a_difference():
    assert difference([np.nan, np.inf, 1e-17, 1, 1], [np.nan, np.inf, 0, 1, 1]) is None
    for found, expected in (
        (np.nan, 1.0),
        (np.inf, -np.inf),
        (2**60, 2**60 + 1),
        (np.float32(1), 1.0),
        (1j, -1j),
    ):
        assert difference(found, expected)


@pytest.mark.parametrize("arguments", ["squares f32[16]", "step {'w':f64[4,4]} 0.1"])
def test_bench(tenfold, arguments):
    printed = tenfold(f"bench model.py:{arguments} --seconds 0.01")
    assert re.fullmatch(
        r" +best +median\nNumPy .*s\nTenfold .*s\nTenfold is [\d.e+]+ times as fast, .*\n", printed
    )


def test_explain(tenfold):
    assert tenfold("explain model.py:total f32[8] --grad") == "Wrote report.html.\n"
    assert "made-up data" in Path("report.html").read_text("utf-8")
    assert "Nothing was run" in tenfold("explain model.py:squares x.npy --no-measure -o -")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run absent.mlir", "No such file"),
        ("run x.npy", "not UTF-8"),
        ("run empty.mlir", "has no ten.func"),
        ("run model.py x.npy", "FILE.py:FUNCTION"),
        ("run broken.mlir", "broken.mlir:3:"),
        ("run scale.mlir:other", "NAME is one of scale"),
        ("run scale.mlir x.npy", "takes (f32[2, 3], f32), which is 2 arguments, not 1"),
        ("run scale.mlir f64[2,3] 1", "argument 0 must be f32[2, 3], not f64[2, 3]"),
        ("run scale.mlir x.npy 1j", "argument 1 must be f32, not c128"),
        ("run scale.mlir x.npy 'a'", "argument 1 must be f32"),
        ("run scale.mlir absent.npy 1", "cannot read absent.npy: No such file"),
        ("run scale.mlir cut.npy 1", "cut.npy is damaged"),
        ("run scale.mlir objects.npy 1", "not arrays of numbers"),
        ("run scale.mlir x.npy 1 -o out.npy", "name a .npz file"),
        ("run scale.mlir x.npy 1 -o out.txt", "must be a .npy or a .npz file"),
        ("run scale.mlir x.npy 1 -o absent/out.npz", "cannot write absent/out.npz"),
        ("run scale.mlir x.npy 1 --device abacus", "abacus"),
        ("run model.py:pick x.npy 7", "IndexError"),
        ("run model.py:squares", "missing 1 required"),
        ("bench model.py:wrong x.npy", 'model.py", line 19'),
        ("bench model.py:squares f32[9999999,9999999,999]", "do not fit into memory"),
        ("bench model.py:squares x.npy --seconds 0", "positive"),
        ("explain model.py:absent", "has no function"),
        ("explain model.py:wrong x.npy", 'model.py", line 19'),
        ("explain model.py:squares x.npy --no-measure -o .", "cannot write ."),
    ],
)
def test_bad_input_gets_one_message(tenfold, line, words):
    Path("empty.mlir").touch()
    Path("broken.mlir").write_text(IR.replace("%x, %s :", "%x %s :"), "utf-8")
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-5])
    np.save("objects.npy", np.array([{}]))
    assert words in tenfold(line, 1)


@pytest.mark.parametrize("line", ["dump model.py:squares x.npy", "opt scale.mlir", "run scale.mlir x.npy 2"])
def test_only_a_terminal_gets_colour(tenfold, line, monkeypatch):
    plain = tenfold(line)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    coloured = tenfold(line)
    assert coloured != plain == re.sub(r"\x1b\[[\d;]*m", "", coloured)
    monkeypatch.setenv("NO_COLOR", "1")
    assert tenfold(line) == plain


@pytest.mark.parametrize("stage", ["traced", "optimized", "kernels", "scheduled"])
def test_a_dump_with_named_sizes_runs_at_any_size(tenfold, stage):
    Path("rows.py").write_text("def f(x, w):\n    y = x[1::2] @ w\n    return y - y.sum(0) / 2, x.sum(1)\n")
    Path("rows.mlir").write_text(text := tenfold(f"dump rows.py:f f32[n,m] f32[m,4] --stage {stage}"))
    assert to_text(parse(text)).strip() == text.strip()
    for n, m in (1, 3), (2, 1), (9, 0), (37, 21):
        tenfold(f"run rows.mlir f32[{n},{m}] f32[{m},4] --check --device cpu")
    assert "needs n - 1 >= 0" in tenfold("run rows.mlir f32[0,5] f32[5,4] --device cpu", status=1)
    assert "must be f32[5, 4]" in tenfold("run rows.mlir f32[4,5] f32[6,4] --device cpu", status=1)
