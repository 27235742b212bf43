"""Reductions, scans, scatters and products, at sizes where each takes each of its forms."""

import re

import ml_dtypes
import numpy as np
import pytest

import tenfold
from support.agreement import assert_agrees
from support.gpu import compile_kernels, make_the_gpu_tiny, plan_of, set_pass_options
from tenfold.codegen.triton.program import kernels_of, triton_text
from tenfold.dialects.dtypes import BFLOAT16

DEVICE = "triton-interpreter"
RANDOM = np.random.default_rng(0)


def whole(*shape, dtype="f4", low=-3, high=4):
    """Any order of summation gives the same bits for these."""
    return RANDOM.integers(low, high, shape).astype(dtype)


def with_nans(x, *positions):
    x.flat[list(positions)] = np.nan
    return x


def plan_for(function, *arguments):
    return plan_of(tenfold.compile(function).lower(*arguments).function)


def centred(x):
    rest = (x - x.max(axis=-1, keepdims=True)) % 3
    return rest - rest.sum(axis=-1, keepdims=True) / 2**20


def scattered(combine):
    def scatter(x, indices, new):
        combine.at(x, indices, new)

    return scatter


def assigned(x, indices, new):
    x[indices] = new


def picks(count, extent):
    return RANDOM.integers(-extent, extent, count)


