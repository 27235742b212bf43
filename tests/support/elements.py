"""Inputs and error measures for testing the element recipes."""

import itertools
import warnings

import ml_dtypes
import mpmath
import numpy as np
import scipy.special

from tenfold.dialects.dtypes import kind, real_dtype


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if kind(dtype) == "b":
        return np.array([False, True])
    if kind(dtype) in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        numbers = [
            0,
            1,
            2,
            3,
            7,
            12,
            bits - 1,
            bits,
            100,
            high // 2,
            high // 2 + 1,
            high - 1,
            high,
            2**52,
            2**53 + 1,
        ]
        return np.array([n for n in {*numbers, *(-n for n in numbers), low} if low <= n <= high], dtype)
    facts = ml_dtypes.finfo(dtype)
    sizes = [0, facts.smallest_subnormal, 0.5, 1, 2, facts.max, np.inf]
    if kind(dtype) == "f":
        sizes += [
            facts.smallest_normal,
            facts.eps,
            0.1,
            1 - facts.epsneg,
            1 + facts.eps,
            1.5,
            2.5,
            3,
            7,
            100,
            1000,
        ]
    reals = np.array([np.nan, *(sign * float(size) for size in sizes for sign in (1, -1))]).astype(
        real_dtype(dtype)
    )
    return np.array(list(itertools.product(reals, reals))).view(dtype)[:, 0] if kind(dtype) == "c" else reals


def random_values(dtype, count, rng):
    """A shuffled mix of arbitrary bit patterns and of everyday magnitudes."""
    dtype = np.dtype(dtype)
    if kind(dtype) == "b":
        return rng.random(count) < 0.5
    if kind(dtype) == "c":
        return random_values(real_dtype(dtype), 2 * count, rng).view(dtype)
    patterns = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    if kind(dtype) in "iu":
        return patterns >> rng.integers(0, 8 * dtype.itemsize, count).astype(dtype)
    everyday = rng.uniform(-1, 1, count) * rng.choice([0.01, 1, 1, 2, 6, 30, 110, 760, 1e5], count)
    with np.errstate(all="ignore"):
        # Signalling NaNs are left out: NumPy's own loops disagree about them.
        return np.where((rng.random(count) < 0.3) & ~np.isnan(patterns), patterns, everyday.astype(dtype))


def operands_for(dtypes, count, seed=0):
    """Every combination of edge values, then `count` random ones."""
    rng = np.random.default_rng(seed)
    grids = np.meshgrid(*map(edge_values, dtypes))
    pairs = zip(grids, dtypes, strict=True)
    return [np.concatenate([grid.ravel(), random_values(dtype, count, rng)]) for grid, dtype in pairs]


def split(x):
    return np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x[None]


def differs(actual, expected, zero_signs=True):
    """Where two arrays are not the same, any NaN being as good as another."""
    assert actual.dtype == expected.dtype
    if kind(actual.dtype) not in "fc":
        return actual != expected
    a, b = split(actual), split(expected)
    with np.errstate(invalid="ignore"):
        same = (a == b) & ((np.signbit(a) == np.signbit(b)) | (not zero_signs))
        return ~(same | np.isnan(a) & np.isnan(b)).all(axis=0)


def assert_nowhere(wrong, operands, actual, expected, case):
    rows = [
        f"{[x[at] for x in operands]}: {actual[at]!r}, not {expected[at]!r}"
        for at in np.flatnonzero(wrong)[:6]
    ]
    assert not rows, "\n".join([f"{case}: {wrong.sum()} wrong", *rows])


def _digamma(x):
    """mpmath's own takes a step for each integer below zero."""
    return (
        mpmath.digamma(x)
        if x > 0
        else _digamma(1 - mpmath.mpf(x)) - mpmath.pi * mpmath.cospi(x) / mpmath.sinpi(x)
    )


# For SciPy's functions: mpmath's, and the magnitude from which SciPy's own answer is exact.
# One that is not listed is judged against SciPy's float64.
_SPECIAL = {
    "erf": (mpmath.erf, 28),
    "erfc": (mpmath.erfc, 28),
    "erfinv": (mpmath.erfinv, 1),
    "gamma": (mpmath.gamma, np.inf),
    "gammaln": (lambda x: mpmath.loggamma(x).real, np.inf),
    "digamma": (_digamma, np.inf),
}


def has_precise_reference(name):
    return hasattr(np, name) or name in _SPECIAL


def precise(name, *operands):
    """The function on real operands, with at least 11 bits more than they have if those can be had."""
    wide = np.longdouble if operands[0].dtype == np.float64 else np.float64
    is_extended = np.finfo(np.longdouble).nmant > 52
    with np.errstate(all="ignore"):
        operands = [x.astype(wide) for x in operands]
        if hasattr(np, name):
            assert is_extended or wide is np.float64, "float64 is judged against long double"
            return getattr(np, name)(*operands)
    results = getattr(scipy.special, name)(operands[0].astype(np.float64)).astype(wide)
    if wide is np.longdouble and name in _SPECIAL:
        function, limit = _SPECIAL[name]
        with mpmath.workprec(80), warnings.catch_warnings(action="ignore"):
            # SciPy's gammaln overflows for the tiniest numbers, which are no poles.
            size = abs(operands[0])
            for at in np.flatnonzero((size > 0) & (size < limit) & (np.isfinite(results) | (size < 1e-300))):
                results[at] = wide(str(function(float(operands[0][at]))))
    return results


def ulp_errors(actual, exact, scale=None):
    """The error in ulps of `scale`, by default `exact`. It is infinite for a wrong special value."""
    facts = ml_dtypes.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded, wide = exact.astype(actual.dtype), actual.astype(exact.dtype)
        size = np.clip(abs(exact if scale is None else scale), float(facts.smallest_normal), float(facts.max))
        unit = np.ldexp(np.ones_like(size), np.frexp(size)[1] - 1 - facts.nmant)
        # Infinity stands one step after the largest float, unless the true result is not finite either.
        beyond = np.ldexp(exact.dtype.type(1), facts.maxexp)
        errors = abs(np.clip(wide, -beyond, beyond) - np.clip(exact, -beyond, beyond)) / unit
        special = ~np.isfinite(exact) | np.isnan(wide) | (exact == 0) & (scale is None)
    return np.where(special, np.where(differs(actual, rounded), np.inf, 0), errors).astype(np.float64)
