"""The elementary functions of a complex number, with the special values and branch cuts of C99."""

import math
from functools import wraps

import numpy as np

from tenfold.codegen.elements.builder import Recipe, Values, recipe
from tenfold.codegen.elements.complex_arithmetic import join, parts
from tenfold.codegen.elements.exponentials import (
    LOG2_OF_E,
    LOG_OF_2,
    TANH_SATURATES,
    clamped,
    cosh,
    exp,
    exp_parts,
    exp_reach,
    near_overflow,
    sinh,
)
from tenfold.codegen.elements.floats import ldexp
from tenfold.codegen.elements.logarithms import log, log1p
from tenfold.codegen.elements.toolkit import (
    copysign,
    exact_product,
    exact_sum,
    first_of,
    flip_sign,
    format_of,
    fused,
    is_finite,
    is_infinite,
    is_nan,
    known,
    multiply_add,
    out_of_line,
    patched,
    shared,
    sqrt,
    while_any,
)
from tenfold.codegen.elements.trigonometry import sincos
from tenfold.dialects.ten import Value

_ASYMPTOTIC = 2.0**60
"""Beside a coordinate this large, 1 is nothing."""

_LARGEST_MULTIPLIED_POWER = 99


def _in_double_precision(function: Recipe) -> Recipe:
    """For long formulas: one copy, in complex128, so that complex64 does not gather their roundings."""
    double = out_of_line(function)

    @wraps(function)
    def call(*operands: Value) -> Value:
        return double(*(z.cast(np.complex128) for z in operands)).cast(operands[0].dtype)

    return call


def _swapped(z: Value) -> Value:
    """Reflecting in the diagonal turns an odd hyperbolic function into its circular twin, and back."""
    x, y = parts(z)
    return join(y, x)


def _times(z: Value, factor: Value | float) -> Value:
    x, y = parts(z)
    return join(x * factor, y * factor)


def _product(a: Value, b: Value) -> Value:
    """`a * b`, where a zero wins even against infinity and NaN."""
    return first_of((a.equal(0), flip_sign(a, b)), (b.equal(0), flip_sign(b, a)), otherwise=a * b)


# Exponentials


@out_of_line
def _huge_polar(x: Value, direction: Value, halvings: Value) -> Value:
    """`exp(x) * direction / 2**halvings`, though `exp(x)` may overflow or the direction be NaN."""
    m, k = exp_parts(clamped(x, 2 * exp_reach(x)))
    real, imag = (ldexp(part, (k - halvings - 1).cast(np.int64)) * (m + m) for part in parts(direction))
    return join((is_infinite(x) & is_nan(real)).select(np.inf, real), imag)


@recipe("exp", "c")
@shared
def _exp(z: Value) -> Value:
    x, y = parts(z)
    (sine, cosine), length = sincos(y), exp(x)

    def extreme() -> Value:
        huge = _huge_polar(x, join(cosine, sine), x.like(0))
        undirected = x.equal(-np.inf).select(join(x.like(0), copysign(0, y)), complex("nan+nanj"))
        return first_of((x > 0, huge), (y.equal(0), z), otherwise=undirected)

    return patched(join(length * cosine, length * sine), ~((x < near_overflow(x)) & is_finite(y)), extreme)


@recipe("exp2", "c")
def _exp2(z: Value) -> Value:
    return _exp(_times(z, LOG_OF_2))


@recipe("expm1", "c")
@out_of_line
def _expm1(z: Value) -> Value:
    x, y = parts(z)
    (sine, cosine), half_sine = sincos(y), (y * 0.5).apply("sin")
    return join(x.apply("expm1") * cosine - 2 * half_sine * half_sine, exp(x) * sine)


def _hyperbolic(z: Value, of_real: Recipe, of_imag: Recipe) -> Value:
    """`of_real(x) cos y + i of_imag(x) sin y`, where one function is sinh and the other cosh."""
    x, y = parts(z)
    (sine, cosine), a, b = sincos(y), of_real(x), of_imag(x)

    def huge() -> Value:
        return _huge_polar(abs(x), join(flip_sign(cosine, a), flip_sign(sine, b)), x.like(1))

    return patched(join(_product(a, cosine), _product(b, sine)), abs(x) > near_overflow(x), huge)


@recipe("sinh", "c")
@_in_double_precision
def _sinh(z: Value) -> Value:
    return _hyperbolic(z, sinh, cosh)


@recipe("cosh", "c")
@_in_double_precision
def _cosh(z: Value) -> Value:
    return _hyperbolic(z, cosh, sinh)


