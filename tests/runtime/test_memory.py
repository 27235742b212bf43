import ctypes
import subprocess
import sys

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

from tenfold.runtime import memory

LARGE = memory.RECYCLED_FROM_BYTES


def function(name, *signature):
    return ctypes.PYFUNCTYPE(*signature)(memory.allocator()[name])


def acquire(size):
    return function(memory.SCRATCH_ACQUIRE_SYMBOL, ctypes.c_void_p, ctypes.c_int64)(size)


def release(address):
    function(memory.SCRATCH_RELEASE_SYMBOL, None, ctypes.c_void_p)(address)


def new_array(shape, dtype=np.uint8, strides=None):
    def words(values):
        return None if values is None else (ctypes.c_int64 * len(values))(*values)

    signature = (ctypes.py_object, ctypes.py_object, ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)
    return function(memory.NEW_ARRAY_SYMBOL, *signature)(
        np.dtype(dtype), len(shape), words(shape), words(strides)
    )


def mark(address):
    ctypes.memmove(address + 1000, b"recycled", 8)


def is_marked(address):
    return ctypes.string_at(address + 1000, 8) == b"recycled"


def test_scratch_is_aligned_exclusive_and_reused():
    first, second = acquire(100_000), acquire(100_000)
    assert first % 64 == second % 64 == 0
    assert abs(first - second) >= 100_000
    release(first)
    assert acquire(10) == first
    for address in (first, second, None, acquire(0)):
        release(address)


@pytest.mark.parametrize("size", [2**60, 2**63 - 1])
def test_too_much_memory_raises(size):
    with pytest.raises(MemoryError):
        acquire(size)
    with pytest.raises(MemoryError):
        new_array((size,))
    assert get_handler_name() == "default_allocator"


@pytest.mark.parametrize("shape", [(), (0, 3), (3, 4), (300, 400)])
def test_results_are_ordinary_arrays(shape):
    array = new_array(shape, np.float32)
    assert (type(array), array.shape, array.dtype, array.base) == (np.ndarray, shape, np.float32, None)
    assert array.flags.owndata and array.flags.writeable and array.flags.c_contiguous
    assert get_handler_name(array) == ("tenfold" if array.nbytes >= LARGE else "default_allocator")
    assert get_handler_name() == "default_allocator"


def test_results_take_the_given_strides():
    assert new_array((300, 400), np.int16, (2, 600)).flags.f_contiguous


def test_the_dtype_is_borrowed():
    dtype = np.dtype(">f4")
    before = sys.getrefcount(dtype)
    for size in (1, LARGE):
        new_array((size,), dtype)
    assert sys.getrefcount(dtype) == before


def test_a_result_is_recycled_only_after_its_last_view():
    array = new_array((7 * LARGE,))
    address, view = array.ctypes.data, array[5:]
    assert address % 64 == 0
    del array
    other = new_array((7 * LARGE,))
    assert other.ctypes.data != address
    del view
    assert new_array((7 * LARGE,)).ctypes.data == address


def test_a_small_result_does_not_pin_a_large_block():
    address = new_array((100 * LARGE,)).ctypes.data
    assert new_array((LARGE,)).ctypes.data != address


def test_a_result_can_be_resized():
    array = new_array((LARGE,), np.int64)
    array[:] = np.arange(LARGE)
    array.resize(3 * LARGE, refcheck=False)
    assert np.array_equal(array, np.r_[np.arange(LARGE), np.zeros(2 * LARGE)])
    array.resize(3, refcheck=False)
    assert array.tolist() == [0, 1, 2]


def test_the_oldest_blocks_go_when_the_limit_is_passed():
    # Blocks this large come straight from the system, so one that was really freed returns zeroed.
    size = memory.MOST_KEPT_BYTES // 4
    blocks = [acquire(size) for _ in range(6)]
    for address in blocks:
        mark(address)
        release(address)
    again = [acquire(size) for _ in range(6)]
    assert again[:4] == blocks[:1:-1]
    assert [is_marked(address) for address in again] == [True] * 4 + [False] * 2
    for address in again:
        release(address)


def test_live_arrays_never_overlap():
    random, live = np.random.default_rng(0), {}
    for step in range(2000):
        place = int(random.integers(3 * memory.MOST_KEPT_BLOCKS))
        if place in live:
            array, value = live.pop(place)
            assert (array == value).all()
        else:
            live[place] = new_array((int(LARGE * 2 ** random.uniform(0, 4)),)), step % 256
            live[place][0].fill(step % 256)


def test_results_may_live_until_the_interpreter_exits():
    script = f"""
import runpy
cycle = [runpy.run_path({__file__!r})["new_array"]((1 << 20,))]
cycle.append(cycle)
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert (finished.returncode, finished.stderr) == (0, "")
