"""Python's `**`, whose operands' values choose its type: `2 ** -1` is a float, and `(-1.0) ** 0.5` complex.

Where array data decides that, the result is a choice of both types. Everything after it is then traced twice,
so it pays to prove first that the unusual type cannot come up.
"""

import math
from typing import Any

import numpy as np

from tenfold.dialects.affine import I64, Interval, truth_of
from tenfold.dialects.ten import Value
from tenfold.frontend.choices.choice import alternatives_of
from tenfold.frontend.choices.speculation import merge_numbers
from tenfold.frontend.flow.integers import ask_for_signs
from tenfold.frontend.integers import arithmetic
from tenfold.frontend.integers.expressions import Expression, narrowed
from tenfold.frontend.integers.tracer import as_python, expression_of
from tenfold.frontend.operations import python_complex
from tenfold.frontend.operations.signs import is_never_negative
from tenfold.frontend.promotion import convert, python_type_of
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import PythonScalar

_POLE = "zero cannot be raised to a negative power"


def power(base: Any, exponent: Any) -> Any:
    types = python_type_of(base), python_type_of(exponent)
    if complex in types:
        return PythonScalar.holding(python_complex.power(convert(base, complex), convert(exponent, complex)))
    if float not in types:
        return _of_ints(expression_of(base), expression_of(exponent))
    x, y = convert(base, float), convert(exponent, float)
    current_trace().require(~(x.equal(0) & (y < 0) & (y > -math.inf)), ZeroDivisionError, _POLE)
    may_be_negative = types[0] is float or expression_of(base).interval.is_signed
    return _of_floats(x, y) if types[1] is float and may_be_negative else PythonScalar.holding(_checked(x, y))


def _either(is_unusual: Value, unusual: Value, usual: Any) -> Any:
    sides = (is_unusual, PythonScalar.holding(unusual)), (~is_unusual, usual)
    return merge_numbers([(when, alternatives_of(x)) for when, x in sides])


def _of_ints(base: Expression, exponent: Expression) -> Any:
    if not exponent.interval.is_signed:
        return as_python(arithmetic.power(base, exponent))
    trace, zero = current_trace(), Expression.constant(0)
    is_negative = arithmetic.compare("less", exponent, zero)
    is_known = trace.sources(is_negative) is not None
    if is_known and not trace.decide(is_negative):
        return as_python(arithmetic.power(base, exponent))
    if not is_known:
        ask_for_signs(is_negative)
    if not truth_of("not_equal", base.interval, zero.interval):
        trace.require(~(is_negative & arithmetic.compare("equal", base, zero)), ZeroDivisionError, _POLE)
    fraction = arithmetic.to_float(base).apply("power", arithmetic.to_float(exponent))
    if is_known:
        return PythonScalar.holding(fraction)
    exponent = narrowed(exponent)
    natural = Expression(
        exponent.interval.clipped(Interval(0, I64.high)), exponent.low_word().apply("maximum", 0)
    )
    return _either(is_negative, fraction, as_python(arithmetic.power(base, natural)))


def _of_floats(x: Value, y: Value) -> Any:
    trace = current_trace()
    conditions = y.apply("floor") < y, (x < 0) & (x > -math.inf)
    is_complex = conditions[0] & conditions[1]
    if any(trace.constant(each) == np.False_ for each in conditions):
        is_real = True
    elif trace.sources(is_complex) is not None:
        if not (is_real := not trace.decide(is_complex)):
            return PythonScalar.holding(_rotated(_checked(-x, y), y))
    else:
        is_real = is_never_negative(x) or any(
            trace.sources(each) and not trace.decide(each) for each in conditions
        )
    if is_real:
        return PythonScalar.holding(_checked(x, y))
    length = _checked(is_complex.select(-x, x), y)
    return _either(is_complex, _rotated(length, y), PythonScalar.holding(length))


def _rotated(length: Value, y: Value) -> Value:
    """A negative number lies at an angle of pi."""
    angle = y * math.pi
    return (length * angle.apply("cos")).apply("complex", length * angle.apply("sin"))


def _checked(x: Value, y: Value) -> Value:
    result = x.apply("power", y)
    overflows = result.apply("isinf") & x.apply("isfinite") & y.apply("isfinite")
    current_trace().require(~overflows, OverflowError, "Numerical result out of range")
    return result
