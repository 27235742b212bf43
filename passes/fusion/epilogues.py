"""Moves elementwise stages into the matrix product whose result they read."""

from dataclasses import replace

from tenfold.dialects.kernel import Index
from tenfold.dialects.types import dense_strides
from tenfold.passes.fusion.dependence import shared_accesses
from tenfold.passes.fusion.stages import Stage


def as_epilogue(stage: Stage, members: list[Stage]) -> Stage | None:
    """The stage over the variables of the product `members[0]`, if it can run on each sum as it is done."""
    product = members[0]
    if not stage.is_elementwise or stage.size != product.size:
        return None
    if any(operand.buffer is stage.store.buffer for operand in product.loads):
        return None
    written = {member.store.buffer: member.store.offset for member in members}
    read = next((load for load in stage.loads if load.buffer in written), None)
    if read is None or not read.offset.is_linear:
        return None

    # If the stage reads each element once, the offset that is written tells the stage's variables.
    variables = sorted((axis.var for axis in stage.axes), key=read.offset.coefficient, reverse=True)
    shape = [var.extent for var in variables]
    position = written[read.buffer] - read.offset.constant
    if read.offset - read.offset.constant != Index.dot(map(Index.of, variables), dense_strides(shape)):
        return None
    if (position.low, position.high) != (0, stage.size - 1):
        return None
    values = dict(zip(variables, position.digits(shape), strict=True))
    moved = replace(
        stage, axes=product.axes, indices=tuple(index.substitute(values) for index in stage.indices)
    )

    along_rows = moved.store.offset.stride(product.axes[2].var) == 1
    pairs = (pair for member in members for pair in shared_accesses(member, moved))
    return (
        moved
        if along_rows and all(first == second for first, second, is_written in pairs if is_written)
        else None
    )
