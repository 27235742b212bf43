"""Writes a kernel's loops and scalar operations as one Triton function on tiles."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tenfold.codegen.elements import Values
from tenfold.codegen.triton.elements import ModuleContext, TritonBuilder, texts_of
from tenfold.codegen.triton.instructions import Term, literal
from tenfold.codegen.triton.memory import Address, Memory, source_line
from tenfold.codegen.triton.reducers import Reducer, reducer
from tenfold.codegen.triton.source import SourceFunction
from tenfold.codegen.triton.tiles import Tile, Variable
from tenfold.dialects import kernel, ten
from tenfold.dialects.affine.sizes import highest, is_symbolic
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.gpu import AtomicOp, InclusiveScanOp, TiledKernelOp, nests
from tenfold.dialects.gpu.nests import indexing_loops
from tenfold.dialects.kernel import LoopOp, extent_of
from tenfold.dialects.ten import Value
from tenfold.dialects.types import type_of

_VARIABLE_NAMES = "ijklmn"


class _Held(NamedTuple):
    """A local in registers."""

    value: Value
    axes: list[int]
    """Of the loops that filled it, by rising stride."""


class Emitter:
    """The ops that have no loop in them."""

    programs: int

    def __init__(self, function: TiledKernelOp, sizes: Sequence[str], rank: int, fastmath: bool) -> None:
        self.function, self.context, self.code = (
            function,
            ModuleContext(fastmath),
            SourceFunction(function.symbol),
        )
        self.builder = TritonBuilder(self.context, self.code)
        self.tile = Tile(self.builder, rank)
        self.memory = Memory(self.tile, function, sizes)
        self.size = self.memory.size
        self.values: dict[SSAValue, Value] = {}
        self.variables: dict[SSAValue, Variable] = {}

    def obey_stop_word(self) -> None:
        """The word's address becomes the first parameter."""
        stop = self.code.parameter("stop_ptr")
        self.code.parameters.insert(0, self.code.parameters.pop())
        with self.code.nested(f"if tl.load({stop}) != 0"):
            self.code.do("return")

    def source(self) -> str:
        self.emit_all(self.function.body)
        if not len(self.code):
            self.code.do("pass")
        return self.context.module.text(self.code)

    def emit_all(self, block: Block) -> None:
        for op in block.ops:
            self.code.comment = source_line(op) if not op.regions else None
            self.emit(op)

    def emit(self, op: Operation) -> None:
        match op:
            case ten.ConstantOp():
                self.values[op.result] = self.builder.constant(op.value.array)
            case ten.ElementwiseOp():
                operands = [self.values[operand] for operand in op.operands]
                (self.values[op.result],) = self.builder.emit(type(op), operands, **op.parameters)
            case kernel.LoadOp():
                self.values[op.result] = self.memory.load(self._address(op))
            case kernel.StoreOp():
                guard = None if op.guard is None else self.values[op.guard]
                combine = op.combine if isinstance(op, AtomicOp) else None
                self.memory.store(self._address(op), self.values[op.value], guard, combine)
            case kernel.PositionOp():
                position = self.memory.position(op.index, [self.variables[x] for x in op.variables])
                self.values[op.result] = self.builder.wrap([position], self.memory.offsets).cast(INDEX)
            case ten.SizeOp():
                self.values[op.result] = self._size_value(op.value)
            case kernel.ClampOp():
                last = self._size_value(extent_of(op.result) - 1)
                inside = self.values[op.operands[0]].apply("maximum", 0).apply("minimum", last)
                self.variables[op.result] = Variable(inside.cast(self.memory.offsets).handle[0])
            case kernel.YieldOp() | kernel.LocalOp():
                pass
            case _:
                raise NotImplementedError(f"{op.name} has no Triton form")

    def _size_value(self, size: int) -> Value:
        if is_symbolic(size):
            return self.builder.wrap([Term(self.size.wide(size))], INDEX)
        return self.builder.constant(size, INDEX)

    def _address(self, op: nests.Access) -> Address:
        return Address(op.buffer, op.index, [self.variables[x] for x in op.variables])

    def offset_typed(self, text: str) -> str:
        return f"{text}.to(tl.int64)" if self.memory.offsets == INDEX else text

    def grid_positions(self, counts: Sequence[int]) -> list[str | None]:
        """This program's place along each axis of a grid, of which the last varies fastest."""
        program, positions = self.code.let("program", self.offset_typed("tl.program_id(0)")), []
        for axis, count in enumerate(counts):
            inner, text = math.prod(counts[axis + 1 :]), program
            text += f" // {self.size(inner)}" if is_several(inner) else ""
            text += f" % {self.size(count)}" if is_several(math.prod(counts[:axis])) else ""
            positions.append(text if is_several(count) else None)
        return positions

    def variable(
        self, name: str, starts: Sequence[str | None], block: int, axis: int, limit: int | None
    ) -> Variable:
        """`block` values from the sum of `starts` on, masked from `limit` on."""
        lanes = self.offset_typed(self.tile.lanes(block, axis)) if block > 1 else None
        text = " + ".join(filter(None, [*starts, lanes])) or literal(self.memory.offsets.type(0)).text
        text = text if text.lstrip("$").isdigit() else self.code.let(name, text, stands_alone=True)
        mask = (
            self.code.let(f"{name}_mask", f"{text} < {self.size(limit)}", stands_alone=True)
            if limit
            else None
        )
        return Variable(Term(text, frozenset([axis] if lanes else [])), mask, axis if lanes else None)


