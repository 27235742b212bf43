"""Inlining: removes what only steered differentiation, once that is done.

%y = ten.checkpoint %x (%a) {
  %e = ten.exp %a                   ->   %y = ten.exp %x
  ten.return ten.stop_gradient %e
}
"""

from typing import ClassVar

from xdsl.ir import Block

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.regions import splice
from tenfold.dialects.ten.transforms import SurrogateOp
from tenfold.dialects.types import type_of
from tenfold.passes.rewriting import Replacement, RewritePass


class Inline(RewritePass):
    """Splices in checkpoints and custom functions, and drops `stop_gradient`, `surrogate` and `watch`.

    Inside a derivative that is still to be written out, they all stay.
    """

    name = "inline"
    kinds: ClassVar[tuple[type[Primitive], ...]] = (ten.CallOp, ten.StopGradientOp, SurrogateOp, ten.WatchOp)

    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if not isinstance(op, self.kinds) or will_be_differentiated(op):
            return None
        if isinstance(op, ten.CallOp):
            return splice(builder, op.blocks[0], operands)
        return operands[0].broadcast(type_of(op.result).shape)


class InlineRules(Inline):
    """Leaves a block whose derivatives are those of its values, as accurate as its surrogates make them."""

    kinds = (ten.CallOp, ten.StopGradientOp, ten.WatchOp)

    def apply_to(self, block: Block) -> None:
        self._rewrite_block(block)


def will_be_differentiated(op: Primitive) -> bool:
    parent = op.parent_op()
    return isinstance(parent, Primitive) and (
        isinstance(parent, ten.JvpOp | ten.VjpOp) or will_be_differentiated(parent)
    )
