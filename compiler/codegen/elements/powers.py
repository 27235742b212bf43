"""Real powers and roots."""

import numpy as np

from tenfold.codegen.elements.builder import Values, recipe
from tenfold.codegen.elements.coefficients import (
    CBRT,
    LN2,
    LOG_INVERSES,
    LOG_LEADING,
    LOG_TAIL,
    LOG_TRAILING,
)
from tenfold.codegen.elements.exponentials import clamped, exp2, exp_parts_of_sum, exp_reach
from tenfold.codegen.elements.floats import frexp, is_ordinary
from tenfold.codegen.elements.integers import power_by_squaring
from tenfold.codegen.elements.logarithms import is_unusual, normalised_bits, split_exponent
from tenfold.codegen.elements.toolkit import (
    bits_of,
    builder_of,
    copysign,
    exact_product,
    first_of,
    for_width,
    format_of,
    fused,
    is_finite,
    is_infinite,
    is_nan,
    is_outside,
    known,
    multiply_add,
    nearest_whole,
    ordered_sum,
    out_of_line,
    patched,
    polynomial,
    power_of_two,
    scaled,
    shared,
    sqrt,
    when_any,
)
from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Value

_LOG_TABLE_START, _LOG_TABLE_BITS = 45 / 64, 4
_MOST_ROUNDINGS = 4
_LARGEST_UNROLLED_POWER = 32


@recipe("power", "f")
def _power(x: Value, y: Value) -> Value:
    if known(x) == 2:
        return exp2(y)
    exponent = known(y)
    if exponent is None or not abs(exponent) <= _LARGEST_UNROLLED_POWER or exponent % 0.5:
        return _general_power(x, y)
    if exponent == 0:
        return x.like(1)
    whole, has_root = int(abs(exponent)), bool(exponent % 1)
    # Each rounding can cost an ulp.
    if whole - 1 + 2 * has_root + (exponent < 0) <= _MOST_ROUNDINGS:
        return _short_power(x, whole, has_root, invert=exponent < 0)
    return _general_power(x, y) if has_root else _compensated_power(x, y, int(exponent))


def _short_power(x: Value, whole: int, has_root: bool, invert: bool) -> Value:
    if has_root:
        # Unlike sqrt, power takes -0 and -inf for positive.
        x = x.equal(-np.inf).select(np.inf, x + 0.0)
        product = power_by_squaring(x, whole) * sqrt(x) if whole else sqrt(x)
    else:
        product = power_by_squaring(x, whole)
    if not invert:
        return product
    if whole + has_root == 1:
        return 1 / product

    def stepwise() -> Value:
        result = x.like(1)
        for factor in [x] * whole + ([sqrt(x)] if has_root else []):
            result /= factor
        return result

    # The inverse may be in range when the product is not.
    return patched(1 / product, is_unusual(abs(product)), stepwise)


def _compensated_power(x: Value, y: Value, exponent: int) -> Value:
    """A whole power by squaring, with the rounding errors carried along in `low`."""
    high, low = x, x.like(0)
    for digit in f"{abs(exponent):b}"[1:]:
        square, error = exact_product(high, high)
        high, low = square, multiply_add(high + high, low, error)
        if digit == "1":
            high, error = exact_product(high, x)
            low = multiply_add(low, x, error)
    result, form = copysign(high + low, high), format_of(x)
    errors_lost = is_outside(abs(high), form.smallest_normal * 2.0**form.fraction_bits, form.largest / 2)
    if exponent < 0:
        return patched(1 / result, errors_lost, lambda: _rare_power(x, y))
    return patched(result, errors_lost & x.not_equal(0), lambda: _rare_power(x, y))


