"""Loops and branches that move into kernels give Python's answer, on both back ends and after each pass."""

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from support.each_pass import CallRecorder
from support.gpu import compile_kernels
from support.guard_pages import guard_every_buffer
from tenfold.dialects import kernel

rng = np.random.default_rng(0)


def recurrence(x):
    s = 0.0
    for v in x:
        s = 0.5 * s + v
    return s


def complex_orbit(c):
    z, n = c * 0, 0
    while abs(z) < 2 and n < 30:
        z, n = z * z + c, n + 1
    return z, n


def narrow_carries(x):
    total, seen = x[0], False
    for i in range(1, len(x)):
        total, seen = total * x[i] + x[i - 1], seen or total > 1
    return total, seen


def swap(x):
    a, b = x[0], x[1]
    for i in range(9):
        a, b = b, a + x[i]
    return a, b


def insertion_sort(x):
    for i in range(1, len(x)):
        j = i
        while j > 0 and x[j - 1] > x[j]:
            x[j - 1], x[j] = x[j], x[j - 1]
            j -= 1


def three_ways(kinds, x):
    s = 1.0
    for i in range(len(x) - 1, -1, -2):
        s = tenfold.switch(kinds[i], [lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a - b], s, x[i])
    return s


def chase(successor, visits):
    at = 0
    for _ in range(12):
        visits[at] += 1
        at = successor[at]
        if visits[at] > 2:
            raise ValueError(f"back at {at}")
    return at


def collatz(starts):
    steps = np.zeros(len(starts), np.int64)
    for i in range(len(starts)):
        n = starts[i]
        while n != 1:
            n = 3 * n + 1 if n % 2 else n // 2
            steps[i] += 1
    return steps


def cheapest_paths(costs):
    """Each step has a table of its own, which is too large to batch."""
    out = np.empty(len(costs))
    for k in range(len(costs)):
        best = np.zeros(costs.shape[1] + 2)
        for j in range(costs.shape[1]):
            best[j + 2] = min(best[j], best[j + 1]) + costs[k, j]
        out[k] = best.sum()
    return out


def running_rows(x):
    """It looks like a map, but is none."""
    out, scale = np.empty(x.shape), 1.0
    for i in range(len(x)):
        scale = 0.5 * scale + x[i].max()
        out[i] = scale * x[i]
    return out


def overlapping_rows(x):
    out = np.zeros(len(x) + 2)
    for i in range(len(x)):
        v = x[i]
        while v > 0.01:
            v /= 2
        out[i : i + 3] = v
    return out


def power_iteration(a, x):
    change = 1.0
    while change > 1e-3:
        y = (a * x).sum(axis=1)
        y /= y.max()
        change, x = np.abs(y - x).max(), y
    return x


RING = np.roll(np.arange(20), -1)
SCALAR = {
    "recurrence": (recurrence, rng.random(20)),
    "complex": (complex_orbit, np.complex128(0.3 + 0.6j)),
    "float16": (narrow_carries, rng.random(12).astype(np.float16)),
    "swap": (swap, rng.integers(0, 9, 9)),
    "sort": (insertion_sort, rng.random(9)),
    "switch": (three_ways, rng.integers(-1, 5, 19), rng.random(19)),
    "no failure": (chase, RING, np.zeros(20, np.int64)),
    "raise": (chase, RING % 3, np.zeros(20, np.int64)),
    "IndexError": (chase, RING * 3, np.zeros(20, np.int64)),
}
MAPS = {"while": (collatz, 2 ** rng.integers(0, 4, 70)), "table": (cheapest_paths, rng.random((8, 15)))}
OTHERS = {
    "carry": (running_rows, rng.random((9, 5))),
    "overlap": (overlapping_rows, rng.random(9)),
    "vectors": (power_iteration, rng.random((5, 5)), rng.random(5)),
}
ALL = SCALAR | MAPS | OTHERS


@pytest.mark.sampled(12)
@pytest.mark.parametrize("name", ALL)
def test_the_answer_is_pythons(name, device, monkeypatch):
    function, *arguments = ALL[name]
    recorder = CallRecorder(monkeypatch, 1)
    guard_every_buffer(monkeypatch, at_end=True, observe=recorder.observe)
    assert_agrees(function, *arguments, rtol=1e-13, device=device)
    recorder.check_each_pass(1e-13)


def compilation_of(name):
    function, *arguments = ALL[name]
    return tenfold.compile(function).lower(*arguments)._compilation


def steps_of(name, *, for_gpu):
    *kernels, program = compilation_of(name).module("kernels", for_gpu=for_gpu).ops
    return kernels, [op for op in program.walk() if not kernel.runs_on_failure(op)]


@pytest.mark.parametrize("for_gpu", [False, True])
@pytest.mark.parametrize("name", SCALAR)
def test_a_scalar_loop_nest_is_one_kernel(name, for_gpu):
    _, steps = steps_of(name, for_gpu=for_gpu)
    assert sum(isinstance(op, kernel.LaunchOp) for op in steps) == 1
    assert not any(isinstance(op, kernel.WhileOp) for op in steps)


@pytest.mark.parametrize("for_gpu", [False, True])
@pytest.mark.parametrize("name", [*MAPS, "carry", "overlap"])
def test_only_independent_steps_become_a_parallel_loop(name, for_gpu):
    kernels, _ = steps_of(name, for_gpu=for_gpu)
    (outer,) = (op for each in kernels for op in each.body.ops if kernel.has_control_flow(op))
    assert isinstance(outer, kernel.ParallelOp) == (name in MAPS)


def test_the_kernels_compile_for_a_gpu(sample):
    pytest.importorskip("triton")
    for name in sample(ALL, 3):
        assert all(binary.cubin for binary in compile_kernels(compilation_of(name).launch_plan))
