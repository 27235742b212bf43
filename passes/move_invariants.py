"""Loop-invariant code motion, and its opposite, the sinking of what is free to recompute.

Work that is the same on every step is hoisted. A view, an `iota` or a scalar constant sinks into the block:

    %t = ten.transpose %w                       %e = ten.exp %rate
    ten.scan %x, %t, %rate (%a, %b, %r) {       ten.scan %x, %e, %w (%a, %e1, %w1) {
      %e = ten.exp %r                   ->        %t = ten.transpose %w1
      ... %e ... %b ...                           ... %e1 ... %t ...
    }                                           }

A hoisted op runs even if the loop never does, so it must be speculatable. `dce` drops the leftovers.

Aho, Lam, Sethi and Ullman, "Compilers: Principles, Techniques, and Tools", second edition, section 9.1.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import is_speculatable

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import endless_axis, is_exactly
from tenfold.dialects.data_sizes import mentioned_by
from tenfold.dialects.ten.costs import cost
from tenfold.dialects.ten.regions import primitives
from tenfold.dialects.types import type_of
from tenfold.passes.effects import rests_on_sizes
from tenfold.passes.rewriting import functions

Control = ten.CondOp | ten.WhileOp | ten.ScanOp


class MoveInvariants(ModulePass):
    """Real work that is the same on every step leaves its loop. Views, `iota` and scalar constants go in.

    An operand of control flow must be in memory, while inside the block a view is only an index expression.
    """

    name = "move-invariants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            controls = [each for each in function.walk(region_first=True) if isinstance(each, Control)]
            for loop in controls:
                if not isinstance(loop, ten.CondOp):
                    _hoist(loop)
            for control in reversed(controls):
                _sink(control)


def lift_rearrangements(block: Block) -> None:
    """Reshape and transpose invariants outside control flow: the opposite of what the pass does.

    Reverse mode then sums their cotangents in place, and rearranges the sum once rather than on every step.
    """
    for control in [each for each in block.walk(region_first=True) if isinstance(each, Control)]:
        assert control.parent is not None
        for number, body in enumerate(control.blocks):
            outside: dict[SSAValue, SSAValue] = {body.args[n]: x for n, x in _invariants(control).items()}
            for op in primitives(body):
                if isinstance(op, ten.ReshapeOp | ten.TransposeOp) and op.operands[0] in outside:
                    control.parent.insert_op_before(lifted := op.clone(dict(outside)), control)
                    argument = pass_in(control, lifted.result)[number]
                    op.result.replace_all_uses_with(argument)
                    outside[argument] = lifted.result


def _invariants(op: Control) -> dict[int, SSAValue]:
    """The operand for each block argument that never changes."""
    arguments = op.operands if isinstance(op, ten.ScanOp) else op.operands[1:]
    first = getattr(op, "carries", 0) + getattr(op, "sequences", 0)
    return dict(enumerate(arguments[first:], first))


def pass_in(op: Control, value: SSAValue) -> list[SSAValue]:
    """Add an operand, and give its argument in each block."""
    op.operands = [*op.operands, value]
    return [block.insert_arg(value.type, len(block.args)) for block in op.blocks]


def _is_free(op: object) -> bool:
    is_scalar = isinstance(op, ten.ConstantOp) and op.value.array.size == 1
    return is_scalar or isinstance(op, ten.ViewOp | ten.IotaOp | ten.SizeOp)


def _hoist(loop: ten.WhileOp | ten.ScanOp) -> None:
    (body,), outer = loop.blocks, loop.parent
    assert isinstance(outer, Block)
    outside: dict[SSAValue, SSAValue] = {body.args[n]: x for n, x in _invariants(loop).items()}
    bound = {op.size for op in body.ops if isinstance(op, ten.BindSizeOp)}
    for op in primitives(body):
        # No op with blocks is speculatable: a loop might never end on operands that it would not have seen.
        if not is_speculatable(op) or not all(operand in outside for operand in op.operands):
            continue
        if rests_on_sizes(op) or (bound and not bound.isdisjoint(mentioned_by(op))):
            continue
        outer.insert_op_before(op.clone(outside), loop)
        if _is_worth_storing(op):
            for result in op.results:
                (argument,) = pass_in(loop, outside[result])
                result.replace_all_uses_with(argument)
                outside[argument] = outside[result]


def _is_worth_storing(op: ten.Primitive) -> bool:
    if isinstance(op, ten.ElementwiseOp):
        return not type_of(op.result).ndim or cost(op.function, type_of(op.operands[0]).dtype) > 1
    return not isinstance(op, ten.ConstantOp | ten.GatherOp) and not _is_free(op)


def _sink(op: Control) -> None:
    pending = list(_invariants(op).items())
    first = isinstance(op, ten.WhileOp)
    overwritten = set(op.operands[first : first + getattr(op, "carries", 0)])
    for position, value in pending:
        if not _is_free(source := value.owner):
            continue
        if isinstance(source, ten.SliceOp) and (source.operands[0] in overwritten or _is_item(source)):
            # Inside, it would need a copy of the whole array as it was, like the key of an insertion sort.
            continue
        assert isinstance(source, ten.Primitive)
        passed = []
        for operand in source.operands:
            passed.append(pass_in(op, operand))
            pending.append((len(op.blocks[0].args) - 1, operand))
        for number, block in enumerate(op.blocks):
            assert block.first_op is not None
            copy = source.clone({x: inner[number] for x, inner in zip(source.operands, passed, strict=True)})
            block.insert_op_before(copy, block.first_op)
            block.args[position].replace_all_uses_with(copy.result)


def _is_item(op: ten.SliceOp) -> bool:
    """Whether it reads one row of a container, which is soon changed."""
    return endless_axis(type_of(op.operands[0]).shape) == 0 and is_exactly(type_of(op.result).shape[0], 1)
