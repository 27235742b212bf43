"""Reverse mode through loops that write in place keeps what they overwrite, and copies nothing per step."""

import numpy as np
import pytest

import tenfold
from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import ENDLESS, highest
from tenfold.pipeline import compile_function
from tenfold.runtime.loader import load

SIDE = 40


def gauss_seidel(u):
    for i in range(1, len(u)):
        for j in range(1, len(u)):
            u[i, j] = np.sin(u[i - 1, j] + u[i, j - 1]) * u[i, j]


def explicit_nest(u):
    def row(i, u):
        def cell(j, u):
            u[i, j] *= np.sin(u[i - 1, j] + u[i, j - 1])
            return u

        return tenfold.fori_loop(1, len(u), cell, u)

    tenfold.fori_loop(1, len(u), row, u)


def explicit_branch(u):
    def row(i, u):
        def write(u):
            u[i] *= np.sin(u[i - 1])
            return u

        return tenfold.cond(u[i, 0] > 0, write, lambda u: u, u)

    tenfold.fori_loop(1, len(u), row, u)


def explicit_triangle(u):
    def row(i, u):
        def cell(j, u):
            u[i, j] *= np.sin(u[i - 1, j] + u[i, j - 1])
            return u

        return tenfold.fori_loop(1, i, cell, u)

    tenfold.fori_loop(1, len(u), row, u)


def table(u):
    for i in range(1, len(u)):
        for j in range(1, len(u)):
            if u[i - 1, j] > u[i, j - 1]:
                u[i, j] *= np.sin(u[i - 1, j])
            else:
                u[i - 1, j] = np.sin(u[i, j - 1] * u[i, j])


def loop_in_branch(u):
    for i in range(1, len(u)):
        if u[i, 0] > 0:
            for j in range(1, len(u)):
                u[i, j] *= np.sin(u[i, j - 1] + u[i - 1, j])
        u[i, 0] *= u[i, -1]


def triangle(u):
    for i in range(len(u)):
        for j in range(i):
            u[i, j] = np.sin(u[i, j] - u[i, :j] @ u[j, :j] / 8)


def read_by_a_loop(u):
    for i in range(1, len(u)):
        total, row = 0.0, u[i - 1]
        for k in range(len(u)):
            total = np.sin(total + row[k] * u[i, k])
        u[i, i] = total


def ranges(u):
    for i in range(1, len(u)):
        u[i, :i] *= np.sin(u[i - 1, :i])
        u[i:, i] *= np.cos(u[0, i])


def scattered(u):
    for i in range(1, len(u)):
        for j in range(1, len(u)):
            places = np.array([0, 2, 2]) + j // 2
            u[i, places] = np.sin(u[i - 1, places] * u[i, j])


def flattened(u):
    flat, n = u.reshape(-1), len(u)
    for i in range(1, n):
        for j in range(n):
            flat[i * n + j] *= np.sin(flat[i * n + j - 1] + u[i - 1, j])


def columns(u):
    for i in range(1, len(u)):
        u[:, np.array([0, 1]) * i] = np.sin(u.T[i - 1] * u[i])[:, None]


def accumulated(u):
    for i in range(1, len(u)):
        if u[i, 1] > 0:
            np.add.at(u, (i, np.array([0, 2, 2])), np.sin(u[i - 1, :3]))
        else:
            u[i, np.arange(12) // 2] = np.sin(u[i - 1, :12] * u[i, :12])


def with_choices(u):
    taken = np.zeros(u.shape, np.int64)
    for i in range(1, len(u)):
        for j in range(1, len(u)):
            taken[i, j] = (taken[i - 1, j] + (u[i, j] > 0)) % 3
        u[i] *= np.sin(u[i - 1] * taken[i])


PROGRAMS = [
    *(gauss_seidel, explicit_nest, explicit_branch, explicit_triangle, table, loop_in_branch, triangle),
    *(read_by_a_loop, ranges, scattered, flattened, columns, accumulated, with_choices),
]


def loss_of(program):
    def loss(x):
        program(u := x.copy())
        return (u * np.cos(x)).sum()

    return loss


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape) / 2


def slope(f, x, along, step=1e-6):
    return (f(x + step * along) - f(x - step * along)) / (2 * step)


