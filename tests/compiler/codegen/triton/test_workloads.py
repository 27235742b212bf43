"""The benchmark's kernels compile at full size, and to the instructions that make them fast."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

import tenfold
from support.gpu import MOST_SHARED_BYTES, compile_kernels, plan_of, spilled_bytes
from tenfold import Spec
from tenfold.codegen.triton.program import kernels_of
from tenfold.dialects.dtypes import BFLOAT16

_SPEC = importlib.util.spec_from_file_location(
    "workloads", Path(__file__).parents[4] / "benchmarks/workloads.py"
)
workloads = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(workloads)
NAMES = [n for n, x in vars(workloads).items() if n.islower() and n[0] != "_" and callable(x)]


def plan_for(function, *arguments, **options):
    return plan_of(tenfold.compile(function).lower(*arguments).function, **options)


def ptx_for(function, *arguments, architecture=90, **options):
    return "".join(
        each.ptx for each in compile_kernels(plan_for(function, *arguments, **options), architecture)
    )


def assert_fits(kernel, configuration, architecture):
    binary = kernel.build(configuration, architecture, (True,) * len(kernel.pointers))
    assert spilled_bytes(binary) == 0, configuration.source
    assert binary.shared_bytes <= MOST_SHARED_BYTES, configuration.source
    assert (binary.scratch_bytes, binary.ctas, binary.cooperative) == (0, 1, False)


def test_every_kernel_fits_in_registers_and_shared_memory(sample):
    assert len(NAMES) == 21
    for name in sample(NAMES, 4):
        work = getattr(workloads, name)(np.random.default_rng(0))
        plan = plan_for(tenfold.grad(work.function) if work.gradient else work.function, *work.args)
        for kernel, architecture in sample([(k, a) for k in kernels_of(plan) for a in (80, 90)], 2):
            assert_fits(kernel, kernel.configurations[0], architecture)


def test_every_tile_of_a_product_fits(sample):
    cases = []
    for dtype, fastmath in ("f2", False), (BFLOAT16, False), ("f4", False), ("f4", True), ("f8", False):
        operands = Spec((2048, 4100), dtype), Spec((4100, 2000), dtype)
        (kernel,) = kernels_of(
            plan_for(lambda a, b: np.matmul(a, b).astype(a.dtype), *operands, fastmath=fastmath)
        )
        cases += [(kernel, each, architecture) for each in kernel.configurations for architecture in (80, 90)]
    for case in sample(cases, 1):
        assert_fits(*case)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
def test_aligned_elementwise_kernels_move_16_bytes_at_a_time(dtype):
    ptx = ptx_for(lambda x, y: x * x + y[:, :784], Spec((1000, 784), dtype), Spec((1000, 800), dtype))
    accesses = re.findall(r"\b(?:ld|st)\.global(\S*)", ptx)
    assert accesses
    assert all(each.endswith((".v4.b32", ".v2.b64")) for each in accesses)


def test_reversed_and_wrapped_rows_are_not_taken_for_contiguous():
    x = Spec((4096,), "f4")
    assert "ld.global.v" not in ptx_for(lambda x: x[::-1] + 1, x)
    assert "ld.global.v" not in ptx_for(lambda x: x[(np.arange(4096) + 1) % 4096] + 1, x)


def test_a_misaligned_pointer_is_read_one_element_at_a_time():
    (kernel,) = kernels_of(plan_for(lambda x: x + 1, Spec((4096,), "f4")))
    aligned = tuple(pointer.written for pointer in kernel.pointers)
    ptx = kernel.build(kernel.configurations[0], 90, aligned).ptx
    assert "ld.global.b32" in ptx
    assert "ld.global.v" not in ptx


@pytest.mark.parametrize(
    ("dtype", "architecture", "instruction"),
    [
        ("f2", 80, r"mma\.sync\S*f32\.f16\.f16"),
        ("f2", 90, r"wgmma\S*f32\.f16\.f16"),
        (BFLOAT16, 80, r"mma\S*bf16"),
    ],
)
def test_16_bit_products_run_on_tensor_cores(dtype, architecture, instruction):
    square = Spec((1024, 1024), dtype)
    ptx = ptx_for(lambda a, b: np.maximum(a @ b, 0), square, square, architecture=architecture)
    assert re.search(instruction, ptx)


def test_only_fastmath_rounds_to_tf32():
    square = Spec((64, 64), "f4")
    assert "tf32" not in ptx_for(np.matmul, square, square)
    assert "tf32" in ptx_for(np.matmul, square, square, fastmath=True)


def test_arithmetic_is_strict_without_fastmath():
    def formula(a, b, c):
        return np.sqrt(np.floor(a) * b + c) / b

    operands = [Spec((256,), "f4")] * 3
    strict, fast = (ptx_for(formula, *operands, fastmath=fastmath) for fastmath in (False, True))
    assert not re.search(r"fma\.|\.ftz|\.approx|div\.full", strict)
    assert {"div.rn.f32", "sqrt.rn.f32"} <= set(strict.split())
    assert "fma.rn.f32" in fast


def test_float64_literals_keep_all_their_digits():
    ptx = ptx_for(lambda x: np.where(x > 0.3, 0.7 - x, x * 0.1), Spec((8,), "f8")).upper()
    for number in (0.1, 0.3, 0.7):
        assert f"{np.float64(number).view(np.uint64):X}" in ptx


def test_offsets_have_64_bits_only_where_they_must():
    def source(*shape, dtype="u1"):
        return tenfold.compile(lambda x: x.max(axis=1)).lower(Spec(shape, dtype)).ir("triton")

    assert "tl.int64" not in source(2**15, 2**15)
    assert "tl.program_id(0).to(tl.int64)" in source(2**16, 2**15)
    assert "tl.program_id(0).to(tl.int64)" in source(2**15, 2**15, dtype="c8")
    assert compile_kernels(plan_for(lambda x: (x.argmax(), x + 1), Spec((2**33 + 5,), "u1")))
