"""Numbers that depend on a call's sizes, as plain data: a result's extent, say, or the scratch memory."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeAlias


class Operator(IntEnum):
    ADD = 0
    MULTIPLY = 1
    DIVIDE = 2
    """Rounds down a numerator that is not negative. A divisor below one counts as one."""
    MAXIMUM = 3


@dataclass(frozen=True, slots=True)
class NamedSize:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Arithmetic:
    operator: int
    left: "SizeExpression"
    right: "SizeExpression"

    def __str__(self) -> str:
        return ("({} + {})", "{} * {}", "({} // ({}))", "max({}, {})")[self.operator].format(
            self.left, self.right
        )


@dataclass(frozen=True, slots=True)
class SizeSource:
    """The length of an argument's axis is `factor * size + constant`."""

    name: str
    argument: int
    axis: int
    factor: int
    constant: int

    def read(self, arguments: Sequence[Any]) -> int:
        return (arguments[self.argument].shape[self.axis] - self.constant) // self.factor


SizeExpression: TypeAlias = Any
"""An int, a `NamedSize` or an `Arithmetic`."""

_FUNCTIONS: tuple[Callable[[int, int], int], ...] = (
    *(operator.add, operator.mul),
    *(lambda a, b: a // max(b, 1), max),
)


def is_variable(x: object) -> bool:
    return isinstance(x, NamedSize | Arithmetic)


def names_in(expression: SizeExpression) -> set[str]:
    if isinstance(expression, Arithmetic):
        return names_in(expression.left) | names_in(expression.right)
    return {expression.name} if isinstance(expression, NamedSize) else set()


def combine(how: Operator, left: SizeExpression, right: SizeExpression) -> SizeExpression:
    """An int, if both are."""
    combined = Arithmetic(how.value, left, right)
    return combined if is_variable(left) or is_variable(right) else evaluate(combined, {})


def evaluate(expression: SizeExpression, sizes: Mapping[str, int]) -> int:
    match expression:
        case NamedSize(name):
            return sizes[name]
        case Arithmetic(number, left, right):
            return _FUNCTIONS[number](evaluate(left, sizes), evaluate(right, sizes))
    return expression
