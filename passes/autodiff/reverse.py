"""Reverse mode: the block runs forwards, and then each op's tangent rule runs transposed, last op first."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from xdsl.ir import Block, SSAValue

from tenfold.dialects import ten
from tenfold.dialects.ten import Primitive, Value
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.types import type_of
from tenfold.passes.autodiff.activity import Activity
from tenfold.passes.autodiff.folds import as_scan
from tenfold.passes.autodiff.rules import REVERSE, TANGENT, Pullback, Site, Sparse
from tenfold.passes.autodiff.tape import Accumulator, Tape
from tenfold.passes.autodiff.transposition import run_backwards
from tenfold.passes.autodiff.undo import Log, Rewind, versions
from tenfold.passes.autodiff.writer import without_effects


def linearize(
    writer: Tape,
    block: Block,
    arguments: Sequence[Value],
    wrt: Collection[int],
    of: Collection[int],
    rewind: Rewind | None = None,
) -> tuple[list[Value], Pullback]:
    """Emit a block's ops. Gives its results, and a pullback from those at `of` to the arguments at `wrt`."""
    activity, outputs = Activity(block, wrt, of), returned(block)
    rewind = rewind or Rewind(writer, block, {})
    values = rewind.values
    values.update(zip(block.args, arguments, strict=True))
    pullbacks: dict[Primitive, Pullback] = {}
    for op in primitives(block):
        site = Site(writer, op, [values[x] for x in op.operands], activity)
        with writer.at_line_of(op):
            if site.of:
                results, pullbacks[op] = _differentiate(site, rewind)
            else:
                results = writer.copy(op, site.operands)
        values.update(zip(op.results, results, strict=True))

    def pullback(cotangents: Sparse, argument_totals: dict[int, Accumulator]) -> None:
        totals: dict[SSAValue, Accumulator] = {block.args[n]: total for n, total in argument_totals.items()}

        def total_of(x: SSAValue) -> Accumulator:
            return totals.setdefault(x, Accumulator(writer, type_of(x)))

        for position, cotangent in cotangents.items():
            if outputs[position] in activity.varied:
                total_of(outputs[position]).add(cotangent)
        for op in reversed(primitives(block)):
            with writer.at_line_of(op):
                taken = ((n, total_of(op.results[n]).take()) for n in activity.results(op))
                if found := {n: cotangent for n, cotangent in taken if cotangent is not None}:
                    pullbacks[op](found, {n: total_of(op.operands[n]) for n in activity.operands(op)})
                rewind.undo(op)

    return [values[x] for x in outputs], pullback


def _differentiate(site: Site[Any], rewind: Rewind) -> tuple[list[Value], Pullback]:
    writer, op, operands = site.writer, site.op, site.operands
    if isinstance(op, ten.RegionOp | ten.LibraryOp | ten.CallOp):
        return REVERSE.of(op)(site, rewind)
    if (block := as_scan(writer, op)) is not None:
        return linearize(writer, block, operands, site.wrt, site.of)
    rule, results = TANGENT.of(op), writer.copy(op, operands)

    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        placeholders = [
            Value(writer, totals[n], x.type) if n in totals else None for n, x in enumerate(operands)
        ]
        if (tangent := rule(op, operands, results[0], placeholders)) is not None:
            tangent.handle.add(cotangents[0])
        run_backwards(writer)

    return results, pullback


def pull_back(
    writer: Tape,
    block: Block,
    arguments: Sequence[Value],
    cotangents: Sparse,
    running: Mapping[int, Value | None],
    logs: Mapping[int, Log],
) -> tuple[list[Value], list[Value]]:
    """Run a block again, and backwards. The results at the positions in `logs` are undone on the way.

    Gives the arguments that this restores, and the sums in `running` plus those arguments' cotangents.
    """
    block = without_effects(block)
    rewind = Rewind(writer, block, logs)
    _, pullback = linearize(writer, block, arguments, running, cotangents, rewind)
    totals = {n: Accumulator(writer, arguments[n].type, start) for n, start in running.items()}
    pullback(cotangents, totals)
    restored = [rewind.values[versions(returned(block)[position])[1]] for position in logs]
    return restored, [total.take_array() for total in totals.values()]
