"""Non-temporal stores: marks the large outputs of a kernel that overflows the last cache.

    kernel.func @k(%x: f32[16777216], %y: f32[16777216])  ->  kernel.func @k(...) nontemporal=[1]

An ordinary store first reads its cache line, which is a third of the traffic of `y = f(x)`.
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.kernel import buffer_of
from tenfold.passes.manager import TargetPass


@dataclass(frozen=True)
class MarkNontemporal(TargetPass):
    name = "mark-nontemporal"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, kernel.KernelOp) and self._overflows_the_cache(function):
                large = (x for x in function.body.args if buffer_of(x).bytes_hint > self.target.l3_bytes // 8)
                dense = (x for x in large if all(_is_dense_store(use.operation) for use in x.uses))
                function.nontemporal = tuple(x.index for x in dense)

    def _overflows_the_cache(self, function: kernel.KernelOp) -> bool:
        return (
            self.target.is_x86
            and sum(buffer_of(x).bytes_hint for x in function.body.args) > self.target.l3_bytes
            and all(isinstance(op, kernel.ParallelOp) for op in function.body.walk() if op.regions)
        )


def _is_dense_store(op: Operation) -> bool:
    if not isinstance(op, kernel.StoreOp) or not op.index.is_linear:
        return False
    nbytes = math.prod(hint(var.extent) for var in op.index.variables) * buffer_of(op.buffer).dtype.itemsize
    return (
        all(isinstance(x.owner, Block) for x in op.variables) and 2 * nbytes > buffer_of(op.buffer).bytes_hint
    )
