"""What can be proved about run-time integers: which of them are equal, and between which limits they lie."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
from xdsl.ir import BlockArgument, SSAValue

from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.types import array_type, type_of
from tenfold.frontend.partial_evaluation import cone
from tenfold.frontend.trace import Trace, current_trace

LOWEST, HIGHEST = -(2**63), 2**63 - 1
_SCALAR = array_type((), INDEX)


@dataclass(frozen=True, order=True)
class _Unknown:
    number: int
    handle: SSAValue = field(compare=False)
    low: int = field(compare=False)
    high: int = field(compare=False)


@dataclass(frozen=True)
class Linear:
    """An i64 scalar, as a constant plus multiples of unknowns. Equal forms have equal values."""

    constant: int
    terms: tuple[tuple[_Unknown, int], ...] = ()

    def __add__(self, other: Linear | int) -> Linear:
        other, factors = linear(other), dict(self.terms)
        for unknown, factor in other.terms:
            factors[unknown] = factors.get(unknown, 0) + factor
        return Linear(
            self.constant + other.constant, tuple(sorted(term for term in factors.items() if term[1]))
        )

    def __sub__(self, other: Linear | int) -> Linear:
        return self + linear(other) * -1

    def __mul__(self, other: Linear | int) -> Linear:
        other = linear(other)
        if other.terms:
            return linear(self.value() * other.value()) if self.terms else other * self
        scale = other.constant
        return Linear(self.constant * scale, tuple((x, factor * scale) for x, factor in self.terms if scale))

    def __floordiv__(self, other: Linear) -> Linear:
        if other == ONE:
            return self
        if self.terms or other.terms:
            return linear(self.value() // other.value())
        return Linear(self.constant // other.constant)

    def minimum(self, other: Linear | int) -> Linear:
        if self.at_most(other := linear(other)):
            return self
        return other if other.at_most(self) else linear(self.value().apply("minimum", other.value()))

    def maximum(self, other: Linear | int) -> Linear:
        if (other := linear(other)).at_most(self):
            return self
        return other if self.at_most(other) else linear(self.value().apply("maximum", other.value()))

    # What is certain

    def _exact_limits(self) -> tuple[int, int]:
        ends = [sorted((x.low * factor, x.high * factor)) for x, factor in self.terms]
        return self.constant + sum(low for low, _ in ends), self.constant + sum(high for _, high in ends)

    @property
    def _may_wrap(self) -> bool:
        low, high = self._exact_limits()
        return low < LOWEST or high > HIGHEST

    @property
    def low(self) -> int:
        return LOWEST if self._may_wrap else self._exact_limits()[0]

    @property
    def high(self) -> int:
        return HIGHEST if self._may_wrap else self._exact_limits()[1]

    def at_most(self, other: Linear) -> bool:
        return not (self._may_wrap or other._may_wrap) and (other - self)._exact_limits()[0] >= 0

    def may_be(self, number: int) -> bool:
        return self.low <= number <= self.high

    @property
    def is_known(self) -> bool:
        """Whether this depends on no array data, so that the trace could be specialised on it."""
        return all(current_trace().evaluator.sources(x.handle) is not None for x, _ in self.terms)

    # In the program

    def value(self) -> Value:
        trace = current_trace()
        if self not in trace.memo:
            parts = [(trace.builder.wrap(x.handle), _wrapped(factor)) for x, factor in self.terms]  # type: ignore[attr-defined]
            parts.sort(key=lambda part: part[1] == -1)
            total = None
            if self.constant or not parts or parts[0][1] == -1:
                total = trace.builder.constant(_wrapped(self.constant), INDEX)
            for part, factor in parts:
                scaled = part if abs(factor) == 1 else part * factor
                total = scaled if total is None else total - scaled if factor == -1 else total + scaled
            assert total is not None
            trace.memo[self] = total
        return trace.memo[self]

    def decided(self) -> int:
        """What this is on the call being traced. The trace then holds only while it stays so."""
        return current_trace().decide(self.value()) if self.terms else self.constant


ZERO, ONE = Linear(0), Linear(1)


def _wrapped(number: int) -> int:
    return (number - LOWEST) % 2**64 + LOWEST


def linear(x: Linear | Value | int) -> Linear:
    """The form of an integer, or of an i64 scalar."""
    if isinstance(x, Linear):
        return x
    if isinstance(x, int):
        return Linear(x)
    trace = current_trace()
    if (sources := trace.sources(x)) is not None and sources <= trace.specialised:
        return Linear(int(trace.demand(x)))
    return _analysis().form(x.handle)


def choose(condition: Value, chosen: Linear, otherwise: Linear) -> Linear:
    return chosen if chosen == otherwise else linear(condition.select(chosen.value(), otherwise.value()))


def number_of(x: Value) -> int:
    """The same for values that are the same expression, as the masks of `x[x < 0] = -x[x < 0]` are."""
    return _analysis().number(x.handle)


def assume_between(x: Value, low: int, high: int) -> Linear:
    """Promise that the i64 scalar `x` lies from `low` to `high`. Slices by it then need no clamping."""
    analysis = _analysis()
    analysis.forms[x.handle] = form = analysis.unknown(x.handle, low, high)
    return form


def assumed_limits(x: Value) -> tuple[int, int]:
    """What `assume_between` has promised of a loop's counter. For any other i64, the limits of the dtype."""
    form = _analysis().forms.get(x.handle) if isinstance(x.handle, BlockArgument) else None
    return (LOWEST, HIGHEST) if form is None else (form.low, form.high)


