"""Kernel fission: cuts into phases a kernel that has few programs with much to do.

    kernel.func @f(...) {                           kernel.func @f_phase0(...) {
      %partials = kernel.local : f32[16]              kernel.parallel %c < 16 {...}
      kernel.parallel %c < 16 {...}            ->   }
      %s = kernel.parallel %c < 16 reduce=...       kernel.func @f_phase1(...) {
      ...                                             %s = kernel.parallel %c < 16 reduce=...

Each long loop gets a launch of its own, in which it can join the grid. A long scan first becomes
reduce-then-scan: one phase totals each chunk, and the next scans it after those before it.
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import hint, is_symbolic
from tenfold.dialects.gpu import nests
from tenfold.passes.gpu import building
from tenfold.passes.gpu.blocks import BlockChoice, BlockingPass, CuttingPass
from tenfold.passes.gpu.fission import separate
from tenfold.passes.gpu.launches import Launched, name_phases, unmapped_kernels
from tenfold.passes.gpu.scans import split_scan


@dataclass(frozen=True)
class SplitKernels(BlockingPass, CuttingPass):
    name = "gpu-split-kernels"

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
        if kernel.may_return(function) or any(isinstance(op, kernel.ControlOp) for op in block.ops):
            return []
        if not (loops := [loop for loop in nests.loops_in(block) if type(loop) is kernel.ParallelOp]):
            return []
        tiling = BlockChoice(function, grid, self)
        lanes = math.prod(tiling.blocks[loop] for loop in grid)
        work = {loop: lanes * _work(loop) for loop in loops}
        alone: set[Operation] = set()
        for loop in self.worth_cutting_among(work, programs := hint(tiling.programs)):
            is_innermost = not nests.loops_in(loop.body)
            if not nests.carries_values(loop):
                alone.add(loop)
            elif not loop.reduce and (is_innermost or not is_symbolic(loop.extent)):
                # Each chunk totals all before it, so short chunks must be few at any size.
                size = self.chunk_size(hint(loop.extent), work[loop], programs, is_innermost=is_innermost)
                alone.update(split_scan(loop, size))
        if not alone:
            return []
        for op in list(block.ops):
            if isinstance(op, kernel.LocalOp):
                building.move_to_scratch(op)
        return separate(function, block, alone)


def _work(loop: kernel.LoopOp) -> int:
    """How many innermost iterations it has."""
    return hint(loop.length) * max(1, sum(map(_work, nests.loops_in(loop.body))))
