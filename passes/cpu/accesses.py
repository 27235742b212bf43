"""Analysis of a kernel's loads and stores: where they go, and the patterns that vectors serve well."""

from collections import defaultdict
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.index import Remainder, variables_of
from tenfold.dialects.affine.sizes import hint, is_symbolic, provably
from tenfold.dialects.kernel import LoopOp

Access: TypeAlias = kernel.LoadOp | kernel.StoreOp

LINE_BYTES = 64
LONGEST_SHUFFLED_STRIDE = 4
"""Up to this stride, a vector is loaded whole and shuffled; beyond it, it is gathered."""


def accesses_in(loop: LoopOp) -> list[Access]:
    return [op for op in loop.body.walk() if isinstance(op, kernel.LoadOp | kernel.StoreOp)]


def sliding(index: SSAValue) -> tuple[kernel.PositionOp, SSAValue] | None:
    """The position and the shift, if the index is a clamp of their sum."""
    total = index.owner.operands[0].owner if isinstance(index.owner, kernel.ClampOp) else None
    if isinstance(total, ten.ELEMENTWISE["add"]):
        for position, shift in (total.operands, total.operands[::-1]):
            if isinstance(position.owner, kernel.PositionOp):
                return position.owner, shift
    return None


def wrapping(index: Index, lane: Var) -> Remainder | None:
    """The term `(lane + shift) % n`, if the index depends on the lane in no other way."""
    match [atom for atom in index.terms if lane in variables_of(atom)]:
        case [Remainder(numerator, divisor) as cycle] if provably(divisor, ">=", lane.extent) or is_symbolic(
            divisor
        ):
            return None if lane in (numerator - Index.of(lane)).variables else cycle
    return None


def is_usually_one(stride: int) -> bool:
    """As along an axis whose size is from data, and which broadcasts if that is 1."""
    return is_symbolic(stride) and hint(stride) == 1


def private_parameters(module: ModuleOp) -> list[BlockArgument]:
    """The kernels' buffers that nothing else uses, and that keep nothing from one launch to the next."""
    launches = defaultdict[str, list[kernel.LaunchOp]](list)
    for program in (op for op in module.ops if isinstance(op, kernel.ProgramOp)):
        for launch in (op for op in program.walk() if isinstance(op, kernel.LaunchOp)):
            launches[launch.kernel].append(launch)

    def is_private(buffer: SSAValue, launch: kernel.LaunchOp) -> bool:
        owner = buffer.owner
        return isinstance(owner, kernel.AllocOp) and buffer.has_one_use() and owner.parent is launch.parent

    return [
        parameter
        for function in module.ops
        if isinstance(function, kernel.KernelOp) and launches[function.symbol]
        for parameter in function.body.args
        if all(is_private(launch.operands[parameter.index], launch) for launch in launches[function.symbol])
    ]
