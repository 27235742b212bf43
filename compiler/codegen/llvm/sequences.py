"""Innermost sequential loops: running sums and scatters.

What a step stores for the next one stays in a register, and whatever does not depend on earlier steps is
computed ahead, on vectors.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.ir import Operation, SSAValue

from tenfold.codegen.llvm.lanes.addresses import SCALAR, Lanes
from tenfold.codegen.llvm.lanes.vectors import shuffle
from tenfold.codegen.llvm.memory import Memory, Place
from tenfold.codegen.llvm.reducers import State
from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import provably
from tenfold.dialects.kernel import IndexType, extent_of
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.reductions import identity
from tenfold.passes.cpu.recurrences import Recurrence
from tenfold.runtime.scaffold import i32, i64, stack_array

if TYPE_CHECKING:
    from tenfold.codegen.llvm.loops import LoopEmitter, Step

_STEPS_PREFETCHED = 6


class SequenceEmitter(Recurrence):
    def __init__(self, emitter: LoopEmitter, loop: kernel.SequentialOp) -> None:
        super().__init__(loop)
        self.emitter, self._is_scan, self._prefetch = emitter, loop.scan, loop.prefetch

    def emit(self) -> None:
        if provably(self.loop.extent, ">", 0):
            self._emit()
            return
        # The first carry is loaded ahead of the loop.
        code = self.emitter.code
        with code.if_then(code.icmp_signed(">", self.emitter.sizes(self.loop.extent), i64(0)), likely=True):
            self._emit()

    def _emit(self) -> None:
        emitter, loop = self.emitter, self.loop
        states: list[State] = []
        if self.carry:
            emitter.indices[loop.variable] = Index()
            emitter.emit(self.carry[0])
            states = [(emitter.value(self.carry[0].result, emitter.lanes.width),)]
        step: Step = self._in_order if loop.lanes == 1 else self._compute_ahead
        if self._is_scan and (combine := self.associative_combine()):
            step, states = self._scan, [(emitter.value(combine.operands[0], loop.lanes),)]
        emitter.sweep(loop.variable, loop.lanes, 0, emitter.bound(loop.steps), step, states)

    def _in_order(self, states: list[State], ops: list[Operation] | None = None) -> list[State]:
        for op in self.loop.body.ops if ops is None else ops:
            if self.carry and op is self.carry[0]:
                self.emitter.values[op.results[0]] = states[0][0]
            else:
                self.emitter.emit(op)
        return [(self.emitter.value(self.carry[1].value, self.emitter.lanes.width),)] if self.carry else []

    def _compute_ahead(self, states: list[State]) -> list[State]:
        emitter, lanes = self.emitter, self.emitter.lanes
        for op in self.ahead:
            emitter.emit(op)
            if isinstance(op, kernel.LoadOp) and op.buffer in emitter.schedule.arguments(self._prefetch):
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
                lanes.live or lanes.active,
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
