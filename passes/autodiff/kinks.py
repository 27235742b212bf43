"""Finds the slope where the kink of `abs(x)` and a test of the sign of `x` cancel.

`sign(x) * log1p(abs(x))` is smooth at 0, and so is a sigmoid that uses `exp(-abs(x))` on both sides of a
`where`. The convention that `abs` has the slope 0 there would make them flat. So such a function is written
out again for each side of zero. Where both sides agree in value and slope, its derivatives are theirs.
"""

from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.dtypes import kind
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.regions import primitives
from tenfold.dialects.types import type_of
from tenfold.passes.autodiff.roots import derivatives, is_hidden, number_in
from tenfold.passes.autodiff.squares import function_of

_MOST_OPS = 32
_HOLDS_ON_SIDE = {"greater": 1, "greater_equal": 1, "less": -1, "less_equal": -1, "signbit": -1}
_AGREEMENT = 1e-5


def join_sides(block: Block) -> None:
    ops = primitives(block)
    for inner in (region.block for op in ops for region in op.regions):
        join_sides(inner)
    for x in dict.fromkeys(_unscaled(op.operands[0]) for op in ops if function_of(op) == "absolute"):
        if kind(type_of(x).dtype) == "f" and any(_tests_sign(use.operation, x) for use in x.uses):
            _join_at(block, x)


def _unscaled(value: SSAValue) -> SSAValue:
    """Without its positive constant factors."""
    if (function := function_of(op := value.owner)) in ("multiply", "divide") and isinstance(op, Primitive):
        for x, factor in (op.operands, op.operands[::-1])[: 1 + (function == "multiply")]:
            if (number_in(factor) or 0) > 0:
                return _unscaled(x)
    return value


def _tests_sign(op: object, x: SSAValue) -> bool:
    if not isinstance(op, ten.ElementwiseOp):
        return False
    if op.function in _HOLDS_ON_SIDE:
        return op.operands[0] is x and all(number_in(other) == 0 for other in op.operands[1:])
    return op.function in ("sign", "copysign") and op.operands[-1] is x


def _join_at(block: Block, x: SSAValue) -> None:
    """Follow the elementwise functions of `x` to those results that depend on both its size and its sign."""
    chain: list[ten.ElementwiseOp] = []
    depends: dict[SSAValue, set[str]] = {x: set()}
    for op in primitives(block):
        if is_hidden(op) or len(chain) == _MOST_OPS:
            continue
        if isinstance(op, ten.ElementwiseOp) and depends.keys() & set(op.operands):
            own = {"sign"} if _tests_sign(op, x) else {"size"} if _is_size(op, x) else set()
            depends[op.result] = own.union(*(depends.get(operand, ()) for operand in op.operands))
            chain.append(op)
    ends = [
        (count, [use for use in op.result.uses if use.operation not in chain])
        for count, op in enumerate(chain, 1)
        if len(depends[op.result]) == 2 and kind(type_of(op.result).dtype) == "f"
    ]
    for count, uses in ends:
        if uses:
            builder = IRBuilder(block, before=chain[count - 1].next_op)
            builder.location = chain[count - 1].location
            joined = _joined(builder, builder.wrap(x), chain[:count])
            for use in uses:
                use.operation.operands[use.index] = joined.handle


def _is_size(op: Primitive, x: SSAValue) -> bool:
    return function_of(op) == "absolute" and _unscaled(op.operands[0]) is x


def _joined(builder: IRBuilder, x: Value, chain: list[ten.ElementwiseOp]) -> Value:
    y = builder.wrap(chain[-1].result)
    (right, rise), (left, fall) = (_one_side(builder, x, chain, side) for side in (1, -1))
    is_continuous = x.equal(0) & right.equal(y) & left.equal(y)
    is_smooth = is_continuous & (abs(rise - fall) <= abs(rise) * _AGREEMENT) & rise.apply("isfinite")
    return y.apply("surrogate", is_smooth.select(right, y))


def _one_side(builder: IRBuilder, x: Value, chain: list[ten.ElementwiseOp], side: int) -> tuple[Value, Value]:
    """The chain's last result and its slope, with the formulas that hold where `x` has the sign of `side`."""
    before, copies = set(builder.block.ops), dict[SSAValue, Value]()
    for op in chain:
        operands = [copies[each] if each in copies else builder.wrap(each) for each in op.operands]
        if _is_size(op, x.handle):
            copy = operands[0] * side
        elif not _tests_sign(op, x.handle):
            (copy,) = builder.emit(type(op), operands, **op.parameters)
        elif op.function in _HOLDS_ON_SIDE:
            copy = builder.constant(_HOLDS_ON_SIDE[op.function] == side)
        elif op.function == "sign":
            copy = x.like(side)
        else:
            # A first operand that is zero is taken to grow on this side, as `log1p(abs(x))` does.
            copy = (operands[0] < 0).select(-operands[0], operands[0]) * side
        copies[op.result] = copy.broadcast(type_of(op.result).shape)
    end, emitted = copies[chain[-1].result], [op for op in primitives(builder.block) if op not in before]
    needed = emitted[: emitted.index(end.handle.owner) + 1]
    return end, next(derivatives(builder, x, needed, 1), end.like(0))
