"""Constant folding: evaluates primitives whose operands are all constants.

%a = ten.constant 2.0 : f32
%b = ten.multiply %a, %a : f32   ->   %b = ten.constant 4.0 : f32
"""

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import symbols_of
from tenfold.dialects.data_sizes import BrokenPromiseError
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.interpreter import evaluate
from tenfold.dialects.types import type_of
from tenfold.passes.folding import FoldingBuilder, FoldingPass
from tenfold.passes.rewriting import Replacement, made_by

_ALWAYS_SMALL_ENOUGH = 64


def fold_constants(builder: FoldingBuilder, op: Primitive, operands: list[Value]) -> Replacement:
    """Never folds a broadcast or `iota`, nor grows the data: fusion computes those for nothing."""
    arrays = []
    for operand in operands:
        if (constant := made_by(operand, ten.ConstantOp)) is None:
            return None
        arrays.append(constant.value.array)
    if isinstance(op, ten.BroadcastOp | ten.CallOp | ten.BindSizeOp) or op.regions or op.has_effect:
        return None
    limit = max(_ALWAYS_SMALL_ENOUGH, sum(array.size for array in arrays))
    if symbols_of(op.parameters.values()) or any(type_of(result).size > limit for result in op.results):
        return None
    try:
        return [builder.constant(result) for result in evaluate(op, arrays)]
    except BrokenPromiseError:
        return None  # A check before it fails, so it never runs.


class FoldConstants(FoldingPass):
    """Evaluates what is constant, unless that grows the data. Also does what `cse` does."""

    name = "fold-constants"
    rules = (fold_constants,)
