"""The cell of a carried array that each step of a loop has to itself."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from xdsl.ir import Block, OpResult, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import possibly
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import build_block, primitives, returned
from tenfold.dialects.ten.views import room_to_move
from tenfold.dialects.types import type_of
from tenfold.passes.integer_analysis import IntegerAnalysis


class DependentError(Exception):
    """One step may touch what another writes."""


class AxisWindow(NamedTuple):
    """A window along one axis."""

    start: int
    step: int
    size: int
    shift: Index
    is_clamped: bool
    """Whether the shift might be out of range."""

    @property
    def ends(self) -> tuple[Index, Index]:
        reach = self.step * (self.size - 1)
        first, last = self.shift + self.start, self.shift + self.start + reach
        return (first, last) if self.step > 0 or not self.size else (last, first)


def sides(op: ten.SliceOp | ten.UpdateOp, analysis: IntegerAnalysis) -> list[AxisWindow]:
    shape = type_of(op.result if isinstance(op, ten.SliceOp) else op.operands[1]).shape
    shifts = dict(zip(op.moving, op.operands[len(op.operands) - len(op.moving) :], strict=True))
    found = []
    for axis, window in enumerate(zip(op.starts, op.steps, shape, strict=True)):
        shift = analysis.known[shifts[axis]] if axis in shifts else Index()
        room = room_to_move(type_of(op.operands[0]).shape[axis], *window)
        found.append(
            AxisWindow(*window, shift, possibly(shift.low, "<", 0) or possibly(shift.high, ">", room))
        )
    return found


@dataclass
class Cell:
    """A window that moves along `axis` with the step's number, and along no other."""

    sides: list[AxisWindow]
    axis: int
    step: Var
    shifts: dict[int, tuple[SSAValue, int]]
    """For the other moving axes: an operand of the loop, and what to add to it."""
    is_guarded: bool = False
    """Whether steps report if they wrote their cells, so that the others are not stored."""

    @classmethod
    def of(cls, loop: ten.ScanOp, carry: int, analysis: IntegerAnalysis) -> "Cell":
        """The window of the carry's first update. `Confinement` then holds all other uses to it."""
        window, step = sides(_first_update(loop.blocks[0], carry), analysis), analysis.steps[loop]
        moving = [axis for axis, side in enumerate(window) if side.shift.terms.keys() == {step}]
        if len(moving) != 1 or window[moving[0]].size != 1 or window[moving[0]].is_clamped:
            raise DependentError
        scalars = [x for x in loop.operands[loop.carries + loop.sequences :] if str(x.type) == "i64"]
        shifts = {}
        for axis, side in enumerate(window):
            if axis != moving[0] and side.shift != Index():
                given = next((x for x in scalars if analysis.known[x].terms == side.shift.terms), None)
                if given is None:
                    raise DependentError
                shifts[axis] = given, side.shift.constant - analysis.known[given].constant
        return cls(window, moving[0], step, shifts)

    def is_apart_from(self, read: list[AxisWindow]) -> bool:
        """Whether a window meets the cell of no step at all."""
        for axis, (mine, other) in enumerate(zip(self.sides, read, strict=True)):
            (low, high), (other_low, other_high) = mine.ends, other.ends
            if axis == self.axis:
                low, high = Index.of(low.low), Index.of(high.high)
            apart = (other_low - high).bounds.low > 0 or (low - other_high).bounds.low > 0
            if apart and not mine.is_clamped and not other.is_clamped:
                return True
        return False

    def _all(self, builder: IRBuilder) -> tuple[list[int], list[int], dict[int, Value]]:
        starts, steps = [side.start for side in self.sides], [side.step for side in self.sides]
        shift = self.sides[self.axis].shift
        starts[self.axis], steps[self.axis] = starts[self.axis] + shift.constant, shift.coefficient(self.step)
        return starts, steps, {axis: builder.wrap(x) + more for axis, (x, more) in self.shifts.items()}

    def read_all(self, builder: IRBuilder, whole: Value) -> Value:
        """Every step's cell, stacked."""
        starts, steps, shifts = self._all(builder)
        shape = [side.size for side in self.sides]
        spread = [self.step.extent if axis == self.axis else size for axis, size in enumerate(shape)]
        order = [self.axis, *(axis for axis in range(whole.ndim) if axis != self.axis)]
        return whole.slice(starts, spread, steps, shifts).transpose(order).reshape((self.step.extent, *shape))

    def write_all(self, builder: IRBuilder, whole: Value, stacked: Value, written: Value | None) -> Value:
        if written is not None:
            stacked = written.broadcast(stacked.shape, [0]).select(stacked, self.read_all(builder, whole))
        others = [side.size for axis, side in enumerate(self.sides) if axis != self.axis]
        order = [*range(1, self.axis + 1), 0, *range(self.axis + 1, whole.ndim)]
        return whole.update(
            stacked.reshape((self.step.extent, *others)).transpose(order), *self._all(builder)
        )


