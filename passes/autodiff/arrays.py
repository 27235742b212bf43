"""Derivatives of the primitives that move and combine elements."""

import math

from tenfold.dialects import ten
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.reductions import WideningContractOp
from tenfold.dialects.types import Shape
from tenfold.passes.autodiff.elementwise import gap, inverse, scale
from tenfold.passes.autodiff.rules import TANGENT, Tangents
from tenfold.passes.autodiff.transposition import flip, part

EXTREMES = ("maximum", "minimum", "fmax", "fmin")


@TANGENT.define(ten.BroadcastOp, ten.ReshapeOp, ten.TransposeOp, ten.SliceOp, ten.UpdateOp, ten.BarrierOp)
@TANGENT.define(ten.ConcatenateOp, ten.GatherOp, ten.CumulativeOp, ten.WindowsOp, ten.RefineOp, ten.StretchOp)
def _linear(op: Primitive, operands: list[Value], y: Value, tangents: Tangents) -> Value:
    """The same op, on the tangents of the operands that hold data rather than positions."""
    return y.builder.emit(type(op), _filled(operands, tangents, y), **op.parameters)[0]


def _filled(operands: list[Value], tangents: Tangents, y: Value) -> list[Value]:
    return [
        t if t is not None else y.like(0).broadcast(x.shape) if x.dtype == y.dtype else x
        for x, t in zip(operands, tangents, strict=True)
    ]


@TANGENT.define(ten.ContractOp, WideningContractOp)
def _contract(op: ten.ContractOp, operands: list[Value], y: Value, tangents: Tangents) -> Value:
    pairs = ((tangents[0], operands[1]), (operands[0], tangents[1]))
    wide = [(a.cast(y.dtype), b.cast(y.dtype)) for a, b in pairs if a is not None and b is not None]
    terms = [a.contract(b, **op.parameters) for a, b in wide]
    return sum(terms[1:], terms[0])


@TANGENT.define(ten.ReduceOp)
def _reduce(op: ten.ReduceOp, operands: list[Value], y: Value, tangents: Tangents) -> Value | None:
    (x,), (t,) = operands, tangents
    if t is None or not x.size:
        return None

    def total(terms: Value) -> Value:
        return terms.reduce("add", op.axes)

    kept = [axis for axis in range(x.ndim) if axis not in op.axes]
    match op.combine:
        case "add":
            return total(t)
        case "multiply":
            return total(scale(t, _product_of_others(x, kept, op.axes)))
        case "hypot":
            return total(scale(t, scale(x, inverse(y).broadcast(x.shape, kept))))
        case "logaddexp" | "logaddexp2":
            weights = gap(x, y.broadcast(x.shape, kept)).apply(op.combine.removeprefix("logadd"))
            return scale(total(scale(t, weights)), inverse(total(weights)))
    assert op.combine in EXTREMES
    won = _is_winner(x, y.broadcast(x.shape, kept), op.combine)
    return scale(total(won.select(t, 0)), inverse(total(won.cast(x.dtype))))


def _is_winner(x: Value, extreme: Value, combine: str) -> Value:
    return x.equal(extreme) if combine in ("fmax", "fmin") else x.equal(extreme) | x.apply("isnan")


def _product_of_others(x: Value, kept: list[int], axes: Shape) -> Value:
    """What lies before each element times what lies after it. Zeros rule out dividing the whole product."""
    order, last = [*kept, *axes], len(kept)
    moved = x.transpose(order)
    rows = moved.reshape((*moved.shape[:last], math.prod(moved.shape[last:])))

    def before(factors: Value) -> Value:
        ones = x.like(1).broadcast((*rows.shape[:last], 1))
        shifted = x.builder.concatenate([ones, part(factors, last, 0, rows.shape[last] - 1)], last)
        return shifted.cumulative("multiply", last)

    others = scale(before(rows), flip(before(flip(rows, last)), last))
    return others.reshape(moved.shape).transpose(map(order.index, range(x.ndim)))


@TANGENT.define(ten.ScatterOp)
def _scatter(op: ten.ScatterOp, operands: list[Value], y: Value, tangents: Tangents) -> Value:
    (x, new, *indices), (t, t_new, *_) = operands, _filled(operands, tangents, y)
    if op.combine is None:
        return t.scatter(t_new, *indices)
    if op.combine in ("add", "subtract"):
        signed = t_new if op.combine == "add" else -t_new
        return t if tangents[1] is None else t.scatter(signed, *indices, combine="add")
    assert op.combine in EXTREMES
    stayed, won = _is_winner(x, y, op.combine), _is_winner(new, y.gather(*indices), op.combine)
    ties = stayed.cast(y.dtype).scatter(won.cast(y.dtype), *indices, combine="add")
    return scale(stayed.select(t, 0).scatter(won.select(t_new, 0), *indices, combine="add"), inverse(ties))
