"""Random programs give the right bits under the interpreter, and their kernels compile."""

import contextlib
import dataclasses

import numpy as np
import pytest

from support.gpu import compile_kernels, make_the_gpu_tiny, plan_of, run_plan, set_pass_options
from support.ir_programs import RandomFunction
from support.random_programs import RandomProgram, check_program
from tenfold.dialects import ten
from tenfold.dialects.text import to_text
from tenfold.runtime.devices.launch_plan import Launch


@contextlib.contextmanager
def small_case(seed):
    case = RandomFunction(seed)
    with pytest.MonkeyPatch.context() as patch:
        if seed % 2 and case.limit <= 600:
            make_the_gpu_tiny(patch)
        if seed % 5 == 0:
            set_pass_options(patch, {"gpu-narrow-offsets": None})
        try:
            yield case
        except Exception as error:
            error.add_note(f"seed {seed}:\n{to_text(case.function)}")
            raise


def with_other_configurations(plan):
    def changed(step):
        if not isinstance(step, Launch):
            return step
        choices = step.kernel.configurations
        return step._replace(kernel=dataclasses.replace(step.kernel, configurations=choices[1:] or choices))

    return dataclasses.replace(plan, steps=tuple(map(changed, plan.steps)))


@pytest.mark.parametrize("batch", range(4))
def test_random_functions(batch, exhaustive):
    for seed in range(100 + batch, 400 if exhaustive else 164, 4):
        with small_case(seed) as case:
            if case.limit > 6000 and seed % 3:
                continue
            plan = plan_of(case.function)
            results = run_plan(
                plan if seed % 7 else with_other_configurations(plan), case.function, case.arguments
            )
            for result, wanted in zip(results, ten.interpret(case.function, case.arguments), strict=True):
                np.testing.assert_array_equal(result, wanted, strict=True)


def test_random_functions_compile(sample):
    for seed in sample(range(40), 4):
        with small_case(seed) as case:
            compile_kernels(plan_of(case.function), 80 if seed % 3 else 90)


@pytest.mark.parametrize("is_tiny", [False, True])
def test_random_numpy_programs(is_tiny, exhaustive, monkeypatch):
    if is_tiny:
        make_the_gpu_tiny(monkeypatch)
    for seed in range(is_tiny, 120 if exhaustive else 24, 2):
        check_program(RandomProgram(seed, limits=(12, 60, 600)), device="triton-interpreter")
