"""Batching rules for the primitives without blocks. They run if an operand is mapped, or under a mask."""

from collections.abc import Iterable
from typing import NoReturn

from tenfold.dialects import ten
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.ten import Value, matrices
from tenfold.dialects.ten.routines import ROUTINES
from tenfold.dialects.ten.routines.routine import MatrixRoutine
from tenfold.dialects.ten.routines.solvers import SOLVERS
from tenfold.dialects.ten.routines.ufuncs import UfuncLoop
from tenfold.dialects.ten.views import WindowOp, room_to_move
from tenfold.dialects.types import Shape, type_of
from tenfold.passes.rewriting import operands_of
from tenfold.passes.vmap.batch import Batch, Batched, RaggedError, batches, flags_of, mapped, values_of
from tenfold.passes.vmap.writes import masked_write


def _after_batch(axes: Iterable[int]) -> Shape:
    return tuple(axis + 1 for axis in axes)


@batches(ten.ElementwiseOp)
def _elementwise(batch: Batch, op: ten.ElementwiseOp, operands: list[Batched]) -> Value:
    ndim = type_of(op.result).ndim
    return batch.builder.emit(type(op), [x.aligned(ndim) for x in operands], **op.parameters)[0]


# Views


@batches(ten.BroadcastOp)
def _broadcast(batch: Batch, op: ten.BroadcastOp, operands: list[Batched]) -> Value:
    return operands[0].value.broadcast((batch.size, *op.shape), (0, *_after_batch(op.axes)))


@batches(ten.ReshapeOp)
def _reshape(batch: Batch, op: ten.ReshapeOp, operands: list[Batched]) -> Value:
    return operands[0].value.reshape((batch.size, *op.shape))


@batches(ten.RefineOp)
def _refine(batch: Batch, op: ten.RefineOp, operands: list[Batched]) -> Value:
    return operands[0].value.refine((batch.size, *op.shape))


@batches(ten.StretchOp)
def _stretch(batch: Batch, op: ten.StretchOp, operands: list[Batched]) -> Value:
    shape, axes = (batch.size, *op.shape), _after_batch(op.axes)
    return batch.builder.emit(ten.StretchOp, values_of(operands), shape=shape, axes=axes)[0]


@batches(ten.BindSizeOp)
def _bind_size(batch: Batch, op: ten.BindSizeOp, operands: list[Batched]) -> NoReturn:
    raise RaggedError


@batches(ten.TransposeOp)
def _transpose(batch: Batch, op: ten.TransposeOp, operands: list[Batched]) -> Value:
    return operands[0].value.transpose((0, *_after_batch(op.axes)))


# Windows


@batches(ten.SliceOp)
def _slice(batch: Batch, op: ten.SliceOp, operands: list[Batched]) -> Value:
    x, *shifts = operands
    if any(flags_of(shifts)):
        return _gathered(batch, x, _window_indices(batch, op, op.shape, shifts))
    return x.value.slice((0, *op.starts), (batch.size, *op.shape), (1, *op.steps), _shared(op, shifts))


@batches(ten.UpdateOp)
def _update(batch: Batch, op: ten.UpdateOp, operands: list[Batched]) -> Value:
    x, new, *shifts = operands
    if any(flags_of(shifts)):
        written = _scattered(batch, x, new, _window_indices(batch, op, new.shape, shifts), None)
    else:
        written = batch.rows(x).update(batch.rows(new), (0, *op.starts), (1, *op.steps), _shared(op, shifts))
    return _guarded(batch, op, written)


def _guarded(batch: Batch, op: ten.Primitive, written: Value) -> Value:
    return masked_write(batch, written, operands_of(written)[0]) if op in batch.guarded else written


def _shared(op: WindowOp, shifts: list[Batched]) -> dict[int, Value]:
    return dict(zip(_after_batch(op.moving), values_of(shifts), strict=True))


def _window_indices(batch: Batch, op: WindowOp, shape: Shape, shifts: list[Batched]) -> list[Batched]:
    """The indices that address a window. Trailing axes that it takes whole need none."""
    axes = list(zip(type_of(op.operands[0]).shape, op.starts, op.steps, shape, strict=True))
    while len(axes) - 1 > op.moving[-1] and axes[-1] == (axes[-1][0], 0, 1, axes[-1][0]):
        axes.pop()
    shift_of, indices = dict(zip(op.moving, shifts, strict=True)), []
    for axis, (extent, start, step, size) in enumerate(axes):
        index = batch.builder.iota(size) * step + start
        index = index.reshape(size if other == axis else 1 for other in range(len(axes)))
        if (shift := shift_of.get(axis)) is not None:
            # A window stops at the edge as a whole, whereas a gather would clamp each index.
            room = room_to_move(extent, start, step, size)
            index += shift.aligned(len(axes)).apply("maximum", 0).apply("minimum", room)
        indices.append(Batched(index, shift is not None and shift.mapped))
    return indices


# Assembling and addressing


@batches(ten.ConcatenateOp)
def _concatenate(batch: Batch, op: ten.ConcatenateOp, operands: list[Batched]) -> Value:
    return batch.builder.concatenate([batch.rows(x) for x in operands], op.axis + 1)


@batches(ten.GatherOp)
def _gather(batch: Batch, op: ten.GatherOp, operands: list[Batched]) -> Value:
    return _gathered(batch, operands[0], operands[1:])


@batches(ten.ScatterOp)
def _scatter(batch: Batch, op: ten.ScatterOp, operands: list[Batched]) -> Value:
    return _guarded(batch, op, _scattered(batch, operands[0], operands[1], operands[2:], op.combine))


