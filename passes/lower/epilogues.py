"""Moves elementwise nests into the matmul whose result they read."""

from dataclasses import replace

from tenfold.dialects.affine import Index
from tenfold.dialects.loop.nests import (
    Nest,
)
from tenfold.dialects.types import dense_strides
from tenfold.passes.lower.dependence import shared_accesses


def as_epilogue(nest: Nest, members: list[Nest]) -> Nest | None:
    """The nest over the variables of the matmul `members[0]`, if it can run on each sum as it is done."""
    matmul = members[0]
    if not nest.is_elementwise or nest.size != matmul.size:
        return None
    if any(operand.buffer is nest.store.buffer for operand in matmul.loads):
        return None
    written = {member.store.buffer: member.store.offset for member in members}
    read = next((load for load in nest.loads if load.buffer in written), None)
    if read is None or not read.offset.is_linear:
        return None

    # If the nest reads each element once, the offset that is written tells the nest's variables.
    variables = sorted((axis.var for axis in nest.axes), key=read.offset.stride, reverse=True)
    shape = [var.extent for var in variables]
    position = written[read.buffer] - read.offset.constant
    if read.offset - read.offset.constant != Index.dot(map(Index.of, variables), dense_strides(shape)):
        return None
    if (position.low, position.high) != (0, nest.size - 1):
        return None
    values = dict(zip(variables, position.digits(shape), strict=True))
    moved = replace(nest, axes=matmul.axes, indices=tuple(index.substitute(values) for index in nest.indices))

    along_rows = moved.store.offset.stride(matmul.axes[2].var) == 1
    pairs = (pair for member in members for pair in shared_accesses(member, moved))
    return (
        moved
        if along_rows and all(first == second for first, second, is_written in pairs if is_written)
        else None
    )
