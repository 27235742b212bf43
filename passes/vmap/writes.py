"""Writes that spare the elements which do not take a branch, so that all branches can share one array."""

from xdsl.ir import BlockArgument, OpResult, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.regions import returned
from tenfold.passes.rewriting import operands_of
from tenfold.passes.vmap.batch import Batch, mapped

Write = ten.UpdateOp | ten.ScatterOp


def overwrites(result: OpResult) -> tuple[int, list[Write]] | None:
    """If a result of a `cond` or `scan` is one operand with parts written: its position, and the writes."""
    op, origins = result.op, set()
    writes: list[Write] = []
    for region in op.regions:
        origin = _before_writes(returned(region.block)[result.index], writes)
        origins.add(origin.index if isinstance(origin, BlockArgument) else None)
    first, *others = origins
    if first is None or others:
        return None
    if isinstance(op, ten.ScanOp):
        return (first, writes) if first == result.index < op.carries else None
    return first + 1, writes


def _before_writes(value: SSAValue, writes: list[Write]) -> SSAValue:
    while isinstance(value, OpResult):
        if isinstance(op := value.op, Write):
            position, more = 0, [op]
        elif isinstance(op, ten.CondOp | ten.ScanOp) and (found := overwrites(value)):
            position, more = found
        else:
            break
        writes += more
        value = op.operands[position]
    return value


def masked_write(batch: Batch, write: Value, whole: Value) -> Value:
    """Do to the active elements of `whole` what the batched `write` does."""
    op, (_, part, *place) = write.handle.owner, operands_of(write)
    if isinstance(op, ten.UpdateOp):
        (before,) = batch.builder.emit(ten.SliceOp, [whole, *place], shape=part.shape, **op.parameters)
        return batch.builder.emit(
            type(op), [whole, batch.masked(*mapped([part, before])), *place], **op.parameters
        )[0]
    before = whole.gather(*place)
    if op.combine is not None:
        whole = whole.scatter(part, *place, combine=op.combine)
        part = whole.gather(*place)
    return whole.scatter(batch.masked(*mapped([part, before])), *place)
