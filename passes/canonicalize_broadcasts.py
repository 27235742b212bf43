"""Broadcast canonicalization: makes broadcasts explicit, merges them, and moves work in front of them.

%y = ten.add %x, %row : f32[4, 8]   ->   %rows = ten.broadcast %row axes=[1] : f32[4, 8]
                                         %y = ten.add %x, %rows : f32[4, 8]
"""

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.types import Shape, type_of
from tenfold.passes.folding import FoldingBuilder, FoldingPass
from tenfold.passes.rewriting import Replacement, made_by, operands_of
from tenfold.passes.simplify import Simplify


def canonicalize_broadcasts(builder: FoldingBuilder, op: Primitive, operands: list[Value]) -> Replacement:
    if isinstance(op, ten.ElementwiseOp):
        return _elementwise(builder, op, operands)
    if not isinstance(op, ten.ViewOp):
        return None
    shape = type_of(op.result).shape
    source, axes = _peeled(operands[0], range(operands[0].ndim))
    if isinstance(op, ten.BroadcastOp):
        if source is not operands[0] or source.shape == shape:
            return source.broadcast(shape, [op.axes[axis] for axis in axes])
    elif not source.ndim and made_by(operands[0], ten.BroadcastOp):
        return source.broadcast(shape)
    return None


class CanonicalizeBroadcasts(FoldingPass):
    """Afterwards, each operand of an elementwise op is a scalar or has the result's shape.

    The op is no larger than its operands make it: `exp(broadcast(x))` is `broadcast(exp(x))`.
    Also does what `simplify` does.
    """

    name = "canonicalize-broadcasts"
    rules = (*Simplify.rules, canonicalize_broadcasts)


def _peeled(value: Value, axes: Shape | range) -> tuple[Value, Shape]:
    """The value under any broadcasts and new unit axes, and where its axes lie among `axes`."""
    while True:
        if broadcast := made_by(value, ten.BroadcastOp):
            kept: Shape | None = broadcast.axes
        elif made_by(value, ten.ReshapeOp):
            kept = _surviving_axes(operands_of(value)[0].shape, value.shape)
        else:
            kept = None
        if kept is None:
            return value, tuple(axes)
        value, axes = operands_of(value)[0], tuple(axes[axis] for axis in kept)


def _surviving_axes(before: Shape, after: Shape) -> Shape | None:
    """Where the axes of `before` lie in `after`, if that only adds axes of size 1."""
    kept: list[int] = []
    for axis, size in enumerate(after):
        if len(kept) < len(before) and size == before[len(kept)]:
            kept.append(axis)
        elif size != 1:
            return None
    return tuple(kept) if len(kept) == len(before) else None


def _elementwise(builder: IRBuilder, op: ten.ElementwiseOp, operands: list[Value]) -> Replacement:
    shape = type_of(op.result).shape
    sources = [_peeled(x, range(len(shape) - x.ndim, len(shape))) for x in operands]
    sizes: dict[int, int] = {}
    for source, axes in sources:
        for axis, size in zip(axes, source.shape, strict=True):
            if sizes.get(axis, 1) == 1:
                sizes[axis] = size
    used = sorted(sizes)
    needed = tuple(sizes[axis] for axis in used)
    explicit = all(
        x.shape == (shape if source.ndim else ()) for x, (source, _) in zip(operands, sources, strict=True)
    )
    if explicit and needed == shape:
        return None
    narrow = [x.broadcast(needed, map(used.index, axes)) if x.ndim else x for x, axes in sources]
    return builder.emit(type(op), narrow, **op.parameters)[0].broadcast(shape, used)
