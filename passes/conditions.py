"""What a condition says about integers, whichever way it was written.

(i >= first) & ~(n <= i)   ->   first <= i,  i + 1 <= n
"""

from collections.abc import Callable, Iterator

from xdsl.ir import SSAValue

from tenfold.dialects import ten
from tenfold.dialects.affine import Inequality, inequality
from tenfold.dialects.types import type_of

_DEEPEST = 16
"""An unrolled loop can chain a condition for each of its steps. This keeps the passes linear."""


def implied_by(
    condition: SSAValue, truth: bool = True, source: Callable[[SSAValue], SSAValue] = lambda x: x
) -> Iterator[Inequality[SSAValue]]:
    """Inequalities that hold wherever `condition` equals `truth`, from left to right.

    `source` may look through ops that the caller does not mind, such as views.
    """
    pending, seen = [(condition, truth, 0)], set()
    while pending:
        value, truth, depth = pending.pop()
        op = source(value).owner
        if not isinstance(op, ten.ElementwiseOp) or depth == _DEEPEST or (op, truth) in seen:
            continue
        seen.add((op, truth))
        if op.function == ("bitwise_and" if truth else "bitwise_or"):
            pending += [(x, truth, depth + 1) for x in reversed(op.operands)]
        elif op.function == "invert":
            pending.append((op.operands[0], not truth, depth + 1))
        elif len(op.operands) == 2 and type_of(op.operands[0]).dtype.kind in "iu":
            a, b = map(source, op.operands)
            if asked := inequality(op.function, a, b):
                yield asked if truth else asked.negated()
