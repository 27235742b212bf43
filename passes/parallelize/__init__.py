"""Turns a scan whose steps are independent into array operations, which run on vectors and threads."""

from contextlib import suppress

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import build_block, returned, types_of
from tenfold.dialects.types import ArrayType, array_type
from tenfold.passes.dce import sweep
from tenfold.passes.expansion import Vmap
from tenfold.passes.integer_analysis import IntegerAnalysis, counter_step
from tenfold.passes.parallelize.cells import Cell, Confinement, DependentError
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
            analysis = None
            for loop in [each for each in function.walk(region_first=True) if isinstance(each, ten.ScanOp)]:
                if loop.length >= _FEWEST_STEPS and _keeps_its_exception(loop):
                    analysis = analysis or IntegerAnalysis(function.body)
                    with suppress(DependentError):
                        if _replace(loop, analysis):
                            analysis = None
                            Vmap().apply(ctx, op)
            sweep(function.body)


def _keeps_its_exception(loop: ten.ScanOp) -> bool:
    """Side by side, a later step may fail before an earlier one. That must not change the error's type."""
    effects = [op for op in loop.walk() if isinstance(op, ten.Primitive) and op.has_effect and not op.regions]
    checks = [op for op in effects if isinstance(op, ten.CheckOp)]
    return (
        checks == effects
        and not any(check.into for check in checks)
        and len({check.error for check in checks}) < 2
    )


def _replace(loop: ten.ScanOp, analysis: IntegerAnalysis) -> bool:
    counters = {carry: by for carry in range(loop.carries) if (by := counter_step(loop, carry))}
    cells = {carry: Cell.of(loop, carry, analysis) for carry in range(loop.carries) if carry not in counters}
    step = _one_step(loop, counters, cells, analysis)
    if not _pays(loop, step):
        return False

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
    shared = operands[varying:] + [carries[n] for n in cells]
    stacked = iter(_all_steps(builder, step, loop.length, mapped, shared))
    results = [
        cells[n].write_all(builder, x, next(stacked)) if n in cells else x + x.like(loop.length) * counters[n]
        for n, x in enumerate(carries)
    ]
    results += [_in_step_order(loop, output) for output in stacked]
    for result, value in zip(loop.results, results, strict=True):
        result.replace_all_uses_with(value.handle)
    loop.parent.erase_op(loop)
    return True


def _one_step(
    loop: ten.ScanOp, counters: dict[int, int], cells: dict[int, Cell], analysis: IntegerAnalysis
) -> Block:
    """The body with cells for its arrays, which then follow whole. It gives the cells and the outputs."""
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


def _pays(loop: ten.ScanOp, step: Block) -> bool:
    """Every value of a step might take memory once per step, and inner carries are copied under masks."""

    def largest(types: tuple[ArrayType, ...]) -> int:
        return max((each.size for each in types), default=0)

    ops = list(step.walk())
    allowed = max(_MOST_EXTRA_ELEMENTS, 2 * largest(types_of([*loop.operands, *loop.results])))
    carried = largest(types_of(result for op in ops if op.regions for result in op.results))
    made = largest(types_of(result for op in ops for result in op.results))
    return carried <= _LARGEST_MASKED_CARRY and made * loop.length <= allowed


def _all_steps(
    builder: IRBuilder, step: Block, length: int, mapped: list[Value], shared: list[Value]
) -> list[Value]:
    def side_by_side(
        inner: IRBuilder, arguments: list[Value], size: int = _STEPS_SIDE_BY_SIDE
    ) -> list[Value]:
        return ten.VmapOp.emit(
            inner, arguments, [step], axes=(0,) * len(mapped) + (None,) * len(shared), size=size
        )

    if length <= _STEPS_SIDE_BY_SIDE or not any(isinstance(op, ten.WhileOp) for op in step.walk()):
        return side_by_side(builder, mapped + shared, length)
    # The last group repeats the last step, which changes nothing.
    groups = -(-length // _STEPS_SIDE_BY_SIDE)
    numbers = builder.iota(groups * _STEPS_SIDE_BY_SIDE).reshape((groups, _STEPS_SIDE_BY_SIDE))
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
