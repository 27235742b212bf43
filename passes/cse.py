"""Common subexpression elimination, by local value numbering.

An op that equals an earlier one of its block, in name, operands, parameters and blocks, gives way to it:

    %a = ten.exp %x : f32[4]                    %a = ten.exp %x : f32[4]
    %b = ten.exp %x : f32[4]            ->      %c = ten.add %a, %a : f32[4]
    %c = ten.add %a, %b : f32[4]

Ops with effects never merge. The one effect that may go is a failure that cannot happen: an op that at most
fails does not, once its twin has passed.

Cocke and Schwartz, "Programming Languages and Their Compilers", 1970.
"""

from collections.abc import Hashable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from tenfold.dialects.ten import CheckOp, CondOp, Primitive
from tenfold.dialects.ten.regions import returned
from tenfold.dialects.traits import FAILURE, FRAME_STATE, SetsFrameState, has_only
from tenfold.passes.rewriting import functions, structure


class CSE(ModulePass):
    """Merges equal primitives, and drops repeated checks."""

    name = "cse"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            merge(function.body)


def merge(block: Block) -> None:
    seen: dict[Hashable, Primitive] = {}
    for op in block.ops:
        if not isinstance(op, Primitive) or op.has_trait(SetsFrameState):
            continue
        if isinstance(op, CondOp):
            _merge_branches(op)
        else:
            for region in op.regions:
                merge(region.block)
        first = seen.setdefault(_key(op), op)
        if first is not op and _at_most_fails(op):
            for result, earlier in zip(op.results, first.results, strict=True):
                result.replace_all_uses_with(earlier)
            block.erase_op(op)


def _at_most_fails(op: Primitive) -> bool:
    """A frame state ends with its block. The rules of a custom derivative count too, as they will run."""
    return all(has_only(inner, (FAILURE, FRAME_STATE)) for inner in op.walk())


def _key(op: Primitive) -> Hashable:
    if isinstance(op, CheckOp):
        # Whatever its state, it cannot fail once the first has passed.
        return op.name, *op.own_operands, op.error, op.message
    return op.name, *op.operands, *op.parameters.values(), *(structure(x.block) for x in op.regions)


def _merge_branches(op: CondOp) -> None:
    """An array that goes in or comes out twice could not be changed in place."""
    operands = list(op.operands[1:])
    for block in op.blocks:
        for argument, operand in zip(block.args, operands, strict=True):
            if (first := operands.index(operand)) != argument.index:
                argument.replace_all_uses_with(block.args[first])
        merge(block)
    outcomes = list(zip(*map(returned, op.blocks), strict=True))
    for result, outcome in zip(op.results, outcomes, strict=True):
        if (first := outcomes.index(outcome)) != result.index:
            result.replace_all_uses_with(op.results[first])
