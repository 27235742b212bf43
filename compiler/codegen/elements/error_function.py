"""erf, erfc and erfinv."""

import math

from tenfold.codegen.elements.builder import recipe
from tenfold.codegen.elements.coefficients import (
    ERF_FAR,
    ERF_NEAR,
    ERF_SATURATES,
    ERF_SPLIT,
    ERFC,
    ERFC_PIVOT,
    ERFC_VANISHES,
    ERFINV_FAR,
    ERFINV_NEAR,
    ERFINV_SPLIT,
)
from tenfold.codegen.elements.exponentials import exp_parts_of_sum
from tenfold.codegen.elements.toolkit import (
    at_most,
    copysign,
    exact_product,
    for_width,
    multiply_add,
    patched,
    polynomial,
    scaled,
    shared,
)
from tenfold.dialects.ten import Value


@recipe("erf", "f")
@shared
def _erf(x: Value) -> Value:
    size = at_most(abs(x), for_width(x, ERF_SATURATES))
    near = multiply_add(size, polynomial(size * size, ERF_NEAR), size)
    # The fourth root of erfc falls gently enough for a polynomial, which saves an exponential.
    root = polynomial(size - ERF_SPLIT, ERF_FAR)
    square = root * root
    return copysign((size < ERF_SPLIT).select(near, multiply_add(-square, square, 1)), x)


@recipe("erfc", "f")
@shared
def _erfc(x: Value) -> Value:
    size = at_most(abs(x), for_width(x, ERFC_VANISHES))
    u = size / (size + for_width(x, ERFC_PIVOT))
    excess = u * polynomial(u - 0.5, ERFC)
    head, tail, k = exp_parts_of_sum(*exact_product(-size, size))
    upper = scaled((head + multiply_add(head + tail, excess, tail)) / multiply_add(size, 2, 1), k)
    return (x < 0).select(2 - upper, upper)


@recipe("erfinv", "f")
@shared
def _erfinv(x: Value) -> Value:
    w = -((1 - x) * (1 + x)).apply("log")

    def far() -> Value:
        root = w.apply("sqrt")
        return abs(x).equal(1).select(math.inf, root * polynomial(1 / root - 0.25, ERFINV_FAR))

    # As in SciPy, a negative zero gives a positive one.
    return (x + 0) * patched(polynomial(w - ERFINV_SPLIT / 2, ERFINV_NEAR), w > ERFINV_SPLIT, far)
