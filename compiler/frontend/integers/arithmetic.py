"""Python's operations on ints, as expressions. The operands have passed Python's own checks."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from xdsl.ir import BlockArgument

from tenfold.dialects.affine import I64, INTERVAL_RULES, U64, UNBOUNDED, Interval, hull, truth_of
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value
from tenfold.frontend.integers import limbs
from tenfold.frontend.integers.expressions import (
    IN_PYTHON,
    POWER_LIMBS,
    Expression,
    all_limbs,
    bounded,
    limbs_of,
    magnitude_of,
    narrowed,
    postorder,
)
from tenfold.frontend.integers.limbs import WORD, Limbs
from tenfold.frontend.integers.widths import limb_count, limb_range, saturated
from tenfold.frontend.trace import current_trace

constant = Expression.constant

_LARGEST_STEP = 2**32
"""Of a counter."""
_VAGUE = 2**62
"""An interval that reaches beyond this probably says only that nothing is known."""
_EXACT_IN_FLOAT = 2**53
_SPECULATIVE_LIMBS = 3
"""The capacity of a shift or a float that has no bound. Few of them pass an i64 at all."""


def _may_repeat() -> bool:
    """Whether this is inside a loop or a branch, where the time of a scalar operation may count."""
    return not current_trace().scope.certain


def exact(x: Expression) -> Expression:
    """`x`, for a use that needs all of it."""
    return narrowed(x) if x.is_modest and _may_repeat() else bounded(x)


def _result(parts: Limbs, interval: Interval, *operands: Expression) -> Expression:
    is_wide = not interval.within(I64) and any(x.is_wide for x in operands)
    return Expression.of_limbs(parts, interval, is_wide=is_wide, is_reduced=interval.within(I64))


def _plain(function: str, interval: Interval, a: Expression, b: Expression) -> Expression:
    word = a.low_word().apply(function, b.low_word())
    return Expression(interval, word, is_reduced=a.is_reduced or b.is_reduced)


# Lazy operations


def _lazy(function: str, interval: Interval, a: Expression, b: Expression) -> Expression:
    if a.number is not None and b.number is not None:
        return constant(IN_PYTHON[function](a.number, b.number))
    node = _plain(function, interval := saturated(interval), a, b)
    if node.fits and a.fits and b.fits:
        return node
    node.function, node.operands, node.word_wraps = function, (a, b), a.word_wraps and b.word_wraps
    if node.fits:
        word = node.word if node.word_wraps else limbs.as_signed(limbs_of(node, 1)[0])
        return Expression(interval, word, is_reduced=True)
    is_foreseen = max(a.interval.magnitude, b.interval.magnitude) <= _VAGUE
    is_packed = function in ("bitwise_or", "bitwise_xor") and not (a.is_modest or b.is_modest)
    is_total = function == "add" and b.is_element and a.interval.magnitude > _VAGUE
    node.is_wide = a.is_wide or b.is_wide or (interval.is_bounded and (is_foreseen or is_packed or is_total))
    node.capacity = min(a.capacity, b.capacity)
    if interval.is_bounded:
        is_counted = _is_counted(a, b) or _is_counted(b, a)
        node.is_modest = is_counted and function in ("add", "subtract")
    else:
        node.is_modest = (
            not node.is_wide and (a.is_modest or b.is_modest) and node.capacity <= _SPECULATIVE_LIMBS
        )
    return node


def _is_counted(counter: Expression, step: Expression) -> bool:
    is_variable = isinstance(counter.word, Value) and isinstance(counter.word.handle, BlockArgument)
    return (counter.is_modest or (is_variable and counter.fits)) and step.interval.magnitude <= _LARGEST_STEP


def _by_rule(function: str, a: Expression, b: Expression) -> Expression:
    return _lazy(function, INTERVAL_RULES[function](saturated(a.interval), saturated(b.interval)), a, b)


add = partial(_by_rule, "add")
subtract = partial(_by_rule, "subtract")
bitwise_or = partial(_by_rule, "bitwise_or")
bitwise_xor = partial(_by_rule, "bitwise_xor")


def multiply(a: Expression, b: Expression) -> Expression:
    interval = INTERVAL_RULES["multiply"](saturated(a.interval), saturated(b.interval))
    is_square = a is b
    return _lazy("multiply", Interval(max(interval.low, 0), interval.high) if is_square else interval, a, b)


def bitwise_and(a: Expression, b: Expression) -> Expression:
    if a.interval.is_signed and b.interval.is_signed:
        a, b = (
            (_as_mask(a), b)
            if a.fits and not b.fits
            else (a, _as_mask(b))
            if b.fits and not a.fits
            else (a, b)
        )
    return _by_rule("bitwise_and", a, b)


def _as_mask(x: Expression) -> Expression:
    """A mask in a global or an argument is a run-time int too. A guard on its sign lets it bound a result."""
    trace = current_trace()
    if x.number is None and trace.sources(word := x.low_word()) is not None and trace.decide(word >= 0):
        return Expression(Interval(0, x.interval.high), word)
    return x


def negative(a: Expression) -> Expression:
    return subtract(constant(0), a)


def invert(a: Expression) -> Expression:
    return subtract(constant(-1), a)


def left_shift(a: Expression, count: Expression) -> Expression:
    count = _settled_exponent(a, count, lambda places: a.interval.high << places)
    node = _by_rule("left_shift", a, count)
    if not node.interval.is_bounded and a.interval.is_bounded:
        node.capacity, node.is_modest = _SPECULATIVE_LIMBS, a.number is not None and not a.is_wide
    return node


def power(base: Expression, exponent: Expression) -> Expression:
    if base.number == 2:
        return left_shift(constant(1), exponent)
    exponent = _settled_exponent(base, exponent, lambda k: base.interval.high**k)
    if (number := exponent.number) is not None:
        result = base if number else constant(1)
        for digit in f"{number:b}"[1:]:
            result = multiply(result, result)
            result = multiply(result, base) if digit == "1" else result
        return result
    interval = INTERVAL_RULES["power"](saturated(base.interval), exponent.interval)
    if not interval.within(limb_range(POWER_LIMBS, True)):
        interval = Interval(-math.inf if interval.is_signed else interval.low, math.inf)
    node = _lazy("power", interval, base, exponent)
    if not interval.is_bounded:
        node.capacity, node.is_modest = POWER_LIMBS, base.number is not None and not base.is_wide
    return node


def _settled_exponent(base: Expression, exponent: Expression, result: Callable[[int], int]) -> Expression:
    """An exponent or a shift count, bounded by a guard if it can be: `1 << bits` is often a mask."""
    trace, exponent = current_trace(), narrowed(exponent)
    if exponent.number is not None:
        return constant(exponent.number)
    word, interval = exponent.low_word(), exponent.interval.clipped(Interval(0, I64.high))
    if base.number not in (None, -1, 0) and trace.sources(word) is not None:
        most = max((k for k in range(64) if abs(result(k)) <= I64.high), default=-1)
        if most < 63 and interval.high > most:
            if not trace.decide(word <= most):
                return constant(int(trace.demand(word)))
            interval = interval.clipped(Interval(0, max(most, 0)))
    return Expression(interval, word)


def truncate(whole: Value) -> Expression:
    """The int of a finite, whole f64."""
    return Expression(
        UNBOUNDED,
        whole.cast(INDEX),
        whole=whole,
        word_wraps=False,
        capacity=_SPECULATIVE_LIMBS,
        is_modest=True,
    )


# Operations that need the whole of their operands


def absolute(a: Expression) -> Expression:
    if a.whole is not None:
        return truncate(abs(a.whole))
    if not a.interval.is_signed or not (a := exact(a)).interval.is_signed:
        return a
    interval = INTERVAL_RULES["absolute"](a.interval)
    if a.fits:
        return Expression(interval, abs(a.low_word()))
    return _result(magnitude_of(a), interval, a)


def right_shift(a: Expression, count: Expression) -> Expression:
    a, count = exact(a), narrowed(count)
    interval = INTERVAL_RULES["right_shift"](a.interval, count.interval.clipped(Interval(0, I64.high)))
    if a.fits:
        return _plain("right_shift", interval, a, count)
    parts = all_limbs(a)
    sign = limbs.sign(parts[-1]) if a.interval.is_signed else 0
    moved = limbs.shifted(limbs.flipped(parts, sign), limbs_of(count, 1)[0], limb_count(interval), -1)
    return _result(limbs.flipped(moved, sign), interval, a)


def _places(x: Expression) -> int | None:
    """Its logarithm, if it is a constant power of two."""
    return x.number.bit_length() - 1 if x.number and x.number > 0 and x.number.bit_count() == 1 else None


def floor_divide(a: Expression, b: Expression) -> Expression:
    a, b = _for_division(a, b)
    interval = INTERVAL_RULES["floor_divide"](a.interval, b.interval)
    if a.fits and b.fits:
        result = _plain("floor_divide", interval, a, b)
        if not result.fits:
            # Only the lowest i64 over -1 does not fit.
            is_lone = a.low_word().equal(I64.low) & b.low_word().equal(-1)
            result.upper = (is_lone.select(0, result.low_word() >> 63).cast(WORD),)
            result.is_modest = True
        return result
    if (places := _places(b)) is not None:
        return right_shift(a, constant(places))
    return _result(_quotient(a, b, limb_count(interval)), interval, a)


def remainder(a: Expression, b: Expression) -> Expression:
    if (places := _places(b)) is not None and not (a.fits and b.fits):
        return bitwise_and(a, constant(2**places - 1))
    if not a.interval.is_bounded and b.interval.magnitude <= U64.high and (rest := _residue(a, b)):
        return rest
    a, b = _for_division(a, b)
    interval = INTERVAL_RULES["remainder"](a.interval, b.interval)
    if a.fits and b.fits:
        return _plain("remainder", interval, a, b)
    count = limb_count(interval)
    taken = limbs.multiply(_quotient(a, b, count), limbs_of(b, count))
    return _result(limbs.subtract(limbs_of(a, count), taken), interval, a, b)


def _for_division(a: Expression, b: Expression) -> tuple[Expression, Expression]:
    a, b = exact(a), exact(b)
    is_long = min(a.interval.magnitude, b.interval.magnitude) > U64.high
    # Long division takes hundreds of operations, which an ordinary loop should not pay for.
    return a, narrowed(b) if is_long and not b.is_wide and _may_repeat() else b


def _quotient(a: Expression, b: Expression, count: int) -> list[limbs.Limb]:
    """A negative divisor negates both. For a negative n and a positive d, `n // d` is `~(~n // d)`."""
    span = a.interval
    if b.interval.is_signed:
        span = Interval(-span.magnitude, span.magnitude)
    parts = limbs_of(a, limb_count(span))
    if b.interval.is_signed:
        parts = limbs.negated(parts, limbs.sign(all_limbs(b)[-1]))
    sign = limbs.sign(parts[-1]) if span.is_signed else 0
    dividend = limbs.flipped(parts[: limb_count(Interval(0, 2**span.bits - 1))], sign)
    return limbs.flipped(limbs.resized(limbs.quotient(dividend, magnitude_of(b)), count), sign)


def _residue(a: Expression, modulus: Expression) -> Expression | None:
    """`a % modulus` for an unbounded `a`, by reducing each step. None unless all its steps allow that."""
    steps = list(postorder(a, lambda x: x.interval.is_bounded))
    if not all(x.function in ("add", "subtract", "multiply", "power", "left_shift") for x in steps):
        return None
    rests: dict[Expression, Expression] = {}
    ring: dict[str, Callable[..., Expression]] = {"add": add, "subtract": subtract, "multiply": multiply}

    def reduced(x: Expression) -> Expression:
        return rests[x] if x in rests else rests.setdefault(x, remainder(x, modulus))

    for step in steps:
        x, y = step.operands
        if step.function == "power":
            rests[step] = power_modulo(reduced(x), y, modulus)
        elif step.function == "left_shift":
            rests[step] = remainder(multiply(reduced(x), power_modulo(constant(2), y, modulus)), modulus)
        else:
            rests[step] = remainder(ring[step.function](reduced(x), reduced(y)), modulus)
    return rests[a]


def power_modulo(base: Expression, exponent: Expression, modulus: Expression) -> Expression:
    """For a bounded exponent that is not negative, and a modulus whose magnitude fits a limb."""
    size = Expression.of_limbs(magnitude_of(modulus), INTERVAL_RULES["absolute"](modulus.interval))
    word, interval = limbs_of(size, 1)[0], INTERVAL_RULES["remainder"](UNBOUNDED, size.interval)

    def raised(x: limbs.Limb, k: limbs.Limb) -> Expression:
        return Expression.of_limbs([limbs.as_value(x).apply("power_modulo", k, word)], interval)

    factors: list[Expression] = []
    square = remainder(base, size)
    for digit in limbs_of(exponent, limb_count(Interval(0, max(exponent.interval.high, 0)))):
        for _ in range(2 if factors else 0):
            square = raised(limbs_of(square, 1)[0], 2**32)
        factors.append(raised(limbs_of(square, 1)[0], digit))
    result = reduce(lambda a, b: remainder(multiply(a, b), size), factors)
    if modulus.interval.is_signed:
        result = remainder(result, modulus)
    return replace(result, is_wide=not result.fits, is_reduced=result.fits)


def compare(function: str, a: Expression, b: Expression) -> Value:
    """`function` names a comparison's primitive."""
    if (outcome := truth_of(function, a.interval, b.interval)) is not None:
        return current_trace().builder.constant(outcome)
    for x, y in ((a, b), (b, a)):
        if x.whole is not None and y.interval.magnitude <= _EXACT_IN_FLOAT:
            return to_float(a).apply(function, to_float(b))
    a, b = exact(a), exact(b)
    if a.fits and b.fits:
        return a.low_word().apply(function, b.low_word())
    both = hull([a.interval, b.interval])
    left, right = limbs_of(a, limb_count(both)), limbs_of(b, limb_count(both))
    if function in ("greater", "less_equal"):
        left, right = right, left
    holds = (
        limbs.equal(left, right)
        if function in ("equal", "not_equal")
        else limbs.less(left, right, both.is_signed)
    )
    return holds if function in ("equal", "less", "greater") else ~holds


