"""Finds the sums that an epilogue throws away, such as those above the diagonal under a causal mask."""

from xdsl.ir import SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel import extent_of
from tenfold.dialects.types import type_of

# A comparison holds where `sign * (first - second) + shift` is not negative.
_COMPARISONS = {"greater_equal": (1, 0), "greater": (1, -1), "less_equal": (-1, 0), "less": (-1, -1)}
_SIGNS = {"add": 1, "subtract": -1}
_LARGEST_CONSTANT = 1 << 40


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
    test = condition.owner
    if not isinstance(test, ten.ElementwiseOp):
        return None
    if test.function == ("bitwise_and" if truth else "bitwise_or"):
        return next(filter(None, (_guard(x, truth, op, variables) for x in test.operands)), None)
    if test.function not in _COMPARISONS:
        return None
    first, second = (_linear(x, op, variables) for x in test.operands)
    if first is None or second is None:
        return None
    sign, shift = _COMPARISONS[test.function]
    holds = (first - second) * sign + shift
    return holds if truth else holds * -1 - 1


def _linear(value: SSAValue, op: kernel.MatmulOp, variables: list[SSAValue]) -> Index | None:
    match source := value.owner:
        case ten.ConstantOp() if type_of(value).dtype == INDEX:
            number = source.value.array.item()
            return Index.of(number) if abs(number) < _LARGEST_CONSTANT else None
        case kernel.PositionOp() if source.index.is_linear and source.parent is op.body:
            if any(op.is_ancestor(x.owner) and x not in variables for x in source.variables):
                return None
            variables += [x for x in source.variables if x not in variables]
            ids = {Var(n, extent_of(x)): variables.index(x) for n, x in enumerate(source.variables)}
            return source.index.substitute({var: Index.of(Var(id, var.extent)) for var, id in ids.items()})
        case ten.ElementwiseOp() if source.function in _SIGNS:
            first, second = (_linear(x, op, variables) for x in source.operands)
            return first and second and first + second * _SIGNS[source.function]
    return None
