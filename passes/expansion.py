"""Program transformation: automatic differentiation and batching, each from the innermost transform outwards.

    %y, %dx = ten.vjp %x, %g (%a) { ten.exp %a }   ->   %y = ten.exp %x
                                                        %dx = ten.scale %g, %y

    %y = ten.vmap %xs (%a: f32[4]) { ten.exp %a }   ->   %y = ten.exp %xs : f32[8, 4]

Reverse mode is forward mode transposed, as in Radul and others, "You only linearize once", 2023. Each pass
also writes out whatever transforms lie inside its own.
"""

from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder
from tenfold.dialects.ten.calls import calls_in, drop_uncalled
from tenfold.dialects.ten.transforms import DerivativeOp
from tenfold.passes.address_directly import read_directly, write_directly
from tenfold.passes.cse import merge
from tenfold.passes.dce import sweep
from tenfold.passes.expansion_errors import TooLongError
from tenfold.passes.inline import inline_calls, inline_for_transforms
from tenfold.passes.move_invariants import lift_rearrangements
from tenfold.passes.rewriting import functions

MOST_TRANSFORMED_OPS = 100_000


class ExpansionPass(ModulePass):
    expands: ClassVar[type[ten.TransformOp]]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        inline_for_transforms(op)
        for function in functions(op):
            if expand(function.body, self.expands):
                sweep(function.body)
        drop_uncalled(op)


class Autodiff(ExpansionPass):
    """Writes out `ten.jvp` and `ten.vjp`."""

    name = "autodiff"
    expands = DerivativeOp


class Vmap(ExpansionPass):
    """Writes out `ten.vmap`."""

    name = "vmap"
    expands = ten.VmapOp


def expand(block: Block, kind: type[ten.TransformOp]) -> bool:
    """Write out the ops of this kind, innermost first. Tells whether there were any."""
    op, found = block.first_op, False
    while op is not None:
        if not isinstance(op, kind):
            for region in op.regions:
                found |= expand(region.block, kind)
            op = op.next_op
            continue
        expand(op.blocks[0], ten.TransformOp)
        if isinstance(op, DerivativeOp):
            # The analyses of singular points follow values anywhere. The rules get new calls after them.
            inline_calls(calls_in(op))
        if isinstance(op, ten.VjpOp):
            lift_rearrangements(op.blocks[0])
        # Equal values that are merged now share one derivative, rather than adding up two.
        merge(op.blocks[0])
        if isinstance(op, ten.VjpOp):
            write_directly(op.blocks[0])
            read_directly(op.blocks[0])
        sweep(op.blocks[0])
        if _size(op) > MOST_TRANSFORMED_OPS:
            raise TooLongError(
                f"A function under grad, vmap or the like has over {MOST_TRANSFORMED_OPS:,} operations."
            )
        previous = op.prev_op
        _replace(block, op)
        op, found = block.first_op if previous is None else previous.next_op, True
    return found


def _size(code: Operation | Block) -> int:
    """The number of its ops, were every call inlined."""
    return sum(_size(op.callee.body) if isinstance(op, ten.CallOp) else 1 for op in code.walk())


def _replace(block: Block, op: ten.TransformOp) -> None:
    builder = IRBuilder(block, before=op)
    builder.location = op.location
    operands = [builder.wrap(x) for x in op.operands]
    # Most programs have no transform, and need not wait for the rules to be imported.
    if isinstance(op, ten.VmapOp):
        from tenfold.passes import vmap

        values = vmap.expand(builder, op, operands)
    else:
        from tenfold.passes import differentiation

        assert isinstance(op, ten.JvpOp | ten.VjpOp)
        values = differentiation.expand(builder, op, operands)
    for result, value in zip(op.results, values, strict=True):
        assert result.type == value.type, f"{op.name}: {result.type} became {value.type}"
        result.replace_all_uses_with(value.handle)
    block.erase_op(op)