def most_work_per_step(compilation):
    """The most elements that one kernel inside a loop visits."""

    def work(op):
        # What a step has logged is as long as its write, for each example of a batch.
        logs, rest = divmod(highest(getattr(op, "extent", 1)), highest(ENDLESS))
        return (logs * SIDE + rest) * max((work(x) for r in op.regions for x in r.block.ops), default=1)

    module = next(module for name, module in compilation.after_each_pass() if name == "convert-to-kernel")
    kernels = {op.symbol: op for op in module.ops if isinstance(op, kernel.KernelOp)}
    inside = (op for loop in module.walk() if isinstance(loop, kernel.WhileOp) for op in loop.walk())
    return max(work(kernels[op.kernel]) for op in inside if isinstance(op, kernel.LaunchOp))


def run_in_place(f, x, copies):
    """Requires memory for at most that many copies of `x`, and work per step like that of a few rows."""
    compilation = compile_function(tenfold.compile(f).lower(x).function)
    assert compilation.program.scratch_bytes <= copies * x.nbytes
    assert most_work_per_step(compilation) <= x.size / 10
    return load(compilation.program).run([x])[0]


def assert_is_gradient(gradient, f, x):
    for along in normal(2, *x.shape):
        assert np.vdot(gradient, along) == pytest.approx(slope(f, x, along), rel=1e-6, abs=1e-6)


@pytest.mark.sampled(6)
@pytest.mark.parametrize("program", PROGRAMS)
def test_gradient(program):
    loss, x = loss_of(program), normal(SIDE, SIDE)
    assert_is_gradient(run_in_place(tenfold.grad(loss), x, copies=14), loss, x)


@pytest.mark.parametrize("program", [scattered, flattened, columns])
def test_a_write_through_a_view_copies_nothing(program):
    loss, x = loss_of(program), normal(SIDE, SIDE)
    assert run_in_place(loss, x, copies=2) == pytest.approx(loss(x), rel=1e-12)


def test_vmap_inside_and_outside(exhaustive):
    xs = normal(3, SIDE, SIDE)
    for loss in map(loss_of, PROGRAMS if exhaustive else [accumulated]):
        outside = run_in_place(tenfold.vmap(tenfold.grad(loss)), xs, copies=20)
        inside = run_in_place(tenfold.grad(lambda xs, loss=loss: tenfold.vmap(loss)(xs).sum()), xs, copies=20)
        np.testing.assert_allclose(inside, outside, rtol=1e-10, atol=1e-12)
        assert_is_gradient(outside, lambda xs, loss=loss: sum(map(loss, xs)), xs)


def test_second_derivatives(exhaustive):
    x, along = normal(SIDE, SIDE), normal(1, SIDE, SIDE)[0]
    for loss in map(loss_of, PROGRAMS if exhaustive else [accumulated]):
        gradient = tenfold.grad(loss)
        expected = slope(tenfold.compile(gradient), x, along)
        forward = run_in_place(lambda x, g=gradient: tenfold.jvp(g, (x,), (np.cos(0 * x),))[1], x, copies=30)
        assert np.vdot(forward, along) == pytest.approx(expected.sum(), rel=1e-6)
        reverse = tenfold.grad(lambda x, g=gradient: g(x).sum())
        np.testing.assert_allclose(reverse(x), forward, rtol=1e-9, atol=1e-10)


def test_memory_for_reverse_over_reverse_grows_as_the_array_does():
    gradient = tenfold.grad(loss_of(explicit_nest))
    twice = tenfold.compile(tenfold.grad(lambda x: (gradient(x) ** 2).sum()))
    compilation = compile_function(twice.lower(x := np.zeros((500, 500))).function)
    assert compilation.program.scratch_bytes < 50 * x.nbytes
    assert most_work_per_step(compilation) < 1000


def test_a_sweep_in_a_time_loop_is_stored_whole_only_per_time_step():
    def relax(u):
        for _ in range(6):
            gauss_seidel(u)

    loss, x = loss_of(relax), normal(SIDE, SIDE)
    compilation = compile_function(tenfold.compile(tenfold.grad(loss)).lower(x).function)
    assert compilation.program.scratch_bytes < (6 + 10) * x.nbytes
    assert_is_gradient(load(compilation.program).run([x])[0], loss, x)
