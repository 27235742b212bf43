"""An eager call as a history keeps it. It is traced only when `backward` gets there, once for a signature."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.dialects.types import ArrayType
from tenfold.frontend.trees import may_be_container, split
from tenfold.tensor.history import Array, TapeNode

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

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.function, self.args, self.keywords = function, args, keywords

    @property
    def numbers(self) -> Iterator[tuple[int, Any]]:
        """The scalar arguments that become operands, each with its position."""
        for position, x in enumerate(self.args):
            is_number = type(x) in (float, complex) or (type(x) is int and -(2**63) <= x < 2**63)
            if (is_number and x not in _CONSTANTS) or isinstance(x, np.inexact):
                yield position, x

    def program(
        self, node: TapeNode, results: Mapping[int, ArrayType]
    ) -> tuple[NodeProgram, Sequence[Array]]:
        numbers = dict(self.numbers)
        args = [type(x) if n in numbers else _key(x) for n, x in enumerate(self.args)]
        general = self.function, *args, _key(self.keywords), node.active, *results.items()
        special = general, _key(tuple(numbers.values()))
        if (program := _programs.get(general) or _programs.get(special)) is None:
            from tenfold.tensor.programs import trace_call

            program, relied_on = trace_call(self, node, results)
            if len(_programs) >= _MOST_PROGRAMS:
                _programs.clear()
            if relied_on <= {"number"}:
                _programs[special if relied_on else general] = program
        return program, [np.asarray(x) for x in numbers.values()]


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
