import numpy as np
import pytest

import tenfold
from support.agreement import assert_same
from support.plain_loops import assert_as_in_python
from tenfold import cond, fori_loop, grad, scan, vmap, while_loop
from tenfold.debug import check_grads
from tenfold.extend import Unguarded

X = np.array([0.5, -1.0, 2.0, 4.0])


def test_cond_runs_only_the_chosen_branch():
    def program(flow, x, i):
        return (
            flow.cond(i < len(x), lambda: {"v": x[i] * 2, "n": 1}, lambda: {"n": 0.5, "v": 0.0})["v"] + x[0]
        )

    compiled = assert_as_in_python(program, (X, 9), (X, 1), (X, 4))
    assert compiled.cache_info().misses == 1
    with pytest.raises(IndexError, match="-9"):
        compiled(X, -9)


def test_cond_promotes_python_numbers():
    x = X.astype(np.float32)
    assert_same(cond(x[1] > 0, lambda: (x[0], 1), lambda: (2, 0.5)), (np.float32(2), 0.5))


@pytest.mark.parametrize("has_default", [False, True])
def test_switch(has_default):
    def program(flow, i, x):
        default = np.zeros_like if has_default else None
        return flow.switch(i, [np.negative, lambda x: x + 1, np.square], x, default=default)

    assert_as_in_python(program, *((np.int8(i), X) for i in range(-1, 4)))
    assert_as_in_python(program, (np.uint64(2**63), X))


