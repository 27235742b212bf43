"""Transfer functions: what is known of a primitive's result, from what is known of its operands.

A client asks `form_of` first, which loses nothing. Where that has no answer, the result is a new atom, and
`interval_of` gives its bounds. With `i` from 0 to 9:

    form_of("multiply", i + 1, 4)             ->   4 * i + 4
    form_of("minimum", i, i + 1)              ->   i
    form_of("minimum", i, 5)                  ->   None
    interval_of("minimum", [0, 9], [5, 5])    ->   [0, 5]

Both give the result before it wraps. A truth is 0 or 1.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from tenfold.dialects.affine.forms import AffineForm
from tenfold.dialects.affine.inequalities import Inequality, inequality
from tenfold.dialects.affine.intervals import Endpoint, Interval, hull

FormT = TypeVar("FormT", bound=AffineForm[Any])

_ZERO, _TRUTHS = Interval(0, 0), Interval(0, 1)
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_MOST_BITS = 512
"""A larger power counts as infinite, and is not computed."""


def form_of(function: str, *operands: FormT) -> FormT | None:
    """The result of the primitive of this name, if it is affine in the operands' atoms."""
    match function, operands:
        case "cast", [a]:
            return a
        case "add", [a, b]:
            return a + b
        case "subtract", [a, b]:
            return a - b
        case "negative", [a]:
            return a * -1
        case "multiply", [a, b] if not (a.terms and b.terms):
            return a * b.constant if a.terms else b * a.constant
        case "absolute", [a] if a.bounds.low >= 0:
            return a
        case "remainder", [a, b] if a.bounds.low >= 0 and a.excess(b).high < 0:
            return a
        case "minimum" | "maximum", [a, b] if (gap := a.excess(b)).low >= 0 or gap.high <= 0:
            return a if (gap.low >= 0) == (function == "maximum") else b
        case "select", [condition, a, b] if not condition.terms:
            return a if condition.constant else b
        case _, [a, b] if function in _COMPARISONS:
            truth = truth_of(function, a.excess(b), _ZERO)
            return None if truth is None else a.of(int(truth))
    return None


def interval_of(function: str, *operands: Interval) -> Interval | None:
    """Where the primitive's result lies. None if it has no rule, or if the rule might not apply."""
    match function, operands:
        case "floor_divide" | "remainder", [_, divisor] if divisor.overlaps(_ZERO):
            return None
        case "left_shift" | "right_shift" | "power", [_, count] if count.is_signed:
            return None
    return INTERVAL_RULES[function](*operands) if function in INTERVAL_RULES else None


def truth_of(comparison: str, a: Interval, b: Interval) -> bool | None:
    """What the comparison of this name gives, if the intervals settle it."""
    if asked := inequality(comparison, a, b):
        return True if _is_certain(asked) else False if _is_certain(asked.negated()) else None
    is_equal = a.low == a.high == b.low == b.high
    return is_equal == (comparison == "equal") if is_equal or not a.overlaps(b) else None


def _is_certain(asked: Inequality[Interval]) -> bool:
    return asked.smaller.high + asked.margin <= asked.larger.low


def _compare(comparison: str, a: Interval, b: Interval) -> Interval:
    truth = truth_of(comparison, a, b)
    return _TRUTHS if truth is None else Interval(int(truth), int(truth))


def _spanning(*ends: Endpoint) -> Interval:
    """A function that is monotonic in each operand takes its extremes at the corners."""
    return Interval(min(ends), max(ends))


def _multiply(a: Interval, b: Interval) -> Interval:
    # Zero times an infinite end is zero, since the end stands for finite numbers.
    return _spanning(*(x and y and x * y for x in a for y in b))


def _floor_divide(a: Interval, b: Interval) -> Interval:
    divisors = [x for x in (*b, -1, 1) if x and b.low <= x <= b.high]
    return _spanning(*(x // y for x in a for y in divisors or [1]))


def _remainder(a: Interval, b: Interval) -> Interval:
    high = max(b.high - 1, 0)
    return Interval(min(b.low + 1, 0), high if a.is_signed else min(high, a.high))


def _power(base: Interval, exponent: Interval) -> Interval:
    largest = max(base.magnitude, 1)
    if largest > 1:
        largest = largest**exponent.high if math.log2(largest) * exponent.high <= _MOST_BITS else math.inf
    return Interval(-largest if base.is_signed else min(base.low, 1), largest)


def _left_shift(a: Interval, count: Interval) -> Interval:
    return _multiply(a, Interval(2 ** min(count.low, _MOST_BITS), _power(Interval(2, 2), count).high))


def _minimum(a: Interval, b: Interval) -> Interval:
    return Interval(min(a.low, b.low), min(a.high, b.high))


def _maximum(a: Interval, b: Interval) -> Interval:
    return Interval(max(a.low, b.low), max(a.high, b.high))


def _bitwise(a: Interval, b: Interval) -> Interval:
    """No bitwise operation needs more bits than its operands have."""
    both = hull([a, b])
    end = 2**both.bits if both.is_bounded else math.inf
    return Interval(-end if both.is_signed else 0, end - 1)


def _bitwise_and(a: Interval, b: Interval) -> Interval:
    if a.within(_TRUTHS) and b.within(_TRUTHS):
        return _minimum(a, b)
    masks = [x.high for x in (a, b) if not x.is_signed]
    return Interval(0, min(masks)) if masks else _bitwise(a, b)


def _bitwise_or(a: Interval, b: Interval) -> Interval:
    return _maximum(a, b) if a.within(_TRUTHS) and b.within(_TRUTHS) else _bitwise(a, b)


INTERVAL_RULES: dict[str, Callable[..., Interval]] = {
    "cast": lambda a: a,
    "add": lambda a, b: Interval(a.low + b.low, a.high + b.high),
    "subtract": lambda a, b: Interval(a.low - b.high, a.high - b.low),
    "negative": lambda a: Interval(-a.high, -a.low),
    "absolute": lambda a: Interval(max(a.low, -a.high, 0), a.magnitude),
    "multiply": _multiply,
    "multiply_high": lambda a, b: Interval(a.low * b.low >> 64, a.high * b.high >> 64),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "power": _power,
    "left_shift": _left_shift,
    "right_shift": lambda a, count: _spanning(*(x >> places for x in a for places in count)),
    "bitwise_and": _bitwise_and,
    "bitwise_or": _bitwise_or,
    "bitwise_xor": _bitwise,
    "minimum": _minimum,
    "maximum": _maximum,
    "select": lambda _, a, b: hull([a, b]),
    **{name: partial(_compare, name) for name in _COMPARISONS},
}
"""By the names of the primitives, for Python's ints. They take for granted what Python checks, that a divisor
is not zero and that no count or exponent is negative. Quotients and right shifts need bounded operands."""
