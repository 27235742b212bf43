"""Derivatives of `cond` and `checkpoint`. Going backwards, both compute their block again."""

from functools import partial

from xdsl.ir import Block

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.passes.autodiff.forward import push_forward
from tenfold.passes.autodiff.reverse import linearize, pull_back
from tenfold.passes.autodiff.rules import FORWARD, REVERSE, Pullback, Site, Sparse
from tenfold.passes.autodiff.tape import Accumulator
from tenfold.passes.autodiff.undo import Rewind, by_branch
from tenfold.passes.autodiff.writer import split, without_effects


@FORWARD.define(ten.CondOp, ten.CheckpointOp)
def _forward(site: Site[ten.RegionOp], tangents: Sparse) -> tuple[list[Value], Sparse]:
    writer, op = site.writer, site.op
    selector, arguments = split(site.operands, int(isinstance(op, ten.CondOp)))

    def with_tangents(block: Block) -> list[Value]:
        given = {n - len(selector): t for n, t in tangents.items()}
        results, found = push_forward(writer, block, arguments, given, site.of)
        return [*results, *found.values()]

    bodies = [partial(with_tangents, block) for block in op.blocks]
    outputs = writer.cond(selector[0], bodies) if selector else writer.checkpoint(bodies[0])
    results, found = split(outputs, len(op.results))
    return results, dict(zip(site.of, found, strict=True))


@REVERSE.define(ten.CondOp)
def _reverse_cond(site: Site[ten.CondOp], rewind: Rewind) -> tuple[list[Value], Pullback]:
    writer, op = site.writer, site.op

    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        running = {n - 1: total.take() for n, total in totals.items()}
        logs = {x: by_branch(x, rewind.pending[x]) for x in op.results if x in rewind.pending}
        rewind.undo(op)
        index, *arguments = map(rewind.current, op.operands)

        def backwards(branch: int) -> list[Value]:
            own = {version.index: each[branch] for version, each in logs.items()}
            restored, found = pull_back(writer, op.blocks[branch], arguments, cotangents, running, own)
            return restored + found

        branches = [partial(backwards, branch) for branch in range(len(op.blocks))]
        restored, found = split(writer.cond(index, branches), len(logs))
        for version, array in zip(logs, restored, strict=True):
            rewind.restore(version, array)
        for total, cotangent in zip(totals.values(), found, strict=True):
            total.add(cotangent)

    return writer.copy(op, site.operands), pullback


@REVERSE.define(ten.CheckpointOp)
def _reverse_checkpoint(site: Site[ten.CheckpointOp], rewind: Rewind) -> tuple[list[Value], Pullback]:
    writer = site.writer

    def pullback(cotangents: Sparse, totals: dict[int, Accumulator]) -> None:
        hidden = [writer.emit(ten.BarrierOp, [x])[0] for x in site.operands]
        _, again = linearize(writer, without_effects(site.op.blocks[0]), hidden, totals, cotangents)
        again(cotangents, totals)

    return writer.copy(site.op, site.operands), pullback