_numbers = itertools.count()
_ARITHMETIC: dict[str, Callable[..., Linear]] = {
    "ten.add": operator.add,
    "ten.subtract": operator.sub,
    "ten.negative": lambda x: x * -1,
}
_EXTREMES = {"ten.less": ("ten.minimum", "ten.maximum"), "ten.greater": ("ten.maximum", "ten.minimum")}


class _Analysis:
    """Value numbering. It emits nothing, so it holds across the blocks of a trace."""

    def __init__(self) -> None:
        self.forms: dict[SSAValue, Linear] = {}
        self._numbers: dict[SSAValue, int] = {}
        self._expressions: dict[Hashable, int] = {}

    def number(self, value: SSAValue) -> int:
        for op in cone(value, self._numbers):
            operands = tuple(self._numbers.setdefault(x, next(_numbers)) for x in op.operands)
            expression = op if op.regions or op.has_effect else (op.name, *op.parameters.items(), operands)
            for result in op.results:
                key = expression, result.index, result.type
                self._numbers[result] = self._expressions.setdefault(key, next(_numbers))
                if result.type == _SCALAR:
                    self.forms[result] = self._derive(op, result)
        return self._numbers.setdefault(value, next(_numbers))

    def form(self, value: SSAValue) -> Linear:
        self.number(value)
        return self.forms.get(value) or self.unknown(value, LOWEST, HIGHEST)

    def unknown(self, value: SSAValue, low: int, high: int) -> Linear:
        if low == high:
            return Linear(low)
        return Linear(0, ((_Unknown(self.number(value), value, max(low, LOWEST), min(high, HIGHEST)), 1),))

    def _derive(self, op: Primitive, result: SSAValue) -> Linear:
        if op.name == "ten.constant":
            return Linear(int(op.evaluate(**op.parameters)))
        forms = [self.form(x) for x in op.operands if x.type == _SCALAR]
        if op.name in _ARITHMETIC:
            return _ARITHMETIC[op.name](*forms)
        if op.name == "ten.multiply" and not all(form.terms for form in forms):
            return forms[0] * forms[1]
        return self.unknown(result, *_limits(op, self._spelled_as(op, forms), forms))

    def _spelled_as(self, op: Primitive, forms: list[Linear]) -> str:
        """The op's name, or that of the extreme which it selects, as Python's `min` and `max` do."""
        test = op.operands[0].owner if op.name == "ten.select" else None
        if not (isinstance(test, Primitive) and test.name in _EXTREMES):
            return op.name
        compared = [self.form(x) for x in test.operands if x.type == _SCALAR]
        in_order, swapped = _EXTREMES[test.name]
        return in_order if compared == forms else swapped if compared == forms[::-1] else op.name


def _limits(op: Primitive, name: str, forms: list[Linear]) -> tuple[int, int]:
    lows, highs = [form.low for form in forms], [form.high for form in forms]
    match name:
        case "ten.minimum":
            return min(lows), min(highs)
        case "ten.maximum":
            return max(lows), max(highs)
        case "ten.select":
            return min(lows), max(highs)
        case "ten.multiply" if min(lows) >= 0 and highs[0] * highs[1] <= HIGHEST:
            return lows[0] * lows[1], highs[0] * highs[1]
        case "ten.floor_divide" if lows[1] > 0:
            return min(lows[0] // lows[1], 0), max(highs[0] // lows[1], 0)
        case "ten.remainder" if lows[1] > 0:
            return 0, highs[1] - 1
        case "ten.arg_reduce":
            return 0, type_of(op.operands[0]).size - 1
        case "ten.cast":
            source = type_of(op.operands[0]).dtype
            if source == BOOL:
                return 0, 1
            if source.kind in "iu" and source.itemsize < INDEX.itemsize:
                return np.iinfo(source).min, np.iinfo(source).max
    return LOWEST, HIGHEST


_analyses: WeakKeyDictionary[Trace, _Analysis] = WeakKeyDictionary()


def _analysis() -> _Analysis:
    return _analyses.get(trace := current_trace()) or _analyses.setdefault(trace, _Analysis())
