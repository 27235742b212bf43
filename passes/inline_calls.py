"""Function inlining: each call gives way to a copy of its callee, which is then simplified in its context.

    ten.func private @f(%a, %b) { ten.multiply %a, %b }
    %y = ten.call @f(%x, %w)                              ->   %y = ten.multiply %x, %w
    %z = ten.call @f(%y, %one)                                 ten.return %y
    ten.return %z

Fusion must see the whole program, so every call goes in the end. Until then a call spares each pass the ops
of its callee. It stays to the end of canonicalization if all of these hold, and else goes before that begins:

- The callee is large, and called often (`pays`).
- The callee is straight-line code without effects (`is_plain`), so no check in it needs a frame state.
- The caller has no loop, branch or library call, and writes no part of an argument (`may_keep_calls`). The
  passes for those follow values a long way.

All that is then left to do lies at the *seams*: the ops that use a value from another function.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.calls import calls_in, drop_uncalled
from tenfold.dialects.ten.regions import primitives, types_of
from tenfold.passes.canonicalize_broadcasts import CanonicalizeBroadcasts
from tenfold.passes.cse import CSE
from tenfold.passes.dce import sweep
from tenfold.passes.folding import FoldingBuilder
from tenfold.passes.inline import inline_calls
from tenfold.passes.propagate_ranges import PropagateRanges
from tenfold.passes.rewriting import Replacement, functions

FEWEST_CALLS, FEWEST_OPS, FEWEST_SPARED = 3, 8, 100


def pays(calls: int, ops: int) -> bool:
    """Whether the passes save more time on a callee of so many ops than it takes to make and to inline."""
    return calls >= FEWEST_CALLS and ops >= FEWEST_OPS and (calls - 1) * ops >= FEWEST_SPARED


def _may_branch(op: Operation) -> bool:
    """`expand-routines` turns some library calls into branches."""
    return bool(op.regions) or isinstance(op, ten.LibraryOp)


def is_plain(op: Primitive) -> bool:
    return not (_may_branch(op) or isinstance(op, ten.CallOp) or op.has_effect)


def may_keep_calls(function: ten.FuncOp) -> bool:
    if function.private or any(map(_may_branch, function.body.ops)):
        return False
    if all(position is None for position in function.into):
        return True
    assert function.parent is not None
    return not any(isinstance(op, ten.UpdateOp | ten.ScatterOp) for op in function.parent.walk())


@dataclass(frozen=True)
class InlineCalls(ModulePass):
    name = "inline-calls"

    early: bool = False
    """Leave the calls that may stay, and simplify nothing."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.early:
            _inline_early(op)
        else:
            _inline_late(ctx, op)


def _inline_early(module: ModuleOp) -> None:
    for function in functions(module):
        for callee, calls in _by_callee(function).items():
            ops = primitives(callee.body)
            if not (pays(len(calls), len(ops)) and all(map(is_plain, ops))):
                inline_calls(calls)
        sweep(function.body)
        if not may_keep_calls(function):
            inline_calls(calls_in(function))
            sweep(function.body)
    drop_uncalled(module)
    for callee, calls in _by_callee(module).items():
        _propagate_constants(callee, calls)


def _by_callee(code: Operation) -> dict[ten.FuncOp, list[ten.CallOp]]:
    found = defaultdict(list)
    for call in calls_in(code):
        found[call.callee].append(call)
    return found


def _propagate_constants(callee: ten.FuncOp, calls: list[ten.CallOp]) -> None:
    """The callee gets its own copy of a number that every call passes, such as a gradient's seed."""
    for argument in callee.body.args:
        first, *others = {call.operands[argument.index].owner for call in calls}
        if not others and isinstance(first, ten.ConstantOp) and not first.value.type.ndim:
            assert callee.body.first_op is not None
            callee.body.insert_op_before(copy := first.clone(), callee.body.first_op)
            argument.replace_all_uses_with(copy.result)


def _inline_late(ctx: Context, module: ModuleOp) -> None:
    callers = {x: calls for x in functions(module) if not x.private and (calls := calls_in(x))}
    calls = [call for each in callers.values() for call in each]
    passed = (x for call in calls for x in types_of([*call.operands, *call.results]))
    passes_integers = any(x.dtype.kind in "iu" for x in passed)
    seams = inline_calls(calls)
    drop_uncalled(module)
    if passes_integers:
        # What is known of an integer reaches far beyond the seam.
        CSE().apply(ctx, module)
        PropagateRanges().apply(ctx, module)
    for function in callers:
        sweep(function.body)
        settled = set() if passes_integers else set(function.walk()) - seams
        FoldingBuilder(function.body, [partial(_revisit, settled)]).sweep()
        sweep(function.body)


def _revisit(
    settled: set[Operation], builder: FoldingBuilder, op: Primitive, operands: list[Value]
) -> Replacement:
    """Applies the local rules to all but the `settled` ops. A change unsettles the ops that use it."""
    if op in settled:
        return None
    for rule in CanonicalizeBroadcasts.rules:
        if (replacement := rule(builder, op, operands)) is not None:
            break
    # The rules look through views.
    if replacement is not None or isinstance(op, ten.ViewOp):
        settled.difference_update(use.operation for x in op.results for use in x.uses)
    return replacement