def test_while_loop_with_a_limit():
    def program(flow, n, limit):
        def collatz(state):
            n, steps = state
            return flow.cond(n % 2, lambda: 3 * n + 1, lambda: n // 2), steps + 1

        return flow.while_loop(lambda state: state[0] > 1, collatz, (n, 0), maximum_iterations=limit)

    compiled = assert_as_in_python(program, (27, 1000), (27, 5), (27, 0), (1, 5))
    assert compiled.cache_info().misses == 1


def test_fori_loop_bounds_do_not_recompile_and_the_index_is_a_python_int():
    def program(flow, x, lower, upper):
        return flow.fori_loop(lower, upper, lambda i, c: c * 0.5 + x[i % 4] * i + isinstance(i, int), x[0])

    x = X.astype(np.float32)
    compiled = assert_as_in_python(program, (x, 0, 5), (x, -3, 9), (x, 4, 2))
    assert compiled.cache_info().misses == 1
    assert "ten.while" in compiled.lower(x, 0, 5).ir("traced")
    assert_as_in_python(lambda flow, x: program(flow, x, 1, x.argmax()), (x,))


def test_a_million_steps_are_as_much_code_as_ten():
    def ten(x):
        return fori_loop(0, 10, lambda i, c: c + x, 0.0)

    def million(x):
        return fori_loop(0, 1_000_000, lambda i, c: c + x, 0.0)

    short, long = (tenfold.compile(f).lower(0.5) for f in (ten, million))
    assert "ten.scan" in long.ir("traced")
    for stage in ("traced", "kernels"):
        assert len(short.ir(stage).splitlines()) == len(long.ir(stage).splitlines())
    assert long.compile()(0.5) == 500_000.0


def test_python_numbers_in_the_carry_take_the_type_that_the_body_gives():
    def program(flow, x):
        def body(i, c):
            lagging, total, count, mean, found, _ = c
            return lagging + total, total + x, count + 1, mean + i / 2, found | (x[i] < 0), 0

        return flow.fori_loop(0, 3, body, (0, 0.0, 0, 0, False, 1))

    assert_as_in_python(program, (X.astype(np.float32),))


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_over_trees(reverse):
    def program(flow, x, a):
        def step(c, row):
            return c * row["x"] + row["a"], (c.sum(), {"row": row["a"], "one": 1, "none": None})

        return flow.scan(step, np.ones(2), {"x": x, "a": a.T}, reverse=reverse)

    assert_as_in_python(program, (X, np.arange(8.0).reshape(2, 4)))


def test_a_body_that_writes_nothing_is_traced_once():
    traces = []

    def delay(line, x):
        traces.append(x)
        return (x * 2, *line[:-1]), line[-1]

    xs = np.arange(48.0).reshape(24, 2)
    _, ys = tenfold.compile(Unguarded(lambda xs: scan(delay, (xs[0],) * 20, xs)))(xs)
    assert_same(ys, np.concatenate([xs[[0] * 20], 2 * xs[:4]]))
    assert len(traces) == 1


def test_scan_of_no_steps():
    assert_same(scan(lambda c, x: (c + x, c), X, np.empty((0, 4))), (X, np.empty((0, 4))))


def test_invariant_scalars_stay_usable_as_sizes_and_conditions():
    def program(flow, x, n, rate):
        def body(i, c):
            inner = flow.fori_loop(0, i, lambda j, s: s + x[: n + 1].sum() * j, 0.0)
            return c + np.ones(n) * inner * (rate if rate * 2 > 1 else 1)

        return flow.fori_loop(0, 4, body, np.zeros(n))

    compiled = assert_as_in_python(program, (X, 2, 0.1), (X, 2, 0.2), (X, 2, 0.8), (X, 3, 0.8))
    assert compiled.cache_info().misses == 3


def test_what_a_block_read_is_read_again_after_it():
    def program(flow, x, i):
        view = x[::-1]
        return flow.cond(x[0] > 0, lambda: view * x[i], lambda: view + x[i]) + view * x[i]

    assert_as_in_python(program, (X, 1), (-X, 2))


def test_a_generator_advances_with_each_step():
    looped, plain = tenfold.random.Generator(0), tenfold.random.Generator(0)
    for _ in range(2):
        _, draws = scan(lambda c, _: (c, looped.uniform()), None, length=3)
        assert_same(draws, np.array([plain.uniform() for _ in range(3)]))


def test_reverse_mode_through_an_unbounded_while_loop():
    def root(a):
        return while_loop(lambda x: abs(x * x - a) > 1e-13 * a, lambda x: (x + a / x) / 2, a)

    a = np.array([0.3, 2.0, 1e6])
    np.testing.assert_allclose(grad(root)(2.0), 0.5 / np.sqrt(2.0))
    np.testing.assert_allclose(vmap(grad(root))(a), 0.5 / np.sqrt(a))
    np.testing.assert_allclose(grad(grad(root))(2.0), -0.25 * 2.0**-1.5)


def test_derivatives_through_scan_and_cond():
    def f(w, xs):
        def step(h, x):
            h = cond(x > 0, lambda: np.tanh(w * h + x), lambda: h * h)
            return h, h.sum()

        return scan(step, np.ones(2), xs)

    check_grads(f, (np.array([0.3, -0.6]), X))


# vmap


def test_vmap_axes():
    a, b = np.arange(24.0).reshape(2, 3, 4), np.arange(12.0).reshape(4, 3)

    def f(p, gain, *, shift):
        return {"y": p["a"] @ p["b"] * gain + shift, "gain": gain * 2, "one": 1}

    mapped = vmap(f, in_axes=({"a": 1, "b": -1}, None), out_axes={"y": -1, "gain": None, "one": 0})
    expected = {"y": np.einsum("ibk,kb->ib", a, b) * 2 + X[:3], "gain": 4.0, "one": np.ones(3, int)}
    assert_same(mapped({"a": a, "b": b}, 2.0, shift=X[:3]), expected)


def test_nested_vmap_with_closures():
    table = vmap(lambda x: vmap(lambda y: x * y + X[1])(X[:3]))(X)
    assert_same(table, np.outer(X, X[:3]) + X[1])
    assert_same(vmap(lambda: X, axis_size=2)(), np.stack([X, X]))
    assert_same(vmap(np.sum)(np.empty((0, 3))), np.empty(0))


def test_vmap_of_jvp_has_one_primal_result():
    value, columns = vmap(lambda t: tenfold.jvp(np.square, (X,), (t,)), out_axes=(None, 1))(np.eye(4))
    assert_same((value, columns), (X * X, np.diag(2 * X)), atol=1e-300)


def test_vmap_of_loops_with_different_lengths():
    def program(flow, counts, x):
        return flow.vmap(lambda n: flow.fori_loop(0, n, lambda i, s: s + x[i], x[0]))(counts)

    assert_as_in_python(program, (np.array([4, 0, 2]), X))
