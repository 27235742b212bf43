"""The reference interpreter of the `kernel` dialect: runs a program with NumPy, to check passes.

It takes the IR at its word, so that a pass which promises too much gives a wrong result or a fault: parallel
iterations do run at once, planned temporaries do share memory, and
an offset or a `proved` clamp that is out of range raises `InterpretationError`. Schedules are ignored.

Another dialect gives its ops a meaning in a module of its own:

    @evaluate.register
    def _barrier(op: BarrierOp, frame: Frame) -> None: ...
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import InterpretationError

from tenfold.dialects import kernel, ten
from tenfold.dialects.base import Terminator
from tenfold.dialects.data_sizes import Rebinder, private_copy
from tenfold.dialects.dtypes import INDEX, DType, kind
from tenfold.dialects.kernel.frames import Array, Frame, Memory, poison, require_within
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES, yielded
from tenfold.dialects.kernel.program import ExternalOp
from tenfold.dialects.kernel.types import buffer_of, extent_of
from tenfold.dialects.ten.interpreter import Outcome, checked_arguments
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.ten.sizing import extended
from tenfold.dialects.types import Shape, array_type, type_of

__all__ = [
    "Frame",
    "Memory",
    "Reduction",
    "evaluate",
    "execute",
    "interpret",
    "run_block",
]


def execute(program: kernel.ProgramOp, arguments: Sequence[ArrayLike]) -> Outcome:
    """Run a program to its end or its first error. It counts as writing the arguments that it changed."""
    ops = list((program := private_copy(program)).walk())
    siblings = program.parent.ops if program.parent else ()
    planned = (op for op in ops if isinstance(op, kernel.AllocOp))
    ends = [op.offset + buffer_of(op.result).nbytes for op in planned if op.offset is not None]
    kernels = {op.symbol: op for op in siblings if isinstance(op, kernel.KernelOp)}
    frame = Frame(kernels, poison(max(ends, default=0)), Rebinder(program), {})

    def lay_out(op: ExternalOp) -> Array:
        frame[op.result] = memory = Memory.allocate(buffer_of(op.result))
        return memory.array(op.shape, op.strides)

    inputs = [lay_out(op) for op in ops if isinstance(op, kernel.ArgumentOp)]
    results = [op for op in ops if isinstance(op, kernel.ResultOp)]
    for op in results:
        if not op.is_made_by_program:
            lay_out(op)
    given = checked_arguments(arguments, [array_type(x.shape, x.dtype) for x in inputs])
    for array, argument in zip(inputs, given, strict=True):
        array[...] = argument
    before = [array.tobytes() for array in inputs]
    try:
        with np.errstate(all="ignore"):
            run_block(program.body, frame)
        outcome = Outcome([frame[op.result].array(op.shape, op.strides).copy() for op in results], {})
    except _Exit as failure:
        outcome = failure.outcome
    return outcome._replace(written={n: x.copy() for n, x in enumerate(inputs) if x.tobytes() != before[n]})


def interpret(program: kernel.ProgramOp, arguments: Sequence[ArrayLike]) -> list[Array]:
    """Give the results and then the arguments that changed, or raise the program's error."""
    outcome = execute(program, arguments)
    if outcome.error is not None:
        raise outcome.error
    return [*outcome.results, *outcome.written.values()]


def run_block(block: Block, frame: Frame, arguments: Iterable[Array | Memory] = ()) -> None:
    frame.values.update(zip(block.args, arguments, strict=True))
    for op in block.ops:
        evaluate(op, frame)


@singledispatch
def evaluate(op: Operation, frame: Frame) -> None:
    """Run one op in all the frame's lanes, and enter its results there."""
    raise InterpretationError(f"the kernel interpreter cannot run {op.name}")


@evaluate.register
def _nothing(op: ExternalOp | kernel.SaveOp | Terminator, frame: Frame) -> None:
    """The op around it does the work."""


# Inside a kernel.


@evaluate.register
def _arithmetic(op: ten.Primitive, frame: Frame) -> None:
    frame[op.result] = np.asarray(op.evaluate(*(frame[x] for x in op.operands), **op.parameters))


def _offsets(op: kernel.IndexedOp, frame: Frame) -> Array:
    return frame.offsets(op.index, [frame[variable] for variable in op.variables])


@evaluate.register
def _position(op: kernel.PositionOp, frame: Frame) -> None:
    frame[op.result] = _offsets(op, frame)


@evaluate.register
def _load(op: kernel.LoadOp, frame: Frame) -> None:
    frame[op.result] = frame[op.buffer].load(_offsets(op, frame), frame.active)


@evaluate.register
def _store(op: kernel.StoreOp, frame: Frame) -> None:
    frame = frame if op.guard is None else frame.where(frame[op.guard])
    frame[op.buffer].store(_offsets(op, frame), frame[op.value], frame.active)


@evaluate.register
def _clamp(op: kernel.ClampOp, frame: Frame) -> None:
    index, extent = frame[op.operands[0]], extent_of(op.result)
    if op.proved:
        require_within(index if frame.active is None else np.where(frame.active, index, 0), extent, "index")
    frame[op.result] = np.asarray(np.minimum(np.maximum(index, 0), extent - 1))


