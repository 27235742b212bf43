"""Index narrowing: a kernel whose offsets all fit 32 bits computes them so, in half the registers.

    gpu.func @f(%x: f32[1024]) warps=[4] {   ->   gpu.func @f(%x: f32[1024]) warps=[4] offsets=i32 {

The proof needs no analysis, since the range of each variable is part of its type.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenfold.dialects.gpu import TiledKernelOp, nests
from tenfold.dialects.gpu.function import NARROW_OFFSETS


@dataclass(frozen=True)
class NarrowOffsets(ModulePass):
    name = "gpu-narrow-offsets"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, TiledKernelOp) and nests.fits_32_bits(function):
                function.offsets = NARROW_OFFSETS
