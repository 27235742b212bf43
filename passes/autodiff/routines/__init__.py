"""Derivatives of the library routines."""

import operator
from collections.abc import Iterable
from functools import partial, reduce

from xdsl.ir import SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.routines import ROUTINES, ufuncs
from tenfold.dialects.ten.routines.routine import MatrixRoutine
from tenfold.dialects.ten.transforms import is_inexact
from tenfold.dialects.types import type_of
from tenfold.passes.autodiff.routines import decompositions, linear, solvers, special  # noqa: F401
from tenfold.passes.autodiff.routines.table import ROUTINE_TANGENTS, RoutineCall
from tenfold.passes.autodiff.rules import FORWARD, REVERSE, Pullback, Site, Sparse
from tenfold.passes.autodiff.tape import Accumulator
from tenfold.passes.autodiff.transposition import run_backwards
from tenfold.passes.autodiff.undo import Rewind
from tenfold.passes.expansion_errors import TransformError

__all__ = ["ROUTINE_TANGENTS"]


@FORWARD.define(ten.LibraryOp)
def _forward(site: Site[ten.LibraryOp], tangents: Sparse) -> tuple[list[Value], Sparse]:
    results = site.writer.copy(site.op, site.operands)
    return results, _tangents(site, results, tangents, {})


@REVERSE.define(ten.LibraryOp)
def _reverse(site: Site[ten.LibraryOp], rewind: Rewind) -> tuple[list[Value], Pullback]:
    results = site.writer.copy(site.op, site.operands)

    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        placeholders = {n: Value(site.writer, total, site.operands[n].type) for n, total in totals.items()}
        if isinstance(ROUTINES[site.op.routine], MatrixRoutine):
            placeholders = _without_masked_failures(site.operands + results, placeholders, cotangents)
        for position, tangent in _tangents(site, results, placeholders, cotangents).items():
            if position in cotangents:
                tangent.handle.add(cotangents[position])
        run_backwards(site.writer)

    return results, pullback


def _without_masked_failures(arrays: list[Value], tangents: Sparse, cotangents: Sparse) -> Sparse:
    """A matrix that is NaN or singular gets no gradient if the loss leaves its results out.

    `arrays` are the call's operands and results, of which the last has the shape of the stack.
    """
    stack = range(arrays[-1].ndim)

    def anywhere(masks: Iterable[Value]) -> Value:
        return reduce(operator.or_, (x.reduce("bitwise_or", range(len(stack), x.ndim)) for x in masks))

    has_failed = anywhere(~x.apply("isfinite") for x in arrays if is_inexact(x.type))
    counts = anywhere(g.not_equal(0) for g in cotangents.values()) | ~has_failed
    return {n: counts.broadcast(t.shape, stack).select(t, 0) for n, t in tangents.items()}


def _tangents(
    site: Site[ten.LibraryOp], results: list[Value], tangents: Sparse, cotangents: Sparse
) -> Sparse:
    routine = site.op.routine
    if (rule := ROUTINE_TANGENTS.get(routine) or special.rule_for(routine, list(tangents))) is None:
        raise TransformError(
            f"{routine.removeprefix(ufuncs.PREFIX).partition('.')[0]} has no derivative", site.op
        )
    given = (tangents.get(position) for position in range(len(site.operands)))
    call = RoutineCall(
        routine,
        site.operands,
        results,
        cotangents,
        {n: partial(_window, site.op.results[n]) for n in site.of},
    )
    found: Sparse = {}
    for position, tangent in enumerate(rule(call, *given)):
        if position in site.of and tangent is not None:
            found[position] = tangent
    return found


def _window(result: SSAValue, axis: int) -> range:
    """One side of a box around what is read of it."""
    users = [use.operation for use in result.uses]
    slices = [op for op in users if isinstance(op, ten.SliceOp) and not op.moving and 0 not in op.shape]
    if len(slices) < len(users):
        return range(type_of(result).shape[axis])
    ends = [op.starts[axis] + n * op.steps[axis] for op in slices for n in (0, op.shape[axis] - 1)]
    return range(min(ends), max(ends) + 1)
