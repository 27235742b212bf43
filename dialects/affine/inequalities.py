"""The normal form of an ordering of integers: `smaller + margin <= larger`.

    a <  b   is   a + 1 <= b          a >  b   is   b + 1 <= a
    a <= b   is   a + 0 <= b          a >= b   is   b + 0 <= a

So a client handles one case, and not four and their negations. With everything on one side, it is the
constraint `larger - smaller - margin >= 0` of MLIR's integer sets.
"""

from __future__ import annotations

from typing import Generic, NamedTuple, TypeVar

SideT = TypeVar("SideT")


class Inequality(NamedTuple, Generic[SideT]):
    """`smaller + margin <= larger`. The sides stand for integers: they are values, forms or intervals."""

    smaller: SideT
    larger: SideT
    margin: int

    def negated(self) -> Inequality[SideT]:
        return Inequality(self.larger, self.smaller, 1 - self.margin)


def inequality(function: str, a: SideT, b: SideT) -> Inequality[SideT] | None:
    """What the primitive of this name asks of `a` and `b`, if it is an ordering."""
    match function:
        case "less":
            return Inequality(a, b, 1)
        case "less_equal":
            return Inequality(a, b, 0)
        case "greater":
            return Inequality(b, a, 1)
        case "greater_equal":
            return Inequality(b, a, 0)
    return None
