"""Random `ten` functions keep their meaning through each pass, print and parse, and compile right."""

import numpy as np
import pytest
from xdsl.context import Context

from support.each_pass import check_each_pass
from support.ir_programs import RandomFunction, run_compiled
from tenfold.dialects import ten
from tenfold.dialects.text import parse, to_text
from tenfold.passes import manager
from tenfold.pipeline import compile_function
from tenfold.runtime.target import Target, host

AVX2 = Target(host().triple, "haswell", frozenset({"avx2", "fma", "f16c"}))


def assert_equal(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)


def random_function(seed):
    return RandomFunction(seed, control=seed % 5 < 2)


def check(seed):
    case = random_function(seed)
    expected = ten.interpret(case.function, case.arguments)
    if seed % 4 == 1:
        check_each_pass(compile_function(case.function), "gpu", [case.arguments])
    module = check_each_pass(compile_function(case.function), "cpu", [case.arguments])
    for stage in (case.function, module):
        printed = to_text(stage)
        reread = parse(printed)
        assert to_text(reread if stage is module else reread.body.block.first_op) == printed
    target = AVX2 if seed % 4 == 0 and "avx2" in host().features else None
    assert_equal(run_compiled(case.function, case.arguments, target, at_end=seed % 3 > 0), expected)


@pytest.mark.parametrize("batch", range(8))
def test_random_functions(batch, exhaustive):
    for seed in range(batch, 2400 if exhaustive else 32, 8):
        try:
            check(seed)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{to_text(random_function(seed).function)}")
            raise


def test_a_pass_that_is_skipped_had_no_work(sample):
    for seed in sample(range(200), 10):
        steps = compile_function(random_function(seed).function).after_each_pass()
        for name, module in steps:
            if not manager.has_work(name, module):
                before = to_text(module)
                manager.create(name).apply(Context(), module)
                assert to_text(module) == before, (seed, name)
