"""Double buffering by unrolling: takes two steps at a time, where one would end by copying a large carry.

    ten.while (%u) { return f(%u) }   ->   ten.while (%u) { return f(f(%u)) }
                                           ten.while (%u) { return f(%u) }, for an odd last step

A stencil cannot overwrite the array that it reads, and a leapfrog hands one carry on to the next. Over two
steps the data goes to a second buffer and comes back.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import is_exactly
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import build_block, primitives, returned, splice
from tenfold.dialects.types import type_of
from tenfold.passes.fusible import INLINABLE

_LARGE_CARRY = 1 << 9
_MOST_OPS = 160


class PairSteps(ModulePass):
    """The original loop stays behind the new one, for an odd last step."""

    name = "pair-steps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in [each for each in op.walk() if isinstance(each, ten.WhileOp)]:
            ops = primitives(body := loop.blocks[0])
            if len(ops) > _MOST_OPS or any(each.regions for each in ops):
                continue
            if any(map(_is_copied, body.args, returned(body)[1:])) and (test := _test(body)) is not None:
                _pair(loop, test)


def _is_copied(carry: SSAValue, following: SSAValue) -> bool:
    if type_of(carry).size_hint < _LARGE_CARRY or following is carry:
        return False
    if isinstance(following, BlockArgument):
        return True
    while isinstance(update := following.owner, ten.UpdateOp):
        if is_stencil(update):
            return True
        following = update.operands[0]
    return _reads_shifted(following, carry)


def is_stencil(write: ten.UpdateOp | ten.ScatterOp) -> bool:
    """Whether it replaces most of an array by values that need other elements of that array."""
    whole, new = write.operands[:2]
    if not isinstance(write, ten.UpdateOp) or write.moving:
        return False
    return 2 * type_of(new).size_hint > type_of(whole).size_hint and _reads_shifted(new, whole, write)


def _reads_shifted(value: SSAValue, source: SSAValue, update: ten.UpdateOp | None = None) -> bool:
    """Whether the value's elements need elements of `source` other than those that they replace."""
    pending, seen = [(value, False)], set()
    while pending:
        value, is_shifted = item = pending.pop()
        if value is source and is_shifted:
            return True
        if isinstance(op := value.owner, (*INLINABLE, ten.ConcatenateOp)) and item not in seen:
            seen.add(item)
            is_own = isinstance(op, ten.SliceOp) and update is not None and op.starts == update.starts
            is_shifted |= not (is_own or isinstance(op, ten.ElementwiseOp))
            pending += ((operand, is_shifted) for operand in op.operands)
    return False


def _test(body: Block) -> list[Operation] | None:
    """The ops that say whether another step follows this one, if they are cheap enough to run ahead."""
    needed = {returned(body)[0]}
    ops: list[Operation] = []
    for op in reversed(primitives(body)):
        if not needed.isdisjoint(op.results):
            if not isinstance(op, ten.ElementwiseOp | ten.ConstantOp) or type_of(op.result).ndim:
                return None
            ops.append(op)
            needed.update(op.operands)
    return ops[::-1]


def _pair(loop: ten.WhileOp, test: list[Operation]) -> None:
    (body,), carries = loop.blocks, loop.carries

    def has_another(builder: IRBuilder, arguments: list[Value]) -> Value:
        values: dict[SSAValue, SSAValue] = dict(zip(body.args, (x.handle for x in arguments), strict=True))
        for op in test:
            builder.insert(op.clone(values))
        return builder.wrap(values[returned(body)[0]])

    def two_steps(builder: IRBuilder, arguments: list[Value]) -> list[Value]:
        state, invariants = arguments[1 : 1 + carries], arguments[1 + carries :]
        for _ in range(2):
            go_on, *state = splice(builder, body, state + invariants)
        return [go_on & has_another(builder, state + invariants), go_on, *state]

    assert loop.parent is not None
    builder = IRBuilder(loop.parent, before=loop)
    builder.location = loop.location
    start, *arguments = operands = [builder.wrap(operand) for operand in loop.operands]
    block = build_block([x.type for x in operands], two_steps, loop.location)
    first = start & has_another(builder, arguments)
    pairs, odd = (None, None) if loop.steps is None else divmod(loop.steps, 2)
    left = ten.WhileOp.emit(builder, [first, *operands], [block], carries=1 + carries, steps=pairs)
    if odd is not None and is_exactly(odd, 0):
        for result, value in zip(loop.results, left[1:], strict=True):
            result.replace_all_uses_with(value.handle)
        loop.parent.erase_op(loop)
    else:
        loop.operands, loop.steps = [x.handle for x in left + arguments[carries:]], odd
