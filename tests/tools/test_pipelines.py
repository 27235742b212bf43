"""Whole pipelines, passes from outside, and IR files of any stage."""

import io
import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from xdsl.utils.exceptions import PassFailedException

import tenfold
from tenfold.dialects import ten
from tenfold.extend import RewritePass
from tenfold.passes import ENTRIES, PIPELINES
from tenfold.tools.cli import main

LIT = Path(__file__).parent.parent / "filecheck"
SOURCE = """
ten.func @f(%x: f32[64, 256]) -> (f32[64]) {
  %e = ten.sin %x : f32[64, 256]
  %s = ten.reduce %e combine="add" axes=[1] : f32[64]
  ten.return %s
}
"""
GRADIENT = """
ten.func @g(%x: f32) -> (f32) {
  %y, %dx = ten.vjp %x, %x wrt=[0] of=[0] : f32, f32 (%a: f32) {
    ten.return %a
  }
  ten.return %dx
}
"""
PLUGIN = """
from dataclasses import dataclass
from tenfold.extend import RewritePass

@dataclass(frozen=True)
class Swap(RewritePass):
    name = "swap"
    to: str = "cos"

    def rewrite(self, builder, op, operands):
        return operands[0].apply(self.to) if op.name == "ten.sin" else None
"""


class Swap(RewritePass):
    name = "swap"
    to = "cos"

    def rewrite(self, builder, op, operands):
        return operands[0].apply(Swap.to) if op.name == "ten.sin" else None


@pytest.fixture
def tool(capsys, monkeypatch):
    def run(*arguments, text=SOURCE, status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        found, printed = main(list(map(str, arguments))), capsys.readouterr()
        assert found == status, printed.err
        return (printed.err if status else printed.out).strip()

    return run


def test_each_stage_goes_on_from_the_text_of_an_earlier_one(tool):
    scheduled, text = tool("opt", "-p", "cpu"), SOURCE
    assert "lanes=" in scheduled and "tasks=" in scheduled
    for stage in ("optimized", "kernels", "scheduled", "scheduled"):
        text = tool("dump", "-", "--stage", stage, text=text)
    assert text == scheduled
    assert tool("opt", "-t", "llvm", text=text) == tool("dump", "-", "--stage", "llvm")


def test_an_edited_schedule_is_followed_or_refused(tool):
    text = tool("opt", "-p", "cpu", "--cpu", "sse4")
    assert "<2 x float>" in tool("dump", "-", "--stage", "llvm", text=text.replace("lanes=16", "lanes=2"))
    assert "power of two" in tool("opt", text=text.replace("lanes=16", "lanes=3"), status=1)
    assert "make the tasks" in tool("opt", text=text.replace("chunk=", "chunk=9"), status=1)


@pytest.mark.parametrize(
    ("arguments", "text", "advice"),
    [
        ("-p fuse", GRADIENT, "run autodiff first"),
        ("-p vectorize", SOURCE, "run fuse first"),
        ("-p fuse,create-tasks", SOURCE, "run vectorize first"),
        ("-t llvm", SOURCE, "run -p cpu first"),
    ],
)
def test_ir_that_needs_an_earlier_pass_names_it(tool, arguments, text, advice):
    assert advice in tool("opt", *arguments.split(), text=text, status=1)


def test_the_list_has_every_pass_and_pipeline(tool):
    heads = {line.strip().partition("{")[0] for line in tool("opt", "--list").splitlines()}
    assert heads >= {*ENTRIES, *PIPELINES}


def test_a_plugin(tool, tmp_path):
    (path := tmp_path / "my_pass.py").write_text(PLUGIN)
    assert "ten.cos" in tool("opt", "--plugin", path, "-p", "swap,cpu")
    assert "ten.tan" in tool("opt", "--plugin", path, "-p", "swap{to=tan}")
    swap = runpy.run_path(path)["Swap"]("exp")
    assert tenfold.compile(lambda x: np.sin(x), passes=[swap])(np.zeros(1)) == 1
    path.write_text("x = 1")
    assert "defines no pass" in tool("opt", "--plugin", path, status=1)


def sine(x):
    return np.sin(x)


def test_the_disk_cache_follows_what_a_pass_does(monkeypatch, tmp_path):
    monkeypatch.setenv("TENFOLD_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TENFOLD_CACHE_MB", "16")
    x = np.ones(3)
    np.testing.assert_allclose(tenfold.compile(sine)(x), np.sin(x))
    for to, is_stored in (("cos", False), ("exp", False), ("cos", True)):
        monkeypatch.setattr(Swap, "to", to)
        lowered = tenfold.compile(sine, passes=[Swap()]).lower(x)
        np.testing.assert_allclose(lowered.compile()(x), getattr(np, to)(x))
        assert lowered._compilation.from_disk == is_stored
        assert f"ten.{to}" in lowered.ir("optimized") and f"ten.{to}" in lowered.ir("scheduled")


def test_passes_survive_pickling_and_apply_to_gradients():
    compiled = pickle.loads(pickle.dumps(tenfold.compile(sine, passes=[Swap()])))
    assert compiled(np.zeros(1)) == 1
    assert tenfold.compile(tenfold.grad(np.cos), passes=[Swap()])(np.array(0.0)) == -1


def test_bad_passes():
    class Breaks(RewritePass):
        def rewrite(self, builder, op, operands):
            if isinstance(op, ten.ReduceOp):
                op.axes = (7,)

    with pytest.raises(TypeError, match=r"passes=\[MyPass\(\)\]"):
        tenfold.compile(sine, passes=[Swap])
    with pytest.raises(PassFailedException, match="Breaks left invalid IR"):
        tenfold.compile(lambda x: x.sum(), passes=[Breaks()])(np.ones(3))


def test_every_pass_has_a_lit_test():
    lines = [line for path in LIT.rglob("*.mlir") for line in path.read_text().splitlines() if "RUN:" in line]
    assert ENTRIES.keys() - set(re.findall(r"[\w-]+", " ".join(lines))) == set()
