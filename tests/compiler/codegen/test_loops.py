"""Loop nests over awkward layouts, on each instruction set that this machine can run."""

import itertools
import re
from dataclasses import replace

import llvmlite.binding as llvm
import numpy as np
import pytest

import tenfold
from support.lanes import AARCH64, TARGETS
from tenfold.pipeline import compile_function
from tenfold.runtime import loader

DTYPES = [np.uint8, np.int16, np.float16, np.float32, np.int64, np.float64, np.complex64, np.complex128]


def numbers(shape, dtype):
    """Small whole numbers, whose sums are exact in any order."""
    parts = np.random.default_rng(0).integers(0, 9, (2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def compiled_for(target, function, *arguments):
    return compile_function(tenfold.compile(function).lower(*arguments).function, target=target)


def assert_exact(target, function, *arguments):
    program = compiled_for(target, function, *arguments).program
    (result,) = loader.load(program).run(arguments)
    np.testing.assert_array_equal(result, function(*arguments), strict=True)


def rotate_columns(x):
    x = x.copy()
    x[:, 0], x[:, 1:] = x[:, -1].copy(), x[:, :-1] + 1
    return x


def count_by_row(x):
    counts = np.zeros((len(x), 9), x.dtype)
    np.add.at(counts, (np.arange(len(x))[:, None], x.real.astype(int)), x)
    return counts


def weighted_counts(x):
    counts = np.ones(9, x.dtype)
    np.maximum.at(counts, (x.real.astype(int) * 5) % 7 - 3, x + np.arange(len(x)).astype(x.dtype))
    return counts


CASES = {
    "transpose": (lambda x: x.T.copy(), [(8, 9), (67, 131), (256, 64), (2100, 19), (17, 9, 21), (3, 1001)]),
    "mixed layouts": (lambda x: x + x.T, [(37, 37), (301, 301)]),
    "mixed reduction": (lambda x: (x * x.T[::-1]).real.max(1), [(45, 45), (301, 301)]),
    "interleave": (
        lambda x: np.stack([row + 1 for row in list(x)], -1),
        [(2, 70), (3, 301), (7, 99), (11, 70)],
    ),
    "short rows": (
        lambda x: x - x[:, :1] + x.sum(1, x.dtype)[:, None],
        [(301, n) for n in (2, 3, 5, 10, 21)],
    ),
    "rows with gaps": (lambda x: x[::-1, 1:-2].real.argmax(1), [(301, 8), (70, 13)]),
    "columns in place": (rotate_columns, [(301, 3), (70, 6)]),
    "roll": (
        lambda x: np.roll(x, 1, 0) + np.roll(x, -3, -1),
        [(5,), (1001,), (9, 37), (301, 3), (4, 5, 130)],
    ),
    "flat roll": (lambda x: np.roll(x[:, ::2], 7) + np.tile(x[0, :1], 1), [(9, 37), (40, 8)]),
    "pad": (lambda x: np.pad(x, 2, "edge") + np.pad(x, (1, 3), "reflect"), [(9, 37), (5, 6, 7)]),
    "running sum": (lambda x: np.cumsum(x + 1, 0, x.dtype), [(31,), (203,), (70, 3), (40, 50)]),
    "running sum of rows": (lambda x: np.cumsum(x, 1, x.dtype), [(70, 5), (5, 70)]),
    "running maximum": (lambda x: np.maximum.accumulate((x.real + np.arange(len(x)) // 9)[::-1]), [(203,)]),
    "batched scatter": (count_by_row, [(3, 70), (70, 3)]),
    "scatter": (weighted_counts, [(20,), (101,)]),
}


@pytest.mark.parametrize("name", CASES)
def test_loops_give_numpys_values(name, sample):
    function, shapes = CASES[name]
    for target, shape, dtype in sample(itertools.product(TARGETS.values(), shapes, DTYPES), 7):
        assert_exact(target, function, numbers(shape, dtype))


@pytest.mark.parametrize("name", CASES)
def test_loops_compile_for_aarch64(name):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    function, shapes = CASES[name]
    assert "ret" in compiled_for(AARCH64, function, numbers(shapes[0], np.float32)).ir("asm")


@pytest.mark.parametrize("name", ["transpose", "interleave", "roll"])
def test_regular_strides_need_no_gather_or_scatter(name):
    function, shapes = CASES[name]
    text = compiled_for(TARGETS["host"], function, numbers(shapes[1], np.float32)).ir("llvm")
    assert "masked.gather" not in text
    assert "masked.scatter" not in text


@pytest.mark.parametrize("ufunc", [np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin])
def test_running_floats_match_numpy_bit_for_bit(ufunc):
    x = np.random.default_rng(0).standard_normal(301) + np.linspace(0, 2, 301)
    x[[0, 200, 250]] = (np.nan if ufunc in (np.fmax, np.fmin) else -0.0), np.inf, np.nan
    with np.errstate(all="ignore"):
        assert_exact(TARGETS["host"], lambda x: ufunc.accumulate(x), x)


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("function", [lambda x: x * 2, lambda x: x - x.max(1, keepdims=True)])
def test_outputs_that_overflow_the_cache_are_streamed(target, function):
    x, small = numbers((301, 333), np.float32), replace(target, l3_bytes=1 << 16)
    assert_exact(small, function, x)
    if target.vector_bytes >= 32:  # A step of narrower vectors does not fill a cache line.
        assert "nontemporal" in compiled_for(small, function, x).ir("llvm")
    assert "nontemporal" not in compiled_for(target, function, x).ir("llvm")


def test_a_step_loads_everything_before_it_streams():
    def function(x, y):
        return (doubled := x * 2), doubled + y

    x, small = numbers((16 * 4096,), np.float32), replace(TARGETS["avx2"], l3_bytes=1 << 16)
    text = compiled_for(small, function, x, x + 1).ir("llvm")
    before, after = text.split("!nontemporal", 1)
    vector_load = re.compile(r"load <\d+ x float>")
    assert len(vector_load.findall(before)) == 2
    assert not vector_load.search(after)


@pytest.mark.parametrize("step", [1, -1, 2])
def test_a_scatter_prefetches_operands_that_overflow_the_cache(step, sample):
    def function(x):
        return weighted_counts(x[::step])

    for target, dtype in sample(itertools.product(TARGETS.values(), DTYPES), 3):
        x, small = numbers((2001,), dtype), replace(target, l2_bytes=1 << 10)
        assert_exact(small, function, x)
        assert "llvm.prefetch" in compiled_for(small, function, x).ir("llvm")
        assert "llvm.prefetch" not in compiled_for(target, function, x).ir("llvm")


@pytest.mark.parametrize("function", [np.max, np.min, np.argmax, np.argmin])
def test_one_nan_anywhere_decides_a_long_extremum(function):
    x = np.random.default_rng(0).standard_normal((6, 2003)).astype(np.float32)
    x[range(5), [0, 77, 1000, 1990, 2002]] = np.nan
    x[1, 900] = np.nan
    assert_exact(TARGETS["host"], lambda x: function(x, 1), x)
    assert_exact(TARGETS["host"], lambda x: function(x, 0), x.T.copy())


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_a_long_argsort_keeps_ties_in_order(dtype):
    x = np.stack([numbers((1001,), dtype), np.arange(1001, dtype=dtype)[::-1]])
    if dtype == np.float32:
        x[0, ::7], x[0, 1::9] = np.nan, -0.0
    for rows in (x, x[1]):
        assert_exact(TARGETS["host"], lambda x: np.argsort(x, kind="stable"), rows)
