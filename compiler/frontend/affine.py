"""What can be proved about i64 scalars while tracing: which are equal, and between which limits they lie.

Each gets an affine form whose atoms are values of the trace, by the rules of `dialects/affine/transfer.py`.
Arithmetic on forms emits nothing until a `value` is asked for, so `x[k + 1 : k + 4]` has the length 3.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from xdsl.ir import BlockArgument, SSAValue

from tenfold.dialects.affine import (
    I64,
    INTERVAL_RULES,
    AffineForm,
    Interval,
    form_of,
    inequality,
    interval_of,
)
from tenfold.dialects.affine.sizes import Size, highest, is_exactly, lowest, provably
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import ArgReduceOp, ConstantOp, ElementwiseOp, Primitive, SizeOp, Value
from tenfold.dialects.types import array_type, type_of
from tenfold.frontend.partial_evaluation import cone
from tenfold.frontend.trace import Trace, current_trace

_SCALAR = array_type((), INDEX)


@dataclass(frozen=True)
class _Unknown:
    number: int
    handle: SSAValue = field(compare=False)
    low: int = field(compare=False)
    high: int = field(compare=False)


class Linear(AffineForm[_Unknown]):
    """An i64 scalar, which equals the form modulo `2**64`. Equal forms have equal values."""

    def _apply(self, function: str, other: Linear | int) -> Linear:
        """A result that is not affine is emitted, and becomes an unknown."""
        other = linear(other)
        return form_of(function, self, other) or linear(self.value().apply(function, other.value()))

    def __mul__(self, other: Linear | int) -> Linear:
        return self._apply("multiply", other) if isinstance(other, Linear) else super().__mul__(other)

    def __floordiv__(self, other: Linear) -> Linear:
        if other == ONE:
            return self
        if self.terms or other.terms:
            return self._apply("floor_divide", other)
        return Linear.of(self.constant // other.constant)

    def minimum(self, other: Linear | int) -> Linear:
        return self._apply("minimum", other)

    def maximum(self, other: Linear | int) -> Linear:
        return self._apply("maximum", other)

    # What is certain

    @property
    def _unwrapped(self) -> Interval:
        low, high = super().interval
        return Interval(lowest(low), highest(high))

    @property
    def limits(self) -> Interval:
        """As `interval`, but in symbolic sizes where those are the tighter."""
        return super().interval if self._unwrapped.within(I64) else I64

    @property
    def interval(self) -> Interval:
        return self._unwrapped.wrapped(I64)

    def excess(self, other: Linear) -> Interval:
        """Unknowns cancel only if neither side has wrapped: `k + 1` may be less than `k`."""
        if self._unwrapped.within(I64) and other._unwrapped.within(I64):
            return (self - other)._unwrapped
        return INTERVAL_RULES["subtract"](self.interval, other.interval)

    def may_be(self, number: int) -> bool:
        return self.low <= number <= self.high

    @property
    def is_known(self) -> bool:
        """Whether this depends on no array data, so that the trace could be specialised on it."""
        return all(current_trace().evaluator.sources(x.handle) is not None for x in self.terms)

    # In the program

    def value(self) -> Value:
        trace = current_trace()
        if self not in trace.memo:
            terms = sorted(self.terms.items(), key=lambda term: term[0].number)
            parts = [(trace.builder.wrap(x.handle), _wrapped(factor)) for x, factor in terms]  # type: ignore[attr-defined]
            parts.sort(key=lambda part: part[1] == -1)
            total = None
            if not is_exactly(self.constant, 0) or not parts or parts[0][1] == -1:
                total = trace.builder.constant(_wrapped(self.constant), INDEX)
            for part, factor in parts:
                scaled = part if abs(factor) == 1 else part * factor
                total = scaled if total is None else total - scaled if factor == -1 else total + scaled
            assert total is not None
            trace.memo[self] = total
        return trace.memo[self]

    def decided(self) -> int:
        """What this is on the call being traced. The trace then holds only while it stays so."""
        return current_trace().decide(self.value()) if self.terms else _wrapped(self.constant)


ZERO, ONE = Linear.of(0), Linear.of(1)


def _wrapped(number: int) -> int:
    return number if type(number) is Size else (number - I64.low) % 2**64 + I64.low


def linear(x: Linear | Value | int) -> Linear:
    """The form of an integer, or of an i64 scalar."""
    if isinstance(x, Linear):
        return x
    if isinstance(x, int | Size):
        return Linear.of(x)
    trace = current_trace()
    if (sources := trace.sources(x)) is not None and sources <= trace.specialised:
        return Linear.of(int(trace.demand(x)))
    return _analysis().form(x.handle)


def choose(condition: Value, chosen: Linear, otherwise: Linear) -> Linear:
    return chosen if chosen == otherwise else linear(condition.select(chosen.value(), otherwise.value()))


def number_of(x: Value) -> int:
    """The same for values that are the same expression, as the masks of `x[x < 0] = -x[x < 0]` are."""
    return _analysis().number(x.handle)


def assume_between(x: Value, low: int, high: int) -> Linear:
    """Promise that the i64 scalar `x` lies from `low` to `high`. Slices by it then need no clamping."""
    analysis = _analysis()
    analysis.forms[x.handle] = form = analysis.unknown(x.handle, Interval(low, high).clipped(I64))
    return form


def assumed_limits(x: Value) -> Interval:
    """What `assume_between` has promised of a loop's counter. For any other i64, the limits of the dtype."""
    form = _analysis().forms.get(x.handle) if isinstance(x.handle, BlockArgument) else None
    return I64 if form is None else form.interval


