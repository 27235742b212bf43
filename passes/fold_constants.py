"""Constant folding: evaluates primitives whose operands are all constants.

%a = ten.constant 2.0 : f32
%b = ten.multiply %a, %a : f32   ->   %b = ten.constant 4.0 : f32
"""

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.interpreter import evaluate
from tenfold.dialects.types import type_of
from tenfold.passes.rewriting import Replacement, RewritePass, made_by

_ALWAYS_SMALL_ENOUGH = 64


class FoldConstants(RewritePass):
    """Never folds a broadcast or `iota`, nor grows the data: fusion computes those for nothing."""

    name = "fold-constants"

    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if not operands or isinstance(op, ten.BroadcastOp | ten.CallOp) or op.regions or op.has_effect:
            return None
        arrays = []
        for operand in operands:
            if (constant := made_by(operand, ten.ConstantOp)) is None:
                return None
            arrays.append(constant.value.array)
        limit = max(_ALWAYS_SMALL_ENOUGH, sum(array.size for array in arrays))
        if any(type_of(result).size > limit for result in op.results):
            return None
        return [builder.constant(result) for result in evaluate(op, arrays)]
