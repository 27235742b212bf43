"""The reference interpreter: runs a `loop` function with NumPy, at any stage of its lowering.

The iterations of a parallel loop run at once, as an axis of the arrays. A shared loop runs its odd iterations
and then its even ones, so that a fusion which breaks a dependence between neighbours gives a wrong result.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xdsl.ir import Block, Operation

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import ENDLESS_SYMBOL
from tenfold.dialects.data_sizes import BrokenPromiseError, Rebinder, private_copy
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.kernel.program import span
from tenfold.dialects.loop import program
from tenfold.dialects.loop.buffers import ArgumentOp, Buffer, ConstantOp, LocalOp, RegisterOp
from tenfold.dialects.loop.compute import BaseNestOp, ForOp, GenericOp, NestOp, TreeOp
from tenfold.dialects.loop.nests import BaseNest, GenericNest, IteratorType, Node, indices_of
from tenfold.dialects.ten.interpreter import Outcome
from tenfold.dialects.ten.sizing import extended
from tenfold.dialects.types import array_type, dense_strides

_Point: TypeAlias = dict[Var, Any]
"""For each variable, a number or an array. The loop at depth `d` runs along the axis `-1 - d`."""


def execute(function: program.FuncOp, arguments: Sequence[ArrayLike]) -> Outcome:
    """Run a function to its end or its first error. The arguments are left as they are."""
    function = private_copy(function)
    machine, parameters = _Machine(function), function.arguments
    for position, (buffer, array) in enumerate(zip(parameters, map(np.asarray, arguments), strict=True)):
        if (given := array_type(array.shape, array.dtype)) != buffer.type:
            raise TypeError(f"argument {position} must be {buffer.type}, not {given}")
        machine.write(buffer, array)
    error = None
    try:
        with np.errstate(all="ignore"):
            machine.run(function.body, {})
    except BrokenPromiseError:
        raise
    except Exception as raised:
        error = raised
    written = {n: machine.read(parameters[n]) for n in function.into if n is not None}
    results = [] if error else list(map(machine.read, function.destinations))
    return Outcome(results, written, error, machine.state, machine.saved)


def interpret(function: program.FuncOp, arguments: Sequence[ArrayLike]) -> list[NDArray[Any]]:
    """Give every result, those stored over arguments included, or raise the function's error."""
    outcome = execute(function, arguments)
    if outcome.error is not None:
        raise outcome.error
    return outcome.results


class _Memory(dict[Buffer, NDArray[Any]]):
    """A buffer gets its memory at its first use, since its sizes may be bound after its declaration."""

    def __init__(self, endless: set[Operation]) -> None:
        self._endless = endless

    def __missing__(self, buffer: Buffer) -> NDArray[Any]:
        copies, user = 1, next(iter(buffer.result.uses), None)
        if isinstance(buffer, LocalOp) and user and isinstance(user.operation, NestOp):
            copies = math.prod(_copies(user.operation.nest, buffer))
        # Not zeros, which would hide a missing store.
        dtype, byte = buffer.type.dtype, buffer not in self._endless
        self[buffer] = np.full(copies * buffer.size * dtype.itemsize, byte, np.uint8).view(dtype)
        return self[buffer]


