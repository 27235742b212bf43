"""Automatic parallelization: turns a scan whose steps are independent into array operations.

    ten.scan (%i, %a) {
      %old = ten.slice %a, %i : f32[1]        ->   %new = ten.exp %x : f32[100, 1]
      %b = ten.update %a, exp(%old), %i            %b = ten.update %x, %new
    }

The dependence test is in `cells.py`. The body is then batched, as by `vmap`.
"""

from collections import defaultdict
from dataclasses import replace
from typing import TypeGuard

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, Region
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import hint, is_symbolic, pieces, possibly, provably
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import build_block, returned, splice, types_of
from tenfold.dialects.types import ArrayType, array_type
from tenfold.passes.dce import sweep
from tenfold.passes.expansion import expand
from tenfold.passes.integer_analysis import IntegerAnalysis, counter_step
from tenfold.passes.lineage import ancestry, overwritten, written_arguments
from tenfold.passes.parallelize.cells import Cell, Confinement, DependentError, may_be_unwritten
from tenfold.passes.parallelize.speculation import (
    forget_states,
    needs_replay,
    replay_unless,
    splice_unchecked,
)
from tenfold.passes.rewriting import functions

_FEWEST_STEPS = 8
_MOST_EXTRA_ELEMENTS = 1 << 22
_LARGEST_MASKED_CARRY = 16
_STEPS_SIDE_BY_SIDE = 64
"""Where a step holds a `while`, all these steps wait for the slowest of them."""


class Parallelize(ModulePass):
    """Steps are independent if each carry is a counter, or an array of which each step has its own cell.

    Inner loops go first, so a nest over `out[i, j]` becomes one expression.
    """

    name = "parallelize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            loops = [each for each in function.walk(region_first=True) if _is_candidate(each)]
            originals = {loop: loop.regions[0].clone() for loop in loops if needs_replay(loop)}
            shared = _carries_of_arguments(function)
            analysis = None
            for loop in loops:
                analysis = analysis or IntegerAnalysis(function.body)
                if _try(loop, analysis, originals.get(loop), shared[loop]):
                    analysis = None
            sweep(function.body)


def _is_candidate(op: Operation) -> TypeGuard[ten.ScanOp]:
    if not isinstance(op, ten.ScanOp) or hint(op.length) < _FEWEST_STEPS or possibly(op.length, "==", 0):
        return False
    in_order = ten.CallbackOp | ten.HostCallOp | ten.DrawOp | ten.CallOp | ten.BindSizeOp
    return not any(isinstance(inner, in_order) for inner in op.walk())


def _carries_of_arguments(function: ten.FuncOp) -> defaultdict[object, set[int]]:
    """For each loop, the carries that are versions of a written argument."""
    carries = defaultdict[object, set[int]](set)
    for _, last in written_arguments(function):
        for version in ancestry(last, overwritten):
            if isinstance(version, OpResult):
                carries[version.op].add(version.index)
    return carries


def _try(loop: ten.ScanOp, analysis: IntegerAnalysis, original: Region | None, shared: set[int]) -> bool:
    """Works on a copy, from which states can be dropped. `original` is the body to replay, if need be."""
    block = loop.parent
    assert block is not None
    block.insert_op_before(trial := loop.clone(), loop)
    trial.location = loop.location
    if original is not None:
        forget_states(trial.blocks[0])
    sweep(trial.blocks[0])
    analysis.enter(trial)
    try:
        results = _side_by_side(trial, analysis, original, shared)
    except DependentError:
        results = None
    block.erase_op(trial)
    if results is None:
        return False
    for result, value in zip(loop.results, results, strict=True):
        result.replace_all_uses_with(value.handle)
    block.erase_op(loop)
    return True


def _side_by_side(
    loop: ten.ScanOp, analysis: IntegerAnalysis, original: Region | None, shared: set[int]
) -> list[Value] | None:
    counters = {carry: by for carry in range(loop.carries) if (by := counter_step(loop, carry))}
    cells = {carry: Cell.of(loop, carry, analysis) for carry in range(loop.carries) if carry not in counters}
    guarded = [n for n in cells if n in shared and may_be_unwritten(returned(loop.blocks[0])[n])]
    cells |= {n: replace(cells[n], is_guarded=True) for n in guarded}
    step = _one_step(loop, counters, cells, analysis)
    if (group := _steps_at_once(loop, step)) is None:
        return None

    assert loop.parent is not None
    builder = IRBuilder(loop.parent, before=loop)
    builder.location = loop.location
    operands = [builder.wrap(operand) for operand in loop.operands]
    carries, varying = operands[: loop.carries], loop.carries + loop.sequences
    mapped = [
        cells[n].read_all(builder, x) if n in cells else x + builder.iota(loop.length) * counters[n]
        for n, x in enumerate(carries)
    ]
    mapped += [_in_step_order(loop, sequence) for sequence in operands[loop.carries : varying]]
    arguments = mapped + operands[varying:] + [carries[n] for n in cells]
    steps = build_block(
        [x.type for x in arguments],
        lambda inner, given: _all_steps(
            inner, step, loop.length, group, given[: len(mapped)], given[len(mapped) :]
        ),
        loop.location,
    )
    expand(steps, ten.VmapOp)
    if original is None:
        outcome = splice(builder, steps, arguments)
    else:
        passed, *outcome = splice_unchecked(builder, steps, [builder.constant(True), *arguments])
        builder.location = loop.location
        replay_unless(builder, passed, loop, original.detach_block(0))
    written = {n: outcome.pop() for n in reversed(guarded)}
    stacked = iter(outcome)
    results = [
        cells[n].write_all(builder, x, next(stacked), written.get(n))
        if n in cells
        else x + x.like(loop.length) * counters[n]
        for n, x in enumerate(carries)
    ]
    return results + [_in_step_order(loop, output) for output in stacked]


