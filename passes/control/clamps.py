"""Bounds-check elimination: an index that a check has found in range needs no clamp after it.

    %ok = (%i >= -100) & (%i < 100)
    kernel.if %ok { } else { kernel.return }
    %j = ten.select (%i < 0), (%i + 100), %i
    %k = kernel.clamp %j < 100                      ->      %k = kernel.clamp %j < 100 proved=true

Where each load gives the next index, as in a graph search, the clamps would lengthen that chain.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine.sizes import provably

_Checked = dict[tuple[str, SSAValue], int]
"""The size with which a value has been compared, by the comparison that has held."""


class EliminateClamps(ModulePass):
    name = "eliminate-clamps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in (each for each in op.ops if isinstance(each, kernel.KernelOp)):
            _prove(function.body, {})


def _prove(block: Block, checked: _Checked) -> None:
    for op in block.ops:
        for region in op.regions:
            _prove(region.block, dict(checked))
        if isinstance(op, kernel.IfOp) and isinstance(op.regions[1].block.last_op, kernel.ReturnOp):
            _note(op.operands[0], checked)
        elif isinstance(op, kernel.ClampOp) and _is_inside(
            op.operands[0], kernel.extent_of(op.result), checked
        ):
            op.proved = True


def _operands(value: SSAValue, function: str) -> tuple[SSAValue, ...]:
    op = value.owner
    return tuple(op.operands) if isinstance(op, ten.ElementwiseOp) and op.function == function else ()


def _equals(value: SSAValue, size: int) -> bool:
    return (own := _size(value.owner)) is not None and provably(own, "==", size)


def _size(op: Operation | Block) -> int | None:
    if isinstance(op, kernel.PositionOp) and not op.operands:
        return op.index.constant
    return op.value.array.item() if isinstance(op, ten.ConstantOp) else None


def _note(holds: SSAValue, checked: _Checked) -> None:
    for part in _operands(holds, "bitwise_and"):
        _note(part, checked)
    for function in "greater_equal", "less":
        if (compared := _operands(holds, function)) and (size := _size(compared[1].owner)) is not None:
            checked[function, compared[0]] = size


def _is_inside(index: SSAValue, extent: int, checked: _Checked) -> bool:
    least = 0
    if choice := _operands(index, "select"):
        is_negative, wrapped, index = _operands(choice[0], "less"), _operands(choice[1], "add"), choice[2]
        if not (is_negative[:1] == (index,) and _equals(is_negative[1], 0)):
            return False
        if not (wrapped and any(x is index and _equals(y, extent) for x, y in (wrapped, wrapped[::-1]))):
            return False
        least = -extent
    low, stop = checked.get(("greater_equal", index)), checked.get(("less", index))
    return (
        low is not None and stop is not None and provably(low, ">=", least) and provably(stop, "<=", extent)
    )