def _over_squares(dividend: Values, a: Values, b: Value) -> Value:
    """`dividend / (a**2 + b**2)`, rounded once. The first two are each a leading and a trailing part."""
    (a_square, a_error), (b_square, b_error) = exact_product(a[0], a[0]), exact_product(b, b)
    divisor, error = exact_sum(a_square, b_square)
    error = multiply_add(a[0] + a[0], a[1], error + a_error + b_error)
    quotient = dividend[0] / divisor
    remainder = fused(-quotient, divisor, dividend[0]) + multiply_add(-quotient, error, dividend[1])
    return quotient + remainder / divisor


@recipe("tanh", "c")
@_in_double_precision
def _tanh(z: Value) -> Value:
    x, y = parts(z)
    (sine, cosine), odd, slope = sincos(y), sinh(x), x.apply("tanh")
    zero = x.like(0)
    real = _over_squares((slope, zero), exact_product(slope, sine), cosine)
    imag = _over_squares(exact_product(sine, cosine), (odd, zero), cosine)
    saturated = abs(x) > TANH_SATURATES
    real = saturated.select(copysign(1, x), copysign(real, x))
    imag = saturated.select(4 * sine * cosine * exp(-2 * abs(x)), imag)
    undirected = first_of(
        (is_infinite(x), join(real, copysign(0, y))),
        (x.equal(0), join(x, np.nan)),
        otherwise=join(imag, imag),
    )
    return is_finite(y).select(join(real, y.equal(0).select(y, imag)), undirected)


@recipe("cos", "c")
def _cos(z: Value) -> Value:
    x, y = parts(z)
    return _cosh(join(-y, x))


# Logarithms and powers


