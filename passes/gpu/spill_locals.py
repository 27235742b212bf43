"""Spilling: a local that cannot live in registers, as one tile, moves to global memory.

    kernel.parallel %i < 512 {                    kernel.parallel %i < 512 {
      %row = kernel.local : f32[50000]       ->     ...
      ...                                             kernel.store %e, %scratch[50000 * %i + %j]
        kernel.store %e, %row[%j]                 }
    }

The kernel gains a parameter, and each of its launches a temporary.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tenfold.dialects import kernel
from tenfold.dialects.gpu import nests
from tenfold.passes.gpu.blocks import BlockChoice, BlockingPass
from tenfold.passes.gpu.building import move_to_scratch
from tenfold.passes.gpu.launches import unmapped_kernels


@dataclass(frozen=True)
class SpillLocals(BlockingPass):
    name = "gpu-spill-locals"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in unmapped_kernels(op):
            # A spill changes the accesses, so the blocks, and so which other locals fit: find the fixpoint.
            while spilled := self._misfits(each.function):
                for local in spilled:
                    move_to_scratch(local)
            each.allocate_scratch()

    def _misfits(self, function: kernel.KernelOp) -> list[kernel.LocalOp]:
        found = nests.locals_in(function)
        if not found or nests.product_in(function):
            return found
        tiling = BlockChoice(function, nests.independent_loops(function), self)
        return [local for local in found if not tiling.stays_in_registers(local)]
