"""Batching rules for calls and for what steers differentiation. Each op stays itself, around batched code."""

from tenfold.dialects import ten
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.calls import define
from tenfold.dialects.ten.transforms import pick
from tenfold.passes.vmap.batch import Batch, Batched, Draft, batches, flags_of, mapped, tagged, values_of


@batches(ten.IdentityOp, ten.WatchOp, ten.LabelOp)
def _identity(batch: Batch, op: ten.Primitive, operands: list[Batched]) -> list[Batched]:
    return mapped(batch.builder.emit(type(op), values_of(operands), **op.parameters))


@batches(ten.CallOp)
def _call(batch: Batch, op: ten.CallOp, operands: list[Batched]) -> list[Batched]:
    """The callee is batched once for each choice of mapped operands."""
    callee, flags = op.callee, flags_of(operands)
    if (key := (callee, *flags, batch.active is None)) not in batch.callees:
        body = Draft(batch, callee.body, flags)
        batched = define(f"{callee.symbol}_batched", body.returning(values_of(body.results)), callee.next_op)
        batch.callees[key] = batched, flags_of(body.results)
    batched, is_mapped = batch.callees[key]
    return tagged(ten.CallOp.emit(batch.builder, batched, values_of(operands) + batch.mask), is_mapped)


@batches(ten.CheckpointOp)
def _checkpoint(batch: Batch, op: ten.CheckpointOp, operands: list[Batched]) -> list[Batched]:
    body = Draft(batch, op.blocks[0], flags_of(operands))
    block = body.returning(values_of(body.results))
    return tagged(op.emit(batch.builder, values_of(operands) + batch.mask, [block]), flags_of(body.results))


@batches(ten.LinearOp)
def _linear(batch: Batch, op: ten.LinearOp, operands: list[Batched]) -> list[Batched]:
    operands = [Batched(batch.rows(operands[0]), True), *operands[1:]]
    blocks = [Draft(batch, block, flags_of(operands)).conformed([True]) for block in op.blocks]
    return mapped(op.emit(batch.builder, values_of(operands) + batch.mask, blocks))


@batches(ten.CustomOp)
def _custom(batch: Batch, op: ten.CustomOp, operands: list[Batched]) -> list[Batched]:
    """Every result is mapped, so that a rule sees each element's own cotangent. Shared operands stay so."""
    flags, every_result = flags_of(operands), [True] * len(op.results)
    primal, *rule = op.blocks
    blocks = [Draft(batch, primal, flags).conformed(every_result)]
    if rule and isinstance(op, ten.CustomJvpOp):
        jvp = Draft(batch, rule[0], [*flags, *pick(flags, op.wrt)], extra_at=len(flags))
        blocks.append(jvp.conformed([True] * len(jvp.results)))
    elif rule:
        forward = Draft(batch, rule[0], flags)
        residuals = flags_of(forward.results[len(op.results) :])
        cotangents = [True] * (len(rule[1].args) - len(flags) - len(residuals))
        backward = Draft(batch, rule[1], flags + residuals + cotangents, extra_at=len(flags))
        wanted = zip(backward.results, pick(flags, op.wrt), strict=True)
        blocks.append(forward.conformed(every_result + residuals))
        blocks.append(backward.returning(_cotangent(backward.batch, x, flag) for x, flag in wanted))
    return mapped(op.emit(batch.builder, values_of(operands) + batch.mask, blocks, **op.parameters))


def _cotangent(batch: Batch, x: Batched, of_mapped: bool) -> Value:
    """A shared operand collects from every active element."""
    rows = batch.zeroed(Batched(batch.rows(x), True)).value
    return rows if of_mapped else rows.reduce("add", [0])
