"""Stack promotion: lets each iteration keep its part of a temporary of symbolic size on the stack.

    kernel.parallel %i < n {                    kernel.parallel %i < n on_stack=[0] {
      ... kernel.store %e, %t[{m} * %i + %j]      ... kernel.store %e, %t[{m} * %i + %j]
      ... kernel.load %t[{m} * %i + %k]           ... kernel.load %t[{m} * %i + %k]

`contract-arrays` does this where the part has a bound. Here the call decides: a part that does not fit stays
in the temporary, whose pages are otherwise never touched. MLIR has `promote-buffers-to-stack`.
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import kernel
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import greatest, is_symbolic, least
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.kernel.control import ancestors
from tenfold.dialects.kernel.memory import offset_of, var_of
from tenfold.passes.cpu.accesses import private_parameters

STACK_BYTES = 1 << 17
"""For all of a loop's parts together."""
_MOST_PARTS = 8


@dataclass(frozen=True)
class PromoteToStack(ModulePass):
    name = "promote-to-stack"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for buffer in (x for x in private_parameters(op) if is_symbolic(buffer_of(x).size)):
            loop = _owner(buffer)
            if loop and len(loop.on_stack) < _MOST_PARTS and buffer.index not in loop.on_stack:
                loop.on_stack += (buffer.index,)


def _owner(buffer: SSAValue) -> kernel.ParallelOp | None:
    """The outermost loop, if each of its iterations uses a part of its own."""
    outermost = {list(ancestors(use.operation))[-3:][0] for use in buffer.uses}
    loop = outermost.pop() if len(outermost) == 1 else None
    while type(loop) is kernel.ParallelOp and loop.is_scalar:
        inner = [op for op in loop.body.ops if all(op.is_ancestor(use.operation) for use in buffer.uses)]
        is_deeper = inner and type(inner[0]) is kernel.ParallelOp and inner[0].is_scalar
        if not (is_deeper and part_of(buffer, inner[0])):
            return loop if part_of(buffer, loop) else None
        loop = inner[0]
    return None


class IterationPart(NamedTuple):
    start: Index
    """Over the variables of the loop, and of those around it."""
    size: int


def part_of(buffer: SSAValue, loop: kernel.ParallelOp) -> IterationPart | None:
    outer = {var_of(x.variable) for x in (loop, *ancestors(loop)) if isinstance(x, kernel.LoopOp)}
    accesses = [use.operation for use in buffer.uses]
    if not all(isinstance(op, kernel.LoadOp | kernel.StoreOp) for op in accesses):
        return None
    starts, rests = zip(*(offset_of(op).partition(outer.__contains__) for op in accesses), strict=True)
    if len(set(starts)) > 1:
        return None
    low, high = reduce(least, (x.low for x in rests)), reduce(greatest, (x.high for x in rests))
    return IterationPart(starts[0] + low, high - low + 1)
