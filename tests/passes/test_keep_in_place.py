"""Only the elements of an argument that the function writes are stored, so others may write the rest."""

import mmap
import sys

import numpy as np
import pytest

import tenfold

ROWS, COLUMNS = 16, mmap.PAGESIZE // 4
PROGRAMS = []

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="relies on how Linux copies private pages")


def program(function):
    PROGRAMS.append(function)
    return function


def run_on_private_pages(function, path, dtype, *others):
    """Also tells which pages were stored to: those have been copied, and no longer follow their file."""
    data = np.random.default_rng(0).integers(1, 100, (ROWS, COLUMNS * 8 // np.dtype(dtype).itemsize))
    data.astype(dtype).tofile(path)
    u, file = np.memmap(path, dtype, "c", shape=data.shape), np.memmap(path, np.uint8, "r+")
    try:
        result = function(np.asarray(u), *others)
    except IndexError:
        result = 0
    after = np.array(u)
    file[:] = 0xFF
    return result, after, (u.view(np.uint8).reshape(-1, mmap.PAGESIZE) != 0xFF).any(axis=1)


def assert_stores_no_more(function, path, dtype=np.float64):
    others = 3, np.arange(ROWS) % 5 == 3, np.array([3, 8, 3, 9, 4, 4, 4, 4, 5, 5, 99, 1])
    *expected, written = run_on_private_pages(function, path / "plain", dtype, *others)
    *found, stored = run_on_private_pages(tenfold.compile(function), path / "compiled", dtype, *others)
    assert 0 < written.sum() < len(written)
    assert np.flatnonzero(stored & ~written).tolist() == []
    for ours, theirs in zip(found, expected, strict=True):
        assert ours is theirs or np.allclose(ours, theirs, 1e-12, 0)


@program
def old_value_read_later(u, r, rows, ids):
    old = u.copy()
    u[r] = 0
    return (u - old).sum()


@program
def old_value_returned(u, r, rows, ids):
    old = u.copy()
    u[r] += 1
    u[r + 1] += 1
    return old


@program
def old_value_read_after_a_loop(u, r, rows, ids):
    old = u.copy()
    for _ in range(100):
        u[r] = np.sin(u[r]) + 1
    return np.abs(u - old).max()


@program
def old_value_read_in_a_loop(u, r, rows, ids):
    old = u.copy()
    for i in range(100):
        u[r] += old[i % ROWS]


@program
def each_step_reads_its_old_value(u, r, rows, ids):
    while u[r, 0] < 200:
        old = u.copy()
        u[r] += 10
        u[r, 1] = (u - old).sum()


@program
def old_value_read_after_a_branch(u, r, rows, ids):
    old = u.copy()
    if u[0, 0] > 0:
        u[r] = 0
    return (u * old).sum()


@program
def stencil(u, r, rows, ids):
    u[1:-1] = (u[:-2] + u[2:]) / 2


@program
def stencil_in_a_loop(u, r, rows, ids):
    for _ in range(101):
        u[2:-2, 1:-1] = (u[1:-3, 1:-1] + u[3:-1, 2:]) / 2
        u[r, 0] = u[r, 1]
        u[1] = u[2]


@program
def two_sweeps(u, r, rows, ids):
    u[1:-3] = u[:-4] + u[2:-2]
    u[ids[:2], 5] += 1
    u[2:-2, 1:] = u[2:-2, :-1] * u[3:-1, 1:]


@program
def masked_stencil_in_a_loop(u, r, rows, ids):
    mask = rows[:, None] & (u > 20)
    for _ in range(101):
        np.copyto(u, (np.roll(u, 1, 0) + np.roll(u, 1, 1)) / 2, where=mask)


@program
def index_from_the_array(u, r, rows, ids):
    u[u[0, :2].astype(int) % 4] = 1


@program
def through_a_reshape(u, r, rows, ids):
    u.reshape(-1)[5000:9000] += 1
    u.reshape(4, -1)[r, ::2] = 0


@program
def through_a_transpose(u, r, rows, ids):
    u.T[:, r] *= 2
    u[2:].T[5:, 4][::3] = 1


@program
def mask_of_rows(u, r, rows, ids):
    u[rows] = 0


@program
def masks_in_a_row(u, r, rows, ids):
    u[rows[:, None] & (u > 50)] = 50
    total = u.sum()
    u[rows[:, None] & (u < 20)] += total
    return u.max(axis=0)


@program
def mask_with_old_value(u, r, rows, ids):
    old = u.copy()
    u[rows] *= 2
    return (u - old).sum()


@program
def mask_on_a_view(u, r, rows, ids):
    np.multiply(u[1:], 2, out=u[1:], where=rows[1:, None])
    u.ravel()[np.repeat(rows, u.shape[1])] = 7
    return np.exp(-u[1:]).sum()


@program
def slice_of_run_time_length(u, r, rows, ids):
    u[ids[0] : ids[1]] += 1


@program
def branch_in_a_parallel_loop(u, r, rows, ids):
    for i in range(len(u)):
        for j in range(u.shape[1]):
            if rows[i]:
                u[i, j] += j
            elif i == r + 1:
                u[i, j] = 0


@program
def branch_that_all_steps_take_alike(u, r, rows, ids):
    u[0] = 0
    for j in range(u.shape[1]):
        if rows[1]:
            u[2, j] += j


@program
def branch_with_an_inner_loop(u, r, rows, ids):
    flat = u[:, ::64]
    for j in range(flat.shape[1]):
        for i in range(len(u)):
            if rows[i]:
                x = flat[i, j]
                while x > 1:
                    x /= 2
                flat[i, j] = x


@program
def long_branch_with_an_inner_loop(u, r, rows, ids):
    for j in range(u.shape[1]):
        if j < ids[0]:
            x = u[2, j]
            while x > 1:
                x /= 2
            u[2, j] = x


@program
def scatter(u, r, rows, ids):
    np.add.at(u, ids[:10], u[0].copy())


@program
def failure_in_a_loop(u, r, rows, ids):
    for i in range(len(ids)):
        u[i, 0] = u[-1, 0] + rows[ids[i]]


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_other_pages_are_not_stored(function, tmp_path):
    assert_stores_no_more(function, tmp_path)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.complex128])
@pytest.mark.parametrize("step", [1, -2, 7])
def test_masks_of_every_layout(dtype, step, tmp_path):
    def masked(u, r, rows, ids):
        part = u[:, 3::step] if step > 0 else u[:, ::step]
        part[rows[:, None] & (part.real > 50)] = 0

    assert_stores_no_more(masked, tmp_path, dtype)


def test_a_device_stores_back_only_what_it_changed(tmp_path):
    compiled = tenfold.compile(mask_of_rows, device="triton-interpreter")
    rows = np.arange(ROWS) % 5 == 3
    _, after, stored = run_on_private_pages(compiled, tmp_path / "u", np.float64, 0, rows, 0)
    assert (after.any(axis=1) == ~rows).all()
    assert (stored.reshape(ROWS, -1) == rows[:, None]).all()
