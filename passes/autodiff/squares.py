"""Makes the square of a root smooth where it is zero.

`norm(x) ** 2` is a polynomial, but the chain rule goes through a square root, which has no derivative at 0.
There the square is replaced by an equal expression without the root. Elsewhere it keeps its own rounding.
"""

from dataclasses import dataclass
from itertools import permutations

from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.dtypes import kind
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.types import type_of
from tenfold.passes.rewriting import scalar_constant

_DEEPEST_ROOT = 6
"""How many ops may lie between a root and its square."""


def smooth_squares(block: Block) -> None:
    for op in list(block.walk()):
        if function_of(op) not in ("multiply", "power") or kind(type_of(op.results[0]).dtype) != "f":
            continue
        assert isinstance(op, ten.ElementwiseOp)
        assert op.parent is not None
        builder, uses = IRBuilder(op.parent, before=op.next_op), list(op.result.uses)
        builder.location = op.location
        if (smooth := Squares(builder).without_root(op)) is not None:
            plain = builder.wrap(op.result)
            either = (plain.equal(0) & smooth.equal(0)).select(smooth, plain)
            for use in uses:
                use.operation.operands[use.index] = either.handle


def function_of(op: object) -> str | None:
    return op.function if isinstance(op, ten.ElementwiseOp) else None


@dataclass
class Squares:
    builder: IRBuilder

    def without_root(self, op: ten.ElementwiseOp) -> Value | None:
        """For `r ** 2k`, `r * r`, `(c * r) * r` and `(r / c) * r`."""
        first, second = op.operands
        if op.function == "power":
            power = scalar_constant(self.builder.wrap(second))
            if power is None or not 0 < power < 2**24 or float(power) % 2 or not _has_root(first):
                return None
            return self.of(first) if power == 2 else self.of(first).apply("power", float(power) / 2)
        if first is second:
            return self.of(first) if _has_root(first) else None
        for root, product in permutations(op.operands):
            if (function := function_of(product.owner)) in ("multiply", "divide") and _has_root(root):
                assert isinstance(product.owner, ten.ElementwiseOp)
                left, right = product.owner.operands
                if left is root or (right is root and function == "multiply"):
                    return self.of(root).apply(function, self.builder.wrap(right if left is root else left))
        return None

    def of(self, value: SSAValue, depth: int = _DEEPEST_ROOT) -> Value:
        """The square of a real value, or of the magnitude of a complex one."""
        x, op = self.builder.wrap(value), value.owner
        if kind(x.dtype) == "c":
            return x.apply("real") * x.apply("real") + x.apply("imag") * x.apply("imag")
        if not _has_root(value, depth):
            return x * x
        assert isinstance(op, ten.Primitive)
        first, *others = map(self.builder.wrap, op.operands)
        if function_of(op) == "sqrt":
            return first + 0.0  # The square of sqrt(-0.0) is +0.0.
        square = self.of(first.handle, depth - 1)
        match function_of(op):
            case "absolute" | "negative":
                return square
            case "hypot":
                return square + self.of(others[0].handle, depth - 1)
            case "multiply" | "divide" as function:
                return square.apply(function, self.of(others[0].handle, depth - 1))
        if isinstance(op, ten.ReduceOp):
            return square.reduce("add", op.axes)
        return self.builder.emit(type(op), [square, *others], **op.parameters)[0]


def _has_root(value: SSAValue, depth: int = _DEEPEST_ROOT) -> bool:
    """Whether a real value is a root, perhaps rearranged or times something else."""
    op = value.owner
    if not depth or kind(type_of(value).dtype) != "f" or not isinstance(op, ten.Primitive):
        return False
    if function_of(op) in ("sqrt", "absolute", "hypot") or (
        isinstance(op, ten.ReduceOp) and op.combine == "hypot"
    ):
        return True
    if function_of(op) == "multiply":
        return any(_has_root(x, depth - 1) for x in op.operands)
    passes_on = function_of(op) in ("divide", "negative") or isinstance(
        op, ten.ViewOp | ten.GatherOp | ten.CastOp
    )
    return passes_on and _has_root(op.operands[0], depth - 1)
