"""Which operands of control flow are changed in place. Their blocks are fused as functions are."""

from collections.abc import Iterator

from xdsl.ir import BlockArgument, OpResult, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten.regions import returned


def ties(op: ten.WhileOp | ten.CondOp) -> dict[int, int]:
    """For each result that starts out as one of the blocks' arguments, that argument's position."""
    if isinstance(op, ten.WhileOp):
        return {carry: carry for carry in range(op.carries)}
    tied: dict[int, int] = {}
    for block in op.blocks:
        for position, result in enumerate(returned(block)):
            *_, origin = versions(result)
            if isinstance(origin, BlockArgument) and origin.index not in tied.values():
                tied.setdefault(position, origin.index)
    return tied


def versions(value: SSAValue) -> Iterator[SSAValue]:
    """A value, and then each earlier one that it could overwrite in place."""
    while True:
        yield value
        op = value.owner
        if isinstance(op, ten.UpdateOp | ten.ScatterOp):
            value = op.operands[0]
        elif isinstance(op, ten.WhileOp | ten.CondOp) and isinstance(value, OpResult):
            if (position := ties(op).get(value.index)) is None:
                return
            value = op.operands[1 + position]
        else:
            return
