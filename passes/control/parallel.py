"""Automatic parallelization of an outer loop that holds other loops, each step in memory of its own.

    kernel.for %i < 500 {                       kernel.parallel %i < 500 {
      %root = kernel.while ... { ... }    ->      %root = kernel.while ... { ... }
      kernel.store %root, %y[%i]                  kernel.store %root, %y[%i]
    }                                           }

`parallelize` turns independent steps into array operations. This is for the loops that it has to leave,
whose steps can still go to different threads, or to different programs of a GPU.
"""

from collections import defaultdict

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import kernel
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.index import fit_within
from tenfold.dialects.kernel.memory import offset_of, var_of
from tenfold.passes.control.carries import replace, unscheduled_control_flow


class ParallelizeKernels(ModulePass):
    name = "parallelize-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_control_flow(op):
            for loop in [each for each in function.body.ops if isinstance(each, kernel.ForOp)]:
                holds_a_loop = any(isinstance(x, kernel.CarryingOp | kernel.LoopOp) for x in loop.body.walk())
                if holds_a_loop and _has_independent_steps(loop):
                    parallel = kernel.ParallelOp.make(regions=[loop.detach_region(0)])
                    parallel.location = loop.location
                    function.body.insert_op_before(parallel, loop)
                    replace(loop, [])


def _has_independent_steps(loop: kernel.ForOp) -> bool:
    if loop.results or any(isinstance(op, kernel.ReturnOp | kernel.MatmulOp) for op in loop.walk()):
        return False
    offsets, written = defaultdict[SSAValue, set[Index]](set), set()
    for op in loop.walk():
        if isinstance(op, kernel.LoadOp | kernel.StoreOp) and not loop.is_ancestor(op.buffer.owner):
            offsets[op.buffer].add(offset_of(op))
            if isinstance(op, kernel.StoreOp):
                written.add(op.buffer)
    return all(_tell_the_step(offsets[buffer], var_of(loop.variable)) for buffer in written)


def _tell_the_step(offsets: set[Index], step: Var) -> bool:
    """Whether no two steps have an element in common: each has a block of its own, or a column."""
    first, *others = offsets
    if not (stride := first.coefficient(step)):
        return False
    within = [offset - Index.of(step) * stride for offset in offsets]
    if any(step in each.variables for each in within):
        return False
    return fit_within(within, stride) or (not others and first.is_one_to_one())
