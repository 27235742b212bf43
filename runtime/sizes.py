"""Numbers that depend on a call's sizes, as plain data: a result's extent, say, or the scratch memory."""

import operator
from collections.abc import Callable, Mapping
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


@dataclass(frozen=True, slots=True)
class Arithmetic:
    operator: int
    left: "SizeExpression"
    right: "SizeExpression"


SizeExpression: TypeAlias = Any
"""An int, a `NamedSize` or an `Arithmetic`."""

_FUNCTIONS: tuple[Callable[[int, int], int], ...] = (
    *(operator.add, operator.mul),
    *(lambda a, b: a // max(b, 1), max),
)


def is_variable(x: object) -> bool:
    return isinstance(x, NamedSize | Arithmetic)


def evaluate(expression: SizeExpression, sizes: Mapping[str, int]) -> int:
    match expression:
        case NamedSize(name):
            return sizes[name]
        case Arithmetic(number, left, right):
            return _FUNCTIONS[number](evaluate(left, sizes), evaluate(right, sizes))
    return expression