@evaluate.register
def _local(op: kernel.LocalOp, frame: Frame) -> None:
    frame[op.result] = Memory.allocate(buffer_of(op.result), frame.lanes)


class Reduction:
    """One result of a loop that stands in `frame`. It takes the terms in order, some steps at a time."""

    def __init__(self, combine: str, dtype: DType, frame: Frame) -> None:
        self._searches, self._dtype, self._lanes = combine in ARG_COMBINES, dtype, frame.lanes
        self._combine = "add" if combine == ADD_PRODUCTS else ARG_COMBINES.get(combine, combine)
        # NumPy sums along a first axis term by term, where generated code compensates.
        is_sum = self._combine == "add" and kind(dtype) in "fc"
        self._identity = identity(self._combine, np.promote_types(dtype, np.float64) if is_sum else dtype)
        self._total = np.broadcast_to(self._identity, self._lanes)
        self._position = np.zeros(self._lanes, INDEX)

    def add(self, terms: Array, positions: Array, active: Array | None) -> None:
        terms = terms.astype(self._identity.dtype, copy=False)
        terms = terms if active is None else np.where(active, terms, self._identity)
        terms = np.concatenate([self._total[None], np.broadcast_to(terms, (positions.size, *self._lanes))])
        if self._searches:
            best = ten.ArgReduceOp.evaluate(terms, combine=self._combine, axis=0)
            self._position = np.where(best == 0, self._position, positions.reshape(-1)[best - 1])
        self._total = ten.ReduceOp.evaluate(terms, combine=self._combine, axes=(0,))

    def result(self) -> Array:
        return self._position if self._searches else self._total.astype(self._dtype)


@evaluate.register
def _loop(op: kernel.LoopOp, frame: Frame) -> None:
    steps, terms = range(op.extent), op.terms
    if isinstance(op, kernel.ChunkOp):
        steps = steps[int(frame[op.counter.variable]) * op.size :][: op.size]
    reductions = [Reduction(how, type_of(x).dtype, frame) for how, x in zip(op.reduce, terms, strict=True)]
    at_once = isinstance(op, kernel.ParallelOp) and op.most_lanes > 1
    for inner, positions in frame.iterations(steps, at_once=at_once):
        run_block(op.body, inner, [positions])
        for reduction, term in zip(reductions, terms, strict=True):
            reduction.add(frame[term], positions, inner.active)
    for result, reduction in zip(op.results, reductions, strict=True):
        frame[result] = reduction.result()


@evaluate.register
def _matmul(op: kernel.MatmulOp, frame: Frame) -> None:
    batches, rows, columns, steps = (range(var.extent) for var in op.variables)
    for outer, batch in frame.iterations(batches if rows and columns else range(0), at_once=True):
        by_rows, row = outer.spread(rows)
        inner, column = by_rows.spread(columns)
        deep, depth = inner.spread(steps)
        variables = [batch, row, column, depth, *(frame[x] for x in op.outer)]
        left, right = (
            frame[buffer].load(frame.offsets(index, variables), frame.active)
            if steps
            else np.zeros((), buffer_of(buffer).dtype)
            for buffer, index in zip(op.operands[:2], (op.left, op.right), strict=True)
        )
        # The lanes are those of the depth, the columns, the rows and then the batch.
        left = np.broadcast_to(left, (len(steps), 1, *by_rows.lanes))[:, 0]
        right = np.broadcast_to(right, (*deep.lanes[:2], 1, *outer.lanes))[:, :, 0]
        shared = tuple((axis, axis) for axis in range(2, left.ndim))
        sums = ten.WideningContractOp.evaluate(left, right, over=((0, 0),), batch=shared, guard=op.guard)
        run_block(op.body, inner, [batch, row, column, depth, np.moveaxis(sums, (-1, -2), (0, 1))])


@evaluate.register
def _for(op: kernel.ForOp, frame: Frame) -> None:
    carries, following = [frame[x] for x in op.inits], op.following
    for step in range(op.extent):
        run_block(op.body, frame, [np.array(step, INDEX), *carries])
        carries = [frame[x] for x in following]
    frame.values.update(zip(op.results, carries, strict=True))


@evaluate.register
def _while(op: kernel.WhileOp, frame: Frame) -> None:
    if op.is_in_program:
        (flag,) = _scalars(op, frame)
        while flag:
            run_block(op.body, frame)
        return
    state, following = [frame[x] for x in op.operands], yielded(op.body)
    while (inner := frame.branch(state[0])) is not None:
        run_block(op.body, inner, state[1:])
        state = _merged(state[0], [frame[x] for x in following], state)
    frame.values.update(zip(op.results, state[1:], strict=True))


