"""Innermost sequential loops: running sums and scatters.

What a step stores for the next one stays in a register, and whatever does not depend on earlier steps is
computed ahead, on vectors.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.ir import Operation, SSAValue

from tenfold.codegen.llvm.addresses import SCALAR, Lanes
from tenfold.codegen.llvm.memory import Memory, Place, shuffle
from tenfold.codegen.llvm.reducers import State
from tenfold.codegen.llvm.schedule import LANES_AHEAD, cost_of, split_sequence
from tenfold.codegen.llvm.tiles import offset_of, var_of
from tenfold.dialects import kernel, ten
from tenfold.dialects.dtypes import kind, real_dtype
from tenfold.dialects.kernel import Index, IndexType, buffer_of, extent_of
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import type_of
from tenfold.runtime.scaffold import i32, stack_array

if TYPE_CHECKING:
    from tenfold.codegen.llvm.loops import LoopEmitter

_WORTH_COMPUTING_AHEAD = 3
_STEPS_PREFETCHED = 6
_ASSOCIATIVE = ("maximum", "minimum", "fmax", "fmin", "bitwise_and", "bitwise_or", "bitwise_xor")
_ASSOCIATIVE_ON_INTEGERS = ("add", "multiply")


class Sequence:
    def __init__(self, emitter: LoopEmitter, loop: kernel.LoopOp) -> None:
        self.emitter, self.loop = emitter, loop
        self.ahead, self.ordered = split_sequence(loop)
        stores = [op for op in self.ordered if isinstance(op, kernel.StoreOp)]
        reads = [op for op in self.ordered if isinstance(op, kernel.LoadOp)]
        self.carry = (reads[0], stores[0]) if len(reads) == len(stores) == 1 else None
        if self.carry and (stores[0].guarded or not self._follows(*self.carry)):
            self.carry = None

    def _follows(self, read: kernel.LoadOp, store: kernel.StoreOp) -> bool:
        """Whether each step reads what the one before it stored."""
        var, loop = var_of(self.loop.variable), self.loop
        is_direct = all(x is loop.variable or not loop.is_ancestor(x.owner) for x in read.variables)
        following = offset_of(read).substitute({var: Index.of(var) + 1})
        return read.is_before_in_block(store) and is_direct and following == offset_of(store)

    def emit(self) -> None:
        emitter, loop = self.emitter, self.loop
        states: list[State] = []
        if self.carry:
            emitter.indices[loop.variable] = Index()
            emitter.emit(self.carry[0])
            states = [(emitter.value(self.carry[0].result, emitter.lanes.width),)]
        arithmetic = sum(cost_of(op) for op in self.ahead if not isinstance(op, kernel.IndexedOp))
        is_long = emitter.lanes is SCALAR and loop.extent >= LANES_AHEAD
        if is_long and (combine := self._associative_combine()):
            itemsize = max(4, real_dtype(type_of(combine.result).dtype).itemsize)
            width, step = emitter.schedule.target.vector_bytes // itemsize, self._scan
            states = [(emitter.value(combine.operands[0], width),)]
        elif is_long and arithmetic >= _WORTH_COMPUTING_AHEAD:
            width, step = LANES_AHEAD, self._compute_ahead
        else:
            width, step = 1, self._in_order
        emitter.sweep(loop.variable, width, 0, -(-loop.extent // width), step, states)

    def _in_order(self, states: list[State], ops: list[Operation] | None = None) -> list[State]:
        for op in self.loop.body.ops if ops is None else ops:
            if self.carry and op is self.carry[0]:
                self.emitter.values[op.results[0]] = states[0][0]
            else:
                self.emitter.emit(op)
        return [(self.emitter.value(self.carry[1].value, self.emitter.lanes.width),)] if self.carry else []

    def _compute_ahead(self, states: list[State]) -> list[State]:
        emitter, lanes, cached_bytes = self.emitter, self.emitter.lanes, self.emitter.schedule.target.l2_bytes
        for op in self.ahead:
            emitter.emit(op)
            if isinstance(op, kernel.LoadOp) and buffer_of(op.buffer).nbytes > cached_bytes:
                # The ordered steps fill the processor's window, so it cannot start the next loads by itself.
                Place(emitter.addresses, *emitter.staging.locate(op), lanes).prefetch(_STEPS_PREFETCHED)
        wanted = dict.fromkeys(x for op in self.ordered for x in op.operands if x.owner in self.ahead)
        parked = {x: self._parked(x, lanes) for x in wanted if not isinstance(x.owner, ten.ConstantOp)}
        first, _ = emitter.addresses.separate(emitter.indices[self.loop.variable])

        def one_lane(number: Index, states: list[State]) -> list[State]:
            emitter.indices[self.loop.variable] = first + number
            for x, memory in parked.items():
                value = emitter.load(memory, number)
                if isinstance(x.type, IndexType):
                    position = emitter.code.extract_element(value.handle[0], i32(0))
                    emitter.indices[x] = emitter.addresses.variable(position, extent_of(x))
                else:
                    emitter.values[x] = value
            return self._in_order(states, self.ordered)

        with emitter.on(SCALAR):
            return emitter.repeat(
                0,
                lanes.active,
                1,
                lambda n, s: one_lane(emitter.addresses.variable(n, lanes.active), s),
                states,
            )

    def _parked(self, x: SSAValue, lanes: Lanes) -> Memory:
        """Memory that holds the value for each lane."""
        emitter = self.emitter
        if isinstance(x.type, IndexType):
            value = emitter.position(emitter.indices[x], lanes)
        else:
            value = emitter.value(x, lanes.width)
        memory = Memory(stack_array(emitter.code, lanes.width * value.dtype.itemsize), value.dtype)
        with emitter.on(whole := Lanes(lanes.width, lanes.width)):
            emitter.store(memory, Index.of(whole.var), value)
        return memory

    def _associative_combine(self) -> ten.ElementwiseOp | None:
        """The op of a running reduction that gives the same bits however it is bracketed."""
        match self.ordered:
            case [read, ten.ElementwiseOp() as combine, kernel.StoreOp() as store] if self.carry:
                letter = kind(type_of(combine.result).dtype)
                names = _ASSOCIATIVE + (_ASSOCIATIVE_ON_INTEGERS if letter in "biu" else ())
                is_running = [x is read.results[0] for x in combine.operands] == [True, False]
                moves = offset_of(store).coefficient(var_of(self.loop.variable))
                if combine.function in names and letter != "c" and is_running and moves:
                    return combine if store.value is combine.result else None
        return None

    def _scan(self, states: list[State]) -> list[State]:
        """Each round doubles the number of terms that a lane has combined."""
        emitter, width, (_, combine, store) = self.emitter, self.emitter.lanes.width, self.ordered
        assert isinstance(combine, ten.ElementwiseOp)
        for op in self.ahead:
            emitter.emit(op)
        builder, total = emitter.builder(width), emitter.value(combine.operands[1], width)
        nothing = builder.constant(identity(combine.function, total.dtype))

        def picked(x: Value, lanes: list[int]) -> Value:
            return builder.wrap([shuffle(emitter.code, x.handle[0], lanes, nothing.handle[0])], x.dtype)

        for gap in (1 << power for power in range(width.bit_length() - 1)):
            total = picked(total, [*range(2 * width - gap, 2 * width), *range(width - gap)]).apply(
                combine.function, total
            )
        ((before,),) = states
        emitter.values[combine.result] = before.apply(combine.function, total)
        emitter.emit(store)
        return [(before.apply(combine.function, picked(total, [width - 1] * width)),)]
