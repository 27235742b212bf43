"""Programs that other array compilers got wrong, compared strictly with NumPy."""

import pytest

import tenfold
from support import value_cases
from support.agreement import assert_agrees

CASES = [name.removeprefix("case_") for name in vars(value_cases) if name.startswith("case_")]

# The contract lets transcendental functions differ by 4 ulp, and sums be reordered. All else is exact.
ULPS = {
    "trig_large_arguments": 4,
    "expm1_log1p_tiny": 4,
    "power_special_values": 4,
    "subnormals_kept": 4,
    "float32_long_sum": 4,
    "weak_python_scalars": 4,
}


@pytest.mark.parametrize("name", CASES)
def test_case_agrees_with_numpy(name, device):
    case = getattr(value_cases, f"case_{name}")
    function, args = case()
    compiled = tenfold.compile(function, device=device)
    for _ in range(1 if device else 2):
        assert_agrees(function, *args, compiled=compiled, ulps=ULPS.get(name, 0))


def test_an_argument_that_is_also_captured_is_one_array():
    (plain, plain_args), (function, args) = (value_cases.case_captured_array_is_live() for _ in range(2))
    compiled = tenfold.compile(function)
    for _ in range(2):
        assert compiled(*args).tolist() == plain(*plain_args).tolist()
        assert args[0].tolist() == plain_args[0].tolist()
