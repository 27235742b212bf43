"""Fusion: from a `ten` function to kernels and the program that launches them.

1. `inlining` decides which values get memory. Every other value is inlined into those that use it.
2. `placement` gives those values buffers, and turns updates back into in-place writes.
3. `addressing` makes each a stage: a loop nest over flat offsets, ordered by stride.
4. `grouping` lets stages share outer loops wherever `dependence` allows.
5. `chains` lets matrix products share outer loops with the kernels around them.
6. `locals` shrinks temporaries that live within one iteration, and `emission` writes the IR.
"""

from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenfold.passes.fusion.emission import KernelTable, emit_program
from tenfold.passes.rewriting import functions


class Fuse(ModulePass):
    name = "fuse"
    for_cpu: ClassVar[bool] = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels, programs = KernelTable(), []
        for function in functions(op):
            programs.append(emit_program(function, kernels, for_cpu=self.for_cpu))
            op.body.block.erase_op(function)
        op.body.block.add_ops([*kernels.all(), *programs])


class FuseForGPU(Fuse):
    """Leaves each matrix product a kernel of its own, which the GPU's back end cuts up by itself."""

    name = "fuse-for-gpu"
    for_cpu = False
