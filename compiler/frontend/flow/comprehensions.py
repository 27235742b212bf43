"""Comprehensions, and the generator expressions that are used up at once, as the loops that they are.

[f(x) for x in xs if x > 0]

Comprehension(lambda emit: flow.clause(xs, 0, lambda x: flow.branch((), x > 0, lambda: emit(f(x)))))
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

Pattern: TypeAlias = "int | tuple[Pattern, ...]"
"""The target of a `for` clause, with a 0 for each name."""


class Comprehension(NamedTuple):
    run: Callable[[Callable[[Any], Any]], Any]
    """Calls its argument with each item. If that gives the exit of a `break`, all its loops end."""


def unpack(item: Any, pattern: Pattern, operand: Callable[[Any], Any]) -> Iterator[Any]:
    """The value of each name."""
    if isinstance(pattern, int):
        yield item
        return
    if len(parts := tuple(operand(item))) != len(pattern):
        raise ValueError(f"expected {len(pattern)} values to unpack, got {len(parts)}")
    for part, inner in zip(parts, pattern, strict=True):
        yield from unpack(part, inner, operand)
