"""Induction variable simplification: a loop that counts becomes a `for`, and its indices become affine.

    kernel.while %true iter_args(%n = %zero) {
      %next = ten.add %n, %one : i64                  kernel.for %i < 99 {
      %j = kernel.clamp %next < 100             ->      %v = kernel.load %x[%i + 1] : f64
      %v = kernel.load %x[%j] : f64                     ...
      ...                                             }
      kernel.yield ten.less(%next, 99), %next
    }

A carry that starts at a constant and grows by one is a basic induction variable. Sums and multiples of those
are derived ones. See Aho, Lam, Sethi and Ullman, "Compilers", section 9.1.8.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import highest, lowest, pieces, possibly, provably
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel import IndexType, extent_of
from tenfold.dialects.kernel.loops import yielded
from tenfold.dialects.kernel.memory import bound, offset_of, var_of
from tenfold.dialects.types import array_type
from tenfold.passes.control.carries import replace, set_yield, sweep, unscheduled_control_flow

_I64 = array_type((), INDEX)
_LARGEST = 1 << 62
"""An index cannot wrap around as an i64 does, so it stays well within one."""


class SimplifyInduction(ModulePass):
    name = "simplify-induction"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in unscheduled_control_flow(op):
            for loop in [each for each in function.walk() if isinstance(each, kernel.WhileOp)]:
                if steps := _trip_count(loop):
                    _count(loop, steps)
            _make_affine(function)
            sweep(function)


def _number(value: SSAValue) -> int | None:
    if isinstance(value.owner, kernel.PositionOp) and not value.owner.variables:
        return value.owner.index.constant
    return int(value.owner.value.array) if isinstance(value.owner, ten.ConstantOp) else None


def _counters(loop: kernel.CarryingOp) -> dict[int, tuple[int, int]]:
    """The start and the step of each carry that is a basic induction variable."""
    found = {}
    for n, (init, carry, following) in enumerate(
        zip(loop.inits, loop.iter_args, loop.following, strict=True)
    ):
        total = following.owner
        if carry.type == _I64 and isinstance(total, ten.ELEMENTWISE["add"]) and carry in total.operands:
            start, step = _number(init), _number(total.operands[total.operands[0] is carry])
            if start is not None and step is not None:
                found[n] = start, step
    return found


def _trip_count(loop: kernel.WhileOp) -> int | None:
    """If it starts for certain, and goes on while a counter is less than a constant."""
    test = yielded(loop.body)[0].owner
    if _number(loop.operands[0]) and isinstance(test, ten.ELEMENTWISE["less"]):
        for n, (start, step) in _counters(loop).items():
            limit = _number(test.operands[1]) if test.operands[0] is loop.following[n] else None
            if limit is None or type(step) is not int or possibly(start, ">=", limit):
                continue
            if step > 0 and max(-lowest(start), step, highest(limit)) < _LARGEST // 2:
                return pieces(limit - start, step)
    return None


def _count(loop: kernel.WhileOp, steps: int) -> None:
    assert loop.parent is not None
    body, counters = loop.body, _counters(loop)
    set_yield(body, loop.following)
    body.insert_arg(IndexType(steps), 0)
    counted = kernel.ForOp.make(loop.inits, loop.result_types, [loop.detach_region(0)])
    counted.location = loop.location
    loop.parent.insert_op_before(counted, loop)
    replace(loop, counted.results)

    for n, (start, step) in counters.items():
        if max(Index.of(x).bounds.magnitude for x in (start, start + steps * step)) < _LARGEST:
            assert body.first_op is not None
            now = Index.of(var_of(counted.variable)) * step + start
            counted.iter_args[n].replace_all_uses_with(_position(now, [counted.variable], body.first_op))
            counted.results[n].replace_all_uses_with(_position(Index.of(start + steps * step), [], counted))


def _position(index: Index, variables: list[SSAValue], before: Operation) -> SSAValue:
    assert before.parent is not None
    index, variables = bound(index, variables)
    op = kernel.PositionOp.make(variables, [_I64], index=index)
    op.location = before.location
    before.parent.insert_op_before(op, before)
    return op.result


def _make_affine(function: kernel.KernelOp) -> None:
    ops = list(function.walk())
    variables: list[SSAValue] = [op.variable for op in ops if isinstance(op, kernel.ForOp)]
    for op in ops:
        match op:
            case ten.ElementwiseOp() if (index := _derived(op)) and index.variables:
                if index.bounds.magnitude < _LARGEST:
                    replace(op, [_position(index, variables, op)])
            case kernel.ClampOp() if index := _affine(op.operands[0]):
                if index.bounds.low >= 0 and provably(index.high, "<", extent_of(op.result)):
                    _substitute(op.result, index, variables)


def _affine(value: SSAValue) -> Index | None:
    """The value in terms of the variables of `for` loops."""
    if isinstance(op := value.owner, kernel.PositionOp):
        loops = (x.block.parent_op() if isinstance(x, BlockArgument) else None for x in op.variables)
        return offset_of(op) if all(isinstance(loop, kernel.ForOp) for loop in loops) else None
    return None if value.type != _I64 or (number := _number(value)) is None else Index.of(number)


def _derived(op: ten.ElementwiseOp) -> Index | None:
    match op.function, op.function in ("add", "subtract", "multiply") and list(map(_affine, op.operands)):
        case "add", [Index() as a, Index() as b]:
            return a + b
        case "subtract", [Index() as a, Index() as b]:
            return a - b
        case "multiply", [Index() as a, Index() as b] if not (a.variables and b.variables):
            return a * b.constant if a.variables else b * a.constant
    return None


def _substitute(clamped: SSAValue, index: Index, variables: list[SSAValue]) -> None:
    for op in dict.fromkeys(use.operation for use in clamped.uses):
        if isinstance(op, kernel.IndexedOp):
            offset = offset_of(op).substitute({var_of(clamped): index})
            op.index, used = bound(offset, [*variables, *op.variables])
            op.operands = [*op.operands[: op.leading], *used]
