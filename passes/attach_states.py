"""Precise exceptions by frame states, as in a JIT's deoptimization: says what each failure leaves behind.

    ten.frame_state %w into=[0]
    ten.while ... { ten.check %ok }      =>      ten.while ..., %w { ten.check %ok, %w into=[0] }

From here on a state is an ordinary use of its values. That is all that later passes need in order to keep it
right: an array that a check uses is written before the check, and is not overwritten until after it. A check
that is proved away takes its uses with it, so the state costs nothing where nothing can fail.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from tenfold.dialects import ten
from tenfold.dialects.ten.regions import primitives
from tenfold.passes.rewriting import functions


class AttachStates(ModulePass):
    """Replaces `ten.frame_state` by operands of the checks. An argument that it omits keeps its value."""

    name = "attach-states"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            entry: dict[int, SSAValue] = {n: function.body.args[n] for n in function.into if n is not None}
            _attach(function.body, _State({}, [], None), entry, lambda value: value)


class _State(NamedTuple):
    written: dict[int, SSAValue]
    saved: list[SSAValue]
    number: int | None

    @classmethod
    def of(cls, op: ten.StatefulOp) -> "_State":
        pairs = list(zip(op.into, op.frame, strict=True))
        return cls({n: x for n, x in pairs if n is not None}, [x for n, x in pairs if n is None], op.state)


def _attach(
    block: Block, state: _State, entry: dict[int, SSAValue], seen_here: Callable[[SSAValue], SSAValue]
) -> None:
    """`seen_here` gives the value in this block for one of this block or of any around it."""
    for op in primitives(block):
        if isinstance(op, ten.FrameStateOp):
            state = _State.of(op)
            block.erase_op(op)
        elif isinstance(op, ten.StatefulOp) and not (isinstance(op, ten.CheckOp) and op.stateless):
            own = _State.of(op) if op.sets_state else state
            written = entry | own.written
            frame = list(map(seen_here, [*written.values(), *own.saved]))
            op.set_frame(frame, [*written, *[None] * len(own.saved)], own.number)
        elif isinstance(op, ten.CondOp | ten.WhileOp | ten.ScanOp):
            _attach_inside(op, state, entry, seen_here)
        elif isinstance(op, ten.CallOp) and op.has_effect:
            raise PassFailedException(
                "attach-states cannot take a call that may fail: run inline-calls first"
            )


def _attach_inside(
    op: ten.CondOp | ten.WhileOp | ten.ScanOp,
    state: _State,
    entry: dict[int, SSAValue],
    seen_outside: Callable[[SSAValue], SSAValue],
) -> None:
    selectors = int(not isinstance(op, ten.ScanOp))
    varying = selectors + getattr(op, "carries", 0) + getattr(op, "sequences", 0)

    @cache
    def position(value: SSAValue) -> int:
        """Of the blocks' argument for an invariant. One that came in twice could not be changed in place."""
        operand = seen_outside(value)
        if operand not in op.operands[varying:]:
            op.operands = [*op.operands, operand]
            for block in op.blocks:
                block.insert_arg(operand.type, len(block.args))
        return list(op.operands).index(operand, varying) - selectors

    def seen_in(block: Block) -> Callable[[SSAValue], SSAValue]:
        def seen(value: SSAValue) -> SSAValue:
            if block in (value.owner, value.owner.parent):
                return value
            number = position(value)  # This may add to the arguments.
            return block.args[number]

        return seen

    for block in op.blocks:
        _attach(block, state, entry, seen_in(block))
