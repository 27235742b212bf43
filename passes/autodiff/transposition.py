"""The transposes of the linear primitives.

They are adjoints under the real inner product, `sum(real(conj(a) * b))`, which conjugates complex factors.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import highest, hint, provably
from tenfold.dialects.dtypes import INDEX, finfo
from tenfold.dialects.ten import ELEMENTWISE, Primitive, Value
from tenfold.dialects.ten.external import mask_behind
from tenfold.dialects.ten.matrices import conjugate
from tenfold.dialects.ten.primitive import broadcast_shapes
from tenfold.dialects.ten.reductions import AxisPairs
from tenfold.dialects.ten.sizing import stretch_step
from tenfold.dialects.types import Shape, dense_strides
from tenfold.passes.autodiff.rules import Rules
from tenfold.passes.autodiff.tape import Tape, is_placeholder
from tenfold.passes.rewriting import made_by, operands_of

TRANSPOSE = Rules[Callable[..., None]]()
"""Takes the result's cotangent, the operands and the parameters, and credits the linear operands."""

ROUTINE_TRANSPOSES: dict[str, Callable[..., Value]] = {}
"""From the result's cotangent and the operands to the cotangent of the last operand."""

_PRODUCTS = (ELEMENTWISE["multiply"], ELEMENTWISE["scale"], ten.ContractOp, ten.ConvolveOp)
_MOST_COMPARED = 8
"""Up to this many writes of a scatter, comparing all pairs is the quickest way to find repeated places."""


def is_linear(op: Primitive, positions: Sequence[int]) -> bool:
    """Whether the op is linear in these operands together."""
    if isinstance(op, _PRODUCTS):
        return len(positions) == 1
    if isinstance(op, ELEMENTWISE["divide"]):
        return list(positions) == [0]
    if isinstance(op, ten.LibraryOp):
        is_plain_function = op.routine in ("cofactors", "expm") and len(op.operands) == 1
        is_last = list(positions) == [len(op.operands) - 1]
        return op.routine in ROUTINE_TRANSPOSES and is_last and not is_plain_function
    return type(op) in TRANSPOSE and getattr(op, "combine", None) in (None, "add", "subtract")


def run_backwards(tape: Tape) -> None:
    while tape.steps:
        kind, operands, parameters, result = tape.steps.pop()
        if (cotangent := result.take()) is not None and cotangent.size:
            TRANSPOSE[kind](cotangent, *operands, **parameters)


def _credit(x: Value, cotangent: Callable[[], Value], axes: Shape | None = None) -> None:
    """If `x` is linear, add a cotangent to its total, summed over the axes that it was broadcast along."""
    if not is_placeholder(x):
        return
    wide = cotangent()
    sizes = dict(zip(range(wide.ndim - x.ndim, wide.ndim) if axes is None else axes, x.shape, strict=True))
    stretched = [axis for axis, size in enumerate(wide.shape) if size != sizes.get(axis, 1)]
    x.handle.add((wide.reduce("add", stretched) if stretched else wide).reshape(x.shape))


def _elementwise(name: str, *transposes: Callable[..., Value] | None) -> None:
    """For each operand, its cotangent as a function of the result's cotangent and the operands."""

    @TRANSPOSE.define(ELEMENTWISE[name])
    def rule(g: Value, *operands: Value, **_: Any) -> None:
        for x, transpose in zip(operands, transposes, strict=True):
            if transpose is not None:
                _credit(x, lambda transpose=transpose: transpose(g, *operands))  # type: ignore[misc]


_elementwise("add", lambda g, a, b: g, lambda g, a, b: g)
_elementwise("subtract", lambda g, a, b: g, lambda g, a, b: -g)
_elementwise("negative", lambda g, x: -g)
_elementwise("multiply", lambda g, a, b: g * conjugate(b), lambda g, a, b: g * conjugate(a))
_elementwise(
    "scale", lambda g, a, b: g.apply("scale", conjugate(b)), lambda g, a, b: g.apply("scale", conjugate(a))
)
_elementwise("divide", lambda g, a, b: g / conjugate(b), None)
_elementwise("ldexp", lambda g, x, power: g.apply("ldexp", power), None)
_elementwise("select", None, lambda g, c, a, b: c.select(g, 0), lambda g, c, a, b: c.select(0, g))
_elementwise("cast", lambda g, x: g.cast(x.dtype))
_elementwise("conjugate", lambda g, z: conjugate(g))
_elementwise("real", lambda g, z: g.apply("complex", 0))
_elementwise("imag", lambda g, z: g.like(0).apply("complex", g))
_elementwise("complex", lambda g, a, b: g.apply("real"), lambda g, a, b: g.apply("imag"))


