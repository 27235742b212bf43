"""What a check does when it fails: its *handler* stores the frame state.

Most of a state lies in its place already, and needs no code. A value that the program would not otherwise
store, such as `v` between `v *= 0.9` and `v += g[i]`, is *rematerialised*: the handler computes it from what
is in memory, so that the path on which nothing fails stays fused.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten

_MOST_OPS = 32


@dataclass(eq=False)
class Handler:
    check: ten.CheckOp
    time: int
    ops: list[ten.Primitive] = field(default_factory=list)
    """Those that it runs itself, from last to first."""
    inputs: list[SSAValue] = field(default_factory=list)
    """The values that it finds in memory."""

    @property
    def is_full(self) -> bool:
        return len(self.ops) >= _MOST_OPS

    def block(self, results: Sequence[SSAValue]) -> Block:
        """A block that takes the inputs and gives this part of the state."""
        block = Block(arg_types=[value.type for value in self.inputs])
        values: dict[SSAValue, SSAValue] = dict(zip(self.inputs, block.args, strict=True))
        for op in reversed(self.ops):
            block.add_op(copy := op.clone(values))
            copy.location = op.location
        block.add_op(end := ten.ReturnOp.make([values[result] for result in results]))
        end.location = self.check.location
        return block
