"""`ten.watch` checks each tangent or cotangent that passes it, and goes on to watch their derivatives."""

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.passes.autodiff.rules import TANGENT, Tangents
from tenfold.passes.autodiff.tape import is_placeholder
from tenfold.passes.autodiff.transposition import TRANSPOSE


def _watched(derivative: Value, message: str) -> Value:
    builder = derivative.builder
    if not is_placeholder(derivative):
        builder.check(derivative.apply("isfinite").reduce("bitwise_and"), FloatingPointError, message)
    return builder.emit(ten.WatchOp, [derivative], message=message)[0]


@TANGENT.define(ten.WatchOp)
def _tangent(op: ten.WatchOp, operands: list[Value], y: Value, tangents: Tangents) -> Value | None:
    return None if tangents[0] is None else _watched(tangents[0], op.message)


@TRANSPOSE.define(ten.WatchOp)
def _transpose(g: Value, x: Value, *, message: str) -> None:
    x.handle.add(_watched(g, message))
