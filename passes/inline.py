"""Inlining: removes what only steered differentiation, once that is done, and calls.

%y = ten.checkpoint %x (%a) {
  %e = ten.exp %a                   ->   %y = ten.exp %x
  ten.return ten.stop_gradient %e
}
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, OpResult, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.calls import calls_in, drop_uncalled
from tenfold.dialects.ten.regions import primitives, returned, splice
from tenfold.dialects.ten.transforms import SurrogateOp
from tenfold.dialects.types import type_of
from tenfold.passes.rewriting import Replacement, RewritePass, functions


@dataclass(frozen=True)
class Inline(RewritePass):
    """Splices in checkpoints and custom functions, and drops the ops that only steer derivatives.

    Inside a derivative that is still to be written out, they all stay.
    """

    name = "inline"
    kinds: ClassVar[tuple[type[Primitive], ...]] = (
        ten.CompositeOp,
        ten.StopGradientOp,
        SurrogateOp,
        ten.WatchOp,
        ten.OpaqueOp,
    )

    calls: bool = True
    """Every `ten.call` too. Otherwise that is left to `inline-calls`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        inline_for_transforms(op, every=self.calls)
        super().apply(ctx, op)

    def rewrite(self, builder: IRBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if not isinstance(op, self.kinds) or will_be_differentiated(op):
            return None
        if isinstance(op, ten.CompositeOp):
            return splice(builder, op.blocks[0], operands)
        return operands[0].broadcast(type_of(op.result).shape)


class InlineRules(Inline):
    """Leaves a block whose derivatives are those of its values, as accurate as its surrogates make them."""

    kinds = (ten.CompositeOp, ten.StopGradientOp, ten.WatchOp)


def will_be_differentiated(op: Primitive) -> bool:
    parent = op.parent_op()
    return isinstance(parent, Primitive) and (
        isinstance(parent, ten.JvpOp | ten.VjpOp) or will_be_differentiated(parent)
    )


def inline_for_transforms(module: ModuleOp, *, every: bool = False) -> None:
    """An op must know the transforms around it, so no call may stand between the two."""
    if not any(function.private for function in functions(module)):
        return
    transforming: set[str] = set()
    for function in functions(module):
        calls = calls_in(function)
        inline_calls([x for x in calls if every or x.symbol in transforming or will_be_differentiated(x)])
        if function.private and any(isinstance(op, ten.TransformOp) for op in function.walk()):
            transforming.add(function.symbol)
    drop_uncalled(module)


def inline_calls(calls: Sequence[ten.CallOp]) -> set[Operation]:
    """Also those that the callees make. What the copies in one block have in common is computed once.

    The calls come in the order in which they stand. Gives the ops that now use another function's values.
    """
    seams: set[Operation] = set()
    copies: dict[Hashable, Primitive] = {}
    for call in calls:
        block, body = call.parent, call.callee.body
        assert block is not None
        values: dict[SSAValue, SSAValue] = dict(zip(body.args, call.operands, strict=True))
        inner: list[ten.CallOp] = []
        for op in primitives(body):
            copy = copies.get(key := (block, op, *(values[x] for x in op.operands)))
            if copy is None or op.regions or isinstance(op, ten.CallOp) or op.has_effect:
                copy = copies[key] = op.clone(values)
                block.insert_op_before(copy, call)
                inner += calls_in(copy) if op.regions or isinstance(op, ten.CallOp) else ()
                if any(x.owner is body and isinstance(values[x], OpResult) for x in op.operands):
                    seams.add(copy)
            else:
                values.update(zip(op.results, copy.results, strict=True))
        for result, value in zip(call.results, returned(body), strict=True):
            seams.update(use.operation for use in result.uses)
            result.replace_all_uses_with(values[value])
        block.erase_op(call)
        seams |= inline_calls(inner)
    return seams
