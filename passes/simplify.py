"""Algebraic simplification that is exact in IEEE arithmetic.

    %y = ten.multiply %x, %one
    ten.return %y                  ->   ten.return %x

So `x * 1` goes, but `x * 0`, `x - x` and `x + 0.0` stay: they matter for inf, NaN and -0.0.
"""

import math

import numpy as np
from xdsl.ir import Block

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import is_symbolic, provably
from tenfold.dialects.dtypes import DType, finfo, kind
from tenfold.dialects.ten import ELEMENTWISE, IRBuilder, Primitive, Value
from tenfold.dialects.ten.costs import cost
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.ten.views import WindowOp
from tenfold.dialects.types import MAX_RANK, type_of
from tenfold.passes.fold_constants import FoldConstants
from tenfold.passes.folding import FoldingBuilder, FoldingPass
from tenfold.passes.rewriting import Replacement, made_by, operands_of, scalar_constant

_MOST_WASTED_WORK = 5
_SELF_INVERSE = ("negative", "invert", "conjugate")
_IDEMPOTENT = ("maximum", "minimum", "bitwise_and", "bitwise_or")
_COMMUTATIVE = ("add", "multiply", "scale", "bitwise_and", "bitwise_or", "bitwise_xor")


def simplify(builder: FoldingBuilder, op: Primitive, operands: list[Value]) -> Replacement:
    if isinstance(op, ten.CheckOp):
        return [] if scalar_constant(operands[0]) else None
    if isinstance(op, ten.CondOp) and (index := scalar_constant(operands[0])) is not None:
        return builder.splice(op.blocks[min(max(int(index), 0), len(op.blocks) - 1)], operands[1:])
    if isinstance(op, ten.CondOp) and len(op.blocks) == 2 and all(map(_is_trivial, op.blocks)):
        first_arm, second_arm = (builder.splice(block, operands[1:]) for block in op.blocks)
        return list(map((operands[0] > 0).select, second_arm, first_arm))
    if len(op.results) != 1 or op.regions or isinstance(op, ten.CallOp):
        return None
    result, first = type_of(op.result), operands[0]
    if not result.size:
        is_constant = not is_symbolic(*result.shape)
        return builder.constant(np.empty(result.shape, result.dtype)) if is_constant else None
    match op:
        case ten.ElementwiseOp():
            simpler = _elementwise(op, operands)
            return None if simpler is None else simpler.broadcast(result.shape)
        case ten.ReshapeOp() if made_by(first, ten.ReshapeOp):
            return operands_of(first)[0].reshape(op.shape)
        case ten.ReshapeOp() if first.shape == op.shape:
            return first
        case ten.RefineOp() if not first.size:
            return builder.full(result.shape, 0, result.dtype)
        case ten.RefineOp() if made_by(first, ten.RefineOp) or first.shape == op.shape:
            source = operands_of(first)[0] if made_by(first, ten.RefineOp) else first
            return source.refine(op.shape)
        case ten.TransposeOp() if inner := made_by(first, ten.TransposeOp):
            return operands_of(first)[0].transpose(inner.axes[axis] for axis in op.axes)
        case ten.SliceOp():
            return _slice(op, first)
        case ten.UpdateOp():
            return _update(builder, op, operands)
        case ten.ConcatenateOp() if len(pieces := [x for x in operands if x.size]) < max(2, len(operands)):
            return builder.concatenate(pieces, op.axis) if len(pieces) > 1 else pieces[0]
        case ten.ConcatenateOp() if len(operands) == 2 and first.ndim < MAX_RANK:
            return _rotation(*operands, axis=op.axis)
        case ten.ScatterOp() if not operands[1].size:
            return first
        case ten.ReduceOp() if not first.size:
            return builder.constant(identity(op.combine, result.dtype)).broadcast(result.shape)
        case ten.ReduceOp() if (
            op.combine in _IDEMPOTENT
            and provably(first.size, ">", 0)
            and (each := scalar_constant(first)) is not None
        ):
            return builder.constant(each).broadcast(result.shape)
        case ten.ContractOp() if not first.size:
            return builder.full(result.shape, 0, result.dtype)
    return None


class Simplify(FoldingPass):
    """Applies algebraic identities. Also does what `fold-constants` does."""

    name = "simplify"
    rules = (*FoldConstants.rules, simplify)


def _is_trivial(branch: Block) -> bool:
    """Whether running it for nothing costs less than jumping around it."""
    work = 0
    for op in primitives(branch):
        if not isinstance(op, ten.ElementwiseOp | ten.ConstantOp) or type_of(op.result).ndim:
            return False
        work += cost(op.function, type_of(op.operands[0]).dtype) if isinstance(op, ten.ElementwiseOp) else 0
    return work <= _MOST_WASTED_WORK and not any(type_of(result).ndim for result in returned(branch))


