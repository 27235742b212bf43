"""Recognises `select(lo <= iota < hi, new, old)`, the form that arrays of run-time size take."""

from xdsl.ir import SSAValue

from tenfold.dialects import ten

_ORDERINGS = ("less", "less_equal", "greater", "greater_equal")
_MOST_VIEWS = 16


def _beneath_views(value: SSAValue) -> object:
    op = value.owner
    for _ in range(_MOST_VIEWS):
        if not isinstance(op, ten.ViewOp):
            break
        op = op.operands[0].owner
    return op


def is_range(mask: SSAValue, patience: int = 6) -> bool:
    op = _beneath_views(mask)
    if not patience or not isinstance(op, ten.ElementwiseOp):
        return False
    if op.function == "bitwise_and":
        return any(is_range(operand, patience - 1) for operand in op.operands)
    sources = [_beneath_views(operand) for operand in op.operands]
    counts = sum(isinstance(source, ten.IotaOp) for source in sources)
    return (
        op.function in _ORDERINGS and counts == 1 and not any(isinstance(s, ten.ConstantOp) for s in sources)
    )


def selects_a_range(op: object) -> bool:
    return isinstance(op, ten.SelectOp) and is_range(op.operands[0])
