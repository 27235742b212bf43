"""gamma, gammaln and digamma, with SciPy's values at the poles."""

import math

from tenfold.codegen.elements.builder import Values, recipe
from tenfold.codegen.elements.coefficients import (
    DIGAMMA_FAR,
    DIGAMMA_NEAR,
    DIGAMMA_ROOT,
    GAMMA_SPLIT,
    GAMMALN_FAR,
    GAMMALN_NEAR,
)
from tenfold.codegen.elements.toolkit import (
    at_least,
    at_most,
    copysign,
    exact_product,
    first_of,
    for_width,
    is_infinite,
    multiply_add,
    out_of_line,
    patched,
    polynomial,
    shared,
    while_any,
)
from tenfold.dialects.ten import Value

# Beyond these, gamma overflows or vanishes.
_LARGEST = {32: 36.5, 64: 172.5}
_SMALLEST = {32: -46.5, 64: -190.5}
# The product of the recurrence would overflow before the result does, or before its inverse vanishes.
_HEADROOM = {32: 2.0**-80, 64: 2.0**-200}


def _offset(x: Value) -> tuple[Value, Value]:
    """For `0 <= x < GAMMA_SPLIT`: `z - 2` and `x - z`, where `z` is the nearest `x + n` in `[1, 3)`."""
    whole = x.apply("floor")
    steps = first_of((x < 1, -1), (x < 3, 0), otherwise=whole - 2)
    return x - (steps + 2), steps


def _factors(x: Value) -> tuple[Value, Value]:
    """The product of those of `x - 1`, `x - 2`, ... that are at least 2, and its derivative."""
    product, slope = x.like(1), x.like(0)
    for step in range(1, GAMMA_SPLIT - 2):
        factor, counts = x - step, x >= step + 2
        slope = counts.select(multiply_add(slope, factor, product), slope)
        product = counts.select(product * factor, product)
    return product, slope


def _gammaln_near(x: Value, offset: Value, steps: Value) -> Value:
    return offset * (x - (steps + 1)) * polynomial(offset, GAMMALN_NEAR)


@shared
def _gammaln_of_positive(x: Value) -> Value:
    is_near, inverse = x < GAMMA_SPLIT, 1 / x
    logarithm = ((x >= 1) & is_near).select(_factors(x)[0], x).apply("log")
    near = _gammaln_near(x, *_offset(x)) + (x < 1).select(-logarithm, logarithm)
    rest = multiply_add(polynomial(inverse * inverse, GAMMALN_FAR), inverse, math.log(2 * math.pi) / 2 - 0.5)
    return is_near.select(near, multiply_add(x - 0.5, logarithm - 1, rest))


@out_of_line
def _gammaln_of_negative(x: Value) -> Value:
    gap = abs(x - x.apply("rint"))
    sine = (gap < 1e-9).select(gap, (gap * math.pi).apply("sin") / math.pi)
    result = -sine.apply("log") - _gammaln_of_positive(1 - x)
    return first_of((is_infinite(x), x), (gap.equal(0), math.inf), otherwise=result)


@recipe("gammaln", "f")
def _gammaln(x: Value) -> Value:
    return patched(_gammaln_of_positive(abs(x)), x < 0, lambda: _gammaln_of_negative(x))


@shared
def _digamma_of_positive(x: Value) -> Value:
    (offset, steps), (product, slope), inverse = _offset(x), _factors(x), 1 / x
    leading, trailing = for_width(x, DIGAMMA_ROOT)
    past_root = (x - steps) - leading - trailing
    near = multiply_add(
        past_root, polynomial(offset, DIGAMMA_NEAR), (x < 1).select(-inverse, slope / product)
    )
    far = x.apply("log") - inverse * multiply_add(inverse, polynomial(inverse * inverse, DIGAMMA_FAR), 0.5)
    return (x < GAMMA_SPLIT).select(near, far)


@out_of_line
def _digamma_of_negative(x: Value) -> Value:
    gap = x - x.apply("rint")
    # Near a half, the tangent would magnify the rounding of its argument.
    is_small = abs(gap) < 0.25
    tangent = (is_small.select(gap, copysign(0.5, gap) - gap) * math.pi).apply("tan")
    result = _digamma_of_positive(1 - x) - is_small.select(math.pi / tangent, math.pi * tangent)
    return gap.equal(0).select(math.nan, result)


@recipe("digamma", "f")
def _digamma(x: Value) -> Value:
    return patched(_digamma_of_positive(x), x < 0, lambda: _digamma_of_negative(x))


@recipe("gamma", "f")
@out_of_line
def _gamma(given: Value) -> Value:
    """By the recurrence, in twice the precision: slow for large arguments, but exact for factorials."""
    x = at_least(at_most(given, for_width(given, _LARGEST)), for_width(given, _SMALLEST))
    is_below, steps = x < 1, x.apply("floor") - 1
    headroom = (abs(x) > 20).select(x.like(for_width(x, _HEADROOM)), 1)

    def step(factor: Value, left: Value, product: Value, error: Value) -> Values:
        exact, lost = exact_product(product, factor)
        return factor + is_below.select(x.like(1), -1), left - 1, exact, multiply_add(error, factor, lost)

    start = is_below.select(x, x - 1), abs(steps), headroom, x.like(0)
    *_, product, error = while_any(lambda factor, left, *_: left > 0, step, *start)
    near = _gammaln_near(x, x - (steps + 2), steps).apply("exp")
    product = product + error
    result = is_below.select(near / product * headroom, near * product / headroom)
    whole = given.apply("floor")
    return first_of(
        (given.equal(0), 1 / given),
        ((given < 0) & given.equal(whole), math.nan),
        (given < x, (whole % 2).equal(0).select(x.like(0), -0.0)),
        otherwise=result,
    )
