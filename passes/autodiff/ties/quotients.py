"""The division by a gap, as an op of its own until it is known how carefully it must be done."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Block

from tenfold.dialects.base import Parameter
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.matrices import conjugate
from tenfold.dialects.types import ArrayType
from tenfold.passes.autodiff.elementwise import inverse, scale
from tenfold.passes.autodiff.rules import FORWARD, Site, Sparse
from tenfold.passes.autodiff.transposition import TRANSPOSE

_EPSILON = float(np.finfo(float).eps)
_GAP_ULPS, _NUMERATOR_ULPS = 32, 4
_HALF_THE_DIGITS = 1e-8


class QuotientOp(Primitive):
    """Divides a tangent by a gap. It has the operands of `Terms`, and never leaves the pass."""

    name = "ten.quotient"
    is_transposed = Parameter[bool](False)
    precision = Parameter[int](0)
    """The power of two that is the epsilon of the user's own matrix, once that has been widened."""

    @classmethod
    def infer(cls, numerator: ArrayType, *others: ArrayType, **parameters: Any) -> ArrayType:
        return numerator


class Terms(NamedTuple):
    """Arrays that broadcast to the numerator's shape. The last three are real."""

    numerator: Value
    gap: Value
    level: Value
    """The size of the two values whose gap this is."""
    norm: Value
    """The size of the largest value, by which all are rounded."""
    bulk: Value
    """The size of the terms that cancelled in a cotangent numerator."""

    def may_cancel(self) -> Value:
        """Whether the plain quotient may lose digits. `exp` and its like have a scale of their own, 1."""
        reach = 1e-5 if self.norm.dtype == np.float64 else 3e-2
        return abs(self.gap) <= self.norm.apply("maximum", 1) * reach

    def plain(self) -> Value:
        return self.numerator * is_tied(abs(self.gap), self.level, self.norm).select(
            math.nan, inverse(self.gap)
        )

    def regular(self) -> Value:
        """Tied vectors stay where they are."""
        return scale(
            self.numerator, is_tied(abs(self.gap), self.level, self.norm).select(0, inverse(self.gap))
        )

    def careful(self, slope: Value, epsilon: float) -> Value:
        """`slope` where it is the better estimate, NaN where there is no limit, and else the quotient."""
        size, distance, steepness = abs(self.numerator), abs(self.gap), abs(slope)
        is_rounding = distance <= self.norm * (_GAP_ULPS * _EPSILON)
        bulk = self.bulk + scale(steepness, is_rounding.select(self.norm, self.level))
        explains = abs(self.numerator - self.gap * slope) <= bulk * (_NUMERATOR_ULPS * _EPSILON)
        is_close = is_rounding | (distance <= self.level * _HALF_THE_DIGITS)
        has_cancelled = ~(size > bulk * _HALF_THE_DIGITS) & self.numerator.apply("isfinite")
        # The numerator stays as the gap closes: the loss depends on vectors that rounding has chosen.
        is_pole = (is_rounding | (distance <= self.norm * (8 * epsilon))) & (size > 16 * distance * steepness)
        quotient = scale(self.numerator, is_pole.select(math.nan, inverse(self.gap)))
        return ((explains & slope.apply("isfinite")) | (is_close & has_cancelled)).select(slope, quotient)


def is_tied(distance: Value, level: Value, norm: Value) -> Value:
    """Whether a second derivative, which divides by the gap twice, would be left with few digits."""
    epsilon = float(np.finfo(norm.dtype).eps)
    return distance <= (level * epsilon ** (1 / 3)).apply("maximum", norm * (_GAP_ULPS * epsilon))


def quotient(terms: Terms) -> Value:
    return terms.numerator.builder.emit(QuotientOp, terms)[0]


@TRANSPOSE.define(QuotientOp)
def _transpose(g: Value, numerator: Value, gap: Value, *sizes: Value, **_: Any) -> None:
    numerator.handle.add(g.builder.emit(QuotientOp, [g, conjugate(gap), *sizes], is_transposed=True)[0])


@FORWARD.define(QuotientOp)
def _limit(site: Site[QuotientOp], tangents: Sparse) -> tuple[list[Value], Sparse]:
    """L'Hôpital's rule. Unlike any other rule, this one needs the tangents for the result itself."""
    terms = Terms(*site.operands)
    rise, run = (site.writer.or_zeros(tangents.get(n), terms[n]) for n in range(2))
    result = terms.careful(scale(rise, run.equal(0).select(0, inverse(run))), 2.0**site.op.precision)
    return [result], {0: terms._replace(numerator=rise - scale(result, run)).regular()}


def replace_quotients(block: Block, divide: Callable[[Terms, QuotientOp], Value]) -> None:
    for op in list(block.walk()):
        if isinstance(op, QuotientOp):
            assert op.parent is not None
            builder = IRBuilder(op.parent, before=op)
            builder.location = op.location
            op.result.replace_all_uses_with(divide(Terms(*map(builder.wrap, op.operands)), op).handle)
            op.parent.erase_op(op)
