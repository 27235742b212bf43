"""Emits `ten.stretch` to broadcast an axis that only the run knows to have one element."""

from collections.abc import Sequence
from typing import Any

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import is_exactly, is_from_data
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.primitive import broadcast_shapes, stretches_to
from tenfold.dialects.types import Shape
from tenfold.frontend.data_sizes.oracle import SizeOracle


def stretched_operands(
    sizes: SizeOracle, op: type[ten.Primitive], operands: Sequence[Value], parameters: dict[str, Any]
) -> Sequence[Value]:
    if not any(is_from_data(*x.shape) for x in operands):
        return operands
    if op is ten.BroadcastOp:
        return [_stretched(sizes, operands[0], tuple(parameters["shape"][n] for n in parameters["axes"]))]
    first = 0 if issubclass(op, ten.ElementwiseOp) else {ten.GatherOp: 1, ten.ScatterOp: 2}.get(op)
    if first is None:
        return operands
    shape = broadcast_shapes(*(x.shape for x in operands[first:]))
    return [
        *operands[:first],
        *(_stretched(sizes, x, shape[len(shape) - x.ndim :]) for x in operands[first:]),
    ]


def _stretched(sizes: SizeOracle, x: Value, wanted: Shape) -> Value:
    def is_open(own: int, size: int) -> bool:
        if not (is_from_data(own) and stretches_to(own, size)):
            return False
        return not (is_exactly(sizes.refined(own), 1) or is_exactly(sizes.refined(own - size), 0))

    if len(wanted) != x.ndim or not (axes := [n for n in range(x.ndim) if is_open(x.shape[n], wanted[n])]):
        return x
    shape = tuple(wanted[n] if n in axes else size for n, size in enumerate(x.shape))
    return x.builder.emit(ten.StretchOp, [x], shape=shape, axes=tuple(axes))[0]
