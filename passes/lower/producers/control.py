"""Which operands of control flow are changed in place. Their blocks are fused as functions are."""

from collections.abc import Iterator
from typing import TypeAlias

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten.regions import returned

_Known: TypeAlias = dict[Operation, dict[int, int]]
"""The ties of inner ops. Finding them anew for each result takes exponential time in nested branches."""


def ties(op: ten.WhileOp | ten.CondOp) -> dict[int, int]:
    """For each result that starts out as one of the blocks' arguments, that argument's position."""
    return _ties(op, {})


def _ties(op: ten.WhileOp | ten.CondOp, known: _Known) -> dict[int, int]:
    if isinstance(op, ten.WhileOp):
        return {carry: carry for carry in range(op.carries)}
    if op not in known:
        tied = known[op] = {}
        for block in op.blocks:
            for position, result in enumerate(returned(block)):
                *_, origin = _versions(result, known)
                if isinstance(origin, BlockArgument) and origin.index not in tied.values():
                    tied.setdefault(position, origin.index)
    return known[op]


def _versions(value: SSAValue, known: _Known) -> Iterator[SSAValue]:
    while True:
        yield value
        op = value.owner
        if isinstance(op, ten.UpdateOp | ten.ScatterOp):
            value = op.operands[0]
        elif isinstance(op, ten.WhileOp | ten.CondOp) and isinstance(value, OpResult):
            if (position := _ties(op, known).get(value.index)) is None:
                return
            value = op.operands[1 + position]
        else:
            return
