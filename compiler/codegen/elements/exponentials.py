"""exp and its relatives: `x = k ln 2 + r` with a whole k, a polynomial in r, and a scaling by 2**k."""

import math

from tenfold.codegen.elements.builder import recipe
from tenfold.codegen.elements.coefficients import COTH, EXP, LN2
from tenfold.codegen.elements.toolkit import (
    at_least,
    at_most,
    copysign,
    for_width,
    format_of,
    fused,
    multiply_add,
    nearest_whole,
    ordered_sum,
    patched,
    polynomial,
    power_of_two,
    scaled,
    shared,
)
from tenfold.dialects.ten import Value

LOG_OF_2, LOG2_OF_E = math.log(2), 1 / math.log(2)


def _exponent_reach(x: Value) -> int:
    """2 to this power overflows, and to its negative rounds to zero."""
    return format_of(x).bias + format_of(x).fraction_bits + 3


def exp_reach(x: Value) -> float:
    return _exponent_reach(x) * LOG_OF_2


def near_overflow(x: Value) -> float:
    """Up to here, `exp` stays well short of the largest float."""
    return (format_of(x).bias - 2) * LOG_OF_2


def clamped(x: Value, reach: float) -> Value:
    return at_least(at_most(x, reach), -reach)


def _reduced(x: Value, k: Value) -> Value:
    leading, trailing = for_width(x, LN2)
    return multiply_add(k, -trailing, multiply_add(k, -leading, x))


def _exp_near_zero(r: Value) -> Value:
    return multiply_add(multiply_add(polynomial(r, EXP), r, 1), r, 1)


def exp_parts(x: Value) -> tuple[Value, Value]:
    """`m` near 1 and a whole `k` such that `exp(x) = m * 2**k`."""
    k, _ = nearest_whole(x, LOG2_OF_E)
    return _exp_near_zero(_reduced(x, k)), k


def exp_parts_of_sum(high: Value, low: Value) -> tuple[Value, Value, Value]:
    """`exp_parts(high + low)` for a tiny `low`, with `m` as a sum that is good to a few more bits."""
    (leading, trailing), (k, _) = for_width(high, LN2), nearest_whole(high, LOG2_OF_E)
    r_high, r_low = multiply_add(k, -leading, high), multiply_add(k, -trailing, low)
    r = r_high + r_low
    head, error = ordered_sum(r.like(1), r_high)
    return head, multiply_add(r * r, polynomial(r, EXP), error + r_low), k


@recipe("exp", "f")
@shared
def exp(x: Value) -> Value:
    return scaled(*exp_parts(clamped(x, exp_reach(x))))


@recipe("exp2", "f")
@shared
def exp2(x: Value) -> Value:
    x = clamped(x, _exponent_reach(x))
    k = x.apply("rint")
    return scaled(_exp_near_zero((x - k) * LOG_OF_2), k)


def _modest_expm1(x: Value) -> Value:
    """`expm1` for `abs(x)` up to `near_overflow`."""
    k, whole = nearest_whole(x, LOG2_OF_E)
    r, scale = _reduced(x, k), power_of_two(whole, format_of(x))
    return multiply_add(scale, multiply_add(r * r, polynomial(r, EXP), r), scale - 1)


@recipe("expm1", "f")
@shared
def _expm1(x: Value) -> Value:
    limit = near_overflow(x)
    return patched(copysign(_modest_expm1(at_least(x, -limit)), x), x > limit, lambda: exp(x))


def _half_exp(size: Value) -> Value:
    m, k = exp_parts(at_most(size, exp_reach(size)))
    return scaled(m, k - 1)


@recipe("sinh", "f")
@shared
def sinh(x: Value) -> Value:
    size = abs(x)
    grown = _modest_expm1(size)
    modest = (grown + grown / (grown + 1)) * 0.5
    return copysign(patched(modest, size > near_overflow(x), lambda: _half_exp(size)), x)


@recipe("cosh", "f")
@shared
def cosh(x: Value) -> Value:
    half = _half_exp(abs(x))
    return half + 0.25 / half


TANH_SATURATES = 20


@recipe("tanh", "f")
@shared
def _tanh(x: Value) -> Value:
    """`e / (e + 2)` for `e = expm1(2 x)`, with the division also doing half the polynomial's work."""
    size = at_most(abs(x), TANH_SATURATES)
    k, whole = nearest_whole(size, 2 * LOG2_OF_E)
    r, scale = fused(k, -LOG_OF_2 / 2, size), power_of_two(whole, format_of(x))
    # expm1(2 r) is 2 r / divisor, so that e is 2 dividend / divisor.
    divisor = multiply_add(multiply_add(polynomial(r * r, COTH), r, -1), r, 1)
    dividend = multiply_add(multiply_add(scale, 0.5, -0.5), divisor, scale * r)
    return copysign(dividend / (dividend + divisor), x)
