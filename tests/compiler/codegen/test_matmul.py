import ctypes
import itertools
import math
import mmap
from dataclasses import replace

import numpy as np
import pytest
from llvmlite import ir

import tenfold
from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.matmul import Corner, define_product
from tenfold.codegen.llvm.matmul.types import element_of
from tenfold.passes.cpu.matmul.plan import Product
from tenfold.passes.cpu.matmul.tiling import plan_product
from tenfold.runtime import loader
from tenfold.runtime.program import PARALLEL_SYMBOL
from tenfold.runtime.scaffold import I8, I64, NULL, PTR, VOID, advance, call, counted, define, export, i64
from tenfold.runtime.target import Target, host

TARGETS = {"host": host()}
if host().is_x86:
    TARGETS["sse2"] = Target(host().triple, "x86-64", frozenset({"sse2"}))
if host().features >= {"avx2", "fma"}:
    TARGETS["avx2"] = Target(host().triple, "haswell", frozenset({"avx2", "fma"}))

DTYPES = [np.float32, np.float64, np.int32, np.int64]
LAYOUTS = ["rows", "columns", "reversed", "spaced", "broadcast"]


def describe(a, b):
    left, right = (tuple(stride // x.itemsize for stride in x.strides[1:]) for x in (a, b))
    return Product(a.dtype, len(a), a.shape[1], b.shape[2], a.shape[2], left, right)


def product_module(a, b, target, tally=True):
    """`product(environment)`, which holds the addresses of `a`, `b`, the result and a tally of stores."""
    product, module = describe(a, b), ir.Module()

    def slot(builder, environment, number):
        return builder.load(advance(builder, environment, number, PTR), typ=PTR)

    def operands(builder, environment, batch):
        starts = (
            advance(builder, slot(builder, environment, n), builder.mul(batch, i64(x.strides[0])), I8)
            for n, x in enumerate((a, b))
        )
        return Corner(*starts)

    builder = define(module, "epilogue", VOID, [PTR, I64, I64, I64, I64, I64, PTR, I64])
    epilogue, (environment, batch, row, rows, column, columns, sums, stride) = (
        builder.function,
        builder.function.args,
    )
    result, stores = slot(builder, environment, 2), slot(builder, environment, 3)
    with counted(builder, 0, rows) as down:
        line = builder.add(builder.mul(batch, i64(product.rows)), builder.add(row, down.index))
        start = builder.add(builder.mul(line, i64(product.columns)), column)
        source = advance(builder, sums, builder.mul(down.index, stride), element_of(product))
        size = builder.mul(columns, i64(a.itemsize))
        call(builder, "memcpy", PTR, [advance(builder, result, start, element_of(product)), source, size])
        if tally:
            # A block that starts within a vector spoils the count.
            weight = builder.add(builder.urem(column, i64(target.vector_bytes // a.itemsize)), i64(1))
            with counted(builder, start, builder.add(start, columns)) as across:
                builder.atomic_rmw("add", advance(builder, stores, across.index, I64), weight, "monotonic")
    builder.ret_void()

    builder = export(module, "product", VOID, [PTR])
    task, count = define_product(Sizes(builder), plan_product(product, target), operands, epilogue)
    job = [builder.bitcast(task, PTR), builder.function.args[0], i64(count), NULL]
    call(builder, PARALLEL_SYMBOL, VOID, job)
    builder.ret_void()
    return module


def multiply(a, b, target):
    code = loader.link(loader.object_code(product_module(a, b, target), target), ["product"])
    result = np.zeros((len(a), a.shape[1], b.shape[2]), a.dtype)
    stores = np.zeros(result.shape, np.int64)
    environment = np.array([x.ctypes.data for x in (a, b, result, stores)], np.uintp)
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code["product"])(environment.ctypes.data)
    assert (stores == 1).all()
    return result


def fenced(shape, dtype, at_end):
    """An array that touches an unreadable page, so that a stray load crashes."""
    size, page = math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inside = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for offset in (0, page + inside):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0) == 0
    start = page + (inside - size if at_end else 0)
    return memory[start : start + size].view(dtype).reshape(shape)


def matrices(shape, dtype, layout, random):
    """Small whole numbers, whose sums are exact in any order."""
    batch, rows, columns = shape
    stored, view = {
        "rows": (shape, lambda x: x),
        "columns": ((batch, columns, rows), lambda x: x.swapaxes(1, 2)),
        "reversed": (shape, lambda x: x[::-1, ::-1, ::-1]),
        "spaced": ((batch, rows, 2 * columns - 1), lambda x: x[..., ::2]),
        "broadcast": ((1, 1, columns), lambda x: np.broadcast_to(x, shape)),
    }[layout]
    x = fenced(stored, dtype, at_end=layout != "reversed")
    x[...] = random.integers(-9, 10, stored)
    return view(x)


def check(target, dtype, extents, left="rows", right="rows"):
    batch, rows, depth, columns = extents
    random = np.random.default_rng(extents)
    a = matrices((batch, rows, depth), dtype, left, random)
    b = matrices((batch, depth, columns), dtype, right, random)
    expected = a.astype(float) @ b.astype(float)
    assert np.array_equal(multiply(a, b, target), expected), (dtype, extents, left, right)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("right", LAYOUTS)
def test_awkward_shapes_in_any_layout(name, right, sample, exhaustive):
    shapes = list(itertools.product([1, 3], [1, 4, 7, 32, 61], [1, 5, 16, 67, 401], [1, 4, 10, 16, 64, 131]))
    cases = itertools.product(DTYPES, shapes[:: 7 if exhaustive else 1], LAYOUTS)
    for dtype, extents, left in sample(cases, 5):
        check(TARGETS[name], dtype, extents, left, right)


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize(
    ("dtype", "extents", "left", "right"),
    [
        (np.float32, (1, 1201, 790, 333), "rows", "rows"),
        (np.float64, (2, 203, 401, 517), "columns", "columns"),
        (np.float32, (1, 32, 768, 1536), "rows", "columns"),
        (np.float32, (1, 515, 1024, 96), "columns", "rows"),
        (np.float64, (1, 1031, 50, 40), "columns", "spaced"),
        (np.float32, (2, 13, 803, 601), "rows", "rows"),
        (np.float64, (1, 9, 5000, 11), "rows", "rows"),
        (np.float32, (2, 7, 333, 1001), "rows", "rows"),
        (np.float32, (1, 613, 1500, 70), "rows", "rows"),
        (np.int32, (3001, 5, 6, 7), "rows", "columns"),
    ],
)
def test_products_of_many_blocks(name, dtype, extents, left, right):
    check(TARGETS[name], dtype, extents, left, right)


def test_the_bits_do_not_depend_on_the_thread_count():
    a, b = (
        np.random.default_rng(0).normal(size=(1, *x)).astype(np.float32) for x in ((130, 900), (900, 200))
    )
    first = multiply(a, b, host())
    for threads in (1, 3, 64):
        assert multiply(a, b, replace(host(), threads=threads)).tobytes() == first.tobytes()


def test_a_long_sum_is_not_added_up_in_one_chain():
    a, b = np.full((1, 4, 100_000), 0.1, np.float32), np.ones((1, 100_000, 4), np.float32)
    # One chain would be off by 1.4e-4.
    np.testing.assert_allclose(multiply(a, b, host()), 10_000, rtol=1e-5)


def test_infinities_and_nans_stay_in_their_rows_and_columns():
    a, b = np.ones((1, 13, 9)), np.ones((1, 9, 21))
    a[0, 8, 8], b[0, 0, 20], b[0, 8, 3] = np.inf, np.nan, 0
    with np.errstate(invalid="ignore"):
        expected = (a[..., None] * b[:, None]).sum(2)
    np.testing.assert_array_equal(multiply(a, b, host()), expected)


def test_integers_wrap():
    a, b = (np.random.default_rng(0).integers(-(2**63), 2**63, (1, *x)) for x in ((9, 20), (20, 11)))
    assert np.array_equal(multiply(a, b, host()), a @ b)


@pytest.mark.parametrize(("size", "is_threaded"), [(16, False), (512, True)])
def test_only_large_products_use_threads(monkeypatch, size, is_threaded):
    monkeypatch.setenv("TENFOLD_NUM_THREADS", "4")
    a = np.empty((size, size), np.float32)
    assert (PARALLEL_SYMBOL in tenfold.compile(lambda a: a @ a).lower(a).ir("llvm")) == is_threaded


@pytest.mark.parametrize("name", TARGETS)
def test_a_task_fits_its_stack(name):
    extents = [4, 100, 385, 5000, 10**6]
    for dtype, rows, columns, depth in itertools.product(DTYPES[:2], extents, extents, extents):
        for left, (is_nested, room) in itertools.product(
            [(1, rows), (depth, 1)], [(False, 960), (True, 416)]
        ):
            product = Product(np.dtype(dtype), 1, rows, columns, depth, left, (columns, 1))
            plan = plan_product(product, replace(TARGETS[name], l2_bytes=4 << 20), is_nested=is_nested)
            assert plan.packed_bytes + plan.sums_bytes + plan.band_bytes <= room << 10
