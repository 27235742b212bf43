"""Importing this teaches the `kernel` interpreter the `gpu` ops that mean more than the ops they refine."""

import numpy as np

from tenfold.dialects import kernel, ten
from tenfold.dialects.gpu.ops import AtomicOp, InclusiveScanOp
from tenfold.dialects.kernel.interpreter import Frame, evaluate


@evaluate.register
def _inclusive_scan(op: InclusiveScanOp, frame: Frame) -> None:
    loop = op.parent_op()
    assert isinstance(loop, kernel.LoopOp)
    positions, term, carry = (frame[x] for x in (loop.variable, *op.operands))
    # A long loop runs some steps at a time, and a lone step has no axis.
    outer = frame.lanes[1:] if positions.ndim else frame.lanes
    if positions.flat[0] % loop.length > 0:
        so_far = frame[op.result]
        carry = so_far[-1] if so_far.ndim > len(outer) else so_far
    terms = [np.broadcast_to(carry, (1, *outer)), np.broadcast_to(term, frame.lanes).reshape(-1, *outer)]
    totals = ten.CumulativeOp.evaluate(np.concatenate(terms), combine=op.combine, axis=0)
    frame[op.result] = totals[1:].reshape(frame.lanes)


@evaluate.register
def _atomic(op: AtomicOp, frame: Frame) -> None:
    frame = frame if op.guard is None else frame.where(frame[op.guard])
    memory, offsets = frame[op.buffer], frame.offsets(op.index, [frame[x] for x in op.variables])
    memory.load(offsets, frame.active)  # For its check of the bounds.
    # Transposed, the lanes are in the order of the loops.
    addresses, values, counts = (
        np.broadcast_to(x, frame.lanes).T
        for x in (memory.base + offsets, frame[op.value], True if frame.active is None else frame.active)
    )
    getattr(np, op.combine).at(memory.data, addresses[counts], values[counts])
