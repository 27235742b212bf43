"""Reduction splitting, with a GPU's policy: cuts what has few programs with much to do into chunks.

    loop.kernel {                               loop.kernel {
      loop.nest (reduction i0 < 65536)            loop.nest (i0 < 16, reduction i1 < 65536 chunk=4096)
        %y[0] += %x[i0]                    ->       %partial[i0] += %x[i1]
    }                                             loop.nest (reduction i0 < 16)
                                                    %y[0] += %partial[i0]
                                                }

The rewrite is that of `split-reductions`. `gpu-split-kernels` later gives the chunks a launch of their own,
and a deep matmul's become its batch (split-K). No atomics are used, so results are the same on every run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tenfold.dialects.affine import Var
from tenfold.dialects.affine.sizes import highest, hint, is_symbolic, pieces
from tenfold.dialects.gpu.ops import SMALLEST_MATMUL_BLOCK
from tenfold.dialects.kernel.loops import power_of_two_above
from tenfold.dialects.loop.nests import Nest
from tenfold.passes.gpu import matmul_tiles
from tenfold.passes.gpu.blocks import CACHE_LINE, WAVES, CuttingPass
from tenfold.passes.lower.split_reductions import RfactorPass, band_itemsize
from tenfold.passes.lower.steps import LoopTree, Tree

_FEWEST_DEPTHS = 4


@dataclass(frozen=True)
class SplitReductionsForGPU(RfactorPass, CuttingPass):
    name = "gpu-split-reductions"

    shallowest_chunk: int = 512
    """Of a matmul's depth."""

    def depth_chunks(self, matmul: Nest) -> Iterator[int]:
        batch, rows, columns = (axis.var.extent for axis in matmul.axes)
        depth, itemsize = matmul.depth, matmul.loads[0].buffer.type.dtype.itemsize
        if is_symbolic(batch, rows, columns, depth):
            return
        shape = matmul_tiles.MatmulShape(batch, rows, columns, depth, itemsize)
        programs = shape.programs(matmul_tiles.candidates(shape, self.programs, tf32=False)[0].tile)
        shallowest = max(self.shallowest_chunk, SMALLEST_MATMUL_BLOCK)
        most = min(WAVES * self.programs // programs, depth // shallowest)
        if _FEWEST_DEPTHS * programs > self.programs or most < _FEWEST_DEPTHS:
            return
        # Equal chunks spare a second launch, and whole steps spare the masks.
        equal = [depth // n for n in range(most, 1, -1) if depth % n == 0]
        near = [size for size in equal if size < 2 * depth // most]
        yield from sorted(near, key=lambda size: size % SMALLEST_MATMUL_BLOCK > 0)
        yield depth // most // SMALLEST_MATMUL_BLOCK * SMALLEST_MATMUL_BLOCK
        yield from equal[len(near) :]

    def loop_chunk(self, tree: LoopTree, block: Sequence[Tree], around: Sequence[Var]) -> int | None:
        # A program takes a cache line of columns, or else one row.
        lanes = programs = 1
        for var in around:
            itemsize = band_itemsize(tree, var) if lanes == 1 else None
            own = min(CACHE_LINE // itemsize, power_of_two_above(hint(var.extent))) if itemsize else 1
            lanes, programs = lanes * own, programs * pieces(hint(var.extent), own)
        loops = {each: lanes * _iterations(each) for each in block if isinstance(each, LoopTree)}
        if tree not in self.worth_cutting_among(loops, programs):
            return None
        extent, is_innermost = tree.axis.var.extent, not any(isinstance(x, LoopTree) for x in tree.children)
        size = self.chunk_size(hint(extent), loops[tree], programs, is_innermost=is_innermost)
        return size if size < highest(extent) else None


def _iterations(tree: Tree) -> int:
    """How many innermost ones it has."""
    if not isinstance(tree, LoopTree):
        return 0
    return hint(tree.axis.var.extent) * max(1, sum(map(_iterations, tree.children)))
