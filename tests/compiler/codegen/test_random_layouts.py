"""Random chains of data movement, on arrays large enough for tiles, strips, tasks and tails."""

import random

import numpy as np
import pytest

import tenfold
from support.lanes import TARGETS
from tenfold.pipeline import compile_function
from tenfold.runtime import loader

SIZES = [2, 3, 3, 4, 5, 7, 9, 16, 21, 37, 64, 70, 131, 300]
DTYPES = [np.uint8, np.int16, np.int32, np.int64, np.float32, np.float64, np.complex64]
MOVES = [
    "x.transpose({order})",
    "x.transpose({order}).copy()",
    "x + np.asfortranarray(x)",
    "x - y",
    "np.roll(x, {shift}, {axis}) + x",
    "np.roll(x, {shift})",
    "np.flip(x, {axis})",
    "x[{at}{shift} % 2:: {step}]",
    "np.cumsum(x, {axis}, x.dtype)",
    "np.maximum.accumulate(x.real, {axis}).astype(x.dtype)",
    "x - x.sum({axis}, x.dtype, keepdims=True)",
    "x + x.real.argmax({axis}, keepdims=True).astype(x.dtype)",
    "np.stack([x + 1, x, x * 2], -1).reshape(*x.shape[:-1], -1)",
    "np.repeat(x, {step}, {axis})",
    "np.concatenate([x, np.concatenate([x, x[::-1]], {axis})], {axis})",
    "np.pad(x, 1, {mode!r})",
    "overwritten(x, np.s_[{at}::{step}], x[{at}::{step}] * 3)",
    "overwritten(x, np.s_[{at}1:], x[{at}:-1] + 1)",
]


def overwritten(x, key, new):
    x = x.copy()
    x[key] = new
    return x


def write_program(choose, x, y):
    """Its source. Moves that do not fit the shapes, or would make a float inexact, are left out."""
    lines = []
    for _ in range(5):
        axis = choose.randrange(x.ndim)
        move = choose.choice(MOVES).format(
            axis=axis,
            at=":, " * axis,
            order=choose.sample(range(x.ndim), x.ndim),
            shift=choose.randint(-5, 5),
            step=choose.choice([2, 3, 5]),
            mode=choose.choice(["constant", "edge", "wrap"]),
        )
        try:
            moved = eval(move, globals(), {"x": x, "y": y})
        except ValueError:
            continue
        is_exact = x.dtype.kind in "iu" or np.abs(x).sum(axis).max(initial=0) < 2**21
        if is_exact and 1 < moved.size < 400_000:
            lines.append(f"    x = {move}\n")
            x = moved
    return f"def program(x, y):\n{''.join(lines)}    return x * 1\n"


@pytest.mark.parametrize("batch", range(4))
def test_random_moves_give_numpys_values(batch, exhaustive):
    for seed in range(batch, 200 if exhaustive else 32, 4):
        check(seed)


def check(seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    while not 500 < np.prod(shape := choose.choices(SIZES, k=choose.choice([2, 2, 3]))) < 100_000:
        pass
    dtype = choose.choice(DTYPES)
    x, y = (np.asarray(rng.integers(0, 4, shape), dtype, choose.choice("CCF")) for _ in range(2))
    source, names = write_program(choose, x, y), dict(globals())
    exec(source, names)
    traced = tenfold.compile(names["program"]).lower(x, y).function
    program = compile_function(traced, target=choose.choice(list(TARGETS.values()))).program
    (result,) = loader.load(program).run([x, y])
    np.testing.assert_array_equal(result, names["program"](x, y), f"seed {seed}\n{source}")