@TRANSPOSE.define(ten.BarrierOp)
def _barrier(g: Value, x: Value) -> None:
    x.handle.add(g)


@TRANSPOSE.define(ten.LibraryOp)
def _library(g: Value, *operands: Value, routine: str) -> None:
    operands[-1].handle.add(ROUTINE_TRANSPOSES[routine](g, *operands).cast(operands[-1].dtype))


@TRANSPOSE.define(ten.BroadcastOp)
def _broadcast(g: Value, x: Value, *, shape: Shape, axes: Shape) -> None:
    _credit(x, lambda: g, axes)


@TRANSPOSE.define(ten.ReshapeOp)
def _reshape(g: Value, x: Value, *, shape: Shape) -> None:
    x.handle.add(g.reshape(x.shape))


@TRANSPOSE.define(ten.RefineOp)
def _refine(g: Value, x: Value, *, shape: Shape) -> None:
    x.handle.add(g.refine(x.shape))


@TRANSPOSE.define(ten.StretchOp)
def _stretch(g: Value, x: Value, *, shape: Shape, axes: Shape) -> None:
    for axis in axes:
        rows, length = g.move_axis(axis, 0), x.shape[axis]
        places = g.builder.iota(shape[axis]) * stretch_step(length)
        zeros = g.like(0).broadcast((length, *rows.shape[1:]))
        g = zeros.scatter(rows, places, combine="add").move_axis(0, axis)
    x.handle.add(g)


@TRANSPOSE.define(ten.TransposeOp)
def _transpose(g: Value, x: Value, *, axes: Shape) -> None:
    x.handle.add(_in_order(g, axes))


def _in_order(x: Value, labels: Sequence[int]) -> Value:
    """Sort the axes by their labels. A product is turned round instead, where that does the same."""
    order = sorted(range(x.ndim), key=labels.__getitem__)
    if order != sorted(order) and (product := made_by(x, ten.ContractOp)):
        (left, right), shared = operands_of(x), len(product.batch)
        middle = left.ndim - len(product.over)
        if order == [*range(shared), *range(middle, x.ndim), *range(shared, middle)]:
            guard = None if product.guard is None else 1 - product.guard
            return right.contract(left, _swapped(product.over), _swapped(product.batch), guard)
    return x.transpose(order)


def _swapped(pairs: AxisPairs) -> AxisPairs:
    return tuple((second, first) for first, second in pairs)


@TRANSPOSE.define(ten.ContractOp)
def _contract(
    g: Value, left: Value, right: Value, *, over: AxisPairs, batch: AxisPairs, guard: int | None
) -> None:
    free = [ten.ContractOp.free_axes(x.ndim, side, batch + over) for side, x in enumerate((left, right))]
    side = int(is_placeholder(right))
    x, other = (right, left) if side else (left, right)
    first = len(batch) + (0 if side else len(free[0]))
    product = g.contract(
        conjugate(other),
        over=tuple(enumerate(free[1 - side], first)),
        batch=tuple(enumerate(pair[1 - side] for pair in batch)),
        guard=0,
    )
    summed = sorted(over, key=lambda pair: pair[1 - side])
    labels = [*(pair[side] for pair in batch), *free[side], *(pair[side] for pair in summed)]
    x.handle.add(_in_order(product, labels))


@TRANSPOSE.define(ten.ReduceOp)
def _sum(g: Value, x: Value, *, combine: str, axes: Shape) -> None:
    x.handle.add(g.broadcast(x.shape, (axis for axis in range(x.ndim) if axis not in axes)))


def flip(x: Value, axis: int) -> Value:
    starts = (x.shape[axis] - 1 if each == axis else 0 for each in range(x.ndim))
    return x.slice(starts, x.shape, (-1 if each == axis else 1 for each in range(x.ndim)))


