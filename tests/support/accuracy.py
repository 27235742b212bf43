"""The worst error of each vector math function, as a Markdown table: `make accuracy ARGS='exp log'`.

A float32 function of one operand is run on all 2**32 values, against float64. The others are run on random
samples of all magnitudes, against long double (mpmath for erf and erfc, on fewer samples).
"""

import sys

import numpy as np
import scipy.special

import tenfold
from support.elements import operands_for, precise, ulp_errors

FUNCTIONS = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "sin", "cos", "tan", "arcsin"),
    *("arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "erf", "erfc"),
    *("power", "arctan2", "hypot"),
)
_BATCH = 1 << 20
_BATCHES = 20


@tenfold.compile
def _worst_in_float32(actual, exact):
    """`ulp_errors(actual, exact).max()`, which would take an hour for each function."""
    facts, wide = np.finfo(np.float32), actual.astype(np.float64)
    size = np.clip(abs(exact), facts.smallest_normal, facts.max)
    unit = (size.view(np.int64) >> 52 << 52).view(np.float64) * 2.0**-facts.nmant
    errors = abs(np.clip(wide, -(2.0**128), 2.0**128) - np.clip(exact, -(2.0**128), 2.0**128)) / unit
    is_same = (wide == exact) & (np.signbit(wide) == np.signbit(exact)) | np.isnan(wide) & np.isnan(exact)
    is_special = ~np.isfinite(exact) | np.isnan(wide) | (exact == 0)
    return np.where(is_special, np.where(is_same, 0.0, np.inf), errors).max()


def over_every_float32(function):
    compiled, worst = tenfold.compile(lambda x: function(x)), 0.0
    for first in range(0, 2**32, _BATCH):
        x = (np.arange(_BATCH, dtype=np.uint32) + np.uint32(first)).view(np.float32)
        with np.errstate(all="ignore"):
            exact = function(x.astype(np.float64))
        worst = max(worst, _worst_in_float32(compiled(x), exact))
    return worst


def over_samples(function, dtype):
    compiled, worst = tenfold.compile(lambda *operands: function(*operands)), 0.0
    count = _BATCH // 100 if function.__name__.startswith("erf") else _BATCH
    for seed in range(_BATCHES):
        operands = operands_for([dtype] * function.nin, count, seed)
        worst = max(worst, ulp_errors(compiled(*operands), precise(function.__name__, *operands)).max())
    return worst


def main(names):
    print("| Function | float32 | float64 |\n|---|---|---|")
    for name in names or FUNCTIONS:
        function = getattr(np, name, None) or getattr(scipy.special, name)
        single = over_every_float32(function) if function.nin == 1 else over_samples(function, np.float32)
        print(f"| `{name}` | {single:.2f} | {over_samples(function, np.float64):.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
