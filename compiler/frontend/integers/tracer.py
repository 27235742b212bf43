"""The tracers of Python ints whose intervals are known."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from tenfold.dialects.affine import I64, U64, Interval
from tenfold.dialects.dtypes import BOOL, INDEX, DType
from tenfold.dialects.ten import Value
from tenfold.dialects.types import array_type
from tenfold.frontend.affine import assumed_limits
from tenfold.frontend.integers import arithmetic, expressions, limbs
from tenfold.frontend.integers.expressions import IN_PYTHON, Expression
from tenfold.frontend.registry import Function
from tenfold.frontend.storage import Storage
from tenfold.frontend.trace import active_trace
from tenfold.frontend.tracer import PythonScalar, Tracer, WideScalar
from tenfold.frontend.window import Window


class Integer(PythonScalar):
    """An int that is sure to fit an i64. So is a plain `PythonScalar`, but its interval is not known."""

    __slots__ = ("_expression",)

    def __init__(self, expression: Expression) -> None:
        super().__init__(Storage(expression.low_word(), (), writeable=False), Window((), INDEX, (), False))
        self._expression = expression

    @property
    def expression(self) -> Expression:
        self.storage.current()  # It may have outlived its block.
        return self._expression


class WideInteger(Integer, WideScalar):
    """An int that may not fit. Code that knows only of i64 ints reads it under a check."""

    __slots__ = ()

    def read(self) -> Value:
        x = self.expression
        return (expressions.narrowed if x.is_wide else expressions.narrowed_by_steps)(x).low_word()

    def through(self, window: Window) -> Tracer:
        return PythonScalar.holding(self.read()).through(window)

    def concrete(self) -> int:
        return expressions.demand(self.expression)

    def truth(self) -> Value:
        return arithmetic.compare("not_equal", self.expression, Expression.constant(0))

    def converted(self, dtype: DType) -> Value:
        if dtype == BOOL:
            return self.truth()
        if dtype.kind not in "iu":
            return arithmetic.to_float(self.expression)
        if dtype != limbs.WORD:
            return expressions.narrowed(self.expression).low_word()
        fitted = expressions.narrowed(self.expression, U64, f"Python integer out of bounds for {dtype}")
        return limbs.as_value(expressions.limbs_of(fitted, 1)[0])

    def _inputs(self) -> Iterable[Value]:
        return expressions.inputs_of(self.expression)

    def _may_be_negative(self) -> bool:
        return self.expression.interval.is_signed

    def _is_wide(self) -> bool:
        return self.expression.is_wide

    def decompose(self) -> tuple[Function, tuple[Any, ...]]:
        x = self.expression
        if x.is_modest and x.operands and all(y.fits for y in x.operands):
            # One result of the program is cheaper than two.
            return IN_PYTHON[x.function], tuple(map(as_python, x.operands))
        if x.interval.is_bounded:
            words = (PythonScalar.holding(limbs.as_signed(limb)) for limb in expressions.all_limbs(x))
            return partial(expressions.from_words, x.interval.is_signed), tuple(words)
        # No number of limbs would do, so the last steps are taken as the Python object is made.
        compute, inputs = expressions.formula(x, lambda y: y.interval.is_bounded or not y.operands)
        return compute, tuple(
            as_python(y) if y.whole is None else PythonScalar.holding(y.whole) for y in inputs
        )

    def __bool__(self) -> bool:
        return bool(PythonScalar.holding(self.truth()))

    def __repr__(self) -> str:
        trace = active_trace()
        if trace is not None and not self.storage.stale:
            values = expressions.inputs_of(self.expression)
            if all(trace.sources(x) is not None or trace.is_hidden_by_loops(x) for x in values):
                return repr(self.concrete())
        return "<traced int>"


def as_python(x: Expression) -> Any:
    """The int, or the tracer, that the function gets."""
    return as_tracer(x) if x.number is None else x.number


def select(condition: Value, chosen: Any, otherwise: Any) -> Any:
    """`chosen if condition else otherwise`, for Python ints."""
    return as_python(arithmetic.select(condition, expression_of(chosen), expression_of(otherwise)))


def as_tracer(x: Expression) -> Integer:
    return (Integer if x.fits else WideInteger)(x)


def expression_of(x: Any) -> Expression:
    """Of a Python int or bool, or of a tracer of one integer."""
    if isinstance(x, Integer):
        return x.expression
    if not isinstance(x, Tracer):
        return Expression.constant(int(x))
    value = x.read()
    if value.type == array_type((), INDEX):
        return Expression(assumed_limits(value), value, is_element=not isinstance(x, PythonScalar))
    interval = Interval.of_dtype(x.dtype)
    return Expression(interval, value.cast(INDEX), is_wide=not interval.within(I64))
