"""Reverse mode's economies in loops and stencils, against forward mode, which has none of them."""

import numpy as np
import pytest

import tenfold


def assert_modes_agree(function, *args, dynamic=False):
    """The gradient along random directions is the derivative along them."""
    rng = np.random.default_rng(0)
    gradient = tenfold.compile(tenfold.grad(function), dynamic=dynamic)(*args)
    slope = tenfold.compile(lambda x, t, *rest: tenfold.jvp(lambda x: function(x, *rest), (x,), (t,))[1])
    for direction in rng.standard_normal((3, *args[0].shape)):
        np.testing.assert_allclose(
            np.sum(gradient * direction), slope(args[0], direction, *args[1:]), rtol=1e-9
        )


def optimized(function, *args):
    return tenfold.compile(tenfold.grad(function)).lower(*args).ir("optimized")


@pytest.mark.parametrize("seed", range(8))
def test_the_transpose_of_a_random_stencil(seed):
    rng = np.random.default_rng(seed)
    shape = [(700,), (40, 31), (24, 20, 22)][seed % 3]
    lost = rng.integers(0, 4, len(shape))
    lost[-1] += 1

    def window():
        starts = rng.integers(0, lost + 1)
        return tuple(slice(int(a), int(a - n) or None) for a, n in zip(starts, lost, strict=True))

    target, sources, is_added = window(), [window() for _ in range(4)], seed % 2

    def loss(u):
        u = u.copy()
        for _ in range(3):
            new = np.sin(u[sources[0]]) * u[sources[1]] + 0.3 * u[sources[2]] - u[sources[3]]
            u[target] = u[target] + new if is_added else new
        return np.sum(u * np.cos(u))

    assert_modes_agree(loss, rng.standard_normal(shape), dynamic=seed >= 6)


def test_a_transposed_stencil_writes_no_windows():
    def loss(u):
        return np.sum(np.sin(u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]))

    assert "ten.update" not in optimized(loss, np.ones((40, 40)))


def test_a_roll_transposes_to_a_roll():
    def loss(u):
        return np.sum(np.sin(np.roll(u, 20, 0) * np.roll(u, 1, 0) + np.roll(u, -3, 1)))

    x = np.random.default_rng(0).standard_normal((40, 30))
    assert_modes_agree(loss, x)
    assert "ten.update" not in optimized(loss, x)


def eliminated(a):
    a = a.copy()
    for k in range(len(a) - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        row = a[k].copy()
        a[k] = a[pivot]
        a[pivot] = row
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return np.sum(np.sin(a))


def orthogonalised(a):
    q = a.copy()
    for k in range(len(q)):
        q[k] /= np.linalg.norm(q[k])
        q[k + 1 :] -= np.outer(q[k + 1 :] @ q[k], q[k])
    return np.sum(np.sin(3 * q))


def shrinking(a):
    values = a.ravel()[:200]
    for _ in range(150):
        values = np.sin(values[:-1] + 0.5 * values[1:])
    return np.sum(values)


@pytest.mark.parametrize("loss", [eliminated, orthogonalised, shrinking])
def test_loops_whose_steps_differ_in_size(loss):
    a = np.random.default_rng(1).standard_normal((64, 64))
    assert_modes_agree(loss, a)
    assert "63, ?]" not in (text := optimized(loss, a))
    assert "149, ?]" not in text


def test_a_second_derivative_passes_through_recorded_reads():
    direction = np.random.default_rng(2).standard_normal((64, 64))

    def slope(a):
        return np.sum(tenfold.grad(eliminated)(a) * direction)

    assert_modes_agree(slope, np.random.default_rng(1).standard_normal((64, 64)))


@pytest.mark.parametrize("length", [5, 8, 300])
def test_a_median_credits_the_elements_that_a_stable_sort_would(length):
    x = np.random.default_rng(0).integers(0, 4, (6, length)).astype(float)
    expected, order = np.zeros_like(x), np.argsort(x, kind="stable")
    for middle in (length - 1) // 2, length // 2:
        expected[np.arange(6), order[:, middle]] += 0.5
    gradient = tenfold.compile(tenfold.grad(lambda x: np.median(x, axis=1).sum()))(x)
    np.testing.assert_array_equal(gradient, expected)
