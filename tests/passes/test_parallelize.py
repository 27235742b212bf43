"""Loop nests give Python's answer, whether or not their steps may run side by side."""

import importlib.util
import random

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees

RANGES = ("2, 14", "2, 20, 2", "19, 1, -1", "3, 13")


def random_nest(rng):
    def subscript():
        def index(name):
            near = f"{name} + {rng.randint(-2, 2)}"
            return rng.choice(
                (name, name, name, name, near, near, "5", f"21 - {name}", f"{name} - 9", f"at[{name}]")
            )

        return ", ".join(map(index, rng.choice(("ij", "ij", "ij", "ji", "jj"))))

    def statement():
        target = subscript()
        read = rng.choice((f"a[{target}]", f"a[{subscript()}]", f"b[{subscript()}]", "i * j"))
        write = f"{rng.choice('aaab')}[{target}] {rng.choice(('=', '+='))} {read} + b[{subscript()}]"
        return rng.choice((write, write, f"if b[{subscript()}] % 3 == 0: {write}"))

    body = "".join(f"            {statement()}\n" for _ in range(rng.choice((1, 1, 2))))
    loops = f"    for i in range({rng.choice(RANGES)}):\n        for j in range({rng.choice(RANGES)}):\n"
    return f"def nest(a, b, at):\n{loops}{body}"


def test_random_nests(tmp_path, exhaustive):
    for seed in range(500 if exhaustive else 20):
        numbers, path = np.random.default_rng(seed), tmp_path / f"nest{seed}.py"
        path.write_text(source := random_nest(random.Random(seed)))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        try:
            assert_agrees(module.nest, *numbers.integers(0, 9, (2, 22, 22)), numbers.integers(0, 22, 22))
        except Exception as error:
            error.add_note(source)
            raise


def smooth(u):
    out = u.copy()
    for i in range(1, len(u) - 1):
        for j in range(1, len(u) - 1):
            if u[i, j] > 0:
                out[i, j] = u[i - 1, j] + u[i, j + 1]
    return out


def running_rows(table):
    for i in range(1, len(table)):
        for j in range(1, len(table)):
            table[i, j] += max(table[i - 1, j], table[i - 1, j - 1])


@pytest.mark.parametrize(("function", "loops_left"), [(smooth, 0), (running_rows, 1)])
def test_independent_loops_disappear_with_their_checks(function, loops_left):
    x = np.random.default_rng(0).standard_normal((40, 40))
    optimized = tenfold.compile(function).lower(x).ir("optimized")
    assert optimized.count("ten.scan") == loops_left
    assert "ten.check" not in optimized
    assert_agrees(function, x)


def test_steps_that_each_hold_a_while_run_in_groups():
    def halvings(x):
        out = np.zeros(len(x), np.int64)
        for i in range(len(x)):
            value, count = x[i], 0
            while value > 1:
                value, count = value / 2, count + 1
            out[i] = count
        return out

    x = np.random.default_rng(0).uniform(0, 1000, 150)
    assert "length=3 " in tenfold.compile(halvings).lower(x).ir("optimized")
    assert_agrees(halvings, x)
