"""Questions about a kernel's loop nests, which the verifier, the passes and the back end all ask."""

import math
from collections.abc import Iterable, Iterator

from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects import kernel
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import highest, lowest
from tenfold.dialects.base import Terminator
from tenfold.dialects.gpu.ops import GridOp, InclusiveScanOp
from tenfold.dialects.kernel import LoopOp, buffer_of
from tenfold.dialects.kernel.control import ancestors
from tenfold.dialects.kernel.memory import offset_of, var_of

Access = kernel.LoadOp | kernel.StoreOp

_LARGEST_NARROW_OFFSET = 2**31 - 2**20
"""Leaves room for the lanes beyond a loop's end."""


def loops_in(block: Block) -> list[LoopOp]:
    """The outermost ones, through any control flow."""
    found: list[LoopOp] = []
    for op in block.ops:
        if isinstance(op, kernel.ControlOp):
            found += (loop for region in op.regions for loop in loops_in(region.block))
        elif isinstance(op, LoopOp):
            found.append(op)
    return found


def loops_around(op: Operation) -> list[LoopOp]:
    """Outermost first."""
    return [each for each in ancestors(op) if isinstance(each, LoopOp)][::-1]


def product_in(function: kernel.KernelOp) -> kernel.MatmulOp | None:
    return next((op for op in function.body.ops if isinstance(op, kernel.MatmulOp)), None)


def sole_product(function: kernel.KernelOp) -> kernel.MatmulOp | None:
    """The kernel's product, if it has no loop, no local and nothing else that only one program may run."""
    match [op for op in function.body.ops if not is_repeatable(op)]:
        case [kernel.MatmulOp() as product]:
            is_flat = not any(op.regions or isinstance(op, kernel.LocalOp) for op in product.body.ops)
            return product if is_flat else None
    return None


def locals_in(function: kernel.KernelOp) -> list[kernel.LocalOp]:
    return [op for op in function.walk() if isinstance(op, kernel.LocalOp)]


def accesses(op: Operation) -> Iterator[Access]:
    return (each for each in op.walk() if isinstance(each, Access))


def is_written(buffer: SSAValue) -> bool:
    return any(isinstance(use.operation, kernel.StoreOp) for use in buffer.uses)


def is_repeatable(op: Operation) -> bool:
    """Whether any program may run the op at any time, and all get the same."""
    if isinstance(op, kernel.LoadOp):
        return not is_written(op.buffer)
    return not (op.regions or isinstance(op, kernel.StoreOp | kernel.LocalOp | Terminator | InclusiveScanOp))


def carries_values(loop: LoopOp) -> bool:
    """Whether its iterations meet in a reduction or a scan, and so belong in one program."""
    return bool(loop.reduce) or any(isinstance(op, InclusiveScanOp) for op in loop.body.ops)


def independent_loops(function: kernel.KernelOp) -> list[LoopOp]:
    """The outer loops whose iterations can be dealt to different programs."""
    loops: list[LoopOp] = []
    while True:
        match [op for op in (loops[-1] if loops else function).body.ops if not is_repeatable(op)]:
            case [kernel.ParallelOp() as loop] if not isinstance(loop, kernel.ChunkOp) and not carries_values(
                loop
            ):
                loops.append(loop)
            case _:
                return loops


def grid_of(function: kernel.KernelOp) -> list[LoopOp]:
    """The loops that are dealt to different programs, outermost first."""
    return [op for op in function.walk() if isinstance(op, GridOp)]


def stride_along(offset: Index, loop: LoopOp) -> float:
    return abs(offset.stride(var_of(loop.variable))) or math.inf


def indexing_loops(op: Access, loops: Iterable[LoopOp]) -> list[LoopOp]:
    """Those of the loops whose variables are in the offset, by rising stride."""
    offset = offset_of(op)
    found = (loop for loop in loops if var_of(loop.variable) in offset.variables)
    return sorted(found, key=lambda loop: stride_along(offset, loop))


def fits_32_bits(function: kernel.KernelOp) -> bool:
    """Whether every variable does, and every part of an offset."""
    largest = 0
    for op in function.walk():
        if isinstance(op, kernel.IndexedOp):
            parts = 2 if isinstance(op, Access) and buffer_of(op.buffer).dtype.kind == "c" else 1
            largest = max(largest, _reach(op.index) * parts)
        elif isinstance(op, kernel.MatmulOp):
            largest = max(
                largest, _reach(op.left), _reach(op.right), *(highest(v.extent) for v in op.variables)
            )
        elif isinstance(op, kernel.ForOp):
            largest = max(largest, highest(op.extent))
        elif isinstance(op, LoopOp):
            largest = max(largest, highest(op.extent + op.length * isinstance(op, kernel.ChunkOp)))
    return largest <= _LARGEST_NARROW_OFFSET


def _reach(index: Index) -> int:
    def magnitude(size: int) -> int:
        return max(highest(size), -lowest(size))

    terms = sum(magnitude(c) * highest(Index([(atom, 1)]).high) for atom, c in index.terms.items())
    divisions = (max(_reach(x.numerator), highest(x.divisor)) for x in index.divisions())
    return max([terms + magnitude(index.constant), *divisions])
