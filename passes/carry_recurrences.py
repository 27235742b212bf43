"""Scalar replacement: hands the elements that a loop has just written to its next steps as carries.

    ten.scan (%i, %y) {                         ten.scan (%last, %i, %y) {
      %last = ten.slice %y, %i starts=[0]  ->     %new = f(%last)
      %new = f(%last)                             %z = ten.update %y, %new, %i starts=[1]
      %z = ten.update %y, %new, %i starts=[1]     ten.return %new, %next, %z

See Callahan, Carr and Kennedy, "Improving register allocation for subscripted variables", 1990. GCC calls it
predictive commoning.
"""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Region, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import hint, lowest
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.regions import returned, types_of
from tenfold.dialects.types import type_of
from tenfold.passes.effects import rests_on_sizes
from tenfold.passes.integer_analysis import IntegerAnalysis
from tenfold.passes.parallelize.cells import sides
from tenfold.passes.rewriting import functions

_LONGEST_LAG = 4


class CarryRecurrences(ModulePass):
    """In `y[i] = a * y[i - 1] + x[i]`, the way from the store to the load takes as long as the arithmetic."""

    name = "carry-recurrences"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            loops = [each for each in function.walk() if isinstance(each, ten.ScanOp)]
            loops = [
                loop
                for loop in loops
                if hint(loop.length) > _LONGEST_LAG and lowest(loop.length) and _lone_writes(loop)
            ]
            if loops := [loop for loop in loops if not any(map(rests_on_sizes, loop.blocks[0].ops))]:
                analysis = IntegerAnalysis(function.body)
                for loop in loops:
                    _carry(loop, analysis)


def _lone_writes(loop: ten.ScanOp) -> list[ten.UpdateOp]:
    """The updates of one element that are all that a step does to their carry."""
    (body,) = loop.blocks
    return [
        op
        for carry, following in zip(body.args[: loop.carries], returned(body), strict=False)
        if isinstance(op := following.owner, ten.UpdateOp)
        and op.operands[0] is carry
        and type_of(op.operands[1]).size == 1
    ]


def _carry(loop: ten.ScanOp, analysis: IntegerAnalysis) -> None:
    assert loop.parent is not None
    (body,), outside = loop.blocks, IRBuilder(loop.parent, before=loop)
    outside.location = loop.location
    replacements: list[tuple[ten.SliceOp, int]] = []
    initial: list[Value] = []
    following: list[SSAValue | int] = []
    for write in _lone_writes(loop):
        reads = (op for op in body.ops if isinstance(op, ten.SliceOp) and op.operands[0] is write.operands[0])
        lags = {read: lag for read in reads if (lag := _lag(read, write, loop, analysis))}
        if not lags:
            continue
        oldest, first = max(lags, key=lags.__getitem__), len(initial)
        replacements += [(read, first + lag - 1) for read, lag in lags.items()]
        # What the first steps would find there: the elements that `oldest` reads, from the latest back.
        initial += [_read_early(oldest, n, loop, analysis, outside) for n in reversed(range(lags[oldest]))]
        following += [write.operands[1], *range(first, len(initial) - 1)]
    if not initial:
        return

    carries = [body.insert_arg(x.type, n) for n, x in enumerate(initial)]
    for read, number in replacements:
        read.result.replace_all_uses_with(carries[number])
    assert body.last_op is not None
    body.last_op.operands = [*(carries[x] if isinstance(x, int) else x for x in following), *returned(body)]
    longer = ten.ScanOp.make(
        [*(x.handle for x in initial), *loop.operands],
        types_of([*carries, *loop.results]),
        [Region(loop.regions[0].detach_block(body))],
        **loop.parameters | {"carries": len(carries) + loop.carries},
    )
    outside.insert(longer)
    for old, new in zip(loop.results, longer.results[len(carries) :], strict=True):
        old.replace_all_uses_with(new)
    loop.parent.erase_op(loop)


def _lag(read: ten.SliceOp, write: ten.UpdateOp, loop: ten.ScanOp, analysis: IntegerAnalysis) -> int:
    """How many steps ago `write` stored the element that `read` reads, or 0."""
    if type_of(read.result).size != 1 or not all(_is_known_at_first(x, loop) for x in read.operands[1:]):
        return 0
    step, theirs, mine = analysis.steps[loop], sides(write, analysis), sides(read, analysis)
    invariants = loop.blocks[0].args[loop.carries + loop.sequences :]
    steady = {step, *(term for x in invariants for term in analysis.known.get(x, Index()).terms)}
    if any(side.is_clamped or side.shift.terms.keys() - steady for side in (*theirs, *mine)):
        return 0
    paces = [side.shift.coefficient(step) for side in theirs]
    gaps = [written.ends[0] - wanted.ends[0] for written, wanted in zip(theirs, mine, strict=True)]
    lags = (n for n in range(1, _LONGEST_LAG + 1) if gaps == [Index.of(n * pace) for pace in paces])
    return next(lags, 0) if any(paces) else 0


def _is_known_at_first(value: SSAValue, loop: ten.ScanOp) -> bool:
    if isinstance(value, BlockArgument):
        return not loop.carries <= value.index < loop.carries + loop.sequences
    op = value.owner
    return isinstance(op, ten.ConstantOp | ten.SizeOp | ten.ElementwiseOp) and all(
        _is_known_at_first(operand, loop) for operand in op.operands
    )


def _read_early(
    read: ten.SliceOp, number: int, loop: ten.ScanOp, analysis: IntegerAnalysis, outside: IRBuilder
) -> Value:
    """The element at the place that `read` reads on the step `number`, as it is before the loop."""

    def at_first(value: SSAValue) -> Value:
        if isinstance(value, BlockArgument):
            return outside.wrap(loop.operands[value.index])
        op = value.owner
        assert isinstance(op, ten.Primitive)
        outside.insert(copy := op.clone({x: at_first(x).handle for x in op.operands}))
        return outside.wrap(copy.result)

    whole, *shifts = map(at_first, read.operands)
    window = sides(read, analysis)
    paces = (window[axis].shift.coefficient(analysis.steps[loop]) for axis in read.moving)
    moved = [shift + number * pace for shift, pace in zip(shifts, paces, strict=True)]
    return outside.emit(ten.SliceOp, [whole, *moved], **read.parameters)[0]
