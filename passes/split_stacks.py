"""Scalar replacement of aggregates: elementwise work on a few stacked arrays is done on each by itself.

    %s = ten.concatenate %x, %y axis=0 : f64[2, 900]         %a = ten.add %x, %u_first : f64[1, 900]
    %t = ten.add %s, %u : f64[2, 900]                  ->    %b = ten.add %y, %u_second : f64[1, 900]
    %r = ten.slice %t starts=[1, 0] : f64[1, 900]            ...and %b for %r

A state that is stacked, changed and taken apart again, as in each stage of a Runge-Kutta step, then never
reaches memory. Only the stacks that are taken apart again are worth the longer program.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import is_exactly, is_symbolic
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.regions import primitives
from tenfold.dialects.types import type_of
from tenfold.passes.canonicalize_broadcasts import CanonicalizeBroadcasts
from tenfold.passes.dce import sweep
from tenfold.passes.folding import FoldingBuilder
from tenfold.passes.rewriting import Replacement, made_by, operands_of

_MOST_PIECES, _MOST_OPS = 6, 64


class SplitStacks(ModulePass):
    name = "split-stacks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in {each.parent: None for each in op.walk() if _is_stack(each)}:
            assert block is not None
            if split := _worth_splitting(block):
                FoldingBuilder(block, (_Splitter(split), *CanonicalizeBroadcasts.rules)).sweep()
                sweep(block)


def _is_stack(op: object) -> bool:
    """Whether it joins a few arrays that are each one slice thick."""
    if not isinstance(op, ten.ConcatenateOp) or len(op.operands) > _MOST_PIECES:
        return False
    return all(is_exactly(type_of(x).shape[op.axis], 1) for x in op.operands)


def _takes_one_piece(op: Operation, axis: int) -> bool:
    if not isinstance(op, ten.SliceOp) or op.moving or is_symbolic(op.starts[axis]):
        return False
    return is_exactly(op.shape[axis], 1)


def _worth_splitting(block: Block) -> dict[Operation, int]:
    """The elementwise ops that follow from stacks, and the stacks' axis, if any piece is read by itself."""
    axes: dict[SSAValue, int] = {}
    for op in primitives(block):
        if isinstance(op, ten.ConcatenateOp) and _is_stack(op):
            axes[op.result] = op.axis
        elif isinstance(op, ten.ElementwiseOp):
            found = {axes[x] for x in op.operands if x in axes}
            if len(found) == 1 and all(
                type_of(x).shape in ((), type_of(op.result).shape) for x in op.operands
            ):
                axes[op.result] = found.pop()
    if len(axes) > _MOST_OPS or not any(
        _takes_one_piece(use.operation, axis) for x, axis in axes.items() for use in x.uses
    ):
        return {}
    return {x.owner: axis for x, axis in axes.items() if isinstance(x.owner, Operation)}


class _Splitter:
    def __init__(self, axes: dict[Operation, int]) -> None:
        self._axes = axes

    def __call__(self, builder: FoldingBuilder, op: Primitive, operands: list[Value]) -> Replacement:
        if isinstance(op, ten.ElementwiseOp) and (axis := self._axes.get(op)) is not None:
            pieces = [
                builder.emit(type(op), [_piece(x, axis, n) for x in operands], **op.parameters)[0]
                for n in range(type_of(op.result).shape[axis])
            ]
            shape = _thin(type_of(op.result).shape, axis)
            return builder.concatenate([x.broadcast(shape) for x in pieces], axis)
        stack = made_by(operands[0], ten.ConcatenateOp)
        if isinstance(op, ten.SliceOp) and stack and _is_stack(stack) and _takes_one_piece(op, stack.axis):
            starts = (start * (axis != stack.axis) for axis, start in enumerate(op.starts))
            return operands_of(operands[0])[op.starts[stack.axis]].slice(starts, op.shape, op.steps)
        return None


def _thin(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return (*shape[:axis], 1, *shape[axis + 1 :])


def _piece(x: Value, axis: int, number: int) -> Value:
    starts = (number * (each == axis) for each in range(x.ndim))
    return x.slice(starts, _thin(x.shape, axis)) if x.ndim else x
