"""The IR gives the same results after each pass of the GPU's schedule, and its text holds every decision."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import tenfold
from support.each_pass import check_each_pass
from support.gpu import make_the_gpu_tiny
from support.ir_programs import RandomFunction
from tenfold.codegen.triton.program import kernels_of
from tenfold.dialects import kernel
from tenfold.dialects.kernel import frames
from tenfold.dialects.text import parse, to_text
from tenfold.passes import manager
from tenfold.pipeline import compile_function
from tenfold.tools.comparison import differences
from tenfold.tools.programs import outcome_of

RANDOM = np.random.default_rng(0)


def whole(*shape, dtype="f4"):
    """Any order of summation gives the same bits for these."""
    return RANDOM.integers(-3, 4, shape).astype(dtype)


def assigned(x, indices, new):
    x[indices] = new


def centred(x):
    rest = (x - x.max(axis=-1, keepdims=True)) % 3
    return rest - rest.sum(axis=-1, keepdims=True)


def sorted_masks(source):
    """Their order is that of an access's operands, which its text does not keep."""
    return re.sub(r"(?<=mask=)\w+( & \w+)+", lambda masks: " & ".join(sorted(masks[0].split(" & "))), source)


def summary(plan):
    return [
        (
            each.name,
            each.pointers,
            [(sorted_masks(x.source), x.grid, x.warps, x.stages) for x in each.configurations],
        )
        for each in kernels_of(plan)
    ]


def check(function, arguments):
    """Gives the scheduled IR's text. Each pass takes what was parsed from the text of the one before it."""
    compilation, expected = compile_function(function), outcome_of(function, arguments)
    text = compilation.ir("kernels", lines=True, for_gpu=True)
    module = parse(text)
    for step in manager.flatten(["schedule-for-gpu"]):
        manager.run(module, [step])
        if text != (text := to_text(module, lines=True)):
            module = parse(text)
            (program,) = (op for op in module.ops if isinstance(op, kernel.ProgramOp))
            try:
                assert not differences(outcome_of(program, arguments), expected, arguments, 0, 0)
            except Exception as error:
                error.add_note(f"after {step}:\n{to_text(module)}")
                raise
    assert summary(compile_function(module).launch_plan) == summary(compilation.launch_plan)
    return to_text(module)


# The function, its arguments, and what its schedule must contain.
CASES = {
    "sum": (lambda x: (x.sum(), x.argmax(), x.argmin()), [whole(301)], "gpu.chunk"),
    "rows": (centred, [whole(3, 301)], "_phase4"),
    "spilled rows": (centred, [whole(300, 101)], "kernel.alloc"),
    "scan": (np.cumsum, [whole(301, dtype="i4")], "gpu.chunk", "gpu.inclusive_scan"),
    "scan of rows": (lambda x: np.maximum.accumulate(x, 1), [whole(300, 9)], "gpu.inclusive_scan"),
    "scatter": (np.add.at, [whole(4, 3), whole(50, dtype="i8"), whole(50, 3)], "gpu.atomic"),
    "last write wins": (assigned, [whole(4, 3), whole(50, dtype="i8"), whole(50, 3)], "gpu.atomic", " if "),
    "product": (lambda a, b: abs(a @ b - 1), [whole(2, 5, 301), whole(2, 301, 6)], "gpu.chunk"),
}


@pytest.mark.parametrize("name", CASES)
def test_each_rewrite(name, monkeypatch):
    make_the_gpu_tiny(monkeypatch)
    function, arguments, *marks = CASES[name]
    traced = tenfold.compile(lambda *operands: function(*operands)).lower(*arguments).function
    text = check(traced, arguments)
    assert [mark for mark in marks if mark not in text] == [], text


@pytest.mark.parametrize("most_lanes", [1, 4])
def test_the_interpreter_carries_a_scan_across_the_parts_of_its_loop(most_lanes, monkeypatch):
    monkeypatch.setattr(frames, "MOST_LANES", most_lanes)
    x = whole(10)
    assert "gpu.inclusive_scan" in check(tenfold.compile(lambda x: x.cumsum()).lower(x).function, [x])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("ufunc", [np.add, np.multiply, np.maximum])
def test_a_scan_that_may_be_empty_reads_no_seed(ufunc, axis, monkeypatch):
    make_the_gpu_tiny(monkeypatch)
    compiled = tenfold.compile(lambda x: ufunc.accumulate(x, axis), device="triton-interpreter")
    function = compiled.lower(tenfold.Spec(("m", "n"), "f4")).function
    calls = [[np.sign(whole(*shape))] for shape in [(0, 3), (3, 0), (1, 1), (2, 301), (301, 2)]]
    check_each_pass(compile_function(function), "gpu", calls)


def test_a_scan_that_may_be_empty_keeps_the_sign_of_zero():
    compiled = tenfold.compile(lambda x: np.cumsum(x), device="triton-interpreter", dynamic=True)
    x = np.array([-0.0] * 20 + [1, 2], "f4")
    assert np.asarray(compiled(x)).tobytes() == np.cumsum(x).tobytes()


@pytest.mark.parametrize("batch", range(4))
def test_random_functions(batch, exhaustive):
    for seed in range(batch, 1200 if exhaustive else 28, 4):
        case = RandomFunction(seed, control=seed % 5 == 0)
        with pytest.MonkeyPatch.context() as patch:
            if case.limit <= 6000:
                make_the_gpu_tiny(patch)
            try:
                check(case.function, case.arguments)
            except Exception as error:
                error.add_note(f"seed {seed}:\n{to_text(case.function)}")
                raise


def test_scratch_does_not_overwrite_what_a_failed_check_saves():
    pytest.importorskip("triton")

    def step(state, x, sign):
        state.values = x * 2
        if sign[0] < 0:
            raise ValueError("negative")
        state.values = np.cumsum(np.cumsum(x + 1)[::-1] * x[::-1])[::-1] + 1
        return state.values.sum()

    state, x = SimpleNamespace(values=np.zeros(50)), np.arange(50.0)
    with pytest.raises(ValueError, match="negative"):
        tenfold.compile(step, device="triton-interpreter")(state, x, -np.ones(2))
    np.testing.assert_array_equal(state.values, x * 2)
