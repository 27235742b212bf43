"""`x[mask]` for a mask that depends on the data, as far as it works without knowing its size.

The selection stays spread out in an array of the full shape. Elementwise work on it, stored back
through the same mask, is then a `select`: `x[mask] *= 2`, or `y[mask] = np.log(x[mask])`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from xdsl.ir import SSAValue

from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Primitive, Value
from tenfold.errors import CompileError, Line, user_line
from tenfold.frontend.promotion import as_operand
from tenfold.frontend.tracer import Tracer

_DEEPEST_COMPARISON = 8


class Masked(Tracer):
    """The elements of `spread` at which `mask`, over its leading axes, holds."""

    __slots__ = ("line", "mask", "spread")

    def __init__(self, spread: Tracer, mask: Value) -> None:
        self.spread, self.mask, self.line = spread, mask, user_line()

    def __getattr__(self, name: str) -> Any:
        # Whatever needs the storage or the window needs the size.
        if name in Tracer.__slots__:
            refuse_mask(self.line)
        raise AttributeError(name)

    def __repr__(self) -> str:
        return f"<masked {self.spread!r}>"

    @property
    def dtype(self) -> DType:
        return self.spread.dtype

    @property
    def ndim(self) -> int:
        return self.spread.ndim - self.mask.ndim + 1

    def under(self, mask: Value, ndim: int) -> Tracer:
        """The spread-out elements, if they line up with an array of `ndim` axes under `mask`."""
        if self.spread.ndim != ndim or not _same(self.mask.handle, mask.handle, _DEEPEST_COMPARISON):
            refuse_mask(self.line)
        return self.spread


def refuse_mask(line: Line | None = None) -> NoReturn:
    raise CompileError(
        "The size of what this boolean mask selects depends on array data, which is not known while compiling.",
        "Keep the full shape: use np.where(mask, x, fill), or a reduction's where=mask.",
        line,
    )


def apply_masked(
    apply: Callable[..., Any], ufunc: np.ufunc, inputs: Sequence[Any], outs: Sequence[Any], **keywords: Any
) -> Any:
    first = next(x for x in inputs if isinstance(x, Masked))

    def spread(x: Any) -> Any:
        if isinstance(x, Masked):
            return x.under(first.mask, first.spread.ndim)
        x = as_operand(x)
        if isinstance(x, Tracer) and x.ndim >= first.ndim:
            refuse_mask(first.line)
        return x

    operands, (out, *more) = [spread(x) for x in inputs], outs
    if more or ufunc.signature or not (out is None or isinstance(out, Masked)):
        refuse_mask(first.line)
    if ufunc is np.power and isinstance(inputs[1], Masked):
        # An exponent outside the mask must not raise.
        exponent = operands[1].read()
        inside = first.mask.broadcast(exponent.shape, range(first.mask.ndim))
        operands[1] = Tracer.fresh(inside.select(exponent, 1))
    if out is None:
        return Masked(apply(ufunc, *operands, **keywords), first.mask)
    apply(ufunc, *operands, out=spread(out), **keywords)
    return out


def _same(a: SSAValue, b: SSAValue, depth: int) -> bool:
    """Whether two values are one expression, as the two masks of `x[x < 0] = -x[x < 0]` are."""
    if a is b:
        return True
    left, right = a.owner, b.owner
    if not (depth and isinstance(left, Primitive) and isinstance(right, type(left))):
        return False
    alike = len(left.results) == 1 and len(left.operands) == len(right.operands)
    pairs = zip(left.operands, right.operands, strict=False)
    return alike and left.parameters == right.parameters and all(_same(x, y, depth - 1) for x, y in pairs)
