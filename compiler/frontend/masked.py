"""`x[mask]` for a mask that is not constant, as far as it works without knowing its size.

The selection stays spread out in an array of the full shape. Elementwise work on it, stored back
through the same mask, is then a `select`: `x[mask] *= 2`, or `y[mask] = np.log(x[mask])`. Any other
use settles it into an ordinary array, for which the mask must be known while tracing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import SSAValue

from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import Primitive, Value
from tenfold.errors import CompileError, Line, user_line
from tenfold.frontend.promotion import as_operand
from tenfold.frontend.trace import current_trace
from tenfold.frontend.tracer import Tracer

_DEEPEST_COMPARISON = 8


class _Settled(Tracer):
    __slots__ = ("line", "mask", "spread")


class Masked(_Settled):
    """The elements of `spread` at which `mask`, over its leading axes, holds."""

    __slots__ = ()

    def __init__(self, spread: Tracer, mask: Value) -> None:
        self.spread, self.mask, self.line = spread, mask, user_line()

    def __getattr__(self, name: str) -> Any:
        # Whatever needs the storage or the window needs the size.
        if name not in Tracer.__slots__:
            raise AttributeError(name)
        self.settle()
        return getattr(self, name)

    def __repr__(self) -> str:
        return f"<masked {self.spread!r}>"

    @property
    def dtype(self) -> DType:
        return self.spread.dtype

    @property
    def ndim(self) -> int:
        return self.spread.ndim - self.mask.ndim + 1

    def settle(self) -> None:
        """Become an ordinary array, in place, since the function may hold this object under several names."""
        indices = map(current_trace().builder.constant, true_positions(self.mask, self.line))
        array = Tracer.fresh(self.spread.read().gather(*indices))
        Tracer.__init__(self, array.storage, array.window)
        object.__setattr__(self, "__class__", _Settled)

    def lines_up(self, mask: Value, ndim: int) -> bool:
        """Whether these are the positions that `mask` selects from an array of `ndim` axes."""
        return self.spread.ndim == ndim and _same(self.mask.handle, mask.handle, _DEEPEST_COMPARISON)


def true_positions(mask: Value, line: Line | None = None) -> tuple[NDArray[Any], ...]:
    trace = current_trace()
    if mask.size and trace.sources(mask) is None:
        raise CompileError(
            "The size of what this boolean mask selects depends on array data, "
            "which is not known while compiling.",
            "Keep the full shape: use np.where(mask, x, fill), or a reduction's where=mask.",
            line,
        )
    return np.nonzero(np.atleast_1d(trace.demand(mask) if mask.size else np.empty(mask.shape)))


def apply_masked(
    apply: Callable[..., Any], ufunc: np.ufunc, inputs: Sequence[Any], out: Any, **keywords: Any
) -> Any:
    """`apply(ufunc, *inputs)` on the spread-out arrays. If they do not line up, settle them and give None."""
    masked = [x for x in (*inputs, out) if isinstance(x, Masked)]
    first = masked[0]
    operands = [x.spread if isinstance(x, Masked) else as_operand(x) for x in inputs]
    others = [x for x, given in zip(operands, inputs, strict=True) if not isinstance(given, Masked)]
    if not (
        ufunc.nout == 1
        and not ufunc.signature
        and (out is None or isinstance(out, Masked))
        and all(x.lines_up(first.mask, first.spread.ndim) for x in masked)
        and all(getattr(x, "ndim", 0) < first.ndim for x in others)
    ):
        for x in masked:
            if isinstance(x, Masked):
                x.settle()
        return None
    if ufunc is np.power and isinstance(inputs[1], Masked):
        # An exponent outside the mask must not raise.
        exponent = operands[1].read()
        inside = first.mask.broadcast(exponent.shape, range(first.mask.ndim))
        operands[1] = Tracer.fresh(inside.select(exponent, 1))
    if out is None:
        return Masked(apply(ufunc, *operands, **keywords), first.mask)
    apply(ufunc, *operands, out=out.spread, **keywords)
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
