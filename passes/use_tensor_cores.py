"""Mixed-precision contraction: gives a matrix product back the 16-bit operands that tensor cores take.

%c = ten.contract cast(%a), cast(%b) : f32[32, 32]   ->   %c = ten.widening_contract %a, %b : f32[32, 32]
"""

import numpy as np

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.reductions import WideningContractOp, accumulator_dtype
from tenfold.passes.contractions import fills_tiles
from tenfold.passes.rewriting import Replacement, RewritePass, made_by, operands_of


class UseTensorCores(RewritePass):
    """Runs after `legalize`. Widening is exact, and so is the product of two such numbers in float32."""

    name = "use-tensor-cores"

    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if type(op) is not ten.ContractOp or operands[0].dtype != np.float32 or not fills_tiles(op):
            return None
        left, right = (_origin(x).dtype for x in operands)
        if left != right or accumulator_dtype(left) == left:
            return None
        return builder.emit(WideningContractOp, list(map(_narrowed, operands)), **op.parameters)


def _origin(x: Value) -> Value:
    """What `x` was before any views, and before a cast under those."""
    if made_by(x, ten.ViewOp):
        return _origin(operands_of(x)[0])
    return operands_of(x)[0] if made_by(x, ten.CastOp) else x


def _narrowed(x: Value) -> Value:
    source, *others = operands_of(x)
    if not (view := made_by(x, ten.ViewOp)):
        return source
    return x.builder.emit(type(view), [_narrowed(source), *others], **view.parameters)[0]
