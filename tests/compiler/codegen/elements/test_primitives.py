"""Every elementwise primitive, on every dtype that it takes, against its NumPy evaluation."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

from support.elements import assert_nowhere, differs, operands_for
from support.lanes import AARCH64, TARGETS, assembly, run
from support.primitives import assert_right, lowered, signatures
from tenfold.dialects.dtypes import BFLOAT16, DTYPES, kind
from tenfold.dialects.ten import ELEMENTWISE


def check(name, dtypes, parameters, target, lanes):
    operands = operands_for(dtypes, 2000)
    actual = run(lowered(name, parameters), *operands, target=target, lanes=lanes)
    assert_right(name, operands, parameters, actual, f"{target.cpu} x{lanes}", has_fma=target.has_fma)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_agrees_with_numpy(name, sample):
    chosen = signatures(name)
    for dtypes, parameters in sample(chosen, 40):
        check(name, dtypes, parameters, TARGETS["host"], 16)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_agrees_on_other_targets_and_widths(name, sample):
    cases = itertools.product(signatures(name), TARGETS.values(), (1, 4, 32))
    for (dtypes, parameters), target, lanes in sample(cases, 2):
        check(name, dtypes, parameters, target, lanes)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_calls_no_library(name, sample):
    targets = [AARCH64, *TARGETS.values(), replace(TARGETS["host"], fastmath=True)]
    for (dtypes, parameters), target, lanes in sample(
        itertools.product(signatures(name), targets, (1, 8)), 2
    ):
        text = assembly(lowered(name, parameters), dtypes, target, lanes)
        called = set(re.findall(r"^\s+(?:callq?|bl)\s+([\w.]+)", text, re.MULTILINE))
        assert called <= set(re.findall(r"^([\w.]+):", text, re.MULTILINE)), (dtypes, parameters, target.cpu)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BFLOAT16], ids=str)
def test_narrow_floats_round_once_at_every_tie(dtype, target):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        assert not differs(
            run(lambda x: x.cast("f4"), every, target=TARGETS[target]), every.astype("f4")
        ).any()
        for source in ("f4", "f8"):
            ties = every[1:].astype(source) / 2 + every[:-1].astype(source) / 2
            x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
            assert not differs(run(lambda x: x.cast(dtype), x, target=TARGETS[target]), x.astype(dtype)).any()


@pytest.mark.parametrize("dtype", ["i4", "i8", "u8"])
def test_integers_round_once_to_bfloat16(dtype):
    ties = np.array([257, 259, -257, -259])[:, None] << np.arange(1, 8 * np.dtype(dtype).itemsize - 9)
    x = np.concatenate([ties - 1, ties, ties + 1]).ravel().astype(dtype)
    assert not differs(run(lambda x: x.cast(BFLOAT16), x), x.astype(BFLOAT16)).any()


def test_any_nonzero_byte_is_true():
    assert run(lambda x: ~x, np.array([0, 1, 2, 128], np.uint8).view(bool)).view(np.uint8).tolist() == [
        1,
        0,
        0,
        0,
    ]


@pytest.mark.parametrize("dtype", DTYPES)
def test_multiply_add(dtype):
    a, b, c = np.random.default_rng(0).integers(0, 6, (3, 50)).astype(DTYPES[dtype])
    if kind(a.dtype) == "c":
        a, b, c = a + 1j * b, b - 1j * c, c + 1j * a
    assert not differs(run(lambda *x: x[0].builder.multiply_add(*x), a, b, c), a * b + c, False).any()


def test_user_arithmetic_is_not_fused_or_reordered():
    a, b, c = operands_for(["f4"] * 3, 2000)
    with np.errstate(all="ignore"):
        assert not differs(run(lambda a, b, c: (a * b + c) / 3 - c, a, b, c), (a * b + c) / 3 - c).any()


@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod", "left_shift", "right_shift", "power"])
def test_constant_integer_operands(name):
    for dtype in (dtype for dtype in DTYPES.values() if dtype.kind in "iu"):
        (x,), limits = operands_for([dtype], 500), np.iinfo(dtype)
        numbers = [*np.array([0, 1, 2, 7, 8, 64, -1, -4, -7]).astype(dtype).tolist(), limits.min, limits.max]
        results = run(lambda x, numbers=numbers: tuple(x.apply(name, n) for n in numbers), x, lanes=4)
        for number, actual in zip(numbers, results, strict=True):
            with np.errstate(all="ignore"):
                expected = ELEMENTWISE[name].evaluate(x, np.full_like(x, number))
            assert_nowhere(actual != expected, [x], actual, expected, f"{dtype} by {number}")