def part(x: Value, axis: int, start: int, size: int) -> Value:
    starts = (start if each == axis else 0 for each in range(x.ndim))
    return x.slice(starts, (*x.shape[:axis], size, *x.shape[axis + 1 :]))


@TRANSPOSE.define(ten.CumulativeOp)
def _running_sum(g: Value, x: Value, *, combine: str, axis: int) -> None:
    x.handle.add(flip(flip(g, axis).cumulative("add", axis), axis))


@TRANSPOSE.define(ten.ConcatenateOp)
def _concatenate(g: Value, *pieces: Value, axis: int) -> None:
    start = 0
    for piece in pieces:
        if is_placeholder(piece) and piece.size:
            piece.handle.add(part(g, axis, start, piece.shape[axis]))
        start += piece.shape[axis]


@TRANSPOSE.define(ten.SliceOp)
def _slice(g: Value, x: Value, *shifts: Value, shape: Shape, **window: Shape) -> None:
    if shape == x.shape:
        # At most a flip, which is its own transpose.
        x.handle.add(g.builder.emit(ten.SliceOp, [g, *shifts], shape=shape, **window)[0])
    else:
        x.handle.add_to_window(g, *shifts, **window)


@TRANSPOSE.define(ten.UpdateOp)
def _update(g: Value, x: Value, new: Value, *shifts: Value, **window: Shape) -> None:
    emit = g.builder.emit
    _credit(new, lambda: emit(ten.SliceOp, [g, *shifts], shape=new.shape, **window)[0])
    _credit(x, lambda: emit(ten.UpdateOp, [g, g.like(0).broadcast(new.shape), *shifts], **window)[0])


@TRANSPOSE.define(ten.GatherOp)
def _gather(g: Value, x: Value, *indices: Value) -> None:
    x.handle.patch(lambda total: total.scatter(g, *indices, combine="add"))


@TRANSPOSE.define(ten.ScatterOp)
def _scatter(g: Value, x: Value, new: Value, *indices: Value, combine: str | None) -> None:
    held = g.gather(*indices)
    if combine is not None:
        _credit(new, lambda: held)
        _credit(x, lambda: g)
        return
    if len(indices) == 1 and mask_behind(indices[0].handle) is not None:
        _credit(new, lambda: held)
    elif is_placeholder(new):
        shape, extents = broadcast_shapes(*(index.shape for index in indices)), x.shape[: len(indices)]
        count, axes = math.prod(shape), range(len(shape))
        is_few = _MOST_COMPARED < hint(count) <= hint(math.prod(extents)) // 4
        if is_placeholder(x) and is_few and highest(count) <= _whole_numbers(g):
            # These places are about to be cleared, so until then they can hold who wrote them last.
            turns = g.builder.iota(count).cast(g.dtype).reshape(shape).broadcast(new.shape, axes)
            g = g.scatter(turns, *indices)
            last = g.gather(*indices).equal(turns)
        else:
            last = _is_last_write(extents, shape, indices).broadcast(new.shape, axes)
        _credit(new, lambda: last.select(held, 0))
    _credit(x, lambda: g.scatter(g.like(0).broadcast(new.shape), *indices))


def _whole_numbers(x: Value) -> int:
    """How far its dtype counts exactly."""
    return 1 << int(finfo(x.dtype).nmant)


def _is_last_write(extents: Shape, shape: Shape, indices: Sequence[Value]) -> Value:
    builder, count, places = indices[0].builder, math.prod(shape), math.prod(extents)
    if provably(count, "<=", 1):
        return builder.full(shape, True, bool)
    place, turn = builder.constant(0, INDEX), builder.iota(count)
    for index, extent, stride in zip(indices, extents, dense_strides(extents), strict=True):
        place += index.apply("maximum", 0).apply("minimum", extent - 1) * stride
    place = place.reshape([count])
    if provably(count * count, "<=", places):
        # A few writes into a large array must not cost as much as the array.
        last = place.reshape([count, 1]).equal(place).select(turn, 0).reduce("maximum", [1])
    else:
        last = builder.full([places], 0, INDEX).scatter(turn, place).gather(place)
    return last.equal(turn).reshape(shape)