def is_several(count: int) -> bool:
    """Whether it needs a loop, or an axis of the grid. A symbolic count does, since it may also be zero."""
    return is_symbolic(count) or count > 1


def scaled(position: str | None, factor: int) -> str | None:
    return f"({position}) * {factor}" if position and factor > 1 else position


class LoopEmitter(Emitter):
    def __init__(
        self, function: TiledKernelOp, sizes: Sequence[str], configuration: int, fastmath: bool
    ) -> None:
        tiling = function.tiling(configuration)
        super().__init__(function, sizes, tiling.rank, fastmath)
        self.tiling, self.programs = tiling, tiling.programs
        positions = self.grid_positions([tiling.steps(loop) for loop in tiling.grid])
        self._grid: Mapping[LoopOp, str | None] = dict(zip(tiling.grid, positions, strict=True))
        self._held: dict[SSAValue, _Held] = {}
        self._carries: dict[InclusiveScanOp, Value] = {}

    def emit(self, op: Operation) -> None:
        match op:
            case LoopOp():
                self._loop(op)
            case InclusiveScanOp():
                self._scan(op)
            case kernel.StoreOp() if op.buffer not in self.memory.names:
                self._held[op.buffer] = _Held(self.tile.filled(self.values[op.value]), self._axes_of(op))
            case kernel.LoadOp() if op.buffer not in self.memory.names:
                self.values[op.result] = self._transposed(self._held[op.buffer], self._axes_of(op))
            case _:
                super().emit(op)

    def _axes_of(self, op: nests.Access) -> list[int]:
        axes = (self.variables[loop.variable].axis for loop in indexing_loops(op, nests.loops_around(op)))
        return [axis for axis in axes if axis is not None]

    def _transposed(self, held: _Held, axes: list[int]) -> Value:
        if axes == held.axes:
            return held.value
        others = (axis for axis in range(self.tile.rank) if axis not in held.axes)
        sources = dict(zip(axes, held.axes, strict=True))
        order = tuple(sources[axis] if axis in sources else next(others) for axis in range(self.tile.rank))
        terms = (
            Term(
                self.code.let("moved", f"tl.permute({term.text}, {order})"),
                frozenset(map(order.index, term.axes)),
            )
            for term in held.value.handle
        )
        return self.builder.wrap(terms, held.value.dtype)

    def _steps(self, loop: LoopOp) -> int:
        """How often one program runs the body."""
        return 1 if loop in self._grid else self.tiling.steps(loop)

    @contextmanager
    def _sweep(self, loop: LoopOp) -> Iterator[Variable]:
        block, length = self.tiling.blocks[loop], loop.length
        name = _VARIABLE_NAMES[min(len(self.tile.variables), len(_VARIABLE_NAMES) - 1)]
        starts = [scaled(self._grid.get(loop), block)]
        if isinstance(loop, kernel.ChunkOp):
            starts.append(scaled(self.variables[loop.counter.variable].term.text, loop.size))
        repeats = is_several(self._steps(loop))
        if repeats:
            self.memory.order_before(loop)
            step = self.code.variable(name if block == 1 else f"{name}_start")
            end = self.size(length)
            header = f"for {step} in range({f'0, {end}, {block}' if block > 1 else end})"
            starts.append(self.offset_typed(step))
        is_ragged = loop.extent % (length if isinstance(loop, kernel.ChunkOp) else block)
        with self.code.nested(header) if repeats else nullcontext():
            variable = self.variable(
                name, starts, block, len(self.tile.blocks) - 1, loop.extent if is_ragged else None
            )
            self.variables[loop.variable] = variable
            with self.tile.inside(variable):
                yield variable
            if isinstance(loop, kernel.SequentialOp):
                self.memory.order_before(loop)

    def _loop(self, loop: LoopOp) -> None:
        block, steps = self.tiling.blocks[loop], self._steps(loop)
        repeats = is_several(steps)
        for op in loop.body.ops:
            if isinstance(op, InclusiveScanOp):
                seed = self.values[op.operands[1]]
                self._carries[op] = self.tile.mutable((seed,), "carry")[0] if repeats else seed
        is_long = self.function.plain_terms is not None and highest(steps) > self.function.plain_terms
        reducers = [
            reducer(self.builder, how, type_of(term).dtype, self.memory.offsets, compensated=is_long)
            for how, term in zip(loop.reduce, loop.terms, strict=True)
        ]
        with self.tile.widened(block):
            states = [
                self.tile.mutable(r.start(), f"{r.name}_so_far") if repeats else r.start() for r in reducers
            ]
            with self._sweep(loop) as variable:
                self.emit_all(loop.body)
                self.code.comment = source_line(loop) if reducers else None
                for number, (each, term) in enumerate(zip(reducers, loop.terms, strict=True)):
                    states[number] = self._accumulate(
                        each, states[number], self.values[term], variable, repeats
                    )
            for each, state, result in zip(reducers, states, loop.results, strict=True):
                state = each.settle(state)
                state = self.tile.reduced(state, each.merge, each.name) if block > 1 else state
                self.values[result] = each.result(state, has_started=repeats)

    def _accumulate(
        self, each: Reducer, state: Values, term: Value, variable: Variable, repeats: bool
    ) -> Values:
        position = self.builder.wrap([variable.term], self.memory.offsets)
        following = each.step(state, term, position) if repeats else each.alone(term, position)
        if variable.mask:
            is_inside = self.builder.wrap([Term(variable.mask, variable.term.axes)], BOOL)
            following = tuple(map(is_inside.select, following, state))
        if not repeats:
            return following
        self.code.assign(texts_of(state), texts_of(following))
        return state

    def _scan(self, op: InclusiveScanOp) -> None:
        loop, term, carry = nests.loops_around(op)[-1], self.values[op.operands[0]], self._carries[op]
        has_lanes = self.tiling.blocks[loop] > 1
        self.values[op.result] = carry.apply(
            op.combine, self.tile.scanned(term, op.combine) if has_lanes else term
        )
        if is_several(self._steps(loop)):
            # Only the last step has lanes beyond the end, and its carry is never used.
            each = Reducer(self.builder, op.combine, term.dtype)
            total = self.tile.reduced((term,), each.merge, each.name) if has_lanes else (term,)
            self.code.assign(texts_of([carry]), texts_of(each.merge((carry,), total)))