class _Machine:
    def __init__(self, function: program.FuncOp) -> None:
        self.sizes, self.rows = Rebinder(function), 1
        """All endless axes have this many rows for now."""
        self.sizes.bind(ENDLESS_SYMBOL, self.rows)
        self.memory = _Memory(self.sizes.endless)
        self.terms: dict[Operation, NDArray[Any]] = {}
        """Of each reduction whose loop is shared, and has not ended."""
        self.state: int | None = None
        self.saved: list[NDArray[Any]] = []

    def _extend(self, op: BaseNestOp[Any]) -> None:
        """Give the endless axes all the rows that a nest touches."""
        nest, rows = op.nest, self.rows
        for slot, buffer in enumerate(nest.buffers):
            if buffer in self.sizes.endless and (row := buffer.size // self.rows):
                index = buffer.offset(nest.indices[slot]) if isinstance(op, GenericOp) else nest.indices[slot]
                rows = max(rows, index.high // row + 1)
        if rows > self.rows:
            self.rows = rows
            self.sizes.bind(ENDLESS_SYMBOL, rows)
            for buffer in self.sizes.endless.intersection(self.memory):
                assert isinstance(buffer, Buffer)
                self.memory[buffer] = extended(self.memory[buffer], 0, buffer.size)

    def read(self, buffer: Buffer) -> NDArray[Any]:
        return np.array(self.memory[buffer][_offsets(buffer)])

    def write(self, buffer: Buffer, array: NDArray[Any]) -> None:
        self.memory[buffer][_offsets(buffer)] = array

    def run(self, block: Block, point: _Point) -> None:
        """`point` has the variables of the shared loops around the block."""
        for op in block.ops:
            match op:
                case ArgumentOp():
                    pass
                case ConstantOp():
                    self.memory[op] = op.value.array.reshape(-1)
                case Buffer():
                    self.memory.pop(op, None)
                case BaseNestOp():
                    if op in self.sizes.endless:
                        self._extend(op)
                    self._run_nest(op, point)
                case ForOp():
                    self._run_shared_loop(op, point)
                case TreeOp():
                    self.run(op.body, point)
                case program.StepOp():
                    self._run_step(op)

    def _run_step(self, op: program.StepOp) -> None:
        match op:
            case program.WhileOp():
                while self.read(op.outs[0]):
                    self.run(op.regions[0].block, {})
            case program.SwitchOp():
                self.run(op.regions[min(max(int(self.read(op.ins[0])), 0), len(op.regions) - 1)].block, {})
            case program.BindSizeOp():
                is_measure = op.ins[0] in self.sizes.endless
                self.sizes.bind(op.size, self.rows if is_measure else int(self.read(op.ins[0])))
            case program.ReserveOp():
                if not op.keeps:
                    self.memory.pop(op.outs[0], None)
            case program.SaveOp():
                self.saved = list(map(self.read, op.ins))
            case program.FallibleOp():
                self._run_fallible(op)
            case _:
                arrays = list(map(self.read, op.ins))
                if isinstance(op, program.LibraryOp):
                    results = ten.LibraryOp.evaluate(*arrays, routine=op.routine)
                    arrays = list(results) if isinstance(results, tuple) else [results]
                for buffer, array in zip(op.outs, arrays, strict=True):
                    self.write(buffer, array)

    def _run_fallible(self, op: program.FallibleOp) -> None:
        arrays = list(map(self.read, op.own))
        try:
            if isinstance(op, program.CheckOp):
                ten.CheckOp.evaluate(*arrays, error=op.error, message=op.message)
            elif isinstance(op, program.HostCallOp):
                results = ten.HostCallOp.evaluate(*arrays, target=op.target)
                for buffer, array in zip(op.outs, results, strict=True):
                    self.write(buffer, array)
            elif isinstance(op, program.CallbackOp):
                ten.CallbackOp.evaluate(*arrays, target=op.target)
        except Exception:
            self.state = op.state
            for region in op.regions:
                self.run(region.block, {})
            raise

    def _run_shared_loop(self, loop: ForOp, point: _Point) -> None:
        var, nests = loop.variable, list(loop.nests)
        values = _values(nests[0], var, point)
        parts = [part for part in (values[1::2], values[::2]) if part.size] or [values]
        is_counter = any(nest.chunk and nest.chunk.counter == var for nest in nests)
        for part in np.concatenate(parts).ravel().tolist() if is_counter else parts:
            self.run(loop.body, point | {var: part})
        for op in loop.walk():
            if isinstance(op, NestOp) and op in self.terms and (nest := op.nest).store_depth == var.id:
                inner = {x.var: _values(nest, x.var, point) for x in nest.axes[var.id :]}
                self._finish(nest, point, self.terms.pop(op)[_coordinates(nest, point | inner)])

    def _run_nest(self, op: BaseNestOp[Any], shared: _Point) -> None:
        nest = op.nest
        stepped = [var for var, iterator in nest.axes if iterator is IteratorType.SEQUENTIAL]
        if nest.chunk and nest.chunk.counter not in shared:
            stepped.append(nest.chunk.counter)
        for steps in product(*(range(var.extent) for var in stepped)):
            fixed = shared | dict(zip(stepped, steps, strict=True))
            grids = {x.var: _values(nest, x.var, fixed) for x in nest.axes if x.var not in fixed} | shared
            point = grids | fixed
            values: list[NDArray[Any]] = []
            for node in nest.nodes:
                values.append(np.asarray(self._evaluate(nest, node, values, point)))
            value = values[nest.root]
            if nest.store_depth >= len(shared):
                self._finish(
                    nest, point, np.broadcast_arrays(value, *grids.values())[0] if nest.combine else value
                )
                continue
            if op not in self.terms:
                self.terms[op] = np.empty(_lengths(nest), value.dtype)
            self.terms[op][_coordinates(nest, point)] = value

    def _evaluate(self, nest: BaseNest[Any], node: Node, values: list[NDArray[Any]], point: _Point) -> Any:
        operands = [values[operand] for operand in node.operands]
        if node.symbol is not None:
            point[node.symbol] = np.clip(operands[0], 0, node.symbol.extent - 1)
            return point[node.symbol]
        if node.op is kernel.PositionOp:
            return np.asarray(_offset(nest, node.slot, point), node.dtype)
        if node.op is kernel.LoadOp:
            return self._load(nest, node.slot, point)
        if node.op is kernel.MatmulOp:
            deeper = {var: np.asarray(value)[..., None] for var, value in point.items()}
            deeper[nest.depth_variable] = np.arange(nest.depth)
            factors = [self._load(nest, slot, deeper).astype(node.dtype) for slot in (1, 2)]
            if (guard := node.parameters["guard"]) is not None:
                factors[1 - guard] = np.where(factors[guard] != 0, factors[1 - guard], 0)
            return np.einsum("...k,...k", *np.broadcast_arrays(*factors, deeper[nest.depth_variable])[:2])
        assert issubclass(node.op, ten.Primitive)
        return node.op.evaluate(*operands, **node.parameters)

    def _load(self, nest: BaseNest[Any], slot: int, point: _Point) -> NDArray[Any]:
        buffer = nest.buffers[slot]
        assert buffer is not None
        if isinstance(buffer, RegisterOp):
            return self.memory[buffer]
        return np.asarray(self.memory[buffer][_offset(nest, slot, point)])

    def _finish(self, nest: BaseNest[Any], point: _Point, value: NDArray[Any]) -> None:
        """Reduce the terms, if there is a reduction axis, and store the result."""
        kinds = (axis.iterator for axis in nest.axes)
        axes = sorted(value.ndim - 1 - n for n, kind in enumerate(kinds) if kind is IteratorType.REDUCTION)
        if nest.combine and axes:
            value = np.expand_dims(_reduced(value, nest.combine, axes), tuple(axes))
            if nest.combine in ARG_COMBINES and nest.chunk and nest.chunk.var == nest.axes[-1].var:
                value = value + point[nest.chunk.counter] * nest.chunk.size
        if isinstance(nest.target, RegisterOp):
            self.memory[nest.target] = value
            return
        if isinstance(nest, GenericNest) and nest.accumulate:
            value = ten.ELEMENTWISE[nest.accumulate].evaluate(self._load(nest, 0, point), value)
        offsets, value = np.broadcast_arrays(_offset(nest, 0, point), value)
        self.memory[nest.target][offsets] = value


def _values(nest: BaseNest[Any], var: Var, point: _Point) -> NDArray[Any]:
    """Those that a loop takes, along its own axis. Chunks run one at a time."""
    start = point[nest.chunk.counter] * nest.chunk.size if nest.chunk and nest.chunk.var == var else 0
    depth = [axis.var for axis in nest.axes].index(var)
    return np.arange(start, min(start + nest.length(var), var.extent)).reshape(-1, *[1] * depth)


def _lengths(nest: BaseNest[Any]) -> list[int]:
    return [nest.length(axis.var) for axis in nest.axes]


def _copies(nest: BaseNest[Any], local: LocalOp) -> list[int]:
    """Each iteration has a copy of a local. So has an empty loop, whose body runs once on no points."""
    return [max(length, 1) for length in _lengths(nest)[: local.depth]]


def _coordinates(nest: BaseNest[Any], point: _Point) -> tuple[Any, ...]:
    return tuple(point[axis.var] % nest.length(axis.var) for axis in nest.axes)


def _offset(nest: BaseNest[Any], slot: int, point: _Point) -> Any:
    buffer, index = nest.buffers[slot], nest.indices[slot]
    if isinstance(nest, GenericNest):
        index = buffer.offset(index) if buffer else index[0]
    elif isinstance(buffer, LocalOp):
        lengths = _copies(nest, buffer)
        steps = (index % length for index, length in zip(indices_of(nest.axes), lengths, strict=False))
        index += Index.dot(steps, dense_strides(lengths)) * buffer.size
    return index.evaluate(point.__getitem__)


def _offsets(buffer: Buffer) -> NDArray[Any]:
    shape, strides = buffer.type.shape, buffer.layout
    steps = (grid * stride for grid, stride in zip(np.indices(shape, sparse=True), strides, strict=True))
    return np.asarray(sum(steps, span(shape, strides)[0]))


def _reduced(terms: NDArray[Any], combine: str, axes: list[int]) -> NDArray[Any]:
    if combine in ARG_COMBINES:
        return ten.ArgReduceOp.evaluate(terms, combine=ARG_COMBINES[combine], axis=axes[0])
    return ten.ReduceOp.evaluate(
        terms, combine="add" if combine == ADD_PRODUCTS else combine, axes=tuple(axes)
    )
