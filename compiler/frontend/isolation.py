"""Closure conversion: what a traced block takes from the blocks around it becomes its arguments."""

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects.ten import BroadcastOp, ConstantOp, IotaOp, IRBuilder, SizeOp
from tenfold.dialects.ten.regions import build_block, splice, types_of
from tenfold.dialects.types import type_of
from tenfold.frontend.scope import home_of

_LARGEST_CLONED = 64


def isolate(blocks: Sequence[Block], position: int | None = None) -> list[SSAValue]:
    """Give each block the same new arguments, at `position` or last, and list what must be passed for them.

    Small constants are cloned instead, so that passes still see what they are.
    """
    uses = [[x for op in block.ops for x in op.operands if home_of(x) is not block] for block in blocks]
    captured = [x for x in dict.fromkeys(x for used in uses for x in used) if not _is_cloned(x)]
    for block, used in zip(blocks, uses, strict=True):
        first, ops = len(block.args) if position is None else position, list(block.ops)
        inner: dict[SSAValue, SSAValue] = {
            x: block.insert_arg(x.type, first + k) for k, x in enumerate(captured)
        }
        for value in used:
            _clone(value, inner, ops[0])
        for op in ops:
            if any(x in inner for x in op.operands):
                op.operands = [inner.get(x, x) for x in op.operands]
    return captured


def _is_cloned(value: SSAValue) -> bool:
    op = value.owner
    if isinstance(op, BroadcastOp):
        return _is_cloned(op.operands[0])
    return isinstance(op, IotaOp | SizeOp) or (
        isinstance(op, ConstantOp) and type_of(value).size <= _LARGEST_CLONED
    )


def _clone(value: SSAValue, inner: dict[SSAValue, SSAValue], before: Operation) -> None:
    if value not in inner:
        op = value.owner
        assert isinstance(op, Operation) and before.parent is not None
        for operand in op.operands:
            _clone(operand, inner, before)
        before.parent.insert_op_before(copy := op.clone(inner), before)
        copy.location = op.location


def duplicate(builder: IRBuilder, block: Block) -> Block:
    """A copy of an isolated block, for a second op to hold."""
    return build_block(types_of(block.args), lambda inner, args: splice(inner, block, args), builder.locate())
