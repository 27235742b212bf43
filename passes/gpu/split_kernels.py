"""Split reductions and kernel fission: cuts into phases a kernel that has few programs with much to do.

    kernel.func @f(...) {                         kernel.func @f_phase0(...) {
      %s = kernel.parallel %i < 65536 ... {         kernel.parallel %p < 16 {
        ...                                           %s = gpu.piece %i < 65536 ... size=4096 : f32 {...}
      }                                      ->       kernel.store %s, %partials[%p]
      kernel.store %s, %y[0]                        }
    }                                             }
                                                  kernel.func @f_phase1(...)   // merges the 16 partials

A scan becomes reduce-then-scan: one phase totals each piece, and the next scans it after those before it.
The cuts depend on the shapes alone and use no atomics, which keeps results the same on every run.
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tenfold.dialects import kernel
from tenfold.dialects.gpu import nests
from tenfold.passes.gpu import building
from tenfold.passes.gpu.blocks import WAVES, BlockChoice, BlockingPass, power_of_two_above
from tenfold.passes.gpu.fission import separate
from tenfold.passes.gpu.launches import Launched, name_phases, unmapped_kernels
from tenfold.passes.gpu.pieces import split_reduction, split_scan


@dataclass(frozen=True)
class SplitKernels(BlockingPass):
    """The options count the innermost iterations of one program."""

    name = "gpu-split-kernels"

    worth_cutting: int = 1 << 15
    """A kernel with no more than this stays whole."""
    worth_a_launch: int = 1 << 13
    """A loop with no more than this shares a phase with its neighbours."""
    smallest_piece: int = 1 << 12

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in unmapped_kernels(op):
            if not nests.product_in(each.function):
                name_phases(op, self._phases(each))

    def _phases(self, whole: Launched) -> list[Launched]:
        if not (parts := self._cut(whole.function)):
            return [whole]
        return [phase for part in whole.replace_by(parts) for phase in self._phases(part)]

    def _cut(self, function: kernel.KernelOp) -> list[kernel.KernelOp]:
        """Kernels that do its work, or none if it should stay. Each may need cutting again, further in."""
        grid = nests.independent_loops(function)
        block = [function, *grid][-1].body
        if not (loops := [loop for loop in nests.loops_in(block) if type(loop) is kernel.ParallelOp]):
            return []
        tiling = BlockChoice(function, grid, self)
        lanes = math.prod(tiling.blocks[loop] for loop in grid)
        large = [loop for loop in loops if _work(loop) > max(1, self.worth_a_launch // lanes)]
        if tiling.programs >= self.programs or lanes * sum(map(_work, large)) <= self.worth_cutting:
            return []

        alone: set[Operation] = set()
        for loop in large:
            wanted = WAVES * self.programs // tiling.programs
            pieces = max(2, min(wanted, lanes * _work(loop) // self.smallest_piece))
            chunk = max(power_of_two_above(-(-loop.extent // pieces)), 1 if nests.loops_in(loop.body) else 2)
            if loop.reduce:
                alone.add(split_reduction(loop, chunk))
            else:
                alone.update(split_scan(loop, chunk) if nests.carries_values(loop) else [loop])
        for op in list(block.ops):
            if isinstance(op, kernel.LocalOp):
                building.move_to_scratch(op)
        return separate(function, block, alone)


def _work(op: Operation) -> int:
    """How many innermost iterations it has."""
    return nests.length(op) * max(1, sum(map(_work, op.body.ops))) if isinstance(op, kernel.LoopOp) else 0
