"""Decides the comparisons, and so the bounds checks, that the ranges of integers settle."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder
from tenfold.dialects.types import type_of
from tenfold.passes.integer_analysis import IntegerAnalysis
from tenfold.passes.rewriting import functions


@dataclass(frozen=True)
class PropagateRanges(ModulePass):
    """Replaces an elementwise op on integers that provably gives a constant, or one of its operands."""

    name = "propagate-ranges"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            known = IntegerAnalysis(function.body).known
            for each in list(function.walk()):
                if not isinstance(each, ten.ElementwiseOp) or type_of(each.result).dtype.kind not in "biu":
                    continue
                assert each.parent is not None
                index, declared = known[each.result], type_of(each.result)
                same = next((x for x in each.operands if x.type == declared and known[x] == index), None)
                if not index.terms:
                    builder = IRBuilder(each.parent, before=each)
                    builder.location = each.location
                    same = builder.full(declared.shape, index.constant, declared.dtype).handle
                    known[same] = index
                if same is not None:
                    each.result.replace_all_uses_with(same)
                    each.parent.erase_op(each)
