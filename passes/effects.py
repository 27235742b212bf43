"""Questions about the checks inside a piece of IR."""

from xdsl.ir import Block, Operation

from tenfold.dialects import ten
from tenfold.dialects.data_sizes import mentioned_by
from tenfold.dialects.ten.regions import primitives
from tenfold.dialects.ten.views import WindowOp


def checks_in(code: Operation | Block) -> list[ten.CheckOp]:
    return [op for op in code.walk() if isinstance(op, ten.CheckOp)]


def always_fails(block: Block) -> bool:
    """Whether the block never returns, as the branch of a `raise` does."""
    conditions = (op.operands[0].owner for op in block.ops if isinstance(op, ten.CheckOp))
    return any(isinstance(op, ten.ConstantOp) and not op.value.array for op in conditions)


def only_guards(op: ten.CondOp) -> bool:
    """Whether each branch either does nothing or fails."""
    return not op.results and all(
        always_fails(block) or not any(inner.has_effect for inner in primitives(block)) for block in op.blocks
    )


def rests_on_sizes(op: Operation) -> bool:
    """Whether it is safe only after the checks, and in the branches, that have asked about a size from data.

    An index is clamped into its axis, but that does not help where the axis is empty.
    """
    if isinstance(op, ten.BindSizeOp | ten.RefineOp | ten.StretchOp):
        return True
    return isinstance(op, WindowOp | ten.GatherOp | ten.ScatterOp) and bool(mentioned_by(op))
