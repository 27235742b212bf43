"""Emits a kernel's `for`, `while` and `if`, as basic blocks with a φ for each value that they hand on."""

from collections.abc import Iterable, Sequence

from llvmlite import ir
from xdsl.ir import Block, Operation, SSAValue

from tenfold.codegen.llvm.closures import SLOT_BYTES, Closure
from tenfold.codegen.llvm.lanes.vectors import Verbatim
from tenfold.codegen.llvm.loops import LoopEmitter
from tenfold.codegen.llvm.memory import Memory
from tenfold.codegen.llvm.polling import Fuel
from tenfold.dialects import kernel
from tenfold.dialects.affine import Index
from tenfold.dialects.kernel.loops import yielded
from tenfold.dialects.types import type_of
from tenfold.runtime.scaffold import I8, advance, counted, i32


class ControlEmitter(LoopEmitter):
    fuel: Fuel | None = None
    is_scalar_code = False
    """Whether this function gets LLVM's full pipeline, and so outlines its vector loops."""

    def emit(self, op: Operation) -> None:
        match op:
            case kernel.ForOp():
                self._for(op)
            case kernel.WhileOp():
                self._while(op)
            case kernel.IfOp():
                self._if(op)
            case kernel.ReturnOp():
                self.code.ret(i32(0))
            case kernel.LoopOp() if self.is_scalar_code and not kernel.has_control_flow(op):
                self._outline(op)
            case _:
                super().emit(op)

    def end_step(self, loop: kernel.LoopOp | kernel.CarryingOp) -> None:
        if loop.poll:
            assert self.fuel is not None
            self.fuel.spend(loop.poll)
        elif isinstance(loop, kernel.WhileOp) and loop.charge and self.fuel:
            self.fuel.charge(loop.charge)

    # A φ is a scalar: LLVM's loop passes would not see an induction variable in a vector of one.

    def _scalars(self, values: Iterable[SSAValue]) -> list[ir.Value]:
        return [self.code.extract_element(part, i32(0)) for x in values for part in self.value(x, 1).handle]

    def _define(self, values: Sequence[SSAValue], scalars: Iterable[ir.Value]) -> None:
        vectors = (
            self.code.insert_element(Verbatim(ir.VectorType(x.type, 1), "poison"), x, i32(0)) for x in scalars
        )
        for value in values:
            dtype = type_of(value).dtype
            parts = [next(vectors) for _ in range(2 if dtype.kind == "c" else 1)]
            self.values[value] = self.builder(1).wrap(parts, dtype)

    def _phis(self, like: Iterable[ir.Value]) -> list[ir.PhiInstr]:
        return [self.code.phi(x.type) for x in like]

    def _block(self, block: Block) -> None:
        for op in block.ops:
            self.emit(op)

    def _for(self, op: kernel.ForOp) -> None:
        with counted(self.code, 0, self.bound(op.extent), carried=self._scalars(op.inits)) as loop:
            self.indices[op.variable] = self.addresses.variable(loop.index, op.extent)
            self._define(op.iter_args, loop.carried)
            self._block(op.body)
            self.end_step(op)
            loop.carried = self._scalars(op.following)
        self._define(op.results, loop.carried)

    def _while(self, op: kernel.WhileOp) -> None:
        code = self.code
        (start, *inits), before = self._scalars(op.operands), code.block
        body, after = code.append_basic_block("while"), code.append_basic_block("done")
        code.cbranch(start, body, after)

        code.position_at_end(body)
        self._define(op.iter_args, carried := self._phis(inits))
        self._block(op.body)
        self.end_step(op)
        (go_on, *following), last = self._scalars(yielded(op.body)), code.block
        code.cbranch(go_on, body, after)

        code.position_at_end(after)
        results = self._phis(inits)
        for phi, first, later in zip(carried + results, inits * 2, following * 2, strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, last)
        self._define(op.results, results)

    def _if(self, op: kernel.IfOp) -> None:
        code, outcomes = self.code, []
        returns = [isinstance(block.last_op, kernel.ReturnOp) for block in op.blocks]
        with code.if_else(
            *self._scalars(op.operands), likely=returns[1] if any(returns) else None
        ) as branches:
            for branch, block in zip(branches, op.blocks, strict=True):
                with branch:
                    self._block(block)
                    if not code.block.is_terminated:
                        outcomes.append((self._scalars(yielded(block)), code.block))
        results = self._phis(outcomes[0][0] if outcomes else ())
        for scalars, block in outcomes:
            for phi, scalar in zip(results, scalars, strict=True):
                phi.add_incoming(scalar, block)
        self._define(op.results, results)

    def _outline(self, loop: kernel.LoopOp) -> None:
        closure = Closure(self, loop, spare_bytes=len(loop.results) * SLOT_BYTES)

        def slot(emitter: LoopEmitter, pointer: ir.Value, number: int) -> Memory:
            place = advance(emitter.code, pointer, closure.spare + number * SLOT_BYTES, I8)
            return Memory(place, type_of(loop.results[number]).dtype)

        inner = closure.function("loop", [])
        inner.emit(loop)
        function = inner.code.function
        for result in loop.results:
            inner.store(slot(inner, function.args[0], result.index), Index(), inner.value(result, 1))
        inner.code.ret_void()
        function.attributes.add("noinline")
        self.code.call(function, [closure.pointer])
        for result in loop.results:
            self.values[result] = self.load(slot(self, closure.pointer, result.index), Index())