def _addresses(batch: Batch, indices: list[Batched], own_row: bool) -> list[Value]:
    ndim = max(len(index.shape) for index in indices)
    return ([batch.positions(ndim)] if own_row else []) + [index.aligned(ndim) for index in indices]


def _gathered(batch: Batch, x: Batched, indices: list[Batched]) -> Value:
    return x.value.gather(*_addresses(batch, indices, x.mapped))


def _scattered(batch: Batch, x: Batched, new: Batched, indices: list[Batched], combine: str | None) -> Value:
    return batch.rows(x).scatter(batch.rows(new), *_addresses(batch, indices, True), combine=combine)


# Reductions


@batches(ten.ReduceOp)
def _reduce(batch: Batch, op: ten.ReduceOp, operands: list[Batched]) -> Value:
    return operands[0].value.reduce(op.combine, _after_batch(op.axes))


@batches(ten.ArgReduceOp, ten.CumulativeOp)
def _along_axis(batch: Batch, op: ten.ArgReduceOp | ten.CumulativeOp, operands: list[Batched]) -> Value:
    return batch.builder.emit(type(op), values_of(operands), combine=op.combine, axis=op.axis + 1)[0]


@batches(ten.ContractOp)
def _contract(batch: Batch, op: ten.ContractOp, operands: list[Batched]) -> Value | list[Batched]:
    """With one side mapped, the batch is one more free axis: a single large product."""
    # The derivative multiplies each side by a cotangent, whose zeros would not cancel a NaN in garbage.
    any_mapped = any(flags_of(operands))
    left, right = (batch.zeroed(x) if x.mapped == any_mapped else x for x in operands)
    over, paired = ([(i + left.mapped, j + right.mapped) for i, j in axes] for axes in (op.over, op.batch))
    if left.mapped == right.mapped:
        paired = [(0, 0), *paired] if any_mapped else paired
        return [Batched(left.value.contract(right.value, tuple(over), tuple(paired), op.guard), any_mapped)]
    free = [len(x.shape) - len(over) - len(paired) for x in (left, right)]
    guard = op.guard
    if right.mapped and not free[1]:
        # `w @ x` becomes `xs @ w.T`, whose rows already lie in the result's order.
        left, right, guard = right, left, None if guard is None else 1 - guard
        over, paired = ([(j, i) for i, j in axes] for axes in (over, paired))
    product = left.value.contract(right.value, tuple(over), tuple(paired), guard)
    return product.move_axis(len(paired) + (0 if left.mapped else free[0]), 0)


# The outside


@batches(ten.LibraryOp)
def _library(batch: Batch, op: ten.LibraryOp, operands: list[Batched]) -> list[Batched]:
    if isinstance(ROUTINES[op.routine], UfuncLoop):
        shape = (batch.size, *type_of(op.results[0]).shape)
        rows = (batch.rows(x).broadcast(shape, range(1 + len(x.shape))) for x in operands)
        results = batch.builder.library(op.routine, *(x.reshape((x.size,)) for x in rows))
        return mapped(x.reshape(shape) for x in results)
    if isinstance(ROUTINES[op.routine], MatrixRoutine):
        operands = [_harmless(batch, x) for x in operands]
    if op.routine in SOLVERS and not operands[0].mapped:
        x, is_regular = matrices.solve(op.routine, *values_of(operands))
        return [Batched(x, True), Batched(is_regular, False)]
    return mapped(batch.builder.library(op.routine, *map(batch.rows, operands)))


def _harmless(batch: Batch, x: Batched) -> Batched:
    """Inactive elements get the identity. A failure on their garbage would put NaN into derivatives."""
    if batch.active is None or not x.mapped or len(x.shape) < 2:
        return x
    return Batched(
        batch.masked(x, Batched(matrices.depth(x.value).equal(0).cast(x.value.dtype), False)), True
    )


@batches(ten.CallbackOp)
def _callback(batch: Batch, op: ten.CallbackOp, operands: list[Batched]) -> list[Batched]:
    wanted, *arrays = (batch.rows(x) for x in operands)
    batch.builder.emit(ten.CallbackOp, [batch.zeroed(Batched(wanted, True)).value, *arrays], **op.parameters)
    return []


@batches(ten.OpaqueOp)
def _opaque(batch: Batch, op: ten.OpaqueOp, operands: list[Batched]) -> list[Batched]:
    (result,) = batch.builder.emit(ten.OpaqueOp, values_of(operands), cause=op.cause)
    return [Batched(result, operands[0].mapped)]


@batches(ten.FrameStateOp)
def _frame_state(batch: Batch, op: ten.FrameStateOp, operands: list[Batched]) -> list[Batched]:
    """There is one state for the whole batch: that of the first element, where they differ."""
    frame = [x.value.gather(batch.builder.constant(0, INDEX)) if x.mapped else x.value for x in operands]
    batch.builder.emit(ten.FrameStateOp, frame, **op.parameters)
    return []


@batches(ten.CheckOp)
def _check(batch: Batch, op: ten.CheckOp, operands: list[Batched]) -> list[Batched]:
    """Raises for the first active element that fails, with that element's details and state."""
    holds, *others = operands
    failing = batch.narrowed(~batch.rows(holds)).active
    assert failing is not None
    first = failing.select(batch.positions(), batch.size).reduce("minimum")
    shown = [x.value.gather(first) if x.mapped else x.value for x in others]
    batch.builder.emit(ten.CheckOp, [first.equal(batch.size), *shown], **op.parameters)
    return []
