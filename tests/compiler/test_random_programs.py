"""Random NumPy programs: compiled against NumPy, derivatives against differences, vmap against loops."""

import pytest

from support.random_programs import check_program
from support.smooth_programs import check_batching, check_derivatives

BATCHES = 4

pytestmark = pytest.mark.parametrize("batch", range(BATCHES))


def test_compiled_programs_give_the_bits_that_numpy_gives(batch, exhaustive):
    for seed in range(batch, 1000 if exhaustive else 120, BATCHES):
        check_program(seed)


def test_first_and_second_derivatives(batch, exhaustive):
    for seed in range(batch, 120 if exhaustive else 16, BATCHES):
        check_derivatives(seed)


def test_batching(batch, exhaustive):
    for seed in range(batch, 200 if exhaustive else 24, BATCHES):
        check_batching(seed)