def _precise_log(bits: Value, dtype: DType) -> tuple[Value, Value]:
    """The logarithm of the float with these bits, as a sum that has about a dozen more digits."""
    m, k = split_exponent(bits, _LOG_TABLE_START, dtype)
    form, (ln2_leading, ln2_trailing) = format_of(m), for_width(m, LN2)
    index = (bits - form.bits(_LOG_TABLE_START)) >> form.fraction_bits - _LOG_TABLE_BITS
    inverse, leading, trailing = (
        builder_of(m).lookup(np.array(for_width(m, table), dtype), index)
        for table in (LOG_INVERSES, LOG_LEADING, LOG_TRAILING)
    )
    r = fused(m, inverse, -1)
    linear, linear_error = ordered_sum(multiply_add(k, ln2_leading, leading), r)
    half = r * -0.5
    quadratic = fused(half, r, linear)
    errors = multiply_add(k, ln2_trailing, trailing) + linear_error + fused(half, r, linear - quadratic)
    return ordered_sum(quadratic, multiply_add(r * r * r, polynomial(r, LOG_TAIL), errors))


@shared
def _general_power(x: Value, y: Value) -> Value:
    def special_cases() -> Values:
        """Operands that the usual path can take, and a factor that makes its result right."""
        size, whole = abs(x), y.apply("trunc").equal(y)
        odd = whole & (y * 0.5).apply("trunc").not_equal(y * 0.5)
        sign = odd.select(copysign(1, x), 1)
        limit = first_of(
            (y.equal(0) | x.equal(1), 1),
            (is_nan(x) | is_nan(y), np.nan),
            (size.equal(1), 1),
            otherwise=((size > 1) ^ (y > 0)).select(x.like(0), np.inf),
        )
        ordinary = is_ordinary(x) & is_finite(y)
        factor = ordinary.select(((x < 0) & ~whole).select(np.nan, sign), limit * sign)
        return ordinary.select(normalised_bits(size), format_of(x).bits(1.0)), ordinary.select(y, 0), factor

    bits, exponent, factor = when_any(
        is_unusual(x) | ~is_finite(y), special_cases, (bits_of(x), y, x.like(1))
    )
    log_high, log_low = _precise_log(bits, x.dtype)
    high, error = exact_product(exponent, log_high)
    low = (abs(high) < exp_reach(x)).select(multiply_add(exponent, log_low, error), 0)
    head, tail, k = exp_parts_of_sum(clamped(high, exp_reach(x)), low)
    return scaled(head + tail, k) * factor


@out_of_line
def _rare_power(x: Value, y: Value) -> Value:
    return _general_power(x, y)


@recipe("cbrt", "f")
@shared
def _cbrt(x: Value) -> Value:
    mantissa, exponent = frexp(abs(x))
    exponent = exponent.cast(x.dtype)
    thirds, whole_thirds = nearest_whole(exponent, 1 / 3)
    spare = exponent - thirds * 3
    reduced = mantissa * first_of((spare > 0, 2), (spare < 0, 0.5), otherwise=x.like(1))
    spare_root = first_of((spare > 0, 2 ** (1 / 3)), (spare < 0, 2 ** (-1 / 3)), otherwise=x.like(1))
    guess = polynomial(mantissa, CBRT) * spare_root
    # One step of Newton's method, on an exact residual so that perfect cubes come out exactly.
    square, error = exact_product(guess, guess)
    root = guess - multiply_add(error, guess, fused(square, guess, -reduced)) / (square * 3)
    return is_ordinary(x).select(copysign(root * power_of_two(whole_thirds, format_of(x)), x), x)


@recipe("hypot", "f")
@shared
def _hypot(x: Value, y: Value) -> Value:
    form, squares = format_of(x), multiply_add(x, x, y * y)

    def rescaled() -> Value:
        step = 2.0 ** (form.bias * 3 // 4)
        scale = (squares > 1).select(x.like(1 / step), step)
        a, b = x * scale, y * scale
        return (is_infinite(x) | is_infinite(y)).select(np.inf, sqrt(multiply_add(a, a, b * b)) / scale)

    return patched(sqrt(squares), is_outside(squares, form.smallest_normal * 16, form.largest), rescaled)
