"""Between `ten` and `kernel`, each decision stands in the IR: it prints, parses back and runs."""

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

import tenfold
from support.ir_programs import RandomFunction
from tenfold.dialects import loop, ten
from tenfold.dialects.text import parse, to_text
from tenfold.passes import manager


def before_fusion(function, target="cpu"):
    passes, module = list(manager.flatten([target])), ModuleOp([function.clone()])
    manager.run(module, passes[: passes.index("fuse-producers")])
    return module


def check_each_step(function, arguments, pipeline, assert_same):
    """Runs each pass on the text that the one before it printed. Gives the passes that changed anything."""
    whole = before_fusion(function, "cpu" if pipeline == "fuse" else "gpu")
    expected, text, changed = ten.interpret(whole.body.block.first_op, arguments), to_text(whole), set()
    module = parse(text)
    for step in manager.flatten([pipeline]):
        manager.run(module, [step])
        if text == (text := to_text(module)):
            continue
        changed.add(manager.name_of(step))
        module = parse(text)
        if isinstance(lowered := module.body.block.first_op, loop.FuncOp):
            for result, wanted in zip(loop.interpret(lowered, arguments), expected, strict=True):
                assert_same(result, wanted, err_msg=f"after {step}", strict=True)
            manager.run(module, [step])
            assert to_text(module) == text, f"{step} is not idempotent"
    manager.run(whole, [pipeline])
    assert text == to_text(whole)
    return changed


@pytest.mark.parametrize("pipeline", ["fuse", "fuse-for-gpu"])
def test_random_functions(pipeline, sample):
    for seed in sample(range(1000, 1300), 6):
        case = RandomFunction(seed, control=seed % 3 == 0)
        check_each_step(case.function, case.arguments, pipeline, np.testing.assert_array_equal)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


LARGE = {
    "column sums": ("split-reductions", lambda x: x.sum(0), [(9001, 4)]),
    "whole sum": ("split-reductions", lambda x: (np.exp(x).sum(), x.argmax()), [(100_003,)]),
    "deep": ("split-reductions", lambda a, b: a @ b, [(8, 4099), (4099, 8)]),
    "gram": ("halve-symmetric", lambda a: a @ a.T, [(128, 256)]),
    "scaled weights": ("tile-prologues", lambda x, w: x @ np.tanh(w), [(8, 256), (256, 1031)]),
    "attention": ("tile-chains", lambda q, k, v: softmax(q @ k.T) @ v, [(1031, 8), (256, 8), (256, 8)]),
    "argmax": ("contract-arrays", lambda x: (softmax(x).argmax(1), x.min(1)), [(16, 40)]),
}


@pytest.mark.parametrize("name", LARGE)
def test_shapes_that_random_functions_do_not_reach(name):
    def assert_close(result, wanted, **options):
        np.testing.assert_allclose(result, wanted, rtol=1e-9, atol=1e-9, **options)

    step, function, shapes = LARGE[name]
    arguments = [np.random.default_rng(n).normal(size=shape) for n, shape in enumerate(shapes)]
    (traced,) = parse(tenfold.compile(function).lower(*arguments).ir("traced")).ops
    assert step in check_each_step(traced, arguments, "fuse", assert_close)


FAILING = """
ten.func @step(%w: f32[300], %g: f32[300], %ok: bool) -> (f32[300] into=0) {
  %scaled = ten.multiply %w, %g : f32[300]
  ten.check %ok, %scaled, %g, %w into=[0, none, none] state=7 error="ValueError" message="diverged"
  %moved = ten.add %scaled, %g : f32[300]
  ten.return %moved
}
"""


def test_a_failure_leaves_its_frame_state_after_each_pass():
    module, w, g = parse(FAILING), np.arange(300, dtype=np.float32), np.full(300, 2, np.float32)
    for step in list(manager.flatten(["fuse"]))[:-1]:
        manager.run(module, [step])
        outcome = loop.execute(module.body.block.first_op, [w, g, np.array(False)])
        assert (str(outcome.error), outcome.state) == ("diverged", 7)
        np.testing.assert_array_equal([outcome.written[0], *outcome.saved], [w * g, g, w])


SHIFTED = """
loop.func @f into=[none] {
  %x = loop.argument strides=[1] : i64[8]
  %y = loop.result strides=[1] : i64[8]
  %t = loop.alloc strides=[1] : i64[8]
  AROUND {
    loop.nest (i0 < 8) { v0 = load %x[i0] : i64  store v0, %t[i0] }
    loop.nest (i0 < 8) { v0 = load %t[-i0 + 7] : i64  store v0, %y[i0] }
  }
}
"""


@pytest.mark.parametrize(("around", "is_legal"), [("loop.kernel", True), ("loop.for i0 < 8", False)])
def test_the_interpreter_exposes_a_fusion_that_breaks_a_dependence(around, is_legal):
    (function,) = parse(SHIFTED.replace("AROUND", around)).ops
    assert np.array_equal(loop.interpret(function, [np.arange(8)])[0], np.arange(8)[::-1]) == is_legal
