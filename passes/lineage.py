"""The *versions* of a written argument: the values that lead from its entry to its result."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from xdsl.ir import BlockArgument, OpResult, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten.regions import returned

Earlier: TypeAlias = Callable[[SSAValue], Sequence[SSAValue]]
"""The arrays of which a value may be a partly overwritten version."""


def overwritten(value: SSAValue) -> list[SSAValue]:
    op = value.owner
    return [op.operands[0]] if isinstance(op, ten.UpdateOp | ten.ScatterOp) else []


def across_blocks(value: SSAValue) -> list[SSAValue]:
    """What a result of control flow, or a block's argument, was on the other side of that edge."""
    op = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
    if not isinstance(op, ten.CondOp | ten.WhileOp | ten.ScanOp):
        return []
    assert isinstance(value, BlockArgument | OpResult)
    if isinstance(op, ten.CondOp):
        is_argument = isinstance(value, BlockArgument)
        return (
            [op.operands[1 + value.index]] if is_argument else [returned(x)[value.index] for x in op.blocks]
        )
    if value.index >= op.carries:
        return []
    position = value.index + isinstance(op, ten.WhileOp)
    first = op.operands[position]
    return [first] if isinstance(value, BlockArgument) else [first, returned(op.blocks[0])[position]]


def ancestry(last: SSAValue, earlier: Earlier) -> dict[SSAValue, Sequence[SSAValue]]:
    """Each value that `last` may stem from, through control flow too, with those just before it."""
    found: dict[SSAValue, Sequence[SSAValue]] = {}
    pending = [last]
    while pending:
        if (value := pending.pop()) not in found:
            found[value] = across_blocks(value) or earlier(value)
            pending += found[value]
    return found


def descendants(first: SSAValue, parents: Mapping[SSAValue, Iterable[SSAValue]]) -> set[SSAValue]:
    children: dict[SSAValue, list[SSAValue]] = defaultdict(list)
    for child, its_parents in parents.items():
        for parent in its_parents:
            children[parent].append(child)
    found, pending = set(), [first]
    while pending:
        found.add(value := pending.pop())
        pending += children.pop(value, ())
    return found


def written_arguments(function: ten.FuncOp) -> Iterator[tuple[SSAValue, SSAValue]]:
    """The first and the last version of each."""
    for result, position in enumerate(function.into):
        if position is not None:
            yield function.body.args[position], function.terminator.operands[result]
