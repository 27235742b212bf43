"""Derivatives of convolutions and of sliding windows."""

from typing import Any

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.convolution import ROLES, operand_roles
from tenfold.dialects.types import Shape
from tenfold.passes.autodiff.rules import TANGENT, Tangents
from tenfold.passes.autodiff.tape import is_placeholder
from tenfold.passes.autodiff.transposition import TRANSPOSE, conjugate


@TANGENT.define(ten.ConvolveOp)
def _convolve(op: ten.ConvolveOp, operands: list[Value], y: Value, tangents: Tangents) -> Value:
    pairs = ((tangents[0], operands[1]), (operands[0], tangents[1]))
    terms = [a.convolve(b, **op.parameters) for a, b in pairs if a is not None and b is not None]
    return sum(terms[1:], terms[0])


@TRANSPOSE.define(ten.ConvolveOp)
def _convolve_back(g: Value, *operands: Value, gives: str, shape: Shape, **window: Any) -> None:
    """The cotangent takes the result's role, and the linear operand's becomes the one to give."""
    side = int(is_placeholder(operands[1]))
    x, wanted, other = operands[side], operand_roles(gives)[side], conjugate(operands[1 - side])
    a, b = (g if role == gives else other for role in ROLES if role != wanted)
    x.handle.add(a.convolve(b, gives=wanted, shape=x.shape, **window))


@TRANSPOSE.define(ten.WindowsOp)
def _windows_back(g: Value, x: Value, *, axes: Shape, sizes: Shape, strides: Shape, dilations: Shape) -> None:
    for axis, stride, dilation in zip(axes[::-1], strides[::-1], dilations[::-1], strict=True):
        g = _overlap_add(g, axis, x.shape[axis], stride, dilation)
    x.handle.add(g)


def _overlap_add(g: Value, axis: int, extent: int, stride: int, dilation: int) -> Value:
    """Lay the windows, whose contents are the last axis, back along `axis` and sum where they overlap.

    Each position fetches what falls on it. Unlike a scatter, that runs in parallel and fuses with its user.
    """
    count, size, last = g.shape[axis], g.shape[-1], g.ndim - 1
    before, after = range(axis), range(axis + 1, last)
    if dilation == 1 and size == stride and count * size == extent:
        side_by_side = g.transpose((*before, axis, last, *after))
        return side_by_side.reshape((*g.shape[:axis], extent, *g.shape[axis + 1 : last]))

    position = g.builder.iota(extent).reshape((extent, 1))
    if dilation == 1:
        back = g.builder.iota(-(-size // stride))
        window, tap = position // stride - back, position % stride + back * stride
        falls = tap < size
    else:
        tap = g.builder.iota(size)
        start = position - tap * dilation
        window, falls = start // stride, (start % stride).equal(0)
    falls &= (window >= 0) & (window < count)
    fetched = g.transpose((axis, last, *before, *after)).gather(window, tap)
    total = falls.broadcast(fetched.shape, (0, 1)).select(fetched, 0).reduce("add", [1])
    return total.transpose((*range(1, axis + 1), 0, *after))
