"""Random NumPy programs give, compiled, the very bits that NumPy gives."""

import pytest

from support.random_programs import check_program

BATCHES = 8


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_programs_agree_with_numpy(batch, exhaustive):
    for seed in range(batch, 1200 if exhaustive else 160, BATCHES):
        check_program(seed)
