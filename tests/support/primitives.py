"""The ways to call each elementwise primitive, and what counts as its right answer."""

import platform

import numpy as np

from support.elements import assert_nowhere, differs, has_precise_reference, precise, split, ulp_errors
from tenfold.dialects.dtypes import BOOL, DTYPES, INDEX, NAMES, kind
from tenfold.dialects.ten import ELEMENTWISE

ROUNDED = {name for name, op in ELEMENTWISE.items() if op.is_approximated}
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


def assert_right(name, operands, parameters, actual, where, *, has_fma=True):
    dtypes, letter = [x.dtype for x in operands], kind(operands[0].dtype)
    with np.errstate(all="ignore"):
        expected = ELEMENTWISE[name].evaluate(*operands, **parameters)
        if name in ("logaddexp", "logaddexp2"):
            # The result is a sum that may cancel, so the unit is that of its larger term.
            exact = precise(name, *operands)
            wrong = ulp_errors(actual, exact, abs(exact) + np.minimum(abs(np.maximum(*operands)), 1)) > 4
            wrong &= differs(actual, expected) & ~(ulp_errors(actual, expected.astype(exact.dtype)) <= 4)
        elif letter == "f" and name in ROUNDED:
            exact, allowed = precise(name, *operands), 4 if dtypes[0].itemsize > 2 else 0.501
            wrong = ulp_errors(actual, exact) > allowed
            if not has_precise_reference(name):
                # SciPy may give zero for a result that is subnormal in float64.
                wrong &= ~((exact == 0) & (abs(actual.astype(np.float64)) < np.finfo(np.float64).tiny))
            if name in ("gammaln", "digamma"):
                # Below zero the result is a difference, with zeros. The unit is that of its larger term.
                size = abs(exact) + np.maximum(abs(precise(name, 1 - operands[0])), 1)
                wrong &= ~((operands[0] < 0) & (ulp_errors(actual, exact, size) <= allowed))
        elif letter == "c" and name in ROUNDED_ON_COMPLEX:
            wrong = complex_errors(name, operands, actual, expected) > 4
        elif letter == "c" and name in ("multiply", "scale") and not has_fma:
            (a, b), (c, d) = map(split, operands)
            product = ELEMENTWISE["complex"].evaluate(a * c - b * d, a * d + b * c)
            vanishes = (name == "scale") & ((operands[0] == 0) | (operands[1] == 0))
            wrong = differs(actual, np.where(vanishes, 0, product))
        else:
            wrong = differs(actual, expected, zero_signs=name not in EXTREMA)
        if name == "cast":
            wrong &= cast_is_defined(operands[0], parameters["dtype"])
    described = [*(NAMES[dtype] for dtype in (*dtypes, *parameters.values())), where]
    assert_nowhere(wrong, operands, actual, expected, " ".join(described))
