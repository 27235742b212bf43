"""Batching rules for convolutions and sliding windows."""

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.convolution import operand_roles
from tenfold.dialects.types import Shape
from tenfold.passes.vmap.batch import Batch, Batched, batches, flags_of

_AXES = {
    "input": {"output": 0, "group": -2, "kernel": -1},
    "kernel": {"input": -3, "group": -2, "output": -1},
    "output": {"input": 0, "group": -2, "kernel": -1},
}
"""For each of the three arrays: the axis that it shares with just one other, and the one that all share."""


@batches(ten.WindowsOp)
def _windows(batch: Batch, op: ten.WindowsOp, operands: list[Batched]) -> Value:
    return operands[0].value.windows([axis + 1 for axis in op.axes], op.sizes, op.strides, op.dilations)


@batches(ten.ConvolveOp)
def _convolve(batch: Batch, op: ten.ConvolveOp, operands: list[Batched]) -> Value | list[Batched]:
    """The batch joins the axis that the mapped operands share with the result: one larger convolution."""
    # The derivative multiplies each side by a cotangent, whose zeros would not cancel a NaN in garbage.
    any_mapped, all_mapped = any(flags_of(operands)), all(flags_of(operands))
    operands = [batch.zeroed(x) if x.mapped == any_mapped else x for x in operands]
    if not any_mapped:
        return [Batched(operands[0].value.convolve(operands[1].value, **op.parameters), False)]

    def joined(x: Batched, role: str) -> Value:
        axis = _AXES[role]["group" if all_mapped else op.gives] % len(x.shape)
        return x.value.move_axis(0, axis).reshape(widened(x.shape, axis)) if x.mapped else x.value

    def widened(shape: Shape, axis: int) -> Shape:
        return (*shape[:axis], batch.size * shape[axis], *shape[axis + 1 :])

    roles = operand_roles(op.gives)
    axis = _AXES[op.gives]["group" if all_mapped else roles[operands[1].mapped]] % len(op.shape)
    a, b = map(joined, operands, roles)
    (result,) = batch.builder.emit(
        ten.ConvolveOp, [a, b], **op.parameters | {"shape": widened(op.shape, axis)}
    )
    return result.reshape((*op.shape[:axis], batch.size, *op.shape[axis:])).move_axis(axis, 0)