def _rescaled(z: Value) -> tuple[Value, Value]:
    """`z / 4**n` and `n`, such that its length neither overflows nor loses digits."""
    x, y = parts(z)
    form, size = format_of(x), abs(x) + abs(y)
    huge, tiny = size > form.largest / 4, size < form.smallest_normal * 4
    n = first_of((huge, 1), (tiny, -form.width // 2), otherwise=x.like(0))
    return _times(z, first_of((huge, 0.25), (tiny, 2.0**form.width), otherwise=x.like(1))), n


@recipe("sqrt", "c")
@out_of_line
def _sqrt(z: Value) -> Value:
    (x, y), (scaled, n) = parts(z), _rescaled(z)
    unscale = first_of((n > 0, 2), (n < 0, 2.0 ** (-format_of(x).width // 2)), otherwise=x.like(1))
    large = sqrt((abs(parts(scaled)[0]) + abs(scaled)) * 0.5) * unscale
    small = large.equal(0).select(0, abs(y) / (large + large))
    root = (x < 0).select(join(small, copysign(large, y)), join(large, copysign(small, y)))
    return is_infinite(y).select(join(abs(y), y), root)


@out_of_line
def _log_of_length(z: Value) -> Value:
    (x, y), (scaled, n) = parts(z), _rescaled(z)
    length = abs(scaled)
    # Near the unit circle nearly all of x^2 + y^2 - 1 cancels, so it is summed without error.
    (x_square, x_error), (y_square, y_error) = exact_product(x, x), exact_product(y, y)
    squares, sum_error = exact_sum(x_square, y_square)
    errors, last_error = exact_sum(x_error, y_error)
    excess = squares - 1 + sum_error + errors + last_error
    near_circle = (length > 0.71) & (length < 2)
    return near_circle.select(log1p(excess) * 0.5, multiply_add(n, 2 * LOG_OF_2, log(length)))


@recipe("log", "c")
@_in_double_precision
def _log(z: Value) -> Value:
    x, y = parts(z)
    return join(_log_of_length(z), y.apply("arctan2", x))


recipe("log2", "c")(lambda z: _times(_log(z), LOG2_OF_E))
recipe("log10", "c")(lambda z: _times(_log(z), math.log10(math.e)))


@recipe("log1p", "c")
def _log1p(z: Value) -> Value:
    # As in NumPy, the sum is rounded first.
    x, y = parts(z)
    return join(log(abs(join(x + 1, y))), y.apply("arctan2", x + 1))


def _plain_product(z: Value, w: Value) -> Value:
    (a, b), (c, d) = parts(z), parts(w)
    return join(a * c - b * d, a * d + b * c)


def _product_as_in_c(z: Value, w: Value) -> Value:
    """Stays infinite when a factor or a term is, even if both parts would come out as NaN."""

    def direction(z: Value) -> Value:
        infinite = z.apply("isinf")
        x, y = (
            infinite.select(copysign(is_infinite(part).cast(part.dtype), part), is_nan(part).select(0, part))
            for part in parts(z)
        )
        return join(x, y)

    def recovered() -> Value:
        infinite = z.apply("isinf") | w.apply("isinf")
        for part in parts(w):
            infinite |= _times(z, part).apply("isinf")
        return infinite.select(_times(_plain_product(direction(z), direction(w)), np.inf), product)

    product = _plain_product(z, w)
    x, y = parts(product)
    return patched(product, is_nan(x) & is_nan(y), recovered)


@out_of_line
def _polar_power(z: Value, w: Value) -> Value:
    return _exp(_product_as_in_c(w, _log(z)))


def _small_power(z: Value, exponent: int) -> Value:
    return z if exponent == 1 else _plain_product(z, _small_power(z, exponent - 1))


def _whole_power(z: Value, exponent: Value) -> Value:
    def step(rest: Value, square: Value, result: Value) -> Values:
        taken = (rest & 1).equal(1).select(_plain_product(result, square), result)
        return rest >> 1, _plain_product(square, square), taken

    result = while_any(lambda rest, *_: rest > 0, step, abs(exponent), z, z.like(1))[2]
    # Starting from 1, as the loop does, would spoil an infinite part.
    small = [(exponent.equal(n), _small_power(z, n)) for n in (1, 2, 3)]
    return first_of(*small, (exponent < 0, 1 / result), otherwise=result)


@recipe("power", "c")
def _power(z: Value, w: Value) -> Value:
    real, imag = parts(w)
    if known(imag) == 0 and known(real) in (1, 2, 3):
        return z.equal(0).select(0, _small_power(z, int(known(real))))
    whole = imag.equal(0) & real.apply("trunc").equal(real) & (abs(real) <= _LARGEST_MULTIPLIED_POWER)
    result = patched(
        _whole_power(z, whole.select(real, 0).cast(np.int32)), ~whole, lambda: _polar_power(z, w)
    )
    of_zero = (real > 0).select(z.like(0), complex("nan+nanj"))
    return first_of((w.equal(0), 1), (z.equal(0), of_zero), otherwise=result)


# Inverses, by Kahan's formulas in "Branch cuts for complex elementary functions"


def _is_asymptotic(z: Value) -> Value:
    x, y = parts(z)
    return (abs(x) + abs(y) > _ASYMPTOTIC) | z.apply("isinf")


def _arcsin_pieces(z: Value) -> Values:
    """The cosine-like partner of x in the real part of arcsin, and the imaginary part."""
    x, y = parts(z)
    (a, b), (c, d) = parts(_sqrt(join(1 - x, -y))), parts(_sqrt(join(1 + x, y)))
    far = _is_asymptotic(z)
    height = patched((a * d - b * c).apply("arcsinh"), far, lambda: _log_of_length(z) + LOG_OF_2)
    return far.select(abs(y), a * c - b * d), copysign(height, y)


@recipe("arcsin", "c")
@_in_double_precision
def _arcsin(z: Value) -> Value:
    x, (run, height) = z.apply("real"), _arcsin_pieces(z)
    return join(x.equal(0).select(x, x.apply("arctan2", run)), height)


@recipe("arccos", "c")
@_in_double_precision
def _arccos(z: Value) -> Value:
    x, (rise, height) = z.apply("real"), _arcsin_pieces(z)
    return join(x.equal(0).select(math.pi / 2, rise.apply("arctan2", x)), -height)


@recipe("arccosh", "c")
def _arccosh(z: Value) -> Value:
    angle, height = parts(_arccos(z))
    return join(abs(height), copysign(angle, z.apply("imag")))


@recipe("arctanh", "c")
@_in_double_precision
def _arctanh(z: Value) -> Value:
    x, y = parts(z)
    size = abs(x)
    gap = 1 - size
    real = log1p(4 * size / multiply_add(gap, gap, y * y)) * 0.25
    imag = (y + y).apply("arctan2", multiply_add(gap, 1 + size, -(y * y))) * 0.5
    real = patched(real, gap.equal(0) & (abs(y) < 1 / _ASYMPTOTIC), lambda: (LOG_OF_2 - log(abs(y))) * 0.5)

    def asymptote() -> Value:
        half_length = abs(_times(z, 0.5))
        inverse = is_infinite(half_length).select(0, size * 0.25 / half_length / half_length)
        return join(inverse, is_nan(y).select(y, copysign(math.pi / 2, y)))

    real, imag = parts(patched(join(real, imag), _is_asymptotic(z), asymptote))
    return join(x.equal(0).select(x, copysign(real, x)), imag)


recipe("sin", "c")(lambda z: _swapped(_sinh(_swapped(z))))
recipe("tan", "c")(lambda z: _swapped(_tanh(_swapped(z))))
recipe("arcsinh", "c")(lambda z: _swapped(_arcsin(_swapped(z))))
recipe("arctan", "c")(lambda z: _swapped(_arctanh(_swapped(z))))
