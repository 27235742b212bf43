"""What fusion promises about kernels and memory, seen through the public API."""

import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from tenfold.pipeline import compile_function

rng = np.random.default_rng(0)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x):
    return (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(x.var(axis=-1, keepdims=True) + 1e-5)


def group_norm(x):
    return layer_norm(x.reshape(-1, x.shape[-1] // 5)).reshape(x.shape)


def plan(function, *shapes):
    """How many kernels the function launches, and how many bytes of scratch memory they need."""
    lowered = tenfold.compile(function).lower(*(tenfold.Spec(shape, np.float32) for shape in shapes))
    return len(lowered.kernels), compile_function(lowered.function).program.scratch_bytes


@pytest.mark.parametrize("function", [softmax, layer_norm, group_norm])
@pytest.mark.parametrize("shape", [(100,), (333, 770), (2, 12, 37, 35)])
def test_row_functions_are_one_kernel_without_temporaries(function, shape):
    assert plan(function, shape) == (1, 0)
    assert_agrees(function, rng.standard_normal(shape), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("width", [3, 64])
def test_pairwise_distances_never_build_their_temporary(width):
    assert plan(lambda a, b: ((a[:, None] - b[None]) ** 2).sum(-1), (500, width), (300, width)) == (1, 0)


def test_a_dense_layer_is_one_kernel():
    assert plan(lambda x, w, b: np.maximum(x @ w.T + b, 0), (2, 50, 40), (70, 40), (70,)) == (1, 0)


def test_several_outputs_share_a_pass():
    def moments(x):
        e = np.exp(x)
        return e, e.sum(), (x * x).max()

    assert plan(moments, (100_000,)) == (1, 0)


def test_an_embedding_is_reduced_as_it_is_gathered():
    lowered = tenfold.compile(lambda table, ids: table[ids].sum(1)).lower(
        np.ones((99, 64)), np.ones((500, 40), int)
    )
    assert compile_function(lowered.function).program.scratch_bytes < 1000


def test_swapping_two_rows_does_not_copy_the_matrix():
    def swap(a):
        row = a[3].copy()
        a[3] = a[70]
        a[70] = row

    assert plan(swap, (500, 100))[1] <= 2 * 448
    assert_agrees(swap, rng.standard_normal((500, 100)))


def test_equal_layers_compile_once_and_reuse_memory():
    def network(x, weights):
        for w in list(weights):
            x = softmax(x @ w)
        return x

    lowered = tenfold.compile(network).lower(np.ones((256, 128)), np.ones((12, 128, 128)))
    assert len(lowered.kernels) == 24
    assert len(set(lowered.kernels)) == 2
    assert compile_function(lowered.function).program.scratch_bytes == 2 * 256 * 128 * 8


def test_a_long_chain_needs_no_deep_recursion():
    def chain(x):
        for factor in [1.001] * 1500:
            x = x * factor + 0.5
        return x

    assert_agrees(chain, rng.standard_normal(20))


def test_rolled_arrays_are_read_where_they_lie():
    def laplacian(u):
        return sum(np.roll(u, shift, axis) for shift in (1, -1) for axis in range(3)) - 6 * u

    assert plan(laplacian, (30, 41, 50)) == (1, 0)


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap"])
def test_padding_is_built_in_the_result(mode, device):
    assert plan(lambda x: np.pad(x, 2, mode), (30, 41, 50))[1] == 0
    assert_agrees(lambda x: np.pad(x, 2, mode), rng.standard_normal((3, 4, 5)), device=device)


def test_an_inner_concatenation_may_have_other_users(device):
    def blocks(a, b):
        row = np.concatenate([a, b], 1)
        whole = np.concatenate([row * 2, row, row[::-1]])
        row[1:] += 1
        whole[0] = 0
        return whole, row.sum(0)

    assert_agrees(blocks, rng.integers(0, 9, (5, 7)), rng.integers(0, 9, (5, 3)), device=device)


def test_a_batched_scatter_keeps_the_last_write_of_each_row(device):
    def put(x, places, new):
        np.put_along_axis(x, places, new, 1)
        np.add.at(x, np.arange(len(x)), x[::-1] * 2)

    assert_agrees(put, np.ones((40, 9)), rng.integers(0, 9, (40, 20)), rng.random((40, 20)), device=device)


def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def leapfrog(now, steps):
    before, energies = now * 0.5, np.zeros(9)
    for step in range(steps):
        now, before = np.roll(now, 1, 0) + np.roll(now, -1, 1) - before, now
        energies[step] = now.max()
    return now, before, energies


@pytest.mark.parametrize("function", [diffuse, leapfrog])
def test_steps_taken_in_pairs_stop_after_any_number(function):
    compiled = tenfold.compile(function)
    for steps in (7, 0, 1, 2, 3, 8, 11):
        assert_agrees(function, rng.standard_normal((100, 101)), steps, compiled=compiled)
    assert compiled.lower(np.ones((100, 101)), 7).ir("kernels").count("kernel.while") == 2


@pytest.mark.parametrize("ufunc", [np.add, np.maximum, np.bitwise_xor, np.gcd])
@pytest.mark.parametrize(("table", "steps"), [((50,), (70_001,)), ((9, 3), (201, 67))])
def test_long_integer_scatters_agree_when_cut_into_bands(ufunc, table, steps):
    def tally(table, places, new):
        ufunc.at(table, places, new)

    places, new = rng.integers(-9, 9, steps), rng.integers(-99, 99, steps + table[1:], np.int16)
    assert_agrees(tally, rng.integers(-99, 99, table, np.int16), places, new)
