"""Removes what only steered differentiation, once that is done."""

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.regions import splice
from tenfold.passes.rewriting import Replacement, RewritePass


class Inline(RewritePass):
    """Splices in checkpoints and custom functions, and drops `stop_gradient` and `watch`.

    Inside a derivative that is still to be written out, they all stay.
    """

    name = "inline"

    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if not isinstance(op, ten.CallOp | ten.StopGradientOp | ten.WatchOp) or _will_be_differentiated(op):
            return None
        return splice(builder, op.blocks[0], operands) if isinstance(op, ten.CallOp) else operands[0]


def _will_be_differentiated(op: Primitive) -> bool:
    parent = op.parent_op()
    return isinstance(parent, Primitive) and (
        isinstance(parent, ten.JvpOp | ten.VjpOp) or _will_be_differentiated(parent)
    )
