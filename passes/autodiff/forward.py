"""Forward mode: every active value is followed by its tangent."""

from collections.abc import Collection, Sequence
from typing import Any

from xdsl.ir import Block, SSAValue

from tenfold.dialects.ten import Value
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.passes.autodiff.activity import Activity
from tenfold.passes.autodiff.folds import as_scan
from tenfold.passes.autodiff.rules import FORWARD, TANGENT, Site, Sparse
from tenfold.passes.autodiff.tape import Tape


def push_forward(
    writer: Tape, block: Block, arguments: Sequence[Value], tangents: Sparse, of: Collection[int]
) -> tuple[list[Value], Sparse]:
    """Emit a block's ops. Gives its results, and the tangents of those at `of`, in that order."""
    results, found = push_sparsely(writer, block, arguments, tangents, of)
    return results, {n: writer.or_zeros(found.get(n), results[n]) for n in of}


def push_sparsely(
    writer: Tape, block: Block, arguments: Sequence[Value], tangents: Sparse, of: Collection[int]
) -> tuple[list[Value], Sparse]:
    """The same, without the tangents that are known to be zero."""
    activity = Activity(block, tangents, of)
    values: dict[SSAValue, Value] = dict(zip(block.args, arguments, strict=True))
    known: dict[SSAValue, Value] = {block.args[position]: t for position, t in tangents.items()}
    for op in primitives(block):
        site = Site(writer, op, [values[x] for x in op.operands], activity)
        given = {n: known[op.operands[n]] for n in site.wrt if op.operands[n] in known}
        with writer.at_line_of(op):
            results, found = _differentiate(site, given) if given else (writer.copy(op, site.operands), {})
        values.update(zip(op.results, results, strict=True))
        known.update((op.results[position], t) for position, t in found.items())
    outputs = returned(block)
    return [values[x] for x in outputs], {n: known[outputs[n]] for n in of if outputs[n] in known}


def _differentiate(site: Site[Any], tangents: Sparse) -> tuple[list[Value], Sparse]:
    writer, op, operands = site.writer, site.op, site.operands
    if type(op) in FORWARD:
        return FORWARD.of(op)(site, tangents)
    if (block := as_scan(writer, op)) is not None:
        return push_forward(writer, block, operands, tangents, site.of)
    rule, results = TANGENT.of(op), writer.copy(op, operands)
    tangent = rule(op, operands, results[0], [tangents.get(n) for n in range(len(operands))])
    return results, {} if tangent is None else {0: tangent}