def compare_with_float(function: str, a: Expression, b: Value) -> Value:
    """Rounding keeps the order, so the exact int is needed only where it rounds to `b`."""
    if a.number is not None and abs(a.number) > sys.float_info.max:
        return b.like(1.0 if a.number > 0 else -1.0).apply(function, b.apply("isfinite").select(0.0, b))
    a = a if a.whole is not None else exact(a)
    rounded = to_float(a)
    if a.whole is not None or a.interval.magnitude <= _EXACT_IN_FLOAT:
        return rounded.apply(function, b)
    # The rounding error is far smaller than the int, so its sign shows in as many limbs.
    count = limb_count(a.interval)
    if a.number is not None:
        error: Value = b.like(float(a.number - int(float(a.number))))
    elif a.fits:
        error = a.low_word() - (rounded < 2.0**63).select(rounded.cast(INDEX), I64.low)
    else:
        gap = limbs.subtract(limbs_of(a, count), limbs_of(truncate(rounded), count))
        error = limbs.as_signed(gap[-1]) | limbs.as_value(limbs.union(gap)).not_equal(0).cast(INDEX)
    return rounded.equal(b).select(error.apply(function, 0), rounded.apply(function, b))


def select(condition: Value, chosen: Expression, otherwise: Expression) -> Expression:
    a, b = exact(chosen), exact(otherwise)
    both = hull([a.interval, b.interval])
    if both.within(I64):
        return Expression(
            both, condition.select(a.low_word(), b.low_word()), is_reduced=a.is_reduced or b.is_reduced
        )
    count = limb_count(both)
    return _result(limbs.select(condition, limbs_of(a, count), limbs_of(b, count)), both, a, b)


def to_float(x: Expression) -> Value:
    """The nearest f64."""
    if x.whole is not None:
        # An int has no negative zero.
        return x.whole.equal(0).select(0.0, x.whole)
    x = exact(x)
    if x.number is not None:
        return current_trace().builder.constant(float(x.number))
    if limb_count(x.interval) == 1:
        return (x.low_word() if x.fits else limbs.as_value(all_limbs(x)[0])).cast(np.float64)
    return limbs.to_float(limbs_of(x, limb_count(hull([x.interval, I64]))))


def true_divide(a: Expression, b: Expression) -> Value:
    """Correctly rounded if both fit an i64. Otherwise each is rounded first."""
    a, b = (x if x.whole is not None else exact(x) for x in (a, b))
    if a.number is not None and b.number:
        return current_trace().builder.constant(a.number / b.number)
    is_plain = max(a.interval.magnitude, b.interval.magnitude) <= _EXACT_IN_FLOAT or _places(b) is not None
    if a.fits and b.fits and not is_plain:
        return a.low_word().apply("round_ratio", b.low_word())
    return to_float(a) / to_float(b)
