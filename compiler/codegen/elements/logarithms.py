"""log and its relatives: `x = 2**k (1 + f)` with a whole k, and a polynomial for `log(1 + f)`."""

import math

import numpy as np

from tenfold.codegen.elements.builder import Recipe, Values, recipe
from tenfold.codegen.elements.coefficients import LN2, LOG, LOG10_2, LOG_RATIO
from tenfold.codegen.elements.exponentials import LOG2_OF_E, LOG_OF_2, exp, exp2
from tenfold.codegen.elements.toolkit import (
    bits_of,
    copysign,
    first_of,
    for_width,
    format_of,
    is_outside,
    multiply_add,
    patched,
    polynomial,
    shared,
    sqrt,
    when_any,
)
from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Value


def is_unusual(x: Value) -> Value:
    """Whether `x` is anything but a positive normal number."""
    return is_outside(x, format_of(x).smallest_normal, format_of(x).largest)


def normalised_bits(x: Value) -> Value:
    """The bits of a positive `x`, as if the exponent field could go below zero in place of subnormals."""
    form = format_of(x)
    raised = bits_of(x * 2.0**form.width) - (form.width << form.fraction_bits)
    return (x < form.smallest_normal).select(raised, bits_of(x))


def split_exponent(bits: Value, start: float, dtype: DType) -> tuple[Value, Value]:
    """`m` in [start, 2 start) and a whole `k` such that `m * 2**k` is the float with these bits."""
    form = format_of(bits.bitcast(dtype))
    distance = bits - form.bits(start)
    m = bits - (distance & -(1 << form.fraction_bits))
    return m.bitcast(dtype), (distance >> form.fraction_bits).cast(dtype)


def _log_of_special(x: Value) -> Value:
    return first_of((x.equal(0), -np.inf), (x < 0, np.nan), otherwise=x)


def _reduced(x: Value) -> tuple[Value, Value]:
    """`f` and `k`. Where the logarithm is not finite, `k` is that logarithm."""

    def carefully() -> Values:
        m, k = split_exponent(normalised_bits(x), math.sqrt(0.5), x.dtype)
        return m, ((x > 0) & (x < np.inf)).select(k, _log_of_special(x))

    m, k = when_any(is_unusual(x), carefully, split_exponent(bits_of(x), math.sqrt(0.5), x.dtype))
    return m - 1, k


def _log1p_near_zero(f: Value) -> Value:
    if f.dtype == np.float32:
        return multiply_add(f * f, polynomial(f, LOG), f)
    # float64 would need three times the terms; a division is cheaper. 2 s is f - s f.
    s = f / (f + 2)
    square = s * s
    return multiply_add(s, multiply_add(square, polynomial(square, LOG_RATIO), -f), f)


def _natural(f: Value, k: Value) -> Value:
    leading, trailing = for_width(f, LN2)
    return multiply_add(k, leading, multiply_add(k, trailing, _log1p_near_zero(f)))


@recipe("log", "f")
@shared
def log(x: Value) -> Value:
    return _natural(*_reduced(x))


@recipe("log2", "f")
@shared
def _log2(x: Value) -> Value:
    f, k = _reduced(x)
    return multiply_add(_log1p_near_zero(f), LOG2_OF_E, k)


@recipe("log10", "f")
@shared
def _log10(x: Value) -> Value:
    (f, k), (leading, trailing) = _reduced(x), for_width(x, LOG10_2)
    return multiply_add(k, leading, multiply_add(_log1p_near_zero(f), math.log10(math.e), k * trailing))


@recipe("log1p", "f")
@shared
def log1p(x: Value) -> Value:
    form, total = format_of(x), x + 1
    m, k = split_exponent(bits_of(total), math.sqrt(0.5), x.dtype)
    # What the sum lost goes back in, times 2**-k. It has long stopped mattering when that underflows.
    shrink = (bits_of(m) - bits_of(total) + form.bits(1.0)).apply("maximum", 0).bitcast(x.dtype)
    f = multiply_add(x - (total - 1), shrink, m - 1)
    return patched(copysign(_natural(f, k), x), is_unusual(total), lambda: _log_of_special(total))


def _log_of_doubled(x: Value, modest_excess: Value) -> Value:
    """`log1p(modest_excess)`, or `log(2 x)` where `x` is so large that the two agree."""
    large = x > 2.0**30
    return log1p(large.select(x - 1, modest_excess)) + large.select(x.like(LOG_OF_2), 0)


@recipe("arcsinh", "f")
@shared
def _arcsinh(x: Value) -> Value:
    size = abs(x)
    return copysign(_log_of_doubled(size, size + x * x / (1 + sqrt(multiply_add(x, x, 1)))), x)


@recipe("arccosh", "f")
@shared
def _arccosh(x: Value) -> Value:
    excess = (x < 1).select(np.nan, x - 1)
    return _log_of_doubled(x, excess + sqrt(multiply_add(excess, excess, excess + excess)))


@recipe("arctanh", "f")
@shared
def _arctanh(x: Value) -> Value:
    size = abs(x)
    return copysign(log1p((size > 1).select(np.nan, (size + size) / (1 - size))) * 0.5, x)


def _log_of_sum(x: Value, y: Value, power: Recipe, log_of_e: float, log_of_2: float) -> Value:
    excess = log1p(power(-abs(x - y))) * log_of_e
    return (x > y).select(x, y) + x.equal(y).select(log_of_2, excess)


@recipe("logaddexp", "f")
def _logaddexp(x: Value, y: Value) -> Value:
    return _log_of_sum(x, y, exp, 1, LOG_OF_2)


@recipe("logaddexp2", "f")
def _logaddexp2(x: Value, y: Value) -> Value:
    return _log_of_sum(x, y, exp2, LOG2_OF_E, 1)
