"""Emits a kernel's loops and scalar operations into one LLVM function.

Inside a vector loop, a value has either one lane, if it is the same for all iterations, or all of them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias

from llvmlite import ir
from xdsl.ir import Operation, SSAValue

from tenfold.codegen.llvm import shifted
from tenfold.codegen.llvm.lanes import LaneBuilder
from tenfold.codegen.llvm.lanes.addresses import SCALAR, Addresses, Lanes
from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.memory import Memory, Place, live
from tenfold.codegen.llvm.reducers import Reducer, State, reducers_of, results_of
from tenfold.codegen.llvm.schedule import Schedule
from tenfold.codegen.llvm.sequences import SequenceEmitter
from tenfold.codegen.llvm.staging import Staging
from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import Size, highest, hint, is_symbolic, pieces
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.kernel import LoopOp, buffer_of, extent_of
from tenfold.dialects.kernel.loops import ADD_PRODUCTS
from tenfold.dialects.ten import Value
from tenfold.passes.cpu.recurrences import is_innermost_sequence
from tenfold.runtime.scaffold import I64, VOID, call, counted, i32, i64, minimum, splat, stack_array

Bound: TypeAlias = int | ir.Value
Step: TypeAlias = Callable[[list[State]], list[State]]


class LoopEmitter:
    def __init__(self, sizes: Sizes, schedule: Schedule) -> None:
        self.code, self.sizes, self.schedule = sizes.code, sizes, schedule
        self.addresses = Addresses(sizes)
        self.lanes = SCALAR
        self.values: dict[SSAValue, Value] = {}
        self.indices: dict[SSAValue, Index] = {}
        self.buffers: dict[SSAValue, Memory] = {}
        self.ranges: dict[LoopOp, tuple[Bound, Bound]] = {}
        """The steps that this function runs, for loops that it shares with other tasks."""
        self.staging = Staging(self)

    def builder(self, width: int) -> LaneBuilder:
        return LaneBuilder(self.code, self.schedule.target, width)

    def value(self, ssa: SSAValue, width: int) -> Value:
        builder = self.builder(width)
        if isinstance(ssa.owner, ten.ConstantOp):
            return builder.constant(ssa.owner.value.array)
        value = self.values[ssa]
        if _width(value) == width:
            return value
        if value.dtype == BOOL and width >= 8:
            # As bits, a truth fills a mask register at once. LLVM takes a dozen instructions to splat it.
            truth = self.code.extract_element(value.handle[0], i32(0))
            bits = self.code.sext(truth, ir.IntType(width))
            return builder.wrap([self.code.bitcast(bits, ir.VectorType(truth.type, width))], BOOL)
        return builder.wrap([splat(self.code, part, width) for part in value.handle], value.dtype)

    def integer(self, ssa: SSAValue) -> ir.Value:
        return self.code.extract_element(self.value(ssa, 1).handle[0], i32(0))

    def widest(self, operands: Iterable[SSAValue]) -> int:
        return max((_width(self.values[x]) for x in operands if x in self.values), default=1)

    # Scalar operations

    def emit(self, op: Operation) -> None:
        match op:
            case ten.ElementwiseOp():
                width = self.widest(op.operands)
                operands = [self.value(operand, width) for operand in op.operands]
                (self.values[op.result],) = self.builder(width).emit(type(op), operands, **op.parameters)
            case kernel.LoadOp():
                self.values[op.result] = shifted.load(self, op)
            case kernel.StoreOp() if op.guard is not None:
                place = Place(self.addresses, *self.staging.locate(op), self.lanes)
                width = place.lanes.width
                parts = self.builder(width).encode(self.value(op.value, width))
                place.store_where(self.value(op.guard, width).handle[0], parts, self.schedule.target)
            case kernel.StoreOp():
                (memory, index), value = (
                    self.staging.locate(op),
                    self.value(op.value, self.widest([op.value])),
                )
                stream = op.buffer in self.schedule.nontemporal and memory is self.buffers[op.buffer]
                self.store(memory, index, value, stream=stream)
            case kernel.PositionOp():
                index = self.index(op)
                differs = self.addresses.separate(index)[1].terms
                self.values[op.result] = self.position(index, self.lanes if differs else SCALAR)
            case ten.SizeOp():
                self.values[op.result] = self.position(Index.of(op.value), SCALAR)
            case kernel.ClampOp():
                extent, position = extent_of(op.result), self.value(op.operands[0], self.widest(op.operands))
                # Idle lanes are masked wherever an index is used, so they need no clamp either.
                if not op.proved:
                    position = position.apply("maximum", 0).apply(
                        "minimum", self._size(extent - 1, _width(position))
                    )
                (clamped,) = position.handle
                clamped = clamped if _width(position) > 1 else self.code.extract_element(clamped, i32(0))
                self.indices[op.result] = self.addresses.variable(clamped, extent)
            case kernel.LocalOp():
                declared, copies = buffer_of(op.result), self.lanes.width
                self.buffers[op.result] = Memory(
                    self._stack(op, highest(declared.nbytes) * copies), declared.dtype, copies
                )
            case kernel.SequentialOp() if is_innermost_sequence(op):
                SequenceEmitter(self, op).emit()
            case LoopOp():
                self.values.update(zip(op.results, self.run(op), strict=True))
            case ten.ConstantOp() | kernel.YieldOp():
                pass
            case _:
                raise NotImplementedError(f"{op.name} cannot stand inside a loop")

    def _size(self, size: int, width: int) -> Value | int:
        if type(size) is not Size:
            return size
        return self.builder(width).wrap([splat(self.code, self.sizes(size), width)], INDEX)

    def _stack(self, op: kernel.LocalOp, size: int) -> ir.Value:
        # A loop's tail and its unrolled steps emit the same op again, and can reuse its memory.
        if op.result in self.buffers and self.buffers[op.result].copies == self.lanes.width:
            return self.buffers[op.result].pointer
        return stack_array(self.code, size)

    def index(self, op: kernel.IndexedOp, instead: Mapping[SSAValue, Index] = {}) -> Index:
        values = (instead.get(x) or self.indices[x] for x in op.variables)
        names = (Var(n, extent_of(x)) for n, x in enumerate(op.variables))
        return op.index.substitute(dict(zip(names, values, strict=True)))

    def position(self, index: Index, lanes: Lanes) -> Value:
        return self.builder(lanes.width).wrap([self.addresses.vector(index, lanes)], INDEX)

    def either(
        self, condition: ir.Value, then: Callable[[], list[State]], otherwise: Callable[[], list[State]]
    ) -> list[State]:
        outcomes = []
        with self.code.if_else(condition, likely=True) as branches:
            for branch, emit in zip(branches, (then, otherwise), strict=True):
                with branch:
                    outcomes.append((states := emit(), self.code.block))
        phis = [self.code.phi(part.type) for part in _parts(states)]
        for states, block in outcomes:
            for phi, part in zip(phis, _parts(states), strict=True):
                phi.add_incoming(part, block)
        return _rebuilt(states, phis)

    def load(self, memory: Memory, index: Index) -> Value:
        parts = Place(self.addresses, memory, index, self.lanes).load()
        return self.builder(parts[0].type.count).decode(parts, memory.dtype)

    def store(self, memory: Memory, index: Index, value: Value, *, stream: bool = False) -> None:
        parts = self.builder(_width(value)).encode(value)
        Place(self.addresses, memory, index, self.lanes).store(parts, stream=stream)

    # Loops

    def run(self, loop: LoopOp) -> list[Value]:
        """Emit a loop, and give the result of each of its reductions."""
        width = loop.lanes if self.lanes is SCALAR and isinstance(loop, kernel.ParallelOp) else 1
        steps = self.bound(pieces(loop.extent, width))
        reducers = reducers_of(loop, width)

        def step(states: list[State]) -> list[State]:
            with self.staging.step_of(loop, begin):
                for op in self.schedule.order(loop):
                    self.emit(op)
            self.end_step(loop)
            return [
                self._accumulate(loop, n, reducers[n], x, width > 1)
                for n, x in zip(reducers, states, strict=True)
            ]

        states = [each.start(self.builder(max(width, self.lanes.width))) for each in reducers.values()]
        begin, end = self.ranges.get(loop, (0, steps))
        if isinstance(loop, kernel.ChunkOp):
            begin = self.addresses.scalar(self.indices[loop.counter.variable] * (loop.size // width))
            end = minimum(self.code, self.code.add(begin, i64(loop.size // width)), steps)
        states = self.sweep(
            loop.variable,
            width,
            begin,
            end,
            step,
            states,
            reducers.values(),
            unroll=loop.unroll,
            has_tiles=self.staging.fits(loop),
        )
        if self.schedule.nontemporal and isinstance(loop.parent_op(), kernel.KernelOp):
            # Other threads see non-temporal stores only after a fence.
            call(self.code, "llvm.x86.sse.sfence", VOID, [])
        settled = {n: reducers[n].settle(state) for n, state in zip(reducers, states, strict=True)}
        merged = {n: reducers[n].across_lanes(state) if width > 1 else state for n, state in settled.items()}
        return results_of(loop, reducers, merged)

    def bound(self, size: int) -> Bound:
        return self.sizes(size) if type(size) is Size else size

    def end_step(self, loop: LoopOp) -> None:
        """Only a loop around control flow has anything to do here."""

    def _accumulate(self, loop: LoopOp, number: int, each: Reducer, state: State, owns_lanes: bool) -> State:
        term, lanes = loop.terms[number], self.lanes
        assert isinstance(term.owner, Operation)
        factors = term.owner.operands if loop.reduce[number] == ADD_PRODUCTS else [term]
        terms = [self.value(factor, lanes.width) for factor in factors]
        following = each.step(state, terms, lambda: self.position(self.indices[loop.variable], lanes))
        return self.where_active(following, state) if owns_lanes else following

    def where_active(self, state: State, otherwise: State) -> State:
        width, active, count = self.lanes
        if width == active and count is None:
            return state
        is_active = self.builder(width).wrap([live(self.code, self.lanes, range(width))], BOOL)
        return tuple(map(is_active.select, state, otherwise))

    @contextmanager
    def on(self, lanes: Lanes) -> Iterator[None]:
        outer, self.lanes = self.lanes, lanes
        yield
        self.lanes = outer

    def sweep(
        self,
        variable: SSAValue,
        width: int,
        begin: Bound,
        end: Bound,
        step: Step,
        states: list[State],
        reducers: Iterable[Reducer] = (),
        *,
        unroll: bool = False,
        has_tiles: ir.Value | None = None,
    ) -> list[State]:
        """Run steps `begin` to `end` of a variable, `width` values at a time. The last may be partial.

        Unless `has_tiles` holds, all of them run the code of a partial step, which needs no tiles.
        """
        whole, leftover = divmod(extent_of(variable), width)

        def at(number: Bound, active: Bound, states: list[State]) -> list[State]:
            is_known = isinstance(active, int)
            lanes = (
                self.lanes
                if width == 1
                else Lanes(width, active)
                if is_known
                else Lanes(width, width, active)
            )
            first = self.addresses.variable(number, whole + (not is_known)) * width
            self.indices[variable] = first + Index.of(lanes.var) if width > 1 else first
            with self.on(lanes):
                return step(states)

        def whole_steps(begin: Bound, end: Bound, states: list[State]) -> list[State]:
            return self.repeat(
                begin, end, 1, lambda number, states: at(number, width, states), states, unroll
            )

        def masked_step(number: Bound, states: list[State]) -> list[State]:
            left = self.code.sub(self.sizes(extent_of(variable)), self.code.mul(i64(number), i64(width)))
            return at(number, minimum(self.code, left, width), states)

        def block(first: Bound, states: list[State]) -> list[State]:
            last = minimum(self.code, self.code.add(i64(first), i64(block_steps)), stop)
            states = whole_steps(first, last, states)

            def ended() -> list[State]:
                return [r.end_block(s) for r, s in zip(reducers, states, strict=True)]

            if not (is_symbolic(whole) and hint(whole) <= block_steps):
                return ended()
            # The loop is likely to have one block only, which `settle` takes in by itself.
            return self.either(self.code.icmp_signed("==", last, stop), lambda: states, ended)

        is_known = isinstance(end, int) and isinstance(whole, int)
        stop = min(end, whole) if is_known else minimum(self.code, end, self.bound(whole))
        if has_tiles is not None:
            stop = self.code.select(has_tiles, stop, i64(0))
        if block_steps := max((each.block_steps for each in reducers), default=0):
            states = self.repeat(begin, stop, block_steps, block, states)
        elif whole:
            states = whole_steps(begin, stop, states)
        if type(leftover) is Size or has_tiles is not None:
            first = call(self.code, "llvm.smax.i64", I64, [i64(begin), stop])
            last = minimum(self.code, end, self.sizes(pieces(extent_of(variable), width)))
            states = self.repeat(first, last, 1, masked_step, states)
        elif leftover:
            states = self.repeat(
                self.bound(whole), end, 1, lambda _, states: at(whole, leftover, states), states
            )
        return states

    def repeat(
        self,
        begin: Bound,
        end: Bound,
        stride: int,
        body: Callable[[Bound, list[State]], list[State]],
        states: list[State],
        unroll: bool = False,
    ) -> list[State]:
        if isinstance(begin, int) and isinstance(end, int) and (unroll or end - begin <= stride):
            for number in range(begin, end, stride):
                states = body(number, states)
            return states

        with counted(self.code, begin, end, stride, _parts(states)) as loop:
            loop.carried = _parts(body(loop.index, _rebuilt(states, loop.carried)))
        return _rebuilt(states, loop.carried)


def _width(value: Value) -> int:
    return value.handle[0].type.count


def _parts(states: list[State]) -> list[ir.Value]:
    return [part for state in states for value in state for part in value.handle]


def _rebuilt(like: list[State], parts: list[ir.Value]) -> list[State]:
    rest = iter(parts)
    return [tuple(Value(x.builder, tuple(next(rest) for _ in x.handle), x.type) for x in s) for s in like]
