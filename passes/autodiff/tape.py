"""How linear computations on tangents are set aside, to be run backwards on cotangents."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation

from tenfold.dialects import ten
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.packing import is_zeros
from tenfold.dialects.ten.primitive import as_tuple
from tenfold.dialects.types import ArrayType, Shape
from tenfold.passes.autodiff.stencils import Contribution, Window, joined, margins_of, summed
from tenfold.passes.autodiff.writer import Writer
from tenfold.passes.rewriting import made_by, operands_of

Change: TypeAlias = Callable[[Value], Value]


class Accumulator:
    """The running sum of one value's cotangents."""

    def __init__(self, writer: Writer, array: ArrayType, start: Value | None = None) -> None:
        self._writer, self.type, self._sum = writer, array, start
        self._patches: list[tuple[LocationAttr, Change]] = []
        self._terms: dict[Change, Contribution] = {}
        """The patches that add to most of the array."""
        self._latest: Window | None = None
        """That of the last patch, if it has one."""

    def add(self, cotangent: Value) -> None:
        assert cotangent.type == self.type, f"{cotangent.type} is no cotangent of {self.type}"
        self._sum = cotangent if self._sum is None else self._sum + cotangent

    def patch(self, add_part: Change) -> None:
        """Add to part of the array. That waits for the whole-array terms, so as to work in place on them."""
        self._patches.append((self._writer.location, add_part))
        self._latest = None

    def add_to_window(self, cotangent: Value, *shifts: Value, **window: Shape) -> None:
        margins = margins_of(cotangent.shape, self.type.shape, **window)
        if self._latest and (whole := joined(self._latest, (cotangent, window), self.type.shape)) is not None:
            self._terms.pop(self._patches.pop()[1], None)
            self._latest = None
            self.add(whole)
            return
        self.patch(change := partial(_added_to_window, cotangent, shifts, window))
        self._latest = cotangent, window
        if margins and 2 * cotangent.type.size_hint >= self.type.size_hint:
            self._terms[change] = Contribution(cotangent, margins)

    def take(self) -> Value | None:
        """The sum so far, or None for zero. The total starts again from zero."""
        total, patches, terms, here = self._sum, self._patches, self._terms, self._writer.location
        self._sum, self._patches, self._terms, self._latest = None, [], {}, None
        if len(terms) > 1:
            self._writer.location = next(location for location, change in patches if change in terms)
            if (stencil := summed(total, list(terms.values()), self.type.shape)) is not None:
                total, patches = stencil, [x for x in patches if x[1] not in terms]
        for self._writer.location, add_part in patches:
            total = add_part(self._writer.zeros(self.type) if total is None else total)
        self._writer.location = here
        return total

    def take_array(self) -> Value:
        total = self.take()
        return self._writer.zeros(self.type) if total is None else total


def _added_to_window(part: Value, shifts: Sequence[Value], window: dict[str, Shape], total: Value) -> Value:
    emit, cleared = part.builder.emit, made_by(total, ten.UpdateOp)
    if cleared and is_zeros(cleared.operands[1]):
        place = cleared.operands[1].type, cleared.parameters, *cleared.operands[2:]
        if place == (part.type, window, *(x.handle for x in shifts)):
            # After `x[window] += y`, this puts back what was there, and so folds away.
            return emit(ten.UpdateOp, [operands_of(total)[0], part, *shifts], **window)[0]
    (held,) = emit(ten.SliceOp, [total, *shifts], shape=part.shape, **window)
    return emit(ten.UpdateOp, [total, held + part, *shifts], **window)[0]


class Step(NamedTuple):
    kind: type[Primitive]
    operands: Sequence[Value]
    parameters: dict[str, Any]
    result: Accumulator


class Tape(Writer):
    """Records, instead of emitting, whatever is computed from a placeholder for a tangent."""

    def __init__(self, block: Block, before: Operation | None = None) -> None:
        super().__init__(block, before)
        self.steps: list[Step] = []
        self.derivatives: dict[Hashable, Any] = {}
        """Those of the callees, by mode and activity."""

    def emit(self, op: type[Primitive], operands: Sequence[Value], **parameters: Any) -> tuple[Value, ...]:
        if not any(map(is_placeholder, operands)):
            return super().emit(op, operands, **parameters)
        parameters = op.with_defaults(parameters)
        # A routine's further results only say whether it succeeded.
        array, *_ = as_tuple(op.infer(*(x.type for x in operands), **parameters))
        self.steps.append(Step(op, operands, parameters, total := Accumulator(self, array)))
        return (Value(self, total, array),)


def is_placeholder(value: Value) -> bool:
    """A placeholder's handle is the total that its cotangents go to."""
    return isinstance(value.handle, Accumulator)
