"""Sorts and float extrema as kernels, against NumPy."""

import numpy as np
import pytest

import tenfold
from support.gpu import compile_kernels, plan_of, spilled_bytes
from tenfold.runtime.devices.launch_plan import Launch, Library, Repeat, walk

DEVICE = "triton-interpreter"
RANDOM = np.random.default_rng(0)


def keys(shape, dtype):
    parts = RANDOM.choice([-2.0, -0.0, 0.0, 1.0, 3.0, np.inf, np.nan], (2, *shape))
    if np.dtype(dtype).kind == "c":
        return np.ascontiguousarray(np.moveaxis(parts, 0, -1)).view(complex)[..., 0].astype(dtype)
    return (parts[0] if np.dtype(dtype).kind == "f" else RANDOM.integers(-3, 4, shape)).astype(dtype)


def both(x):
    return np.sort(x), np.argsort(x, stable=True)


def test_sorts_are_stable_and_put_nan_last(sample):
    cases = [
        (shape, dtype)
        for shape in [(1,), (2,), (3, 16), (2, 45)]
        for dtype in ("?", "u1", "i8", "f2", "f4", "f8", "c16")
    ]
    for shape, dtype in sample(cases, 4):
        x = keys(shape, dtype)
        ascending, order = tenfold.compile(both, device=DEVICE)(x)
        np.testing.assert_array_equal(order, np.argsort(x, stable=True))
        assert ascending.tobytes() == np.take_along_axis(x, order, -1).tobytes()


def test_one_sort_serves_all_lengths():
    compiled = tenfold.compile(both, device=DEVICE, dynamic=True)
    for length in (5, 16, 17):
        x = keys((length,), "f4")
        np.testing.assert_equal(compiled(x), both(x))


def test_unique_with_an_inverse():
    def groups(x):
        return np.unique(x, return_index=True, return_inverse=True, return_counts=True)

    x = RANDOM.integers(-4, 9, 40)
    np.testing.assert_equal(tenfold.compile(groups, device=DEVICE)(x), groups(x))


def test_a_pass_of_a_long_sort_is_one_kernel_without_spills():
    plan = plan_of(tenfold.compile(lambda x: np.argsort(x)).lower(tenfold.Spec((2**20,), "f4")).function)
    assert not any(isinstance(step, Library) for step in walk(plan.steps))
    (loop,) = (step for step in plan.steps if isinstance(step, Repeat))
    searches = [
        x
        for x in loop.body
        if isinstance(x, Launch) and x.kernel.configurations[0].source.count("tl.load") > 9
    ]
    assert loop.times * len(searches) == 20
    assert not any(map(spilled_bytes, compile_kernels(plan)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("combine", [np.maximum, np.minimum])
def test_float_extrema_use_atomics_and_keep_every_nan(combine, dtype):
    def scatter(x, places, new):
        combine.at(x, places, new)

    values = np.array([-np.inf, -2, 0.5, 3, np.inf, np.nan, -np.nan], dtype)
    x, first, second = (each.ravel() for each in np.meshgrid(values, values, values))
    expected, args = x.copy(), (np.tile(np.arange(len(x)), 2), np.concatenate([first, second]))
    with np.errstate(invalid="ignore"):
        scatter(expected, *args)
    compiled = tenfold.compile(scatter, device=DEVICE)
    compiled(x, *args)
    np.testing.assert_array_equal(x, expected)
    assert "atom.global" in compiled.lower(x, *args).ir("ptx")
