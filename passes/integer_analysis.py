"""What is known about each integer value: a linear expression over variables with known ranges."""

from itertools import count

import numpy as np
from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.dtypes import DType
from tenfold.dialects.ten import ELEMENTWISE
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.types import type_of

_EXACT_IN_FLOAT64 = 2**53
# `a OP b` holds exactly when `sign * (a - b)` is at least `least`.
_ORDERINGS = {"greater": (1, 1), "greater_equal": (1, 0), "less": (-1, 1), "less_equal": (-1, 0)}


def _limits(dtype: DType) -> tuple[int, int] | None:
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return (0, 1) if dtype.kind == "b" else None


def counter_step(loop: ten.ScanOp | ten.WhileOp, carry: int) -> int | None:
    """The constant that each step adds to an i64 scalar carry, if that is all that happens to it."""
    (body,) = loop.blocks
    argument, op = body.args[carry], returned(body)[carry + isinstance(loop, ten.WhileOp)].owner
    if str(argument.type) != "i64" or not isinstance(op, ten.ElementwiseOp):
        return None
    orders = {"add": (op.operands, op.operands[::-1]), "subtract": (op.operands,)}.get(op.function, ())
    for first, second in orders:
        if first is argument and isinstance(second.owner, ten.ConstantOp):
            return second.owner.value.array.item() * (1 if op.function == "add" else -1)
    return None