_numbers = itertools.count()
_EXPONENTIAL = ("left_shift", "right_shift", "power")
"""A limit for `1 << k` would pad `np.zeros(1 << k)` to its largest size. Without one, the loop over `k` is
unrolled, as the few stages of an FFT should be, and each size is static."""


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
        return self.forms.get(value) or self.unknown(value, I64)

    def unknown(self, value: SSAValue, interval: Interval) -> Linear:
        if provably(interval.low, "==", interval.high):
            return Linear.of(interval.low)
        return Linear([(_Unknown(self.number(value), value, *interval), 1)])

    def _derive(self, op: Primitive, result: SSAValue) -> Linear:
        if isinstance(op, ConstantOp):
            return Linear.of(op.value.array.item())
        if isinstance(op, SizeOp):
            return Linear.of(op.value)
        if isinstance(op, ArgReduceOp):
            return self.unknown(result, Interval(0, type_of(op.operands[0]).size - 1))
        if not isinstance(op, ElementwiseOp) or any(type_of(x).dtype.kind not in "biu" for x in op.operands):
            return self.unknown(result, I64)
        function, operands = self._meaning(op)
        has_forms = all(x.type == _SCALAR for x in operands)
        if has_forms and (form := form_of(function, *map(self.form, operands))):
            return form
        if function in _EXPONENTIAL and self.form(operands[1]).terms:
            return self.unknown(result, I64)
        interval = interval_of(function, *map(self._interval, operands)) or I64
        return self.unknown(result, interval.wrapped(I64))

    def _interval(self, value: SSAValue) -> Interval:
        return self.form(value).interval if value.type == _SCALAR else Interval.of_dtype(type_of(value).dtype)

    def _meaning(self, op: ElementwiseOp) -> tuple[str, Sequence[SSAValue]]:
        """The op's function and operands, or the extreme that it selects, as Python's `min` and `max` do."""
        test = op.operands[0].owner if op.function == "select" else None
        if isinstance(test, ElementwiseOp) and [x.type for x in test.operands] == [_SCALAR] * 2:
            asked, choices = inequality(test.function, *map(self.form, test.operands)), op.operands[1:]
            if asked and [asked.smaller, asked.larger] == [self.form(x) for x in choices]:
                return "minimum", choices
            if asked and [asked.larger, asked.smaller] == [self.form(x) for x in choices]:
                return "maximum", choices
        return op.function, op.operands


_analyses: WeakKeyDictionary[Trace, _Analysis] = WeakKeyDictionary()


def _analysis() -> _Analysis:
    return _analyses.get(trace := current_trace()) or _analyses.setdefault(trace, _Analysis())
