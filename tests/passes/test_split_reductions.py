"""Split reductions give what whole ones give: in the IR after each pass, and in generated code."""

import numpy as np
import pytest

import tenfold
from support.gpu import make_the_gpu_tiny
from tenfold.dialects import kernel, loop
from tenfold.dialects.text import parse, to_text
from tenfold.passes import PIPELINES, manager
from tenfold.tools.comparison import differences
from tenfold.tools.programs import outcome_of

RANDOM = np.random.default_rng(0)


def whole(*shape, dtype="f4"):
    """Any order of summation gives the same bits for these, and a search meets ties."""
    return RANDOM.integers(-3, 4, shape).astype(dtype)


def planted(x, value, *positions):
    x.flat[list(positions)] = value
    return x


def scaled_in_place(x):
    x *= 2
    return x.sum(), x.argmin()


def peaks(x):
    rest = (x - x.max(axis=1, keepdims=True)) % 3
    return rest.sum(axis=1).argmax(), (rest * x).sum()


def of_a_slice(x, ends):
    part = x[ends[0] : ends[1]]
    return part.sum(), part.max(initial=-9), (part * part).sum()


def best_of_a_slice(x, ends):
    return x[ends[0] : ends[1]].argmax()


CASES = {
    "siblings": (lambda x: (x.sum(), x.min(), x @ x, x.any()), whole(1009)),
    "ties": (lambda x: (x.argmax(), x.argmin(), x.max()), planted(whole(1009), 4, 700, 1008)),
    "NaN": (lambda x: (x.argmax(), x.argmin(), x.max()), planted(whole(1009), np.nan, 1008, 600, 601)),
    "nothing but -inf": (lambda x: x.argmax(), np.full(1009, -np.inf)),
    "complex": (lambda x: (x.sum(), x.argmax()), whole(300) + 1j * whole(300)),
    "in place": (scaled_in_place, whole(1009, dtype="i2")),
    "rows with locals": (peaks, whole(301, 19)),
    "three rows": (peaks, whole(3, 301)),
    "transposed": (lambda x: (x * x.T).sum(), whole(150, 150)),
    "range": (of_a_slice, whole(1009), np.array([130, 900])),
}


@pytest.fixture
def fine_grain(monkeypatch):
    """Then small arrays take the ways of large ones."""
    for pipeline in ("fuse", "schedule-for-cpu"):
        steps = PIPELINES[pipeline]
        finer = (f"{x}{{grain=10}}" if x in ("split-reductions", "create-tasks") else x for x in steps)
        monkeypatch.setitem(PIPELINES, pipeline, tuple(finer))


def check_each_pass(target, function, *arguments):
    module = parse(text := tenfold.compile(function).lower(*arguments).ir("optimized"))
    expected, has_split = outcome_of(module.body.block.first_op, arguments), False
    for step in manager.flatten([f"lower-for-{target}", f"schedule-for-{target}"]):
        before = module.clone() if "split-reductions" in step else None
        manager.run(module, [step])
        has_split |= before is not None and to_text(before) != to_text(module)
        if has_split and text != (text := to_text(module)):
            module = parse(text)
            (program,) = (op for op in module.ops if isinstance(op, loop.FuncOp | kernel.ProgramOp))
            assert not differences(outcome_of(program, arguments), expected, arguments, 0, 0), step
    assert has_split


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_the_ir_after_each_pass(target, fine_grain, monkeypatch, sample):
    make_the_gpu_tiny(monkeypatch)
    for case in sample(CASES.values(), 2):
        check_each_pass(target, *case)


def test_generated_code(fine_grain, sample):
    for function, *arguments in sample(CASES.values(), 5):
        compiled, mine, theirs = tenfold.compile(function), *([x.copy() for x in arguments] for _ in range(2))
        assert "tasks=" in compiled.lower(*arguments).ir("scheduled")
        np.testing.assert_equal((compiled(*mine), mine), (function(*theirs), theirs))


@pytest.mark.parametrize("function", [of_a_slice, best_of_a_slice])
def test_ranges_that_begin_and_end_anywhere(function, fine_grain):
    compiled, x = tenfold.compile(function), planted(whole(1009), -np.inf, *range(300, 330))
    assert "kernel.bind_size" in compiled.lower(x, np.array([0, 1])).ir("scheduled")
    ranges = [(0, 1009), (1, 1008), (127, 129), (128, 256), (1008, 1009), (301, 329), (400, 1000), (0, 1)]
    for ends in map(np.array, ranges + [(500, 500), (900, 20)] * (function is of_a_slice)):
        np.testing.assert_equal(compiled(x, ends), function(x, ends), err_msg=str(ends))


def test_a_long_sum_is_right_to_the_last_places():
    x = np.full(3_000_017, 0.1, np.float32)
    total = tenfold.compile(lambda x: x.sum())(x)
    assert abs(total - x.sum(dtype="f8")) <= 2 * np.spacing(total)
