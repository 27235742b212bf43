"""Random NumPy programs: compiled against NumPy, derivatives against differences, vmap against loops."""

import pytest

from support.random_programs import RandomProgram, check_program
from support.smooth_programs import SmoothProgram
from support.transform_checks import check_batching, check_derivatives, check_values

BATCHES = 4

pytestmark = pytest.mark.parametrize("batch", range(BATCHES))


def test_compiled_programs_give_the_bits_that_numpy_gives(batch, exhaustive):
    for seed in range(batch, 800 if exhaustive else 60, BATCHES):
        check_program(RandomProgram(seed))


def test_loops_branches_and_masks(batch, exhaustive):
    for seed in range(batch, 200 if exhaustive else 24, BATCHES):
        check_values(SmoothProgram(seed))


def test_first_and_second_derivatives(batch, exhaustive):
    for seed in range(batch, 80 if exhaustive else 8, BATCHES):
        check_derivatives(SmoothProgram(seed))


def test_batching(batch, exhaustive):
    for seed in range(batch, 160 if exhaustive else 20, BATCHES):
        check_batching(SmoothProgram(seed))