def _one_step(
    loop: ten.ScanOp, counters: dict[int, int], cells: dict[int, Cell], analysis: IntegerAnalysis
) -> Block:
    """The body with cells for its arrays, which then follow whole. It gives cells, outputs and flags."""
    (body,) = loop.blocks
    confinement, types = Confinement(cells, body, analysis), list(types_of(body.args))
    for carry, cell in cells.items():
        types.append(types[carry])
        types[carry] = array_type([side.size for side in cell.sides], types[carry].dtype)

    def step(builder: IRBuilder, arguments: list[Value]) -> list[Value]:
        results = confinement.copy(body, builder, arguments)
        if any(
            confinement.owners.get(x) != (n if n in cells else None) for n, x in enumerate(returned(body))
        ):
            raise DependentError
        return [result for n, result in enumerate(results) if n not in counters]

    return build_block(types, step, loop.location)


def _steps_at_once(loop: ten.ScanOp, step: Block) -> int | None:
    """All of them, or a strip. None if the loop is better left as it is.

    Every value of a step might take memory once per step, and inner carries are copied under masks.
    """

    def largest(types: tuple[ArrayType, ...]) -> int:
        return max((each.size_hint for each in types), default=0)

    ops = list(step.walk())
    allowed = max(_MOST_EXTRA_ELEMENTS, 2 * largest(types_of([*loop.operands, *loop.results])))
    carried = largest(types_of(result for op in ops if op.regions for result in op.results))
    made = largest(types_of(result for op in ops for result in op.results))
    if is_symbolic(loop.length, *(result.size for op in ops for result in types_of(op.results))):
        # At any size, the memory must stay in proportion to that of the loop's own arrays.
        sizes = [x.size for x in types_of([*loop.operands, *loop.results])]
        grown = (x.size * loop.length for op in ops for x in types_of(op.results) if is_symbolic(x.size))
        if not all(any(provably(size, "<=", 2 * own) for own in sizes) for size in grown):
            return None
    if carried > _LARGEST_MASKED_CARRY:
        return None
    if made * hint(loop.length) <= allowed:
        return _STEPS_SIDE_BY_SIDE if any(isinstance(op, ten.WhileOp) for op in ops) else loop.length
    # Other steps go to the threads one by one, which a library call prevents.
    strip = min(_MOST_EXTRA_ELEMENTS // (4 * made), _STEPS_SIDE_BY_SIDE)
    has_calls = any(isinstance(op, ten.LibraryOp) for op in ops)
    return strip if has_calls and strip >= _FEWEST_STEPS else None


def _all_steps(
    builder: IRBuilder, step: Block, length: int, group: int, mapped: list[Value], shared: list[Value]
) -> list[Value]:
    def side_by_side(inner: IRBuilder, arguments: list[Value], size: int = group) -> list[Value]:
        return ten.VmapOp.emit(
            inner, arguments, [step], axes=(0,) * len(mapped) + (None,) * len(shared), size=size
        )

    if provably(length, "<=", group):
        return side_by_side(builder, mapped + shared, length)
    # The last group repeats the last step, which changes nothing.
    groups = pieces(length, group)
    numbers = builder.iota(groups * group).reshape((groups, group))
    grouped = [x.gather(numbers) for x in mapped]
    types = [array_type(x.shape[1:], x.dtype) for x in grouped] + [x.type for x in shared]
    body = build_block(types, side_by_side, builder.location)
    outputs = ten.ScanOp.emit(
        builder, grouped + shared, [body], length=groups, carries=0, sequences=len(grouped)
    )
    flat = (x.reshape((numbers.size, *x.shape[2:])) for x in outputs)
    return [x.slice([0] * x.ndim, (length, *x.shape[1:])) for x in flat]


def _in_step_order(loop: ten.ScanOp, rows: Value) -> Value:
    ones = [1] * (rows.ndim - 1)
    return rows.slice([loop.length - 1, *[0] * len(ones)], rows.shape, [-1, *ones]) if loop.reverse else rows
