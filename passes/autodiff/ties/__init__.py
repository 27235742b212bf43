"""Derivatives through `eigh`, `svd` and `eig` where values tie.

The vectors turn at a rate of `coupling / gap`. For a loss that is smooth at a tie, as any function of
`V f(w) V^T` is, the cotangent of that rate vanishes with the gap, and the gradient holds a `0 / 0`. No rule
for the factorisation alone can know that limit: it is `f'`, and `f` lies further on in the program.

L'Hôpital's rule finds it. The whole backward pass is differentiated once more, in forward mode, along a
direction that moves the values apart, and the limit is the tangent of the numerator over that of the gap.
There is no step size to choose, and no value moves, so each comparison in the program keeps its outcome.
Forward mode is the transpose of that backward pass.

This runs in double precision, and only if some gap is small. Otherwise the plain quotients are used.
"""

import math
from collections.abc import Sequence

from xdsl.ir import Block

from tenfold.dialects import ten
from tenfold.dialects.dtypes import INDEX, finfo
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.matrices import as_column, as_row
from tenfold.dialects.ten.regions import returned, splice, types_of
from tenfold.dialects.ten.transforms import DerivativeOp, drop_effects, pick
from tenfold.dialects.types import ArrayType, array_type, type_of
from tenfold.passes.autodiff.forward import push_forward
from tenfold.passes.autodiff.modes import differentiate
from tenfold.passes.autodiff.tape import Tape
from tenfold.passes.autodiff.ties.precision import in_double_precision
from tenfold.passes.autodiff.ties.quotients import QuotientOp, Terms, replace_quotients
from tenfold.passes.autodiff.ties.splitting import VALUES, factorisations, split_ties
from tenfold.passes.autodiff.writer import split, without_effects
from tenfold.passes.dce import sweep
from tenfold.passes.expansion_errors import TransformError
from tenfold.passes.inline import InlineRules

__all__ = ["differentiate_at_ties", "factorisations", "find_ties"]

_DOUBLE = array_type((), float)
_OTHER_MEMORY = 0.31
_RELATIVE_AGREEMENT, _ABSOLUTE_AGREEMENT = 1e-6, 1e-9


def differentiate_at_ties(writer: Tape, op: DerivativeOp, operands: list[Value]) -> list[Value]:
    (block,), is_forward = op.blocks, isinstance(op, ten.JvpOp)
    plain = writer.block_of(
        [x.type for x in operands],
        lambda x: differentiate(writer, block, x, op.wrt, op.of, is_forward=is_forward),
    )
    sweep(plain)
    quotients = [each for each in plain.walk() if isinstance(each, QuotientOp)]
    # A loop's or a branch's gaps cannot be seen from here.
    is_hidden = any(each.parent is not plain for each in quotients)
    doubts: list[Value] = []

    def divide(terms: Terms, _: QuotientOp) -> Value:
        if not is_hidden:
            doubts.append(terms.may_cancel().reduce("bitwise_or"))
        return terms.plain()

    replace_quotients(plain, divide)
    assert plain.last_op is not None
    plain.last_op.operands = [*returned(plain), *(x.handle for x in doubts)]
    count = len(op.of if is_forward else op.wrt)
    results, quick, doubts = split(splice(writer, plain, operands), len(returned(block)), count)
    if not quotients:
        return results + quick
    try:
        careful = _careful(writer, op, operands, is_repeated=is_hidden or len(factorisations(block)) > 1)
    except TransformError:
        # Something in the block has no second derivative. The plain quotients give NaN at a tie.
        return results + quick
    if is_hidden:
        found = splice(writer, careful, operands)
    else:
        is_doubtful = sum(doubts[1:], doubts[0]).cast(INDEX)
        found = writer.cond(is_doubtful, [lambda: quick, lambda: splice(writer, careful, operands)])
    # A limit is right in its value only. Higher derivatives are those of the plain quotients.
    return results + [x.apply("surrogate", proxy) for x, proxy in zip(found, quick, strict=True)]


def find_ties(given: Block) -> Block | None:
    """From a block's arguments to whether any of its gaps may be small. None if it factorises nothing."""
    if not factorisations(given):
        return None
    block = without_effects(given)
    assert block.last_op is not None
    builder, calls = IRBuilder(block, before=block.last_op), factorisations(block)
    # A loop's or a branch's gaps cannot be seen from here.
    found = builder.constant(any(op.parent is not block for op in calls))
    for op in calls:
        if op.parent is block and op.routine in VALUES:
            values = builder.wrap(op.results[VALUES[op.routine]])
            positions, size = builder.iota(values.shape[-1]), abs(values).reduce("fmax")
            # A singular value ties with its own negative at zero.
            own = as_row(values) if op.routine.startswith("svd") else values.like(math.inf)
            is_own = as_row(positions).equal(as_column(positions))
            gaps = is_own.select(own, as_row(values) - as_column(values))
            found |= Terms(gaps, gaps, size, size, size).may_cancel().reduce("bitwise_or")
    block.last_op.operands = [found.handle]
    return block


