"""Sign analysis: proves that a float is not negative, from how it was computed.

A sum of squares is the usual case. Through a loop the proof is by induction: a value that is met again while
its own proof is open is assumed to have the property. NaN, -0.0 and -inf count as not negative, since no
power of theirs is complex, and the operations here make no other negative number from them.
"""

from xdsl.ir import BlockArgument, OpResult, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.dtypes import INDEX, kind
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import returned
from tenfold.dialects.types import array_type, type_of
from tenfold.frontend.affine import linear, number_of
from tenfold.frontend.scope import home_of
from tenfold.frontend.trace import current_trace

_ALWAYS = frozenset(("absolute", "sqrt", "exp", "exp2", "cosh", "hypot"))
_KEEPING = frozenset(
    ("add", "multiply", "divide", "maximum", "minimum", "cast", "floor", "ceil", "trunc", "rint")
)
_CONTROL = ten.CondOp | ten.WhileOp | ten.ScanOp
_MOST_VALUES = 200


def is_never_negative(x: Value) -> bool:
    """The trace may come to rely on the signs of run-time scalars."""
    trace, pending, seen, assumed = current_trace(), [x.handle], {x.handle}, []
    builder = trace.builder
    assert isinstance(builder, IRBuilder)
    while pending:
        value = builder.wrap(pending.pop())
        if (premises := _premises(value)) is None:
            if (
                value.ndim
                or not _is_visible(value.handle)
                or (known := trace.peek(value)) is None
                or known.array < 0
            ):
                return False
            assumed.append(value)
        pending += [each for each in dict.fromkeys(premises or ()) if each not in seen]
        seen.update(pending)
        if len(seen) > _MOST_VALUES:
            return False
    return not any(trace.decide(value < 0) for value in assumed)


def _is_visible(value: SSAValue) -> bool:
    """Its block is not yet part of an op."""
    return (block := home_of(value)) is not None and block.parent is None


def _premises(x: Value) -> list[SSAValue] | None:
    """The values that must not be negative for `x` not to be. None if there is no such rule."""
    op = x.handle.owner
    if x.dtype.kind in "bu":
        return []
    if isinstance(op, ten.ConstantOp):
        return [] if _is_natural_constant(x.handle) else None
    if (sources := _through_control(x.handle)) is not None:
        return sources
    if x.dtype.kind == "i":
        is_count = isinstance(op, ten.ReduceOp) and op.combine == "add" and _is_flag(op.operands[0])
        return [] if is_count or (x.type == array_type((), INDEX) and linear(x).low >= 0) else None
    if isinstance(op, ten.ViewOp | ten.GatherOp):
        return [op.operands[0]]
    if isinstance(op, ten.ReduceOp):
        return [op.operands[0]] if op.combine in _KEEPING else None
    if isinstance(op, ten.ContractOp):
        is_square = _are_alike(x, *op.operands[:2]) and all(a == b for a, b in (*op.over, *op.batch))
        return [] if is_square and len(op.batch) == x.ndim else list(op.operands[:2])
    return _elementwise(x, op) if isinstance(op, ten.ElementwiseOp) and kind(x.dtype) == "f" else None


def _elementwise(x: Value, op: ten.ElementwiseOp) -> list[SSAValue] | None:
    if op.function in _ALWAYS or (op.function == "multiply" and _are_alike(x, *op.operands)):
        return []
    if op.function == "power":
        exponent = op.operands[1].owner
        is_even = isinstance(exponent, ten.ConstantOp) and not (exponent.value.array % 2).any()
        return [] if is_even else [op.operands[0]]
    if op.function == "maximum" and any(map(_is_natural_constant, op.operands)):
        return []
    if op.function == "select":
        return list(op.operands[1:])
    is_real = type_of(op.operands[0]).dtype.kind != "c"
    return list(op.operands) if op.function in _KEEPING and is_real else None


def _are_alike(x: Value, a: SSAValue, b: SSAValue) -> bool:
    wrap = x.builder.wrap  # type: ignore[attr-defined]
    return a is b or number_of(wrap(a)) == number_of(wrap(b))


def _is_natural_constant(value: SSAValue) -> bool:
    return isinstance(value.owner, ten.ConstantOp) and bool((value.owner.value.array >= 0).all())


def _is_flag(value: SSAValue) -> bool:
    return isinstance(value.owner, ten.CastOp) and type_of(value.owner.operands[0]).dtype.kind == "b"


def _through_control(value: SSAValue) -> list[SSAValue] | None:
    """What may flow into a result or an argument of a finished branch or loop."""
    assert isinstance(value, BlockArgument | OpResult)
    op = value.block.parent_op() if isinstance(value, BlockArgument) else value.op
    if not isinstance(op, _CONTROL):
        return None
    position, operands = value.index, op.operands[not isinstance(op, ten.ScanOp) :]
    ends = [returned(block)[isinstance(op, ten.WhileOp) :] for block in op.blocks]
    if position < getattr(op, "carries", 0):
        return [operands[position], ends[0][position]]
    return [operands[position]] if isinstance(value, BlockArgument) else [end[position] for end in ends]
