"""Runs the steps of a loop side by side although one may fail: *speculation*, with a replay as the way back.

Side by side, a later step may fail before an earlier one, and no step has the state that Python would leave.
So the steps only report whether all their checks passed, before anything is written. If not, the original
loop runs, in order, up to its failure:

    %cells, %passed = <all steps, side by side>
    ten.cond %passed { <the loop, which raises> } { }
    %x = ten.update %x, %cells
"""

from collections.abc import Hashable, Sequence

from xdsl.ir import Block, BlockArgument, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import build_block, primitives, returned
from tenfold.passes.effects import always_fails, checks_in, only_guards

_TEXT_MAY_DIFFER = ("IndexError", "OverflowError", "ZeroDivisionError")


def needs_replay(loop: ten.ScanOp) -> bool:
    """Whether the caller could tell which check failed, or on which step."""
    checks, outcomes = checks_in(loop), set[Hashable]()
    for check in checks:
        frame = [_invariant(value, loop) for value in check.frame]
        is_own_text = check.error not in _TEXT_MAY_DIFFER
        if None in frame or (is_own_text and (len(checks) > 1 or _is_in_inner_loop(check, loop))):
            return True
        outcomes.add((check.error, check.state, check.into, *frame))
    return len(outcomes) > 1


def _invariant(value: SSAValue, loop: ten.ScanOp) -> SSAValue | None:
    """The operand of the loop that the value is on every step."""
    if not isinstance(value, BlockArgument):
        return None
    op = value.block.parent_op()
    assert op is not None
    if value.index < getattr(op, "carries", 0) + getattr(op, "sequences", 0):
        return None
    operand = op.operands[value.index + (not isinstance(op, ten.ScanOp))]
    return operand if op is loop else _invariant(operand, loop)


def _is_in_inner_loop(check: ten.CheckOp, loop: ten.ScanOp) -> bool:
    inner = (op for op in loop.blocks[0].walk() if isinstance(op, ten.ScanOp | ten.WhileOp))
    return any(op.is_ancestor(check) for op in inner)


def forget_states(block: Block) -> None:
    """Keep only whether something fails. The replays of inner loops thus become plain checks."""
    for op in primitives(block):
        if isinstance(op, ten.CheckOp):
            op.set_frame((), (), None)
        elif isinstance(op, ten.CondOp) and only_guards(op):
            for branch in filter(always_fails, op.blocks):
                for dropped in reversed(primitives(branch)):
                    branch.erase_op(dropped)
                builder = IRBuilder(branch, before=branch.last_op)
                builder.check(builder.constant(False), RuntimeError, "")
        else:
            for region in op.regions:
                forget_states(region.block)


def splice_unchecked(builder: IRBuilder, block: Block, arguments: Sequence[Value]) -> list[Value]:
    """Like `splice`, with a flag in place of the checks. It comes first, among arguments and results."""
    passed, *given = arguments
    values: dict[SSAValue, SSAValue] = dict(zip(block.args, (x.handle for x in given), strict=True))
    for op in primitives(block):
        builder.location, operands = op.location, [builder.wrap(values[x]) for x in op.operands]
        if isinstance(op, ten.CheckOp):
            passed &= operands[0]
        elif isinstance(op, ten.RegionOp) and op.has_effect:
            passed, *results = _unchecked_control(builder, op, passed, operands)
            values.update(zip(op.results, (x.handle for x in results), strict=True))
        else:
            builder.insert(op.clone(values))
    return [passed, *(builder.wrap(values[x]) for x in returned(block))]


def _unchecked_control(
    builder: IRBuilder, op: ten.RegionOp, passed: Value, operands: list[Value]
) -> list[Value]:
    def unchecked(block: Block) -> Block:
        def body(inner: IRBuilder, arguments: list[Value]) -> list[Value]:
            so_far, *results = splice_unchecked(inner, block, arguments)
            # After a failure, a loop need not be one that ends.
            return [results[0] & so_far, so_far, *results[1:]] if is_while else [so_far, *results]

        return build_block([passed.type, *(builder.wrap(x).type for x in block.args)], body, op.location)

    is_while, parameters = isinstance(op, ten.WhileOp), op.parameters
    if "carries" in parameters:
        parameters["carries"] += 1
    if isinstance(op, ten.ScanOp):
        operands = [passed, *operands]
    else:
        operands = [operands[0] & passed if is_while else operands[0], passed, *operands[1:]]
    return op.emit(builder, operands, list(map(unchecked, op.blocks)), **parameters)


def replay_unless(builder: IRBuilder, passed: Value, loop: ten.ScanOp, body: Block) -> None:
    """Run the loop with this `body`, its original one, to reach the failure."""
    first = checks_in(body)[0]

    def replay(inner: IRBuilder, arguments: list[Value]) -> list[Value]:
        ten.ScanOp.emit(inner, arguments, [body], **loop.parameters)
        # Only a condition that hangs on the rounding of a sum can fail side by side, and then pass in order.
        details = [inner.constant(0, INDEX)] * first.message.count("{}")
        inner.emit(ten.CheckOp, [inner.constant(False), *details], error=first.error, message=first.message)
        return []

    operands = [builder.wrap(x) for x in loop.operands]
    types = [x.type for x in operands]
    blocks = [build_block(types, replay, loop.location), build_block(types, lambda *_: [], loop.location)]
    ten.CondOp.emit(builder, [passed.cast(INDEX), *operands], blocks)
