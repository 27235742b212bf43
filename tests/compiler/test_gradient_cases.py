"""Gradients that other systems got wrong, through the public API."""

import numpy as np
import pytest

import tenfold
from support import gradient_cases

CASES = [name.removeprefix("case_") for name in vars(gradient_cases) if name.startswith("case_")]


@pytest.mark.parametrize("mode", ["grad", "jacfwd"])
@pytest.mark.parametrize("name", CASES)
def test_gradient_is_right(name, mode, device):
    function, args, expected = getattr(gradient_cases, f"case_{name}")()
    gradient = tenfold.compile(getattr(tenfold, mode)(function), device=device)(*args)
    np.testing.assert_allclose(gradient, expected, rtol=1e-14, atol=1e-15, equal_nan=False, strict=True)
