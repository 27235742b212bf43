"""Finds the sums that an epilogue throws away, such as those above the diagonal under a causal mask."""

from xdsl.ir import SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index, Var, form_of
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel import extent_of
from tenfold.dialects.types import type_of
from tenfold.passes.conditions import implied_by

_LARGEST = 1 << 40
"""So far inside an i64 that nothing wraps, not at the corner of a tile that overhangs either."""


def needed_sums(op: kernel.MatmulOp, variables: list[SSAValue]) -> Index | None:
    """A linear expression that is negative only where no result depends on the sum.

    It numbers `variables`, to which it adds any others from outside the product that it needs.
    """
    pending: list[SSAValue] = [op.body.args[4]]
    guards, seen = set(), set()
    while pending:
        for use in pending.pop().uses:
            user = use.operation
            if not isinstance(user, ten.ElementwiseOp):
                return None
            is_choice = isinstance(user, ten.SelectOp) and use.index
            if is_choice and (guard := _guard(user.operands[0], use.index == 1, op, variables)):
                guards.add(guard)
            elif user not in seen:
                seen.add(user)
                pending.append(user.result)
    return guards.pop() if len(guards) == 1 else None


def _guard(condition: SSAValue, truth: bool, op: kernel.MatmulOp, variables: list[SSAValue]) -> Index | None:
    """An expression that is not negative wherever the condition equals `truth`."""
    for smaller, larger, margin in implied_by(condition, truth):
        if (low := _linear(smaller, op, variables)) and (high := _linear(larger, op, variables)):
            return high - low - margin
    return None


def _linear(
    value: SSAValue, op: kernel.MatmulOp, variables: list[SSAValue], patience: int = 12
) -> Index | None:
    match source := value.owner:
        case ten.ConstantOp() if type_of(value).dtype == INDEX:
            number = source.value.array.item()
            return Index.of(number) if abs(number) < _LARGEST else None
        case kernel.PositionOp() if not source.variables:
            return source.index
        case kernel.PositionOp() if source.index.is_linear and source.parent is op.body:
            if any(op.is_ancestor(x.owner) and x not in variables for x in source.variables):
                return None
            variables += [x for x in source.variables if x not in variables]
            ids = {Var(n, extent_of(x)): variables.index(x) for n, x in enumerate(source.variables)}
            return source.index.substitute({var: Index.of(Var(id, var.extent)) for var, id in ids.items()})
        case ten.ElementwiseOp() if type_of(value).dtype == INDEX and patience:
            operands = []
            for operand in source.operands:
                if (known := _linear(operand, op, variables, patience - 1)) is None:
                    return None
                operands.append(known)
            result = form_of(source.function, *operands)
            return result if result and result.bounds.magnitude < _LARGEST else None
    return None
