"""What a routine's rule is given, and the table of rules."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias, TypeVar

from tenfold.dialects.ten import Value

Tangent: TypeAlias = Value | None
Found: TypeAlias = Sequence[Value | str | None]
"""For each result its tangent, None for zero, or the reason why it has none."""
RuleT = TypeVar("RuleT", bound=Callable[..., Found])


class Call(NamedTuple):
    routine: str
    operands: Sequence[Value]
    results: Sequence[Value]

    def instead(self, routine: str) -> "Call":
        """Another routine on the same operands."""
        return Call(routine, self.operands, self.operands[0].builder.library(routine, *self.operands))


ROUTINE_TANGENTS: dict[str, Callable[..., Found]] = {}
"""Each takes a call and its operands' tangents, to which it applies only what is linear."""


def differentiates(*routines: str) -> Callable[[RuleT], RuleT]:
    def register(rule: RuleT) -> RuleT:
        ROUTINE_TANGENTS.update(dict.fromkeys(routines, rule))
        return rule

    return register


def run(routine: str, *operands: Value) -> Value:
    return operands[0].builder.library(routine, *operands)[0]


def total(*terms: Tangent) -> Value:
    return reduce(Value.__add__, [term for term in terms if term is not None])