# The function, its arguments, and what its source must contain or, after a minus sign, must not.
CASES = {
    "short row": (centred, [whole(9, 300)], "-for ", "-barrier"),
    "long row": (centred, [whole(2, 9001)], "for ", "barrier"),
    "few long rows": (centred, [whole(8, 40_000)], "phase4"),
    "whole sum": (lambda x: (x.sum(), x.min()), [whole(70_001)], "phase1"),
    "column sums": (lambda x: x.sum(axis=0), [whole(3000, 37)], "tl.sum"),
    "small integers": (
        lambda x: (np.bitwise_xor.reduce(x, 1), x.min(0), x.any()),
        [whole(5, 70, dtype="i1")],
    ),
    "gcd": (lambda x: np.gcd.reduce(x, 1), [6 * whole(5, 7, dtype="i4")]),
    "complex product": (lambda x: (x.prod(1), x.argmax(0)), [whole(3, 9, low=1) + 1j * whole(3, 9, high=1)]),
    "negative zeros": (lambda x: x.sum(1), [np.full((3, 4), -0.0)]),
    "first of ties": (lambda x: (x.argmax(), x.argmin()), [whole(50_000)], "phase1"),
    "first NaN": (
        lambda x: (x.argmax(), x.argmin(), x.max()),
        [with_nans(whole(50_000), 49_999, 30_000, 30_001)],
    ),
    "NaN in rows": (
        lambda x: (x.argmin(1), x.min(1), np.fmax.reduce(x, 1)),
        [with_nans(whole(4, 9), 3, 5, 35)],
    ),
    "nothing but -inf": (lambda x: x.argmax(), [np.full(40_000, -np.inf)]),
    "scan of rows": (lambda x: np.cumsum(x, 1) + 1, [whole(5, 100)], "tl.cumsum", "-for "),
    "scan of columns": (
        lambda x: np.maximum.accumulate(x),
        [with_nans(whole(700, 20), 999)],
        "associative_scan",
    ),
    "long scan": (lambda x: np.cumsum(x[::-1]), [whole(50_003, dtype="i4")], "phase"),
    "scan of flags": (lambda x: np.logical_or.accumulate(x > 2, 1), [whole(3, 40)], "associative_scan"),
    "ordered scan": (lambda x: np.subtract.accumulate(x), [whole(9, 5)], "for ", "barrier"),
    "scatter add": (scattered(np.add), [whole(9, 5), picks(300, 9), whole(300, 5)], "atomic_add", "-for "),
    "scatter complex": (
        scattered(np.add),
        [whole(9, dtype="c8"), picks(30, 9), 1j * whole(30)],
        "atomic_add",
    ),
    "scatter maximum": (
        scattered(np.maximum),
        [whole(9, dtype="u8"), picks(30, 9), whole(30, dtype="u8")],
        "atomic",
    ),
    "ordered scatter": (scattered(np.multiply), [whole(4, 3), picks(9, 4), whole(9, 3)], "-atomic"),
    "last write wins": (assigned, [whole(50, 5), picks(200, 50), whole(200, 5)], "atomic_max", "-for "),
    "many writes": (assigned, [whole(3000, 8), picks(5000, 3000), whole(5000, 8)], "phase"),
    "transpose": (lambda x: np.ascontiguousarray(x.T), [whole(70, 50)], "arange(0, 32)[:, None]"),
    "in place": (lambda x: np.subtract(x, x[:, :1], out=x), [whole(7, 90)], "barrier"),
    "ragged product": (
        lambda a, b, c: np.maximum(a @ b.T + c, 0),
        [whole(2, 45, 21), whole(37, 21), whole(37)],
        "tl.dot",
    ),
    "deep product": (np.matmul, [whole(5, 2100, dtype="f8"), whole(2100, 6, dtype="f8")], "0, 525, "),
    "deep product with a rest": (np.matmul, [whole(5, 2113), whole(2113, 6)], "0, 528, ", "kernel2"),
    "deep batches": (lambda a, b: abs(a @ b - 1), [whole(2, 5, 2048), whole(2, 2048, 20)], "0, 512, "),
    "repeated operand": (
        lambda a, b: np.broadcast_to(a, (20, 21)) @ b,
        [whole(20, 1), whole(21, 20)],
        "tl.dot",
    ),
    "float16 product": (
        np.matmul,
        [whole(20, 500, dtype="f2", low=0, high=9), whole(500, 9, dtype="f2", low=0)],
        "tl.dot",
    ),
    "bfloat16 product": (np.matmul, [whole(20, 30, dtype=BFLOAT16), whole(30, 9, dtype=BFLOAT16)], "tl.dot"),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(name):
    function, arguments, *marks = CASES[name]
    assert_agrees(function, *arguments, device=DEVICE)
    source = re.sub("#.*", "", triton_text(plan_for(function, *arguments)))
    for mark in marks:
        assert (mark.removeprefix("-") in source) != mark.startswith("-"), f"{mark}\n{source}"


def test_compiles(sample):
    for function, arguments, *_ in sample(CASES.values(), 5):
        assert compile_kernels(plan_for(function, *arguments))


def test_a_deep_product_adds_partial_sums(monkeypatch):
    set_pass_options(monkeypatch, {"gpu-split-reductions": None})
    operands = whole(5, 2100), whole(2100, 6)
    assert_agrees(np.matmul, *operands, device=DEVICE)
    assert "partial_sum" in triton_text(plan_for(np.matmul, *operands))


def test_a_long_sum_in_few_lanes_is_compensated(monkeypatch):
    set_pass_options(monkeypatch, {"gpu-tile": "warp=1"})
    x = np.full(20_000, 0.1, np.float32)
    total = tenfold.compile(lambda x: x.sum(), device=DEVICE)(x)
    assert abs(total - x.sum(dtype="f8")) <= np.spacing(total)


@pytest.mark.parametrize(
    ("function", "shape"),
    [(np.sum, (10**7,)), (np.cumsum, (10**7,)), (centred, (8, 10**6)), (lambda x: x.argmax(0), (10**6, 40))],
)
def test_few_outputs_still_make_many_programs(function, shape):
    kernels = kernels_of(plan_for(function, tenfold.Spec(shape, "f4")))
    for kernel in kernels:
        is_large = max(pointer.size for pointer in kernel.pointers) >= 10**6
        assert (
            kernel.configurations[0].grid[0] >= 256
            or not is_large
            or "for " not in kernel.configurations[0].source
        )


def test_rows_that_scatter_into_a_local_do_not_share_their_election():
    def scatter(row, places):
        row = row.copy()
        row[places] = row[0] * places
        return np.array([row, row])

    rows, places = np.arange(1.0, 22.0).reshape(3, 7), np.array([6, 2, 6, 5, 2, 2, 1])
    mapped = tenfold.compile(tenfold.vmap(scatter, (0, None)), device="triton-interpreter")
    np.testing.assert_array_equal(mapped(rows, places), [scatter(row, places) for row in rows])


def test_a_phase_may_have_nothing_left_to_do(monkeypatch):
    def search(x):
        weights = np.fmod(x.ravel()[32::-2].reshape(1, 17), 4.0)
        return (np.tensordot(x[::2, None, 7:], weights, (1, 0)) + 0).argmin(1)

    make_the_gpu_tiny(monkeypatch)
    x = np.arange(40).reshape(5, 8).astype(ml_dtypes.bfloat16)
    compiled = tenfold.compile(search, device="triton-interpreter")
    assert "    pass\n" in compiled.lower(x).ir("triton")
    np.testing.assert_array_equal(compiled(x), search(x), strict=True)
