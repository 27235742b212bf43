"""What a derivative rule is given, and the tables of rules.

Tangents and cotangents are kept in dicts by position. One that is missing is zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from tenfold.dialects.ten import HostCallOp, OpaqueOp, Primitive, Value
from tenfold.passes.autodiff.activity import Activity
from tenfold.passes.autodiff.tape import Accumulator, Tape
from tenfold.passes.autodiff.undo import Rewind
from tenfold.passes.expansion_errors import TransformError

OpT = TypeVar("OpT", bound=Primitive)
RuleT = TypeVar("RuleT", bound=Callable[..., Any])

Sparse: TypeAlias = dict[int, Value]
Tangents: TypeAlias = Sequence[Value | None]
Pullback: TypeAlias = Callable[[Sparse, dict[int, Accumulator]], None]
"""Takes the cotangents of results, and adds what follows from them to the totals of the active operands."""


@dataclass(frozen=True)
class Site(Generic[OpT]):
    """An op that is being differentiated, and the values that now stand for its operands."""

    writer: Tape
    op: OpT
    operands: list[Value]
    activity: Activity

    @property
    def wrt(self) -> list[int]:
        return self.activity.operands(self.op)

    @property
    def of(self) -> list[int]:
        return self.activity.results(self.op)


class Rules(dict[type[Primitive], RuleT]):
    def define(self, *kinds: type[Primitive]) -> Callable[[RuleT], RuleT]:
        def register(rule: RuleT) -> RuleT:
            self.update(dict.fromkeys(kinds, rule))
            return rule

        return register

    def of(self, op: Primitive) -> RuleT:
        if isinstance(op, HostCallOp | OpaqueOp):
            name = op.cause if isinstance(op, OpaqueOp) else getattr(op.target, "label", op.target)
            raise TransformError(
                f"{name} runs as a host call, which has no derivative (give it one with tenfold.custom_vjp, "
                "or apply stop_gradient to its arguments)",
                op,
            )
        if type(op) not in self:
            raise TransformError(f"{op.name} has no derivative", op)
        return self[type(op)]


TANGENT = Rules[Callable[[Any, list[Value], Value, Tangents], Value | None]]()
"""From an op, its operands, its result and the operands' tangents to the result's tangent.

The rule applies only linear primitives to tangents, so reverse mode follows from it by transposition.
"""

FORWARD = Rules[Callable[[Site[Any], Sparse], tuple[list[Value], Sparse]]]()
"""For calls and ops with blocks: from the operands' tangents to the results and their tangents."""

REVERSE = Rules[Callable[[Site[Any], Rewind], tuple[list[Value], Pullback]]]()
"""For the same ops: emits the forward part, and gives the results and a way to emit the backward part."""
