"""Derivatives of the elementwise primitives."""

import math
from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

import numpy as np

from tenfold.dialects import ten
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import ELEMENTWISE, Value
from tenfold.dialects.ten.builder import Operand
from tenfold.dialects.ten.matrices import conjugate
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.passes.autodiff.rules import TANGENT, Tangents
from tenfold.passes.rewriting import scalar_constant

Term: TypeAlias = Callable[..., Value | None]

_LN2, _LN10 = math.log(2), math.log(10)


def scale(tangent: Value, *factors: Operand) -> Value:
    """The product, from left to right, in which zero wins over inf and NaN."""
    return reduce(lambda product, factor: product.apply("scale", factor), factors, tangent)


def inverse(x: Value) -> Value:
    return x.apply("reciprocal")


def _define(names: str, *terms: Term | None) -> None:
    """For each operand, what its tangent `t` adds to the result's: a function of `(t, result, *operands)`."""

    @TANGENT.define(*(ELEMENTWISE[name] for name in names.split()))
    def rule(op: ten.ElementwiseOp, operands: list[Value], y: Value, tangents: Tangents) -> Value | None:
        found = (
            term(t, y, *operands)
            for term, t in zip(terms, tangents, strict=True)
            if term is not None and t is not None
        )
        parts = [part for part in found if part is not None]
        return reduce(Value.__add__, parts).broadcast(y.shape) if parts else None


def _define_symmetric(names: str, term: Term) -> None:
    _define(names, term, lambda t, y, a, b: term(t, y, b, a))


# Linear in each operand

_define_symmetric("add", lambda t, y, a, b: t)
_define("subtract", lambda t, y, a, b: t, lambda t, y, a, b: -t)
_define_symmetric("multiply scale", lambda t, y, a, b: scale(t, b))
_define("negative", lambda t, y, x: -t)
_define("surrogate", None, lambda t, y, value, proxy: t)
_define("cast", lambda t, y, x: t.cast(y.dtype))
_define("conjugate", lambda t, y, z: conjugate(t))
_define("real", lambda t, y, z: t.apply("real"))
_define("imag", lambda t, y, z: t.apply("imag"))
_define("ldexp", lambda t, y, x, power: t.apply("ldexp", power), None)


@TANGENT.define(ten.SelectOp, ELEMENTWISE["complex"])
def _assemble(op: ten.ElementwiseOp, operands: list[Value], y: Value, tangents: Tangents) -> Value:
    pair = [x.like(0) if t is None else t for x, t in zip(operands[-2:], tangents[-2:], strict=True)]
    return y.builder.emit(type(op), [*operands[:-2], *pair])[0].broadcast(y.shape)


# Quotients and powers


def _by_numerator(t: Value, y: Value, a: Value, b: Value) -> Value:
    number = scalar_constant(b)
    return t / b if number is not None and np.isfinite(number) and number else scale(t, inverse(b))


def _by_base(t: Value, y: Value, x: Value, power: Value) -> Value:
    return scale(t, scale(power, x if scalar_constant(power) == 2 else x.apply("power", power - 1)))


