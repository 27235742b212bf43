"""Ways to build and rebuild a kernel's loop nests."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index
from tenfold.dialects.base import Op
from tenfold.dialects.dtypes import INDEX, DType
from tenfold.dialects.gpu.nests import Access, is_repeatable, loops_around
from tenfold.dialects.kernel import BufferType, buffer_of, extent_of
from tenfold.dialects.kernel.memory import bound, offset_of, var_of
from tenfold.dialects.types import array_type

OpT = TypeVar("OpT", bound=Op)


def flattened(variables: Sequence[SSAValue]) -> Index:
    """Numbers the combinations of the variables' values in C order."""
    total = Index()
    for variable in variables:
        total = total * extent_of(variable) + Index.of(var_of(variable))
    return total


def position(builder: ten.IRBuilder, *variables: SSAValue) -> ten.Value:
    """The number that `flattened` gives the current iteration of the variables' loops."""
    index, used = bound(flattened(variables), variables)
    builder.insert(op := kernel.PositionOp.make(used, [array_type((), INDEX)], index=index))
    return builder.wrap(op.result)


def load(buffer: SSAValue, offset: Index, variables: Iterable[SSAValue] = ()) -> kernel.LoadOp:
    index, used = bound(offset, variables)
    return kernel.LoadOp.make([buffer, *used], [array_type((), buffer_of(buffer).dtype)], index=index)


def store(
    buffer: SSAValue, value: SSAValue, offset: Index, variables: Iterable[SSAValue] = ()
) -> kernel.StoreOp:
    index, used = bound(offset, variables)
    return kernel.StoreOp.make([buffer, value, *used], index=index)


def parallel(body: Block, results: Sequence[Attribute] = (), reduce: Iterable[str] = ()) -> kernel.ParallelOp:
    return kernel.ParallelOp.make((), results, [Region(body)], reduce=tuple(reduce))


def insert_before(anchor: Operation, op: OpT) -> OpT:
    assert anchor.parent is not None
    op.location = anchor.location
    anchor.parent.insert_op_before(op, anchor)
    return op


def convert(op: Op, kind: type[OpT], **parameters: Any) -> OpT:
    """Replace the op by one of a class that refines it, with the same operands, body and results."""
    regions = [op.detach_region(region) for region in op.regions]
    made = insert_before(op, kind.make(op.operands, op.result_types, regions, **op.parameters | parameters))
    for old, new in zip(op.results, made.results, strict=True):
        old.replace_all_uses_with(new)
    erase(op)
    return made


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
    """One more parameter for the enclosing kernel. `Launched.allocate_scratch` finds memory for it."""
    while not isinstance(inside, kernel.KernelOp):
        parent = inside.parent_op()
        assert parent is not None
        inside = parent
    return inside.body.insert_arg(BufferType((dtype, size)), len(inside.body.args))


def move_to_scratch(local: kernel.LocalOp) -> None:
    """Give each iteration of the loops around a local its own stretch of global memory."""
    declared = buffer_of(local.result)
    # The variable of a chunk already tells which chunk it is.
    implied = {loop.counter.variable for loop in loops_around(local) if isinstance(loop, kernel.ChunkOp)}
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
