"""Dead code elimination."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from tenfold.dialects.ten import Primitive
from tenfold.passes.rewriting import functions


@dataclass(frozen=True)
class DCE(ModulePass):
    """Drops primitives whose results nobody uses. Checks stay, as NumPy raises for unused values too."""

    name = "dce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            _sweep(function.body)


def _sweep(block: Block) -> None:
    for op in reversed(block.ops):
        if isinstance(op, Primitive) and not op.has_effect and not any(result.uses for result in op.results):
            block.erase_op(op)
