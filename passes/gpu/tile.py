"""Tiling: gives each parallel loop a block, each product a tile, and each kernel its warps.

    kernel.func @f(...) {                        gpu.func @f(...) warps=[4, 4, 2, 8] ... {
      gpu.grid %i < 4096 {                  ->     gpu.grid %i < 4096 block=[1, 2, 1, 1] {
        kernel.parallel %j < 1000 {                  gpu.tile %j < 1000 block=[1024, 1024, 1024, 1024] {

Each position in these lists is one configuration: the best guess, and then the candidates for autotuning.
`blocks.py` and `matmul_tiles.py` hold the cost models. Tiles as the unit of a GPU's programs are from
Tillet, Kung and Cox, "Triton: an intermediate language and compiler for tiled neural network computations".
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import PassFailedException

from tenfold.dialects import kernel
from tenfold.dialects.gpu import BlockedOp, TiledChunkOp, TiledKernelOp, TiledMatmulOp, TileOp, nests
from tenfold.dialects.kernel import buffer_of
from tenfold.passes.gpu import matmul_tiles
from tenfold.passes.gpu.blocks import BlockChoice, BlockingPass
from tenfold.passes.gpu.building import convert
from tenfold.passes.manager import TargetPass

_OTHER_SCALES = 2, 0.5
_PLAIN_TERMS = 16
"""A lane adds this many terms without compensation, as NumPy does before it goes pairwise."""


@dataclass(frozen=True)
class TileForGPU(BlockingPass, TargetPass):
    name = "gpu-tile"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in [each for each in op.ops if type(each) is kernel.KernelOp]:
            if any(isinstance(each, kernel.MatmulOp) for each in function.walk()):
                self._tile_product(function)
            else:
                self._tile_loops(function)

    def _tile_product(self, function: kernel.KernelOp) -> None:
        if (product := nests.sole_product(function)) is None:
            raise PassFailedException(
                f"{self.name} needs the product to be alone in @{function.symbol}: use fuse-for-gpu"
            )
        tf32 = self.target.fastmath and buffer_of(product.operands[0]).dtype == np.float32
        shape = matmul_tiles.MatmulShape.of(product)
        tiles, warps, stages = zip(*matmul_tiles.candidates(shape, self.programs, tf32=tf32), strict=True)
        groups = tuple(matmul_tiles.group(product, tile) for tile in tiles)
        sum_depth = None if self.target.fastmath else matmul_tiles.sum_depth(product)
        convert(product, TiledMatmulOp, tile=tiles, group=groups, sum_depth=sum_depth, tf32=tf32)
        convert(function, TiledKernelOp, warps=warps, stages=stages)

    def _tile_loops(self, function: kernel.KernelOp) -> None:
        grid, held = nests.grid_of(function), nests.locals_in(function)
        best = BlockChoice(function, grid, self)
        if not all(map(best.stays_in_registers, held)):
            raise PassFailedException(
                f"{self.name} cannot keep a local of @{function.symbol} in registers: "
                "run gpu-spill-locals, with the same options, and then gpu-map-to-grid first"
            )
        choices = [(best, best.warps)]
        for other in (BlockChoice(function, grid, self, scale) for scale in _OTHER_SCALES):
            if other.blocks != best.blocks and all(map(other.stays_in_registers, held)):
                choices.append((other, other.warps))
        if best.warps > 1:
            choices += [(best, best.warps // 2), (best, best.warps * 2)]

        reduces = any(loop.reduce for loop in best.blocks)
        for loop in best.blocks:
            if isinstance(loop, kernel.ParallelOp):
                tiled = TiledChunkOp if isinstance(loop, kernel.ChunkOp) else TileOp
                kind = type(loop) if isinstance(loop, BlockedOp) else tiled
                convert(loop, kind, block=tuple(choice.blocks[loop] for choice, _ in choices))
        plain_terms = _PLAIN_TERMS if reduces and not self.target.fastmath else None
        convert(function, TiledKernelOp, warps=tuple(warps for _, warps in choices), plain_terms=plain_terms)
