"""A kernel in which every decision is made."""

import numpy as np

from tenfold.dialects import kernel
from tenfold.dialects.base import Parameter, require
from tenfold.dialects.dtypes import INDEX, DType
from tenfold.dialects.gpu import nests
from tenfold.dialects.gpu.ops import BlockedOp, TiledMatmulOp, is_power_of_two
from tenfold.dialects.gpu.tiling import Tiling

NARROW_OFFSETS: DType = np.dtype(np.int32)


class TiledKernelOp(kernel.KernelOp):
    """All its parallel loops have blocks, or its one product has tiles. Its locals live in registers."""

    name = "gpu.func"
    warps = Parameter[tuple[int, ...]]()
    stages = Parameter[tuple[int, ...]](())
    """The depth of the software pipeline in a product's loop. If not given, 1."""
    offsets = Parameter[DType](INDEX)
    """The type in which addresses are computed."""
    plain_terms = Parameter[int | None](None)
    """If given, a lane that adds more floats than this keeps their rounding errors too."""

    def tiling(self, configuration: int) -> Tiling:
        loops = (op for op in self.walk() if isinstance(op, kernel.LoopOp))
        blocks = {op: op.block[configuration] if isinstance(op, BlockedOp) else 1 for op in loops}
        return Tiling(nests.grid_of(self), blocks)

    def validate(self) -> None:
        super().validate()
        count = len(self.warps)
        require(count and all(map(is_power_of_two, self.warps)), "a number of warps is a power of two")
        require(len(self.stages) in (0, count) and min(self.stages, default=1) > 0, "stages do not fit warps")
        require(self.offsets in (INDEX, NARROW_OFFSETS), "offsets are i32 or i64")
        require(self.offsets == INDEX or nests.fits_32_bits(self), "an offset does not fit i32")
        require(self.plain_terms is None or self.plain_terms > 0, "plain_terms is positive")

        for op in self.body.walk():
            if isinstance(op, kernel.ParallelOp | kernel.MatmulOp):
                require(len(_sizes(op)) == count, f"{op.name} needs a size for each entry of warps")
        require(not nests.product_in(self) or nests.sole_product(self), "a product needs a kernel of its own")
        grid = nests.grid_of(self)
        is_independent = grid == nests.independent_loops(self)[: len(grid)]
        require(is_independent, "each program would repeat what is beside the grid")
        for local in nests.locals_in(self):
            fits = all(self.tiling(n).stays_in_registers(local) for n in range(count))
            require(fits, "a local must be written and read as one tile")


def _sizes(op: kernel.ParallelOp | kernel.MatmulOp) -> tuple[object, ...]:
    if isinstance(op, TiledMatmulOp):
        return op.tile
    return op.block if isinstance(op, BlockedOp) else ()
