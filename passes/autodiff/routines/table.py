"""What a routine's rule is given, and the table of rules."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias, TypeVar

from tenfold.dialects.ten import Value

Tangent: TypeAlias = Value | None
Found: TypeAlias = Sequence[Tangent]
"""For each result its tangent, or None for zero."""
RuleT = TypeVar("RuleT", bound=Callable[..., Found])


class RoutineCall(NamedTuple):
    routine: str
    operands: Sequence[Value]
    results: Sequence[Value]
    cotangents: Mapping[int, Value] = {}
    """In reverse mode, those of the results. They tell how large the rounding errors are."""
    windows: Mapping[int, Callable[[int], range]] = {}
    """For each result whose derivative is needed: from an axis to the part of it that the program reads."""

    def instead(self, routine: str) -> "RoutineCall":
        """Another routine on the same operands."""
        return RoutineCall(routine, self.operands, self.operands[0].builder.library(routine, *self.operands))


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
