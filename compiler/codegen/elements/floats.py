"""Float primitives whose results are exact: classes, extrema, neighbours, exponents and remainders."""

import numpy as np

from tenfold.codegen.elements.builder import Values, recipe
from tenfold.codegen.elements.toolkit import (
    at_least,
    at_most,
    bits_of,
    copysign,
    first_of,
    format_of,
    fused,
    is_finite,
    is_infinite,
    is_nan,
    known,
    out_of_line,
    patched,
    power_of_two,
    shared,
    while_any,
)
from tenfold.dialects.dtypes import is_bfloat16
from tenfold.dialects.ten import Value

recipe("isnan", "f")(is_nan)
recipe("isinf", "f")(is_infinite)
recipe("isfinite", "f")(is_finite)


@recipe("signbit", "f")
def signbit(x: Value) -> Value:
    return bits_of(x) < 0


@recipe("sign", "f")
def _sign(x: Value) -> Value:
    return first_of((x > 0, 1), (x < 0, -1), otherwise=x if is_bfloat16(x.dtype) else abs(x))


@recipe("reciprocal", "f")
def _reciprocal(x: Value) -> Value:
    return 1 / x


@recipe("scale", "fc")
def _scale(a: Value, b: Value) -> Value:
    return (a.not_equal(0) & b.not_equal(0)).select(a * b, 0)


@recipe("surrogate", "fc")
def _surrogate(value: Value, proxy: Value) -> Value:
    return value


@recipe("heaviside", "f")
def _heaviside(x: Value, at_zero: Value) -> Value:
    return first_of((x > 0, 1), (x < 0, 0), (x.equal(0), at_zero), otherwise=x)


def _is_number(x: Value) -> bool:
    return (number := known(x)) is not None and not np.isnan(number)


@recipe("maximum", "f")
def _maximum(a: Value, b: Value) -> Value:
    return (a <= b).select(b, a) if _is_number(b) else is_nan(a).select(a, (a > b).select(a, b))


@recipe("minimum", "f")
def _minimum(a: Value, b: Value) -> Value:
    return (a >= b).select(b, a) if _is_number(b) else is_nan(a).select(a, (a < b).select(a, b))


@recipe("fmax", "f")
def _fmax(a: Value, b: Value) -> Value:
    return is_nan(b).select(a, (a > b).select(a, b))


@recipe("fmin", "f")
def _fmin(a: Value, b: Value) -> Value:
    return is_nan(b).select(a, (a < b).select(a, b))


_HALF_KEEPS_ITS_ZERO = not np.signbit(np.nextafter(np.float16(0.0), np.float16(-0.0)))
"""True before NumPy 2.5."""


@recipe("nextafter", "f")
def _nextafter(x: Value, toward: Value) -> Value:
    bits = bits_of(x)
    neighbour = ((x < toward) ^ (x < 0)).select(bits + 1, bits - 1).bitcast(x.dtype)
    return first_of(
        (is_nan(x) | is_nan(toward), np.nan),
        (x.equal(toward), x if x.dtype == np.float16 and _HALF_KEEPS_ITS_ZERO else toward),
        (x.equal(0), copysign(bits.like(1).bitcast(x.dtype), toward)),
        otherwise=neighbour,
    )


@recipe("spacing", "f")
def _spacing(x: Value) -> Value:
    # The step is away from zero, but upward for float16; only bfloat16 takes -0 for negative.
    downward = signbit(x) if is_bfloat16(x.dtype) else x < 0
    toward = x.like(np.inf) if x.dtype == np.float16 else downward.select(x.like(-np.inf), np.inf)
    return is_finite(x).select(_nextafter(x, toward) - x, np.nan)


def frexp(x: Value) -> tuple[Value, Value]:
    """A mantissa in [1/2, 1) and an exponent as wide as `x`, which must be finite and not zero."""
    form = format_of(x)
    subnormal = abs(x) < form.smallest_normal
    bits = bits_of(subnormal.select(x * 2.0**form.width, x))
    field = bits & form.bits(np.inf)
    bias = subnormal.select(bits.like(form.bias - 1 + form.width), form.bias - 1)
    return (bits ^ field | form.bits(0.5)).bitcast(x.dtype), (field >> form.fraction_bits) - bias


def is_ordinary(x: Value) -> Value:
    return is_finite(x) & x.not_equal(0)


@recipe("mantissa", "f")
def _mantissa(x: Value) -> Value:
    return is_ordinary(x).select(frexp(x)[0], x)


@recipe("exponent", "f")
def _exponent(x: Value) -> Value:
    return is_ordinary(x).select(frexp(x)[1], 0).cast(np.int32)


@recipe("ldexp", "f")
@shared
def ldexp(x: Value, power: Value) -> Value:
    form, (mantissa, exponent) = format_of(x), frexp(x)
    exponent += at_most(at_least(power, -4 * form.bias), 4 * form.bias).cast(form.signed)
    exponent = at_most(at_least(exponent, -form.bias - form.width), form.bias + 2)
    # The first factor leaves a normal number, so that only the second rounds.
    half = exponent >> 1
    return is_ordinary(x).select(mantissa * power_of_two(half, form) * power_of_two(exponent - half, form), x)


def _short_remainder(a: Value, b: Value, quotient: Value) -> Value:
    """`a % b` for positive operands, given a rounded quotient that still has a fraction bit."""
    rest = fused(-quotient.apply("trunc"), b, a)
    return (rest < 0).select(rest + b, rest)


@out_of_line
def _long_remainder(a: Value, b: Value) -> Value:
    """`a % b` for any nonnegative operands, by long division with a float's worth of digits a step."""
    digits, valid = format_of(a).fraction_bits - 2, is_finite(a) & (b > 0)

    def step(rest: Value) -> Values:
        divisor = ldexp(b, at_least(frexp(rest)[1] - frexp(b)[1] - digits, 0))
        return (_short_remainder(rest, divisor, rest / divisor),)

    return while_any(lambda rest: rest >= b, step, valid.select(a, np.nan))[0]


@recipe("fmod", "f")
@shared
def _fmod(x: Value, y: Value) -> Value:
    a, b = abs(x), abs(y)
    quotient = a / b
    short = (quotient < 2.0 ** format_of(x).fraction_bits) & (b < np.inf)
    return copysign(patched(_short_remainder(a, b, quotient), ~short, lambda: _long_remainder(a, b)), x)


def _crosses_zero(rest: Value, divisor: Value) -> Value:
    return rest.not_equal(0) & ((divisor < 0) ^ (rest < 0))


@recipe("remainder", "f")
def _remainder(x: Value, y: Value) -> Value:
    rest = _fmod(x, y)
    return copysign(_crosses_zero(rest, y).select(rest + y, rest), y)


@recipe("floor_divide", "f")
def _floor_divide(x: Value, y: Value) -> Value:
    rest, ratio = _fmod(x, y), x / y
    nearly_whole = (x - rest) / y
    nearly_whole = _crosses_zero(rest, y).select(nearly_whole - 1, nearly_whole)
    whole = nearly_whole.apply("floor")
    whole = (nearly_whole - whole > 0.5).select(whole + 1, whole)
    return y.equal(0).select(ratio, copysign(whole, ratio))
