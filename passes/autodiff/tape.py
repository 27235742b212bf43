"""How linear computations on tangents are set aside, to be run backwards on cotangents."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation

from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.primitive import as_tuple
from tenfold.dialects.types import ArrayType
from tenfold.passes.autodiff.writer import Writer

Change: TypeAlias = Callable[[Value], Value]


class Accumulator:
    """The running sum of one value's cotangents."""

    def __init__(self, writer: Writer, array: ArrayType, start: Value | None = None) -> None:
        self._writer, self.type, self._sum = writer, array, start
        self._patches: list[tuple[LocationAttr, Change]] = []

    def add(self, cotangent: Value) -> None:
        assert cotangent.type == self.type, f"{cotangent.type} is no cotangent of {self.type}"
        self._sum = cotangent if self._sum is None else self._sum + cotangent

    def patch(self, add_part: Change) -> None:
        """Add to part of the array. That waits for the whole-array terms, so as to work in place on them."""
        self._patches.append((self._writer.location, add_part))

    def take(self) -> Value | None:
        """The sum so far, or None for zero. The total starts again from zero."""
        total, patches, here = self._sum, self._patches, self._writer.location
        self._sum, self._patches = None, []
        for self._writer.location, add_part in patches:
            total = add_part(self._writer.zeros(self.type) if total is None else total)
        self._writer.location = here
        return total

    def take_array(self) -> Value:
        total = self.take()
        return self._writer.zeros(self.type) if total is None else total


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
