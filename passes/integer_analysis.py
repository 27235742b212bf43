"""Value range analysis, by abstract interpretation: gives each integer value an affine form over variables.

    ten.scan length=10 (%i) {           i           a variable from 0 to 9
      %j = ten.add %i, %one             i + 1
      %k = ten.multiply %i, %j          k           not affine: a new variable, from 0 to 90
      %ok = ten.less %i, %j             1

One pass suffices, with no fixpoint: a carry that is no induction variable has the whole range of its dtype.
The transfer functions are those of `dialects/affine/transfer.py`.
"""

from itertools import count

import numpy as np
from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.affine import I64, Index, Interval, Var, form_of, interval_of
from tenfold.dialects.affine.sizes import greatest, highest, is_symbolic, least, lowest, provably
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.types import type_of
from tenfold.passes.conditions import implied_by

_EXACT_IN_FLOAT64 = Interval(-(2**53), 2**53)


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
        return provably(self.known[value].low, ">=", 0) and provably(self.known[value].high, "<", extent)

    def most_steps(self, loop: ten.WhileOp) -> int | None:
        """How often the body runs at most, if a counter bounds that."""
        counters = (
            (self.known.get(x), counter_step(loop, x.index)) for x in loop.blocks[0].args[: loop.carries]
        )
        steps = [
            highest(known.high - known.low) // abs(step) + 1 for known, step in counters if known and step
        ]
        return min((each for each in steps if each < 2**32), default=None)

    def _record(self, value: SSAValue, known: Index | Interval | None) -> None:
        """Outside the room that its dtype has, a value wrapped or was rounded."""
        dtype = type_of(value).dtype
        is_integer = dtype.kind in "biu"
        if not is_integer and dtype != np.float64:
            return
        room = Interval.of_dtype(dtype) if is_integer else _EXACT_IN_FLOAT64
        if known is not None and room.low <= lowest(known.low) and highest(known.high) <= room.high:
            self.known[value] = known if isinstance(known, Index) else self._variable(known)
        elif is_integer:
            self.known[value] = self._variable(room)

    def _variable(self, interval: Interval) -> Index:
        return Index.of(Var(next(self._ids), interval.high - interval.low + 1)) + interval.low

    def _visit(self, block: Block) -> None:
        for argument in block.args:
            if argument not in self.known:
                self._record(argument, None)
        for op in primitives(block):
            if isinstance(op, ten.RegionOp):
                self.enter(op)
            known = self._result(op) if len(op.results) == 1 and type_of(op.result).size else None
            for result in op.results:
                self._record(result, known)

    def enter(self, op: ten.RegionOp) -> None:
        """Analyse the blocks of an op whose operands have been analysed."""
        if isinstance(op, ten.CondOp | ten.WhileOp | ten.ScanOp):
            operands = op.operands if isinstance(op, ten.ScanOp) else op.operands[1:]
            carries = getattr(op, "carries", 0)
            varying = carries + getattr(op, "sequences", 0)
            if isinstance(op, ten.ScanOp):
                self.steps[op] = Var(next(self._ids), op.length or 1)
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

    def _counter(
        self, loop: ten.ScanOp | ten.WhileOp, carry: int, start: Index, step: int
    ) -> Index | Interval | None:
        if isinstance(loop, ten.ScanOp):
            return start + Index.of(self.steps[loop]) * step
        go_on, *following = returned(loop.blocks[0])
        for smaller, larger, margin in implied_by(go_on):
            counter, bound = (smaller, larger) if step > 0 else (larger, smaller)
            if counter is not following[carry]:
                continue
            end = (
                self._result(bound.owner)
                if isinstance(bound.owner, ten.ConstantOp | ten.SizeOp)
                else self.known.get(bound)
            )
            if end is None:
                continue
            low, high = (
                (start.low, greatest(start.high, end.high - margin))
                if step > 0
                else (least(start.low, end.low + margin), start.high)
            )
            # If the last step could wrap, the test might let any value through.
            if Interval(lowest(low) + step, highest(high) + step).within(I64):
                return Interval(low, high)
        return None

    def _result(self, op: ten.Primitive) -> Index | Interval | None:
        if isinstance(op, ten.IotaOp):
            return Interval(0, op.shape[0] - 1)
        if isinstance(op, ten.SizeOp):
            return Index.of(op.value)
        if isinstance(op, ten.ConstantOp):
            return _constant(op)
        if isinstance(op, ten.LibraryOp) and op.routine in ("argsort", "argpartition", "dense_rank"):
            return Interval(0, type_of(op.result).shape[-1] - 1)
        if isinstance(op, ten.ArgReduceOp):
            length = type_of(op.operands[0]).shape[op.axis]
            return Interval(0, length - 1) if provably(length, ">", 0) else None
        if any(operand not in self.known for operand in op.operands):
            return None
        operands = [self.known[operand] for operand in op.operands]
        if isinstance(op, ten.ConcatenateOp):
            return Interval(min(x.bounds.low for x in operands), max(x.bounds.high for x in operands))
        if isinstance(op, ten.ElementwiseOp):
            return _elementwise(op, operands)
        picks = (
            isinstance(op, ten.ReduceOp)
            and op.combine in ("maximum", "minimum")
            and provably(type_of(op.operands[0]).size, ">", 0)
        )
        return operands[0].interval if picks or isinstance(op, ten.ViewOp | ten.GatherOp) else None


def _constant(op: ten.ConstantOp) -> Interval | None:
    array = op.value.array
    is_whole = array.dtype == np.float64 and not array.ndim and array.item().is_integer()
    return Interval(int(array.min()), int(array.max())) if is_whole or array.dtype.kind in "biu" else None


def _elementwise(op: ten.ElementwiseOp, operands: list[Index]) -> Index | Interval | None:
    dtype = type_of(op.result).dtype
    if op.is_approximated and dtype.kind not in "iu":
        return None
    if op.function == "invert":
        # It mirrors the dtype's interval: `1 - x` of a bool, `255 - x` of a u8, `-1 - x` of a signed one.
        return operands[0] * -1 + sum(Interval.of_dtype(dtype))
    if (form := form_of(op.function, *operands)) is not None:
        return form
    if (
        op.function == "remainder"
        and is_symbolic(most := operands[1].high - 1)
        and operands[1].bounds.low > 0
    ):
        return Interval(0, most)
    return interval_of(op.function, *(x.bounds for x in operands))
