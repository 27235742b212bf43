"""Speculative reassociation: keeps the order of a float product where it decides more than the rounding.

NumPy multiplies from left to right, so `[0, 1e3, 1e3, ...]` gives 0. Vectors and threads regroup the factors,
and a group without the zero overflows: `0 * inf` is NaN. Underflow goes wrong in the same way.

Every partial product, in any order, lies between the product of the magnitudes below 1 and that of those
above 1. If both bounds are normal numbers, the order changes only the rounding. So the fast product is
speculative: the bounds are sibling reductions in its loop, and if one is out of range, the work is done
again in order.

    %p = ten.reduce multiply %x      %fast = ten.reduce multiply %x
                                 ->  %safe = ...the bounds of %x are in range...
                                     %p = ten.cond %safe { ten.library "prod" %x } { %fast }

A few factors need no such check, since they are as quickly multiplied one by one.
"""

import math
from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.dtypes import INDEX, DType, finfo, kind, real_dtype
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.reductions import accumulator_dtype
from tenfold.dialects.ten.regions import build_block
from tenfold.dialects.types import type_of

_MOST_UNROLLED = 8
_MARGIN = 16
"""Room for the rounding of the bounds themselves."""
_RECOMPUTED = (ten.ElementwiseOp, ten.ViewOp, ten.IotaOp, ten.ConstantOp, ten.SizeOp)
_MOST_RECOMPUTED = 32


@dataclass(frozen=True)
class OrderProducts(ModulePass):
    name = "order-products"

    scans: bool = False
    """Running products too. A GPU regroups their factors, and the CPU does not."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for product in list(op.walk()):
            if isinstance(product, ten.ReduceOp) or (self.scans and isinstance(product, ten.CumulativeOp)):
                factors = type_of(product.operands[0])
                if product.combine == "multiply" and kind(factors.dtype) in "fc" and factors.size:
                    _replace(product)


def _replace(op: ten.ReduceOp | ten.CumulativeOp) -> None:
    block = op.parent
    assert block is not None
    builder = IRBuilder(block, before=op)
    builder.location = op.location
    x = builder.wrap(op.operands[0])
    value = _product(x, op.axes) if isinstance(op, ten.ReduceOp) else _running_product(x, op.axis)
    op.result.replace_all_uses_with(value.handle)
    block.erase_op(op)


def _product(x: Value, axes: tuple[int, ...]) -> Value:
    wide = x.cast(accumulator_dtype(x.dtype))
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape, count = [x.shape[axis] for axis in kept], math.prod(x.shape[axis] for axis in axes)
    rows = wide.transpose([*kept, *axes]).reshape((*shape, count))
    if not is_symbolic(count) and count <= _MOST_UNROLLED:
        factors = [rows.slice([0] * len(shape) + [i], (*shape, 1)).reshape(shape) for i in range(count)]
        # NumPy starts from 1, which a complex infinity can tell.
        return reduce(Value.__mul__, [wide.like(1)] * (x.dtype.kind == "c") + factors).cast(x.dtype)
    fast = wide.reduce("multiply", axes)
    return _speculated(fast, _is_in_range(wide, axes, wide.dtype), "prod", rows).cast(x.dtype)


def _running_product(x: Value, axis: int) -> Value:
    order = [*(each for each in range(x.ndim) if each != axis), axis]
    fast = x.cumulative("multiply", axis).transpose(order)
    is_safe = _is_in_range(x.cast(accumulator_dtype(x.dtype)), (axis,), x.dtype)
    return _speculated(fast, is_safe, "cumprod", x.transpose(order)).transpose(
        map(order.index, range(x.ndim))
    )


def _is_in_range(x: Value, axes: tuple[int, ...], dtype: DType) -> Value:
    """Zeros and NaNs count as 1: without an infinity they have the same effect wherever they stand."""
    size, limits = abs(x), finfo(real_dtype(dtype))
    highest = (size > 1).select(size, 1).reduce("multiply", axes)
    lowest = ((size < 1) & (size > 0)).select(size, 1).reduce("multiply", axes)
    holds = (highest < float(limits.max) / _MARGIN) & (lowest > float(limits.smallest_normal) * _MARGIN)
    return holds.reduce("bitwise_and") if holds.ndim else holds


def _speculated(fast: Value, is_safe: Value, routine: str, rows: Value) -> Value:
    """`fast`, or else the routine's result. That branch computes `rows` anew, so they need no memory."""
    builder = fast.builder
    assert isinstance(builder, IRBuilder)
    ops, leaves = _producers(rows.handle)
    arguments = [fast, *map(builder.wrap, leaves)]

    def in_order(inner: IRBuilder, given: list[Value]) -> tuple[Value, ...]:
        values = {leaf: x.handle for leaf, x in zip(leaves, given[1:], strict=True)}
        for op in ops:
            inner.insert(op.clone(values))
        return inner.library(routine, inner.wrap(values[rows.handle]))

    types = [x.type for x in arguments]
    blocks = [build_block(types, body, builder.location) for body in (in_order, lambda _, given: given[:1])]
    return ten.CondOp.emit(builder, [is_safe.cast(INDEX), *arguments], blocks)[0]


def _producers(value: SSAValue) -> tuple[list[Operation], list[SSAValue]]:
    """The elementwise ops and views that lead to `value`, in order, and the values that they start from."""
    ops: list[Operation] = []
    leaves: list[SSAValue] = []
    seen: set[SSAValue] = set()

    def visit(x: SSAValue) -> None:
        if x not in seen:
            seen.add(x)
            if isinstance(x.owner, _RECOMPUTED) and len(seen) <= _MOST_RECOMPUTED:
                for operand in x.owner.operands:
                    visit(operand)
                ops.append(x.owner)
            else:
                leaves.append(x)

    visit(value)
    return ops, leaves
