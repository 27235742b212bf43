"""Questions about the checks inside a piece of IR."""

from xdsl.ir import Block, Operation

from tenfold.dialects import ten
from tenfold.dialects.ten.regions import primitives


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
