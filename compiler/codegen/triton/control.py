"""Writes a kernel's `for`, `while` and `if` as Python's. All lanes of a program go the same way.

Triton allows no `return` in a loop. So a flag is cleared instead, which masks every later store and ends
every `while`. Loads need no mask, since no index can leave its buffer.
"""

from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from tenfold.codegen.elements import Values
from tenfold.codegen.triton.elements import texts_of
from tenfold.codegen.triton.loops import LoopEmitter
from tenfold.codegen.triton.memory import source_line
from tenfold.dialects import kernel
from tenfold.dialects.kernel.loops import yielded
from tenfold.dialects.types import type_of


class ControlEmitter(LoopEmitter):
    def source(self) -> str:
        if kernel.may_return(self.function):
            (self.memory.is_running,) = texts_of(
                self.tile.mutable((self.builder.constant(True),), "is_running")
            )
        return super().source()

    def emit(self, op: Operation) -> None:
        match op:
            case kernel.ForOp():
                self._for(op)
            case kernel.WhileOp():
                self._while(op)
            case kernel.IfOp():
                self._if(op)
            case kernel.ReturnOp():
                assert self.memory.is_running is not None
                self.code.assign([self.memory.is_running], texts_of([self.builder.constant(False)]))
            case _:
                super().emit(op)

    def _variables(self, starts: Iterable[SSAValue], hint: str) -> Values:
        return self.tile.mutable(tuple(self.values[x] for x in starts), hint)

    def _block(self, block: Block, targets: Values) -> None:
        """Assigns what the block yields to the targets."""
        self.emit_all(block)
        if values := yielded(block):
            self.code.assign(texts_of(targets), texts_of(self.values[x] for x in values))

    def _define(self, names: Sequence[SSAValue], values: Values) -> None:
        self.values.update(zip(names, values, strict=True))

    def _for(self, op: kernel.ForOp) -> None:
        self.code.comment = source_line(op)
        carries, step = self._variables(op.inits, "carry"), self.code.variable("step")
        self._define(op.iter_args, carries)
        with self.memory.repeating(
            op, lambda: self.code.nested(f"for {step} in range({self.size(op.extent)})")
        ):
            self.variables[op.variable] = self.variable("n", [self.offset_typed(step)], 1, 0, None)
            self._block(op.body, carries)
        self._define(op.results, carries)

    def _while(self, op: kernel.WhileOp) -> None:
        self.code.comment = source_line(op)
        flag, carries = self._variables(op.operands[:1], "go_on"), self._variables(op.inits, "carry")
        self._define(op.iter_args, carries)
        test = " & ".join(filter(None, [*texts_of(flag), self.memory.is_running]))
        with self.memory.repeating(op, lambda: self.code.nested(f"while {test}")):
            self._block(op.body, (*flag, *carries))
        self._define(op.results, carries)

    def _if(self, op: kernel.IfOp) -> None:
        self.code.comment = source_line(op)
        zeros = tuple(self.builder.constant(0, type_of(x).dtype) for x in op.results)
        results, (holds,) = self.tile.mutable(zeros, "chosen"), texts_of([self.values[op.operands[0]]])
        before, outcomes = self.memory.unordered, []
        for header, block in zip((f"if {holds}", "else"), op.blocks, strict=True):
            self.memory.unordered = before
            if block.ops or header != "else":
                with self.code.nested(header):
                    self._block(block, results)
            outcomes.append(self.memory.unordered)
        self.memory.unordered = outcomes[0] | outcomes[1]
        self._define(op.results, results)
