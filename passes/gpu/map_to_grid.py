"""Grid mapping: deals the iterations of a kernel's outer parallel loops to different programs.

    kernel.parallel %i < 4096 {                                gpu.grid %i < 4096 {
      %s = kernel.parallel %j < 1000 reduce=["add"] ...   ->     %s = kernel.parallel %j < 1000 ...
      kernel.store %s, %y[%i]                                    kernel.store %s, %y[%i]
    }                                                          }

The grid ends at the first loop that reduces or scans, or has a neighbour that only one program may run.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenfold.dialects.gpu import GridOp, nests
from tenfold.passes.gpu.building import convert
from tenfold.passes.gpu.launches import unmapped_kernels


@dataclass(frozen=True)
class MapToGrid(ModulePass):
    name = "gpu-map-to-grid"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in unmapped_kernels(op):
            for loop in nests.independent_loops(each.function):
                convert(loop, GridOp)
