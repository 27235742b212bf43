"""Questions about loop nests, ways to rebuild them, and the few ops that only a GPU kernel has."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from xdsl.ir import Block, Operation, Region, SSAValue

from tenfold.dialects import kernel
from tenfold.dialects.base import Op, Parameter
from tenfold.dialects.dtypes import DType
from tenfold.dialects.kernel import BufferType, Index, LoopOp, Var, buffer_of, extent_of
from tenfold.dialects.types import array_type

OpT = TypeVar("OpT", bound=Op)
Access = kernel.LoadOp | kernel.StoreOp


class PieceOp(kernel.ParallelOp):
    """Runs only the `chunk` iterations whose number its operand gives. The last piece may be shorter."""

    name = "kernel.piece"
    chunk = Parameter[int]()


class MatmulPiecesOp(kernel.MatmulOp):
    """Runs its body on the sum of each `chunk` products. The depth variable is where that piece begins."""

    name = "kernel.matmul_pieces"
    chunk = Parameter[int]()


class RunningOp(Op):
    """Combines a seed, its second operand, with its first operand in all iterations up to this one."""

    name = "kernel.running"
    combine = Parameter[str]()


class AtomicOp(kernel.StoreOp):
    """Combines its value with the element, which other iterations may do too."""

    name = "kernel.atomic"
    combine = Parameter[str]()


# Questions


def length(loop: LoopOp) -> int:
    return loop.chunk if isinstance(loop, PieceOp) else loop.extent


def loops_in(block: Block) -> list[LoopOp]:
    return [op for op in block.ops if isinstance(op, LoopOp)]


def loops_around(op: Operation) -> list[LoopOp]:
    """Outermost first."""
    parent = op.parent_op()
    return [*loops_around(parent), parent] if isinstance(parent, LoopOp) else []


def product_in(function: kernel.KernelOp) -> kernel.MatmulOp | None:
    return next((op for op in function.body.ops if isinstance(op, kernel.MatmulOp)), None)


def locals_in(function: kernel.KernelOp) -> list[kernel.LocalOp]:
    return [op for op in function.walk() if isinstance(op, kernel.LocalOp)]


def counts_pieces(loop: LoopOp) -> bool:
    return any(isinstance(use.operation, PieceOp) for use in loop.variable.uses)


def work(op: Operation) -> int:
    """How many innermost iterations it has."""
    return length(op) * max(1, sum(map(work, op.body.ops))) if isinstance(op, LoopOp) else 0


def accesses(op: Operation) -> Iterator[Access]:
    return (each for each in op.walk() if isinstance(each, Access))


def is_written(buffer: SSAValue) -> bool:
    return any(isinstance(use.operation, kernel.StoreOp) for use in buffer.uses)


def is_repeatable(op: Operation) -> bool:
    """Whether any program may run the op at any time, and all get the same."""
    if isinstance(op, kernel.LoadOp):
        return not is_written(op.buffer)
    return not (op.regions or isinstance(op, kernel.StoreOp | kernel.LocalOp | kernel.YieldOp | RunningOp))


def carries_values(loop: LoopOp) -> bool:
    """Whether its iterations meet in a reduction or a scan, and so belong in one program."""
    return bool(loop.reduce) or any(isinstance(op, RunningOp) for op in loop.body.ops)


def grid_loops(function: kernel.KernelOp) -> list[LoopOp]:
    """The outer loops whose iterations can be dealt to different programs."""
    loops: list[LoopOp] = []
    while True:
        match [op for op in (loops[-1] if loops else function).body.ops if not is_repeatable(op)]:
            case [loop] if type(loop) is kernel.ParallelOp and not carries_values(loop):
                loops.append(loop)
            case _:
                return loops


def var_of(value: SSAValue) -> Var:
    """The same variable in the expressions of every op."""
    return Var(id(value), extent_of(value))


def offset_of(op: kernel.IndexedOp) -> Index:
    return op.index.substitute(
        {Var(position, extent_of(x)): Index.of(var_of(x)) for position, x in enumerate(op.variables)}
    )


# Rebuilding


def flattened(variables: Sequence[SSAValue]) -> Index:
    """Numbers the combinations of the variables' values in C order."""
    total = Index()
    for variable in variables:
        total = total * extent_of(variable) + Index.of(var_of(variable))
    return total


def bound(offset: Index, candidates: Iterable[SSAValue]) -> tuple[Index, list[SSAValue]]:
    """The inverse of `offset_of`: an index over operand positions, and those operands."""
    variables = [x for x in dict.fromkeys(candidates) if var_of(x) in offset.variables]
    positions = {var_of(x): Index.of(Var(position, extent_of(x))) for position, x in enumerate(variables)}
    return offset.substitute(positions), variables


def load(buffer: SSAValue, offset: Index, variables: Iterable[SSAValue] = ()) -> kernel.LoadOp:
    index, used = bound(offset, variables)
    return kernel.LoadOp.make([buffer, *used], [array_type((), buffer_of(buffer).dtype)], index=index)


def store(
    buffer: SSAValue, value: SSAValue, offset: Index, variables: Iterable[SSAValue] = ()
) -> kernel.StoreOp:
    index, used = bound(offset, variables)
    return kernel.StoreOp.make([buffer, value, *used], index=index)


def parallel(body: Block, results: Sequence[Any] = (), reduce: Iterable[str] = ()) -> kernel.ParallelOp:
    return kernel.ParallelOp.make((), results, [Region(body)], reduce=tuple(reduce))


def insert_before(anchor: Operation, op: OpT) -> OpT:
    assert anchor.parent is not None
    op.location = anchor.location
    anchor.parent.insert_op_before(op, anchor)
    return op


def erase(op: Operation) -> None:
    op.detach()
    op.erase(safe_erase=False)


def erase_unused(block: Block) -> None:
    for op in reversed(list(block.ops)):
        for region in op.regions:
            erase_unused(region.block)
        if (is_repeatable(op) or isinstance(op, kernel.LoadOp)) and not any(r.uses for r in op.results):
            erase(op)


def add_scratch(inside: Operation, dtype: DType, size: int) -> SSAValue:
    """One more parameter for the enclosing kernel. The launch plan finds memory for it."""
    while not isinstance(inside, kernel.KernelOp):
        parent = inside.parent_op()
        assert parent is not None
        inside = parent
    return inside.body.insert_arg(BufferType((dtype, size)), len(inside.body.args))


def move_to_scratch(local: kernel.LocalOp) -> None:
    """Give each iteration of the loops around a local its own stretch of global memory."""
    declared = buffer_of(local.result)
    # The variable of a piece already tells which piece it is.
    implied = {loop.operands[0] for loop in loops_around(local) if isinstance(loop, PieceOp)}
    outer = [loop.variable for loop in loops_around(local) if loop.variable not in implied]
    scratch = add_scratch(local, declared.dtype, declared.size * math.prod(map(extent_of, outer)))
    for op in [use.operation for use in local.result.uses]:
        assert isinstance(op, Access)
        index, variables = bound(flattened(outer) * declared.size + offset_of(op), [*outer, *op.variables])
        operands = [scratch, *op.operands[1 : op.leading], *variables]
        moved = insert_before(
            op, type(op).make(operands, op.result_types, (), **op.parameters | {"index": index})
        )
        for old, new in zip(op.results, moved.results, strict=True):
            old.replace_all_uses_with(new)
        erase(op)
    erase(local)