# The divisor is often a broadcast row sum, so its own factor comes first, while the tangent is small.
_define("divide", _by_numerator, lambda t, y, a, b: scale(t, -inverse(b), y))
_define("reciprocal", lambda t, y, x: -scale(t, y, y))
_define("power", _by_base, lambda t, y, x, power: scale(t, scale(y, x.apply("log"))))
_define("sqrt", lambda t, y, x: scale(t, 0.5 / y))
_define("cbrt", lambda t, y, x: scale(t, inverse(3 * y * y)))
_define_symmetric("hypot", lambda t, y, a, b: scale(t, scale(a, inverse(y))))
_define("remainder", lambda t, y, a, b: t, lambda t, y, a, b: scale(t, -(a // b)))
_define("fmod", lambda t, y, a, b: t, lambda t, y, a, b: scale(t, ((y - a) / b).apply("rint")))

# Exponentials and logarithms


def gap(a: Value, b: Value) -> Value:
    """`a - b`, but zero between equal infinities."""
    return (a.apply("isinf") & a.equal(b)).select(0, a - b)


def _share_of_sum(lead: Value, exponential: str) -> Value:
    """The logistic function. Its own derivatives come from a form in which nothing overflows."""
    small = (lead < 0).select(lead, -lead).apply(exponential)
    return inverse(1 + (-lead).apply(exponential)).apply(
        "surrogate", (lead < 0).select(small, 1) / (1 + small)
    )


def _bell(x: Value) -> Value:
    return (-(x * x)).apply("exp") * (2 / math.sqrt(math.pi))


_define("exp", lambda t, y, x: scale(t, y))
_define("exp2", lambda t, y, x: scale(t, y * _LN2))
_define("expm1", lambda t, y, x: scale(t, x.apply("exp")))
_define("log", lambda t, y, x: scale(t, inverse(x)))
_define("log2", lambda t, y, x: scale(t, (1 / _LN2) / x))
_define("log10", lambda t, y, x: scale(t, (1 / _LN10) / x))
_define("log1p", lambda t, y, x: scale(t, inverse(x + 1)))
_define_symmetric("logaddexp", lambda t, y, a, b: scale(t, _share_of_sum(gap(a, b), "exp")))
_define_symmetric("logaddexp2", lambda t, y, a, b: scale(t, _share_of_sum(gap(a, b), "exp2")))
_define("erf", lambda t, y, x: scale(t, _bell(x)))
_define("erfc", lambda t, y, x: scale(t, -_bell(x)))
_define("erfinv", lambda t, y, x: scale(t, (y * y).apply("exp") * (math.sqrt(math.pi) / 2)))

# The gamma function

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_TRIGAMMA_STEPS = 12
"""Far more than the value needs, since each further derivative of the series converges more slowly."""


def _trigamma(given: Value) -> Value:
    """A smooth formula, so that its own derivatives are those of the function."""
    x = given.cast(accumulator_dtype(given.dtype))
    is_negative = x < 0
    positive = is_negative.select(1 - x, x)
    far = inverse(positive + _TRIGAMMA_STEPS)
    series = reduce(
        lambda total, term: total * (far * far) + term, reversed(_BERNOULLI[:-1]), x.like(_BERNOULLI[-1])
    )
    total = far * (1 + far * (0.5 + far * series))
    for step in reversed(range(_TRIGAMMA_STEPS)):
        near = inverse(positive + step)
        total = total + near * near
    poles = math.pi / (is_negative.select(x - x.apply("rint"), 0.5) * math.pi).apply("sin")
    return is_negative.select(poles * poles - total, total).cast(given.dtype)


_define("gamma", lambda t, y, x: scale(t, y * x.apply("digamma")))
_define("gammaln", lambda t, y, x: scale(t, x.apply("digamma")))
_define("digamma", lambda t, y, x: scale(t, _trigamma(x)))

# Circular and hyperbolic functions


def _one_minus_square(x: Value) -> Value:
    return (1 - x) * (1 + x)


def _root_of_one_plus_square(x: Value) -> Value:
    return (1 + x * x).apply("sqrt") if x.dtype.kind == "c" else x.apply("hypot", 1)


def _sech_squared(x: Value, tanh: Value) -> Value:
    """`1 - tanh ** 2` loses all its digits in the tails. Its derivative, `-2 * tanh * this`, does not."""
    if x.dtype.kind == "c":
        is_left = x.apply("real") < 0
        size, rise = is_left.select(-x, x), 1 + is_left.select(-tanh, tanh)
    else:
        size, rise = abs(x), 1 + abs(tanh)
    return ((size * -2).apply("exp") * (rise * rise)).apply("surrogate", 1 - tanh * tanh)


def _by_leg(t: Value, other: Value, a: Value, b: Value) -> Value:
    shrink = inverse(a.apply("hypot", b))
    return scale(t, scale(other, shrink, shrink))


_define("sin", lambda t, y, x: scale(t, x.apply("cos")))
_define("cos", lambda t, y, x: scale(t, -x.apply("sin")))
_define("tan", lambda t, y, x: scale(t, _sech_squared(x * 1j, y * 1j) if x.dtype.kind == "c" else 1 + y * y))
_define("arcsin", lambda t, y, x: scale(t, inverse(_one_minus_square(x).apply("sqrt"))))
_define("arccos", lambda t, y, x: scale(t, -inverse(_one_minus_square(x).apply("sqrt"))))
_define("arctan", lambda t, y, x: scale(t, inverse(1 + x * x)))
_define("arctan2", lambda t, y, a, b: _by_leg(t, b, a, b), lambda t, y, a, b: _by_leg(t, -a, a, b))
_define("sinh", lambda t, y, x: scale(t, x.apply("cosh")))
_define("cosh", lambda t, y, x: scale(t, x.apply("sinh")))
_define("tanh", lambda t, y, x: scale(t, _sech_squared(x, y)))
_define("arcsinh", lambda t, y, x: scale(t, inverse(_root_of_one_plus_square(x))))
_define("arccosh", lambda t, y, x: scale(t, inverse((x - 1).apply("sqrt") * (x + 1).apply("sqrt"))))
_define("arctanh", lambda t, y, x: scale(t, inverse(_one_minus_square(x))))

# Functions with kinks and steps


def _share(t: Value, wins: Value, a: Value, b: Value) -> Value:
    return scale(t, wins.select(a.like(1), a.equal(b).select(a.like(0.5), 0)))


def _absolute(t: Value, y: Value, x: Value) -> Value:
    along = scale(t, conjugate(x.apply("sign")))
    return along.apply("real") if x.dtype.kind == "c" else along


def _sign(t: Value, y: Value, z: Value) -> Value | None:
    """A complex number's sign turns with its angle."""
    if z.dtype.kind != "c":
        return None
    return scale(scale(t, inverse(z)).apply("imag").cast(z.dtype), y * 1j)


# A NaN that is passed on takes the derivative too, so that it shows in what it was computed from.
_define_symmetric("maximum", lambda t, y, a, b: _share(t, (a > b) | a.apply("isnan"), a, b))
_define_symmetric("minimum", lambda t, y, a, b: _share(t, (a < b) | a.apply("isnan"), a, b))
_define_symmetric("fmax", lambda t, y, a, b: _share(t, (a > b) | b.apply("isnan") & a.equal(a), a, b))
_define_symmetric("fmin", lambda t, y, a, b: _share(t, (a < b) | b.apply("isnan") & a.equal(a), a, b))
_define("absolute", _absolute)
_define("sign", _sign)
_define("copysign", lambda t, y, a, b: scale(t, a.apply("sign") * y.apply("sign")), None)
_define("nextafter", lambda t, y, a, b: t, None)
_define("heaviside", None, lambda t, y, x, at_zero: x.equal(0).select(t, 0))
_define("mantissa", lambda t, y, x: t.apply("ldexp", -x.apply("exponent").cast(INDEX)))
