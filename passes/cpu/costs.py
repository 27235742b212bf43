"""What the CPU's passes take an op to cost, in simple instructions."""

import math

from xdsl.ir import Operation

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.ten.costs import cost
from tenfold.dialects.types import type_of


def cost_of(op: Operation) -> int:
    if isinstance(op, ten.ElementwiseOp):
        return cost(op.function, type_of(op.operands[0]).dtype)
    return 0 if isinstance(op, ten.ConstantOp | kernel.LocalOp) else 1


def product_cost(*extents: int) -> float:
    return hint(math.prod(extents)) / 8
