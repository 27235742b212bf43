"""Long runs, and arrays that are large or lie in unusual memory."""

import contextlib
import gc
import mmap
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import tenfold


def footprint():
    """Resident bytes, Python's memory blocks, mappings and open files."""
    gc.collect()
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    mappings = len(Path("/proc/self/maps").read_text().splitlines())
    return np.array([resident, sys.getallocatedblocks(), mappings, len(os.listdir("/proc/self/fd"))])


def require_steady(what, step, steps, warm_up, allowance):
    for number in range(warm_up):
        step(number)
    before = footprint()
    for number in range(warm_up, warm_up + steps):
        step(number)
    resident, blocks, mappings, files = growth = footprint() - before
    print(f"{steps:,} {what}: {resident:+,} bytes, {blocks:+} blocks, {mappings:+} mappings, {files:+} files")
    assert (growth <= allowance).all()


def many_calls(calls):
    """Small and recycled results, views, scalars, stores, a library call, and now and then an error."""

    @tenfold.compile
    def step(state, x, index, rate):
        state["total"] = state["total"] + x[index] * rate
        return {"view": x[1:], "large": np.full(5000, rate), "small": np.sort(x[:4]), "scalar": x[index]}

    state, x = {"total": np.float64(0)}, np.arange(10.0)

    def call(number):
        with contextlib.suppress(IndexError):
            step(state, x, np.array(number % 11), number / 7)

    require_steady("calls", call, calls, 1000, (1 << 20, 100, 2, 0))
    assert step.cache_info().misses == 1 and state["total"] > 0


def many_compilations(compilations):
    """llvmlite itself loses 1.5 KB with each use of LLVM's passes, of which this program needs two."""

    @tenfold.compile(max_cache=4, dynamic=False)
    def shrink(x):
        if x[0] < 0:
            raise ValueError(f"{x[0]} is negative")
        while x[0] > 1:
            x = x / 2
        return x

    # Going round 50 shapes fills every bounded table during the warm-up.
    shapes = min(compilations // 2, 50)
    allowance = (1 << 20) + 4000 * compilations, 300, 4, 0
    require_steady("compilations", lambda n: shrink(np.ones(2 + n % shapes)), compilations, shapes, allowance)
    assert shrink.cache_info().misses == shapes + compilations


def beyond_32_bits(thorough):
    """Pages that are only read all share the kernel's page of zeros, so this needs little memory."""
    size = 2**31 + 2**16
    x = np.frombuffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE), np.int8)
    last, far = size - 1, np.array([2**31 + 5, -1, 0])
    x[2**31 + 5], x[last] = 3, 7
    table = x.reshape(-1, 2**16)

    def touch_ends(x, table, far):
        x[far[0] + 1] = 2
        return (
            x[far],
            x[-3:] * 2,
            x[::-1][:2].copy(),
            table[:, 5].sum(),
            table[:, -1].argmax(),
            x[:: 2**30] + 1,
        )

    compiled = tenfold.compile(touch_ends)(x, table, far)
    assert x[2**31 + 6] == 2
    for got, want in zip(compiled, touch_ends(x, table, far), strict=True):
        np.testing.assert_array_equal(got, want)
    assert tenfold.compile(lambda x: (x.argmax(), x.sum(), (x == 0).sum()))(x) == (last, 12, size - 3)
    if not thorough:
        return
    by_row, by_column = tenfold.compile(lambda t: (t.max(axis=1), t.max(axis=0)))(table)
    assert (by_row[-1], by_row.sum(), by_column[5], by_column.sum()) == (7, 7, 3, 12)
    flipped = tenfold.compile(lambda x: x[::-1] + 1)(x)
    assert (flipped[0], flipped[last], flipped.sum(dtype=np.int64)) == (8, 1, size + 12)

    @tenfold.compile
    def increment(x):
        x += 1

    increment(flipped)
    assert (flipped[0], flipped[last], flipped.sum(dtype=np.int64)) == (9, 2, 2 * size + 12)
    del flipped
    running = tenfold.compile(lambda x: np.cumsum(x, dtype=np.int8))(x)
    assert running[[2**31, 2**31 + 6, last]].tolist() == [0, 5, 12]


def _unusual(values, folder):
    raw = np.zeros(values.nbytes + 1, np.uint8)
    records = np.zeros(values.shape, [("pad", "u1"), ("value", values.dtype)])
    mapped = np.memmap(Path(folder, "mapped"), values.dtype, "w+", offset=0, shape=values.shape)
    shifted = np.memmap(Path(folder, "shifted"), values.dtype.newbyteorder(), "w+", 3, values.shape)
    unaligned = raw[1:].view(values.dtype).reshape(values.shape)
    for array in (unaligned, records["value"], values.astype(values.dtype.newbyteorder()), mapped, shifted):
        array[...] = values
        yield array


def unusual_memory(dtypes):
    """Unaligned, strided by no multiple of the item, byte-swapped and memory-mapped; read and written."""

    def update(x):
        x[1:] += x[:-1] * 2
        return x.sum(axis=0), x[::2, 1]

    compiled, product = tenfold.compile(update), tenfold.compile(lambda x: x @ x.T)
    for dtype in ["f8", "i2", "c8", "f4", "f2", "u4", "i8", "c16"][:dtypes]:
        values = np.random.default_rng(0).integers(0, 3, (67, 35)).astype(dtype)
        with tempfile.TemporaryDirectory() as folder:
            for array in _unusual(values, folder):
                expected = values.copy()
                for got, want in zip(compiled(array), update(expected), strict=True):
                    np.testing.assert_array_equal(got, want)
                np.testing.assert_array_equal(array, expected)
            read_only = np.memmap(Path(folder, "mapped"), dtype, "r", shape=values.shape)
            np.testing.assert_array_equal(read_only, expected)
            np.testing.assert_array_equal(product(read_only), expected @ expected.T)
            with np.testing.assert_raises_regex(ValueError, "read-only"):
                compiled(read_only)
