"""Nanoseconds per element of the vector math on one core, beside NumPy's, on arrays that fit in cache.

PYTHONPATH=tests python benchmarks/elementwise_speed.py [target] [registers per step] [function ...]
"""

import ctypes
import sys
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.special

from support.lanes import MOST_PLANES, TARGETS, Loop

SIZE = 2048
FUNCTIONS = (
    "exp", "expm1", "log", "log1p", "sin", "cos", "tan", "arcsin", "arctan", "arctan2", "sinh", "tanh",
    "arcsinh", "cbrt", "hypot", "power", "erf", "erfc", "logaddexp", "remainder",
)  # fmt: skip


def nanoseconds(run: Callable[[int], object], size: int) -> float:
    """The difference from an empty run leaves out the cost of the call."""
    full, empty = (min(timeit.repeat(partial(run, n), number=20, repeat=40)) / 20 for n in (size, 0))
    return (full - empty) / size * 1e9


def compare(name: str, dtype: str, target_name: str, registers: int) -> str:
    ufunc, target = getattr(np, name, None) or getattr(scipy.special, name), TARGETS[target_name]
    spare = np.random.default_rng(0).uniform(0.01, 1, 4 * SIZE).astype(dtype)
    arrays = spare[-spare.ctypes.data % 64 // spare.itemsize :][: (ufunc.nin + 1) * SIZE].reshape(-1, SIZE)
    lanes = registers * target.vector_bytes // spare.itemsize
    loop = Loop(lambda x, *others: x.apply(name, *others), [dtype] * ufunc.nin, target, lanes)
    planes = (ctypes.c_void_p * MOST_PLANES)(*(row.ctypes.data for row in arrays))
    rows = {size: list(arrays[:, :size]) for size in (SIZE, 0)}
    ours = nanoseconds(lambda size: loop.entry(size, planes), SIZE)
    theirs = nanoseconds(lambda size: ufunc(*rows[size]), SIZE)
    return f"{ours:8.3f} {theirs:8.3f}"


def main(target: str = "host", registers: str = "2", *names: str) -> None:
    print(f"{'':10}{'float32':>8} {'NumPy':>8} {'float64':>8} {'NumPy':>8}")
    for name in names or FUNCTIONS:
        print(f"{name:10}" + " ".join(compare(name, dtype, target, int(registers)) for dtype in ("f4", "f8")))


if __name__ == "__main__":
    main(*sys.argv[1:])