class IntegerAnalysis:
    """Covers integers, booleans, and float64 values that are known to be small whole numbers.

    A variable stands for the element at one position, so every view gets a new variable.
    """

    def __init__(self, block: Block) -> None:
        self.known: dict[SSAValue, Index] = {}
        self.steps: dict[ten.ScanOp, Var] = {}
        """The variable that counts each scan's steps."""
        self._ids = count()
        self._visit(block)

    def lies_below(self, value: SSAValue, extent: int) -> bool:
        """Whether every element is a valid index for an axis of this extent."""
        return self.known[value].low >= 0 and self.known[value].high < extent

    def most_steps(self, loop: ten.WhileOp) -> int | None:
        """How often the body runs at most, if a counter bounds that."""
        counters = (
            (self.known.get(x), counter_step(loop, x.index)) for x in loop.blocks[0].args[: loop.carries]
        )
        steps = [(known.high - known.low) // abs(step) + 1 for known, step in counters if known and step]
        return min((each for each in steps if each < 2**32), default=None)

    def _between(self, low: int, high: int) -> Index:
        return Index.of(Var(next(self._ids), high - low + 1)) + low

    def _any_of(self, *indices: Index) -> Index:
        return self._between(min(index.low for index in indices), max(index.high for index in indices))

    def _record(self, value: SSAValue, index: Index | None) -> None:
        dtype = type_of(value).dtype
        limits = _limits(dtype)
        low, high = limits or ((-_EXACT_IN_FLOAT64, _EXACT_IN_FLOAT64) if dtype == np.float64 else (0, -1))
        # Outside its limits, the value wrapped or was rounded.
        if index is not None and low <= index.low and index.high <= high:
            self.known[value] = index
        elif limits:
            self.known[value] = self._between(*limits)

    def _visit(self, block: Block) -> None:
        for argument in block.args:
            if argument not in self.known:
                self._record(argument, None)
        for op in primitives(block):
            if isinstance(op, ten.RegionOp):
                self.enter(op)
            index = self._result(op) if len(op.results) == 1 and type_of(op.result).size else None
            for result in op.results:
                self._record(result, index)

    def enter(self, op: ten.RegionOp) -> None:
        """Analyse the blocks of an op whose operands have been analysed."""
        if isinstance(op, ten.CondOp | ten.WhileOp | ten.ScanOp):
            operands = op.operands if isinstance(op, ten.ScanOp) else op.operands[1:]
            carries = getattr(op, "carries", 0)
            varying = carries + getattr(op, "sequences", 0)
            if isinstance(op, ten.ScanOp):
                self.steps[op] = Var(next(self._ids), max(op.length, 1))
            for block in op.blocks:
                for argument, operand in zip(block.args[varying:], operands[varying:], strict=True):
                    self._record(argument, self.known.get(operand))
            for carry in range(carries):
                assert not isinstance(op, ten.CondOp)
                if step := counter_step(op, carry):
                    self._record(
                        op.blocks[0].args[carry], self._counter(op, carry, self.known[operands[carry]], step)
                    )
        for block in op.blocks:
            self._visit(block)

    def _counter(self, loop: ten.ScanOp | ten.WhileOp, carry: int, start: Index, step: int) -> Index | None:
        if isinstance(loop, ten.ScanOp):
            return start + Index.of(self.steps[loop]) * step
        go_on, *following = returned(loop.blocks[0])
        conditions, test = [go_on], "less" if step > 0 else "greater"
        for op in (condition.owner for condition in conditions):
            if isinstance(op, ELEMENTWISE["bitwise_and"]):
                conditions += op.operands
            elif isinstance(op, ELEMENTWISE[test]) and op.operands[0] is following[carry]:
                bound = op.operands[1]
                end = (
                    self._result(bound.owner)
                    if isinstance(bound.owner, ten.ConstantOp)
                    else self.known.get(bound)
                )
                if end is None:
                    continue
                low, high = (
                    (start.low, max(start.high, end.high - 1))
                    if step > 0
                    else (min(start.low, end.low + 1), start.high)
                )
                # If the last step could wrap, the test might let any value through.
                return self._between(low, high) if low + step >= -(2**63) and high + step < 2**63 else None
        return None

    def _result(self, op: ten.Primitive) -> Index | None:
        if isinstance(op, ten.IotaOp):
            return self._between(0, op.shape[0] - 1)
        if isinstance(op, ten.ConstantOp):
            array = op.value.array
            is_whole = array.dtype == np.float64 and not array.ndim and array.item().is_integer()
            return (
                self._between(int(array.min()), int(array.max()))
                if is_whole or _limits(array.dtype)
                else None
            )
        if any(operand not in self.known for operand in op.operands):
            return None
        operands = [self.known[operand] for operand in op.operands]
        if isinstance(op, ten.ElementwiseOp):
            return self._elementwise(op, *operands)
        picks = (
            isinstance(op, ten.ReduceOp)
            and op.combine in ("maximum", "minimum")
            and type_of(op.operands[0]).size
        )
        return self._any_of(operands[0]) if picks or isinstance(op, ten.ViewOp | ten.GatherOp) else None

    def _elementwise(self, op: ten.ElementwiseOp, *operands: Index) -> Index | None:
        a, b, c = (*operands, Index(), Index())[:3]
        if op.function in _ORDERINGS:
            sign, least = _ORDERINGS[op.function]
            gap = (a - b) * sign
            return self._between(int(gap.low >= least), int(gap.high >= least))
        match op.function:
            case "cast":
                return a
            case "add":
                return a + b
            case "subtract":
                return a - b
            case "negative":
                return a * -1
            case "absolute":
                return a if a.low >= 0 else self._between(0, max(-a.low, a.high))
            case "multiply" if not (a.terms and b.terms):
                return a * b.constant if a.terms else b * a.constant
            case "multiply":
                return self._any_of(*(Index.of(x * y) for x in (a.low, a.high) for y in (b.low, b.high)))
            case "floor_divide" if not b.terms and b.constant > 0:
                return self._between(a.low // b.constant, a.high // b.constant)
            case "right_shift" if not b.terms and b.constant >= 0:
                return self._between(a.low >> b.constant, a.high >> b.constant)
            case "multiply_high":
                return self._between(a.low * b.low >> 64, a.high * b.high >> 64)
            case "remainder" if b.low > 0:
                return a if a.low >= 0 and (a - b).high < 0 else self._between(0, b.high - 1)
            case "maximum" | "minimum" if (a - b).low >= 0 or (a - b).high <= 0:
                return a if ((a - b).low >= 0) == (op.function == "maximum") else b
            case "maximum" | "minimum":
                pick = max if op.function == "maximum" else min
                return self._between(pick(a.low, b.low), pick(a.high, b.high))
            case "equal" | "not_equal" if (a - b).low > 0 or (a - b).high < 0 or a == b:
                return Index.of(int((a == b) == (op.function == "equal")))
            case "select":
                return self._any_of(b, c) if a.terms else b if a.constant else c
            case "bitwise_and" | "bitwise_or" if type_of(op.result).dtype.kind == "b":
                pick = min if op.function == "bitwise_and" else max
                return self._between(pick(a.low, b.low), pick(a.high, b.high))
            case "invert" if type_of(op.result).dtype.kind == "b":
                return a * -1 + 1
            case "bitwise_and" if a.low >= 0 or b.low >= 0:
                return self._between(0, min(x.high for x in (a, b) if x.low >= 0))
            case "bitwise_or" | "bitwise_xor" if a.low >= 0 and b.low >= 0:
                return self._between(0, (1 << max(a.high, b.high).bit_length()) - 1)
        return None
