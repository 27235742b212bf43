"""Full loop unrolling, of innermost loops that have few and small steps once they run on vectors.

    kernel.parallel %i < 3 { ... }  ->  kernel.parallel %i < 3 unroll=true { ... }

The indices then are constants, and a short row's values stay in registers.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenfold.dialects.kernel import LoopOp
from tenfold.passes.cpu.costs import cost_of
from tenfold.passes.cpu.recurrences import is_innermost_sequence


@dataclass(frozen=True)
class UnrollLoops(ModulePass):
    name = "unroll-loops"

    most_steps: int = 4
    most_cost: int = 48
    """Of all the steps together, in simple instructions."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in op.walk():
            if (
                isinstance(loop, LoopOp)
                and type(loop.steps) is int
                and loop.steps <= self.most_steps
                and not is_innermost_sequence(loop)
            ):
                is_innermost = not any(inner.regions for inner in loop.body.ops)
                loop.unroll = is_innermost and loop.steps * sum(map(cost_of, loop.body.ops)) <= self.most_cost
