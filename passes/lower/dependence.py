"""Whether two nests may share a loop."""

from collections.abc import Iterator
from functools import lru_cache

from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.index import fit_within
from tenfold.dialects.loop.nests import (
    Nest,
)


def shared_accesses(a: Nest, b: Nest) -> Iterator[tuple[Index, Index, bool]]:
    """Each pair of offsets at which the nests touch one buffer, and whether either of them writes."""
    for i, (buffer, first) in enumerate(a.accesses):
        for j, (other, second) in enumerate(b.accesses):
            if buffer is other:
                yield first, second, i == 0 or j == 0


def may_share(earlier: Nest, later: Nest, depth: int) -> bool:
    """Whether nothing that one nest writes is touched by the other in a different iteration."""
    alike = earlier.axes == later.axes and earlier.is_elementwise
    var = earlier.axes[depth].var
    return all(
        (alike and first == second) or apart(first, second) or in_step(first, second, var)
        for first, second, is_written in shared_accesses(earlier, later)
        if is_written
    )


def gain_from_sharing(earlier: Nest, later: Nest, depth: int) -> bool:
    """Whether each iteration would find in cache, or in registers, something that both nests touch."""
    var = earlier.axes[depth].var
    return any(
        in_step(first, second, var) or (first == second and var in first.variables)
        for first, second, _ in shared_accesses(earlier, later)
    )


def apart(first: Index, second: Index) -> bool:
    return not first.interval.overlaps(second.interval)


def in_step(first: Index, second: Index, var: Var) -> bool:
    """Whether both offsets stay inside one block of memory, which moves on with every step of `var`."""
    step = first.coefficient(var)
    if not step or step != second.coefficient(var):
        return False
    (outer, rest), (other_outer, other_rest) = _around(first, var), _around(second, var)
    return outer == other_outer and fit_within((rest, other_rest), step)


@lru_cache(maxsize=1024)
def _around(offset: Index, var: Var) -> tuple[Index, Index]:
    """The terms of the loops outside that of `var`, and the rest but for the term of `var` itself."""
    others = Index((term for term in offset.terms.items() if term[0] != var), offset.constant)
    return others.partition(lambda other: other.id < var.id)
