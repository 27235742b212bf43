"""An eager call as a history keeps it. It is traced only when `backward` gets there, once for a signature."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.frontend.trees import may_be_container, split
from tenfold.tensor.history import Array, Positions, TapeNode, Version

if TYPE_CHECKING:
    from tenfold.tensor.programs import NodeProgram

_MOST_PROGRAMS = 4096
_programs: dict[object, NodeProgram] = {}

# As axes and exponents these are worth a program of their own. Any other number is an operand.
_CONSTANTS = frozenset(half / 2 for half in range(-8, 9))


class EagerCall:
    """The arrays among the arguments give only their layouts: the node has their contents.

    The call's results are the leaves of what it returns, and then its operands as it leaves them.
    """

    __slots__ = ("args", "function", "keywords")

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]) -> None:
        self.function, self.args, self.keywords = function, args, keywords

    def program(
        self, node: TapeNode, active: Positions, results: dict[int, Version]
    ) -> tuple[NodeProgram, Sequence[Array]]:
        numbers: dict[int, Any] = {}
        parts: list[object] = [self.function, active, _key(self.keywords) if self.keywords else None]
        for position, x in enumerate(self.args):
            if type(x) is np.ndarray:
                parts.append((x.shape, x.dtype, x.strides))
            elif _is_operand(x):
                numbers[position] = x
                parts.append(type(x))
            else:
                parts.append(_key(x))
        for position, result in results.items():
            parts.append((position, result.array.shape, result.array.dtype))
        if (program := _programs.get(general := tuple(parts))) is None:
            special = general, _key(tuple(numbers.values()))
            if (program := _programs.get(special)) is None:
                from tenfold.tensor.programs import trace_call

                program, relied_on = trace_call(self, node.operands, active, numbers, results)
                if len(_programs) >= _MOST_PROGRAMS:
                    _programs.clear()
                if relied_on <= {"number"}:
                    _programs[special if relied_on else general] = program
        return program, [np.asarray(x) for x in numbers.values()] if numbers else ()


def _is_operand(x: Any) -> bool:
    """Whether this argument is a scalar that the program takes when it runs."""
    is_number = type(x) in (float, complex) or (type(x) is int and -(2**63) <= x < 2**63)
    return (is_number and x not in _CONSTANTS) or isinstance(x, np.inexact)


def _key(x: Any) -> object:
    """Equal only for arguments that trace alike."""
    kind = type(x)
    if kind is np.ndarray:
        return x.shape, x.dtype, x.strides
    if kind is tuple or kind is list:
        return kind, *map(_key, x)
    if kind is dict:
        return *x, *map(_key, x.values())
    if isinstance(x, np.ndarray):
        return x.shape, x.dtype, x.strides
    if isinstance(x, np.generic):
        return kind, x.tobytes()
    if kind in (float, complex, slice):
        return kind, repr(x)
    if may_be_container(x) and (found := split(x)) is not None:
        return found[0], *map(_key, found[1])
    return (kind, x) if isinstance(x, Hashable) else object()
