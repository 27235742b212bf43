"""Whole programs against plain Python: their results, their effects, and one compilation for each."""

import numpy as np
import pytest

from support import container_programs, control_programs, library_programs, program_cases
from support.observing import assert_same_program, programs_in, usual_calls

CASES = {name.removeprefix("case_"): x for name, x in vars(program_cases).items() if name.startswith("case_")}
ROLLED = "progress_print", "failure_message_never_printed", "append_history", "comprehension_sweep"
ROLLED += "itertools_combinations", "zip_with_repeated_list", "list_of_floats"


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    function, args = CASES[name]()
    compiled = assert_same_program(function, args, args)
    if name in ROLLED:
        assert len(compiled.lower(*args).ir("traced").splitlines()) < 400


@pytest.mark.sampled(6)
@pytest.mark.parametrize("function", programs_in(container_programs))
def test_containers_and_variants(function):
    assert_same_program(function, *usual_calls())


@pytest.mark.sampled(4)
@pytest.mark.parametrize("function", programs_in(control_programs))
def test_handlers_and_recursion(function):
    assert_same_program(function, *usual_calls())


@pytest.mark.sampled(4)
@pytest.mark.parametrize("function", programs_in(library_programs))
def test_libraries(function):
    compiled = assert_same_program(function, *usual_calls())
    if getattr(function, "is_lowered", False):
        assert compiled.lower(*usual_calls()[0]).host_calls == ()


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "function",
    [
        *(container_programs.a_stack, container_programs.counting, container_programs.none_or_an_array),
        *(library_programs.legacy_draws, library_programs.any_ufunc, library_programs.host_calls_in_a_loop),
    ],
)
def test_on_a_device(function, device):
    assert_same_program(function, usual_calls()[0], device=device)


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "function",
    [
        *(container_programs.a_stack, container_programs.a_history_of_arrays),
        *(container_programs.nested_comprehensions, control_programs.each_handler_gets_its_own),
        library_programs.legacy_draws,
    ],
)
def test_with_symbolic_sizes(function):
    rng = np.random.default_rng(0)
    calls = [(rng.normal(size=n), rng.integers(0, 10, n)) for n in (200, 330, 212)]
    assert_same_program(function, *calls, dynamic=True)
