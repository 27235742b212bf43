"""Every elementwise primitive, on every dtype that it takes, against its NumPy evaluation."""

import itertools
import platform
import re
from dataclasses import replace

import numpy as np
import pytest

from support.elements import assert_nowhere, differs, operands_for, precise, split, ulp_errors
from support.lanes import AARCH64, TARGETS, assembly, run
from tenfold.dialects.dtypes import BFLOAT16, BOOL, DTYPES, INDEX, NAMES, kind
from tenfold.dialects.ten import ELEMENTWISE

ROUNDED = {
    "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "cbrt", "cos", "cosh", "erf",
    "erfc", "exp", "exp2", "expm1", "hypot", "log", "log10", "log1p", "log2", "power", "sin", "sinh", "tan",
    "tanh",
}  # fmt: skip
ROUNDED_ON_COMPLEX = ROUNDED | {"absolute", "sign", "sqrt"}
# Which of two equal zeros these give depends, in NumPy, on the dtype and the position in the array.
EXTREMA = {"maximum", "minimum", "fmax", "fmin"}


def signatures(name):
    op, found = ELEMENTWISE[name], []
    for dtype in DTYPES.values():
        operands = {"select": (BOOL, dtype, dtype), "ldexp": (dtype, INDEX)}.get(name)
        operands = operands or (dtype,) * getattr(op, "arity", 1)
        for parameters in [{"dtype": other} for other in DTYPES.values()] if op.declared else [{}]:
            try:
                op.result_dtype(*operands, **parameters)
            except (TypeError, ValueError):
                continue
            found.append((operands, parameters))
    assert found, f"these tests do not know how to call {name}"
    return found


def lowered(name, parameters):
    return lambda *operands: operands[0].builder.emit(ELEMENTWISE[name], operands, **parameters)


def cast_is_defined(x, dtype):
    """C leaves out-of-range floats undefined. x86 has a settled answer, except for the wide unsigned."""
    if kind(x.dtype) not in "fc" or kind(dtype) not in "iu":
        return np.ones(x.shape, bool)
    x, on_x86 = x.real.astype(np.float64), platform.machine() == "x86_64"
    if on_x86 and (dtype.kind == "i" or dtype.itemsize < 4):
        return np.ones(x.shape, bool)
    lowest = -(2.0**31) if on_x86 else float(np.iinfo(dtype).min)
    return (x >= lowest) & (x < float(np.iinfo(dtype).max))


def complex_errors(name, operands, actual, expected):
    """In ulps of the larger part, against NumPy's wider loop; zero where either loop gives the same."""
    wider = [x.astype(np.clongdouble) for x in operands]
    exact = ELEMENTWISE[name].reference(*wider)
    unsettled = differs(actual, expected) & differs(actual, exact.astype(actual.dtype))
    size = np.nan_to_num(abs(split(exact)), nan=0, posinf=0).max(axis=0)
    # These formulas of NumPy's round an intermediate value, and the contract is to do as they do.
    if name in ("exp2", "expm1", "log1p", "power"):
        exact = expected.astype(exact.dtype)
        size = np.nan_to_num(abs(split(exact)), nan=0).max(axis=0)
        size = size if name == "exp2" else np.maximum(size, 1)
    errors = np.max(
        [ulp_errors(a, b, size) for a, b in zip(split(actual), split(exact), strict=True)], axis=0
    )
    if name == "power":
        # exp(w log z) magnifies the roundings in its argument, NumPy's as much as ours, up to all digits.
        growth = np.nan_to_num(abs(wider[1] * np.log(wider[0])), nan=0, posinf=0)
        errors = np.where(growth * np.finfo(actual.dtype).eps > 0.1, 0, errors / (1 + growth))
    return np.where(unsettled, errors, 0)


def check(name, dtypes, parameters, target, lanes):
    operands, letter = operands_for(dtypes, 2000), kind(dtypes[0])
    actual = run(lowered(name, parameters), *operands, target=target, lanes=lanes)
    with np.errstate(all="ignore"):
        expected = ELEMENTWISE[name].evaluate(*operands, **parameters)
        if letter == "f" and name in ROUNDED:
            wrong = ulp_errors(actual, precise(name, *operands)) > (4 if dtypes[0].itemsize > 2 else 0.501)
        elif name in ("logaddexp", "logaddexp2"):
            # The result is a sum that may cancel, so the unit is that of its larger term.
            exact = precise(name, *operands)
            wrong = ulp_errors(actual, exact, abs(exact) + np.minimum(abs(np.maximum(*operands)), 1)) > 4
            wrong &= differs(actual, expected) & ~(ulp_errors(actual, expected.astype(exact.dtype)) <= 4)
        elif letter == "c" and name in ROUNDED_ON_COMPLEX:
            wrong = complex_errors(name, operands, actual, expected) > 4
        elif letter == "c" and name in ("multiply", "scale") and not target.has_fma:
            (a, b), (c, d) = map(split, operands)
            product = ELEMENTWISE["complex"].evaluate(a * c - b * d, a * d + b * c)
            vanishes = (name == "scale") & ((operands[0] == 0) | (operands[1] == 0))
            wrong = differs(actual, np.where(vanishes, 0, product))
        else:
            wrong = differs(actual, expected, zero_signs=name not in EXTREMA)
        if name == "cast":
            wrong &= cast_is_defined(operands[0], parameters["dtype"])
    described = [*(NAMES[dtype] for dtype in (*dtypes, *parameters.values())), target.cpu, f"x{lanes}"]
    assert_nowhere(wrong, operands, actual, expected, " ".join(described))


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