def _elementwise(op: ten.ElementwiseOp, operands: list[Value]) -> Value | None:
    function, first = op.function, operands[0]
    if function in _SELF_INVERSE and made_by(first, type(op)):
        return operands_of(first)[0]
    if function in ("real", "imag") and made_by(first, ELEMENTWISE["complex"]):
        return operands_of(first)[function == "imag"]
    if isinstance(op, ten.CastOp):
        return _cast(first, op.dtype)
    if isinstance(op, ten.SelectOp):
        condition = scalar_constant(first)
        return None if condition is None else operands[1 if condition else 2]
    if len(operands) != 2 or kind(first.dtype) == "c":
        return None
    for x, other in (operands, operands[::-1])[: 2 if function in _COMMUTATIVE else 1]:
        if (constant := scalar_constant(other)) is not None:
            return _with_constant(function, x, constant.item())
    return None


def _with_constant(function: str, x: Value, number: float) -> Value | None:
    is_float, is_negative = kind(x.dtype) == "f", math.copysign(1, number) < 0
    match function:
        case "multiply" | "divide" if number == 1:
            return x
        case "scale" if math.isfinite(number):
            return x * number if number else x.like(0)
        case "add" if number == 0 and (is_negative or not is_float):
            return x
        case "subtract" if number == 0 and not is_negative:
            return x
        case "bitwise_or" | "bitwise_xor" | "left_shift" | "right_shift" if number == 0:
            return x
        case "bitwise_and" if number == identity(function, x.dtype):
            return x
        case "divide" if abs(math.frexp(number)[0]) == 0.5:
            limits = finfo(x.dtype)
            if float(limits.smallest_normal) <= abs(1 / number) <= float(limits.max):
                return x * (1 / number)
    return None


def _cast(x: Value, dtype: DType) -> Value | None:
    if x.dtype == dtype:
        return x
    if made_by(x, ten.CastOp):
        (source,) = operands_of(x)
        # NumPy calls int64 to float64 safe although it rounds, hence the test of kinds.
        widened = kind(source.dtype) in ("b", kind(x.dtype)) and np.can_cast(source.dtype, x.dtype, "safe")
        if widened and source.dtype == dtype:
            return source
    return None


def _window(op: WindowOp) -> tuple[object, ...]:
    if isinstance(op, ten.UpdateOp):
        return type_of(op.operands[1]).shape, op.starts, op.steps, op.moving, *op.operands[2:]
    return type_of(op.result).shape, op.starts, op.steps, op.moving, *op.operands[1:]


def _is_whole(op: WindowOp, whole: Value) -> bool:
    forwards = all(step == 1 or size == 1 for step, size in zip(op.steps, whole.shape, strict=True))
    return forwards and _window(op)[0] == whole.shape


def _slice(op: ten.SliceOp, x: Value) -> Value | None:
    if _is_whole(op, x):
        return x
    if (update := made_by(x, ten.UpdateOp)) and _window(update) == _window(op):
        return operands_of(x)[1]
    if (inner := made_by(x, ten.SliceOp)) and not (inner.moving or op.moving):
        starts = (a + step * b for a, step, b in zip(inner.starts, inner.steps, op.starts, strict=True))
        steps = (a * b for a, b in zip(inner.steps, op.steps, strict=True))
        return operands_of(x)[0].slice(starts, op.shape, steps)
    if (total := made_by(x, ten.ReduceOp)) and x.handle.has_one_use() and not op.moving:
        (terms,), kept = operands_of(x), zip(op.starts, op.shape, op.steps, strict=True)
        window = [(0, size, 1) if axis in total.axes else next(kept) for axis, size in enumerate(terms.shape)]
        firsts, sizes, strides = zip(*window, strict=True)
        return terms.slice(firsts, sizes, strides).reduce(total.combine, total.axes)
    return None


def _rotation(first: Value, second: Value, *, axis: int) -> Value | None:
    """A view for an array joined to itself, or for its two parts in swapped order, as `roll` leaves them."""
    if first.handle is second.handle:
        return _twice(first, axis)
    tail, head = made_by(first, ten.SliceOp), made_by(second, ten.SliceOp)
    if not (tail and head) or tail.moving or head.moving:
        return None
    cut = [size * (each == axis) for each, size in enumerate(second.shape)]
    follows = tuple(a + n * step for a, n, step in zip(head.starts, cut, head.steps, strict=True))
    if tail.operands[0] is not head.operands[0] or (tail.starts, tail.steps) != (follows, head.steps):
        return None
    shape = [size + more for size, more in zip(first.shape, cut, strict=True)]
    return _twice(operands_of(first)[0].slice(head.starts, shape, head.steps), axis).slice(cut, shape)


def _twice(x: Value, axis: int) -> Value:
    before, (size, *after) = x.shape[:axis], x.shape[axis:]
    copies = x.broadcast((*before, 2, size, *after), (each + (each >= axis) for each in range(x.ndim)))
    return copies.reshape((*before, 2 * size, *after))


def _update(builder: IRBuilder, op: ten.UpdateOp, operands: list[Value]) -> Replacement:
    x, new, *shifts = operands
    if not new.size:
        return x
    if _is_whole(op, x):
        return new
    if (read := made_by(new, ten.SliceOp)) and read.operands[0] is x.handle and _window(read) == _window(op):
        return x
    if (earlier := made_by(x, ten.UpdateOp)) and _window(earlier) == _window(op):
        if earlier.operands[1] is new.handle:
            return x
        if x.handle.has_one_use():
            return builder.emit(ten.UpdateOp, [operands_of(x)[0], new, *shifts], **op.parameters)
    return None