@evaluate.register
def _if(op: kernel.IfOp, frame: Frame) -> None:
    holds, outcomes = frame[op.operands[0]], []
    for block, is_taken in zip(op.blocks, (holds, ~holds), strict=True):
        if (inner := frame.branch(is_taken)) is not None:
            run_block(block, inner)
            outcomes.append([frame[x] for x in yielded(block)])
    # Where no lane is active, any value will do.
    nothing = [np.zeros((), type_of(x).dtype) for x in op.results]
    results = _merged(holds, *outcomes) if len(outcomes) == 2 else [*outcomes, nothing][0]
    frame.values.update(zip(op.results, results, strict=True))


def _merged(holds: Array, taken: list[Array], others: list[Array]) -> list[Array]:
    return [np.where(holds, a, b) for a, b in zip(taken, others, strict=True)] if holds.ndim else taken


class _Return(Exception):
    pass


@evaluate.register
def _return(op: kernel.ReturnOp, frame: Frame) -> None:
    raise _Return


# Inside a program.


@evaluate.register
def _alloc(op: kernel.AllocOp, frame: Frame) -> None:
    buffer = buffer_of(op.result)
    if buffer.is_endless:
        frame[op.result] = Memory(np.zeros(0, buffer.dtype), 0)
    elif op.offset is None:
        frame[op.result] = Memory.allocate(buffer)
    else:
        frame[op.result] = Memory(frame.scratch[op.offset :][: buffer.nbytes].view(buffer.dtype), buffer.size)


@evaluate.register
def _new_result(op: kernel.NewResultOp, frame: Frame) -> None:
    frame[op.operands[0]] = Memory.allocate(buffer_of(op.operands[0]))


def _row_size(buffer: SSAValue) -> int:
    return buffer_of(buffer).row_bytes // buffer_of(buffer).dtype.itemsize


@evaluate.register
def _bind_size(op: kernel.BindSizeOp, frame: Frame) -> None:
    if any(buffer_of(x).is_endless for x in op.operands):
        frame.sizes.bind(op.size, max(frame[x].size // max(_row_size(x), 1) for x in op.operands))
    else:
        frame.sizes.bind(op.size, int(*_scalars(op, frame)))


@evaluate.register
def _reserve(op: kernel.ReserveOp, frame: Frame) -> None:
    (buffer,) = op.operands
    kept, row = frame[buffer].data[: None if op.keeps else 0], _row_size(buffer)
    data = extended(kept, 0, max(len(kept), op.rows * row))
    if op.overwritten is not None:
        data[max(len(kept), op.overwritten * row) :].view(np.uint8)[...] = 0xFF
    frame[buffer] = Memory(data, len(data))


@evaluate.register
def _data(op: kernel.DataOp, frame: Frame) -> None:
    frame[op.result] = Memory(op.value.array.reshape(-1), op.value.type.size)


@evaluate.register
def _launch(op: kernel.LaunchOp, frame: Frame) -> None:
    body = frame.kernels[op.kernel].body
    buffers = zip(op.operands, op.starts, map(buffer_of, body.args), strict=True)
    with suppress(_Return):
        run_block(body, frame, [frame[given].window(start, wanted.size) for given, start, wanted in buffers])


def _scalars(op: Operation, frame: Frame) -> list[Array]:
    return [frame[buffer].array((), ()) for buffer in op.operands]


def _arrays(buffers: Iterable[tuple[Any, Shape, Shape]], frame: Frame) -> list[Array]:
    return [frame[buffer].array(shape, strides) for buffer, shape, strides in buffers]


@evaluate.register
def _switch(op: kernel.SwitchOp, frame: Frame) -> None:
    (index,) = _scalars(op, frame)
    run_block(op.regions[min(max(int(index), 0), len(op.regions) - 1)].block, frame)


class _Exit(Exception):
    """The program failed, as opposed to the interpreter."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def _failure(op: kernel.FallibleOp, error: Exception, frame: Frame) -> _Exit:
    if op.handler is not None:
        run_block(op.handler, frame)
    return _Exit(Outcome([], {}, error, op.state, [array.copy() for array in _arrays(op.saved, frame)]))


@evaluate.register
def _check(op: kernel.CheckOp, frame: Frame) -> None:
    operands = _scalars(op, frame)
    try:
        ten.CheckOp.evaluate(*operands, error=op.error, message=op.message)
    except Exception as error:
        raise _failure(op, error, frame) from None


@evaluate.register
def _callback(op: kernel.CallbackOp, frame: Frame) -> None:
    arrays = _arrays(zip(op.operands, op.shapes, op.strides, strict=True), frame)
    try:
        results = op.run(*arrays[: op.inputs])
    except Exception as error:
        raise _failure(op, error, frame) from None
    for output, result in zip(arrays[op.inputs :], results, strict=True):
        output[...] = result


@evaluate.register
def _library(op: kernel.LibraryOp, frame: Frame) -> None:
    arrays = _arrays(zip(op.operands, op.shapes, op.strides, strict=True), frame)
    try:
        results = op.run(*arrays[: op.inputs])
    except Exception as error:
        raise _Exit(Outcome([], {}, error)) from None
    for output, result in zip(arrays[op.inputs :], results, strict=True):
        output[...] = result