def may_be_unwritten(value: SSAValue) -> bool:
    """Whether some way through the branches of its block leads to this version without an update."""
    if isinstance(value, OpResult) and isinstance(op := value.op, ten.CondOp):
        earlier = (x for x in op.operands[1:] if x.type == value.type)
        is_skipped = any(may_be_unwritten(returned(block)[value.index]) for block in op.blocks)
        return is_skipped and any(map(may_be_unwritten, earlier))
    return not isinstance(value.owner, ten.UpdateOp)


def _first_update(body: Block, carry: int) -> ten.UpdateOp:
    versions: set[SSAValue] = {body.args[carry]}
    for op in body.walk():
        if isinstance(op, ten.UpdateOp) and op.operands[0] in versions:
            return op
        if isinstance(op, ten.CondOp):
            for block in op.blocks:
                versions.update(
                    x for x, given in zip(block.args, op.operands[1:], strict=True) if given in versions
                )
    raise DependentError


class Confinement:
    """Copies a loop's body with each carried array replaced by the step's own cell."""

    def __init__(self, cells: dict[int, Cell], body: Block, analysis: IntegerAnalysis) -> None:
        self.cells, self.analysis = cells, analysis
        self.owners: dict[SSAValue, int] = {body.args[carry]: carry for carry in cells}
        """Of which carry each value is a version."""

    def copy(self, block: Block, builder: IRBuilder, arguments: list[Value]) -> list[Value]:
        """The block's own arguments are followed by the whole arrays, as they were before the loop.

        Its results are followed by a flag for each guarded cell: whether the block has written it.
        """
        wholes = dict(zip(self.cells, arguments[len(block.args) :], strict=True))
        values: dict[SSAValue, SSAValue] = dict(zip(block.args, (x.handle for x in arguments), strict=False))
        written = {n: builder.constant(False) for n, cell in self.cells.items() if cell.is_guarded}
        for op in primitives(block):
            if not any(operand in self.owners for operand in op.operands):
                builder.insert(copy := op.clone(values))
                copy.location = op.location
                continue
            builder.location, operands = op.location, [builder.wrap(values[x]) for x in op.operands]
            if isinstance(op, ten.CondOp):
                results = self._branches(builder, op, [*operands, *wholes.values()])
                for carry, flag in zip(written, results[len(op.results) :], strict=True):
                    written[carry] |= flag
            else:
                results = [self._window(builder, op, operands, wholes)]
                if (carry := self.owners.get(op.result, -1)) in written:
                    written[carry] = builder.constant(True)
            values.update(zip(op.results, (result.handle for result in results), strict=False))
        return [*(builder.wrap(values[result]) for result in returned(block)), *written.values()]

    def _window(
        self, builder: IRBuilder, op: ten.Primitive, operands: list[Value], wholes: dict[int, Value]
    ) -> Value:
        if not isinstance(op, ten.SliceOp | ten.UpdateOp) or any(x in self.owners for x in op.operands[1:]):
            raise DependentError
        carry, window = self.owners[op.operands[0]], sides(op, self.analysis)
        if window == self.cells[carry].sides:
            if isinstance(op, ten.SliceOp):
                return operands[0]
            self.owners[op.result] = carry
            return operands[1]
        if isinstance(op, ten.SliceOp) and self.cells[carry].is_apart_from(window):
            return builder.emit(ten.SliceOp, [wholes[carry], *operands[1:]], **op.parameters)[0]
        raise DependentError

    def _branches(self, builder: IRBuilder, op: ten.CondOp, operands: list[Value]) -> list[Value]:
        blocks, outcomes, owners = [], set(), self.owners
        for block in op.blocks:
            owners |= {
                x: owners[given]
                for x, given in zip(block.args, op.operands[1:], strict=True)
                if given in owners
            }
            blocks.append(build_block([x.type for x in operands[1:]], partial(self.copy, block), op.location))
            outcomes.add(tuple(map(owners.get, returned(block))))
        if len(outcomes) > 1:
            raise DependentError
        owners |= {x: owner for x, owner in zip(op.results, outcomes.pop(), strict=True) if owner is not None}
        return ten.CondOp.emit(builder, operands, blocks)
