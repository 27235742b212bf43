"""Recognises `select(lo <= iota < hi, new, old)`, the form that arrays of run-time size take."""

from xdsl.ir import SSAValue

from tenfold.dialects import ten
from tenfold.passes.conditions import implied_by

_MOST_VIEWS = 16


def _beneath_views(value: SSAValue) -> SSAValue:
    for _ in range(_MOST_VIEWS):
        if not isinstance(value.owner, ten.ViewOp):
            break
        value = value.owner.operands[0]
    return value


def is_range(mask: SSAValue) -> bool:
    """Whether it holds only on one side of a bound that is known at run time."""
    for smaller, larger, _ in implied_by(mask, source=_beneath_views):
        bounds = [x.owner for x in (smaller, larger) if not isinstance(x.owner, ten.IotaOp)]
        if len(bounds) == 1 and not isinstance(bounds[0], ten.ConstantOp | ten.SizeOp):
            return True
    return False


def selects_a_range(op: object) -> bool:
    return isinstance(op, ten.SelectOp) and is_range(op.operands[0])