def _careful(writer: Tape, op: DerivativeOp, operands: list[Value], *, is_repeated: bool) -> Block:
    """From the op's operands to its derivatives."""
    (given,), count = op.blocks, len(op.blocks[0].args)
    block = in_double_precision(without_effects(given))
    precision = max(float(finfo(type_of(x.operands[0]).dtype).eps) for x in factorisations(given))
    pullback = _pullback(writer, block, op.wrt, op.of, precision, is_repeated=is_repeated)
    arguments, cotangents = types_of(block.args), types_of(pick(returned(block), op.of))

    def body(values: list[Value]) -> list[Value]:
        seeds = cotangents if isinstance(op, ten.VjpOp) else pick(arguments, op.wrt)
        wide = [x.cast(array.dtype) for x, array in zip(values, arguments + seeds, strict=True)]
        memory = writer.zeros(_DOUBLE)
        if isinstance(op, ten.VjpOp):
            found = splice(writer, pullback, [*wide, memory])
        else:
            # The pullback is linear once it has chosen between quotients and limits, for any usual cotangent.
            at = [*wide[:count], *(_irregular(writer, array) for array in cotangents), memory]
            wrt, of = range(count, count + len(cotangents)), range(len(op.wrt))
            found = differentiate(writer, pullback, at + wide[count:], wrt, of, is_forward=False)[len(of) :]
        return [x.cast(y.dtype) for x, y in zip(found, types_of(op.results[-len(found) :]), strict=True)]

    return writer.block_of([x.type for x in operands], body)


def _pullback(
    writer: Tape, block: Block, wrt: Sequence[int], of: Sequence[int], precision: float, *, is_repeated: bool
) -> Block:
    """From the arguments, the cotangents and the `memory` of `split_ties`, to the arguments' cotangents."""
    types = types_of([*block.args, *pick(returned(block), of)])
    backward = writer.block_of(
        types, lambda x: differentiate(writer, block, x, wrt, of, is_forward=False)[-len(wrt) :]
    )
    # What is wanted now is how the values that the program computes would change, whatever rules it has.
    InlineRules().apply_to(backward)
    drop_effects(backward)
    sweep(backward)
    for each in backward.walk():
        if isinstance(each, QuotientOp):
            each.precision = round(math.log2(precision))
    split_ties(backward, is_repeated=is_repeated)

    def body(values: list[Value]) -> list[Value]:
        at, apart = [*values, writer.zeros(_DOUBLE)], {len(values): writer.constant(1.0)}
        return push_forward(writer, backward, at, apart, range(len(wrt)))[0]

    limits = writer.block_of([*types, _DOUBLE], body)
    replace_quotients(limits, _unmoved)
    sweep(limits)
    return _checked(writer, limits, len(block.args)) if is_repeated else limits


def _unmoved(terms: Terms, op: QuotientOp) -> Value:
    """A backward pass's quotient that the splitting does not reach, or one of the splitting's own."""
    return terms.careful(terms.gap.like(0), 2.0**op.precision) if op.is_transposed else terms.regular()


def _checked(writer: Tape, pullback: Block, count: int) -> Block:
    """Where one tie feeds another, the limit may depend on the direction. Then two directions disagree."""

    def body(values: list[Value]) -> list[Value]:
        memories = writer.constant([0, _OTHER_MEMORY], float)
        both = writer.scan(
            2, [], [memories], lambda memory: splice(writer, pullback, values[:-1] + memory), reverse=False
        )
        floor = sum(map(_largest, values[count:-1]), values[-1].like(0)) * _ABSOLUTE_AGREEMENT
        found = []
        for pair in both:
            first, second = (pair.gather(writer.constant(n, INDEX)) for n in range(2))
            differs = abs(first - second) > _largest(first) * _RELATIVE_AGREEMENT + floor
            found.append(first * differs.select(first.like(math.nan), 1))
        return found

    return writer.block_of(types_of(pullback.args), body)


def _largest(x: Value) -> Value:
    return abs(x).reduce("fmax").apply("fmax", 0)


def _irregular(writer: Tape, array: ArrayType) -> Value:
    """Numbers without a symmetry that could hide a loss's dependence on a single vector."""
    steps = writer.iota(array.size).reshape(array.shape).cast(float) + 1
    numbers = (steps * steps).apply("sin")
    return numbers.apply("complex", steps.apply("cos")) if array.dtype.kind == "c" else numbers
