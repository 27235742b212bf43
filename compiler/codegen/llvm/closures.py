"""Hands what an op uses from outside itself to the functions that run parts of it."""

from llvmlite import ir
from xdsl.ir import Operation

from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.loops import LoopEmitter
from tenfold.codegen.llvm.memory import Memory
from tenfold.dialects import ten
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import pieces
from tenfold.dialects.kernel import BufferType, IndexType, extent_of
from tenfold.dialects.types import type_of
from tenfold.runtime.scaffold import I8, I64, PTR, VOID, advance, define, stack_array

SLOT_BYTES = 16
"""Room for any scalar or pointer."""


class Closure:
    def __init__(self, outer: LoopEmitter, op: Operation, spare_bytes: int = 0) -> None:
        used = dict.fromkeys(operand for inner in op.walk() for operand in inner.operands)
        self.captured = [
            x for x in used if not op.is_ancestor(x.owner) and not isinstance(x.owner, ten.ConstantOp)
        ]
        # The named sizes come first, so a closure serves wherever those are wanted.
        self._first_slot = pieces(8 * len(outer.sizes.names), SLOT_BYTES)
        self.outer, self.spare = outer, (self._first_slot + len(self.captured)) * SLOT_BYTES
        code = outer.code
        self.pointer = stack_array(code, self.spare + spare_bytes)
        for number in outer.sizes.names.values():
            size = code.load(advance(code, outer.sizes.pointer, number, I64), typ=I64)
            code.store(size, advance(code, self.pointer, number, I64))
        for number, value in enumerate(self.captured, self._first_slot):
            slot = advance(code, self.pointer, number * SLOT_BYTES, I8)
            if isinstance(value.type, BufferType):
                code.store(outer.buffers[value].pointer, slot)
            elif isinstance(value.type, IndexType):
                code.store(outer.addresses.scalar(outer.indices[value]), slot)
            else:
                outer.store(Memory(slot, type_of(value).dtype), Index(), outer.values[value])

    def open(self, code: ir.IRBuilder, pointer: ir.Value) -> LoopEmitter:
        """`pointer` is an argument of the function."""
        inner = type(self.outer)(Sizes(code, self.outer.sizes.names, pointer), self.outer.schedule)
        for number, value in enumerate(self.captured, self._first_slot):
            slot = advance(code, pointer, number * SLOT_BYTES, I8)
            if isinstance(value.type, BufferType):
                inner.buffers[value] = Memory(code.load(slot, typ=PTR), value.type.dtype)
            elif isinstance(value.type, IndexType):
                inner.indices[value] = inner.addresses.variable(code.load(slot, typ=I64), extent_of(value))
            else:
                inner.values[value] = inner.load(Memory(slot, type_of(value).dtype), Index())
        return inner

    def function(self, role: str, arguments: list[ir.Type]) -> LoopEmitter:
        """Start a function whose first argument is this closure."""
        outer = self.outer.code
        code = define(outer.module, f"{outer.function.name}.{role}", VOID, [PTR, *arguments])
        return self.open(code, code.function.args[0])
