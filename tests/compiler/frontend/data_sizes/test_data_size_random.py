"""Seeded random chains of slices, masks, arithmetic and writes, each run on many bounds."""

import random

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees

BOUNDS = ("", "", "b[0]", "b[1]", "b[2]", "b[0] + 1", "-b[1]", "b[2] - b[0]", "1", "-2")


def random_slice(rng):
    if rng.random() < 0.15:
        return f"b[0] : b[0] + {rng.randint(1, 4)}"
    return f"{rng.choice(BOUNDS)}:{rng.choice(BOUNDS)}:{rng.choice(['', '', '', '', '-1', '2', '-3'])}"


def random_source(rng):
    """Every variable is a matrix. `x` and `y` are arguments, and `b` holds the bounds."""
    names, lines = ["x", "y"], []
    for number in range(rng.randint(3, 6)):
        u, v, cut, other = rng.choice(names[-2:]), rng.choice(names), random_slice(rng), random_slice(rng)
        reads = (
            *(f"{u}[{cut}]", f"{u}[:, {cut}]", f"{u}[{cut}, {other}]", f"{u}.T", f"{u} * 2 + 1"),
            *(f"{u}[{u}.sum(1) > b[1]]", f"{u}[:, {u}.sum(0) % 2 == 0]", f"{u} @ {u}.T"),
            *(f"{u}[{cut}] + {u}[{other}]", f"{u}.cumsum(1)", f"np.sort({u}, 0)", f"{u}.sum(0)[None]"),
            *(f"np.concatenate([{u}, {u}[{cut}]])", f"{u}[{u} > b[2]][:, None]", f"{u}.argmax(1)[None]"),
            f"{u}[:, :1] * {v}[:1]",
        )
        writes = (
            *(f"{u}[{cut}] += 1", f"{u}[{cut}, {other}] = b[1]", f"{u}[{u} % 3 == 0] //= 2"),
            *(f"{u}[{cut}] = {u}[{other}].copy()", f"{u}[...] = {u}[::-1, ::-1] + 0", f"{u} -= {v}.sum()"),
        )
        if rng.random() < 0.3:
            lines.append(rng.choice(writes))
        else:
            names.append(f"v{number}")
            lines.append(f"{names[-1]} = {rng.choice(reads)}")
    lines.append(f"return {names[-1]}, [v.copy() for v in ({', '.join(names)})]")
    return "def function(x, y, b):\n" + "".join(f"    {line}\n" for line in lines)


def check(seed):
    source, namespace = random_source(random.Random(seed)), {"np": np}
    exec(source, namespace)
    function, rng = namespace["function"], np.random.default_rng(seed)
    compiled = tenfold.compile(function)
    for _ in range(25):
        x, y = rng.integers(-9, 10, (5, 40)), np.asfortranarray(rng.integers(-9, 10, (36, 4)))
        bounds = rng.integers(-6, 7, 3) * rng.choice([1, 1, 7], 3)
        try:
            assert_agrees(function, x, y, bounds, compiled=compiled)
        except Exception as error:
            error.add_note(f"with b = {bounds} in\n{source}")
            raise
    assert compiled.cache_info().misses <= 1 or not compiled.cache_info().currsize


@pytest.mark.parametrize("group", range(4))
def test_random_chains(group, sample):
    for seed in sample(range(group, 240, 4), 6):
        check(seed)
