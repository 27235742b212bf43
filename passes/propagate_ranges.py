"""Value range propagation: decides the comparisons, and so the bounds checks, that intervals settle.

    ten.scan length=10 (%i) {
      %ok = ten.less_equal %i, %nine   ->   %ok = ten.constant true
      ten.check %ok

The intervals come from `integer_analysis.py`. See Harrison, "Compiler analysis of the value ranges for
variables", 1977.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine import Index
from tenfold.dialects.ten import IRBuilder
from tenfold.dialects.types import type_of
from tenfold.passes.integer_analysis import IntegerAnalysis
from tenfold.passes.rewriting import functions


class PropagateRanges(ModulePass):
    """Replaces an elementwise op on integers that provably gives a constant, or one of its operands."""

    name = "propagate-ranges"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            known = IntegerAnalysis(function.body).known
            for each in list(function.walk()):
                for position, operand in enumerate(each.operands):
                    if isinstance(operand, BlockArgument) and (constant := _constant(operand, each, known)):
                        each.operands[position] = constant
                if isinstance(each, ten.ElementwiseOp):
                    _replace(each, known)


def _constant(value: SSAValue, before: Operation, known: dict[SSAValue, Index]) -> SSAValue | None:
    declared = type_of(value)
    if declared.dtype.kind not in "biu" or known[value].terms:
        return None
    assert before.parent is not None
    builder = IRBuilder(before.parent, before)
    builder.location = before.location
    constant = builder.full(declared.shape, known[value].constant, declared.dtype).handle
    known[constant] = known[value]
    return constant


def _replace(op: ten.ElementwiseOp, known: dict[SSAValue, Index]) -> None:
    if type_of(op.result).dtype.kind not in "biu":
        return
    equals = (x for x in op.operands if x.type == op.result.type and known[x] == known[op.result])
    if same := _constant(op.result, op, known) or next(equals, None):
        assert op.parent is not None
        op.result.replace_all_uses_with(same)
        op.parent.erase_op(op)
