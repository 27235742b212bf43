"""The memory of buffers whose sizes are from data: slots of the call's arena, and results made on the way."""

from collections.abc import Callable, Sequence

from llvmlite import ir
from xdsl.ir import Operation, SSAValue

from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.dialects import kernel
from tenfold.dialects.kernel import buffer_of
from tenfold.runtime.arena import CAPACITY, DATA, GROW_SYMBOL, LENGTH, SLOT_WORDS
from tenfold.runtime.memory import NEW_RESULT_SYMBOL
from tenfold.runtime.scaffold import I1, I8, I32, I64, NULL, PTR, advance, call, i32, i64, stack_array


def slots_of(ops: Sequence[Operation]) -> dict[SSAValue, int]:
    """A result's slot owns nothing. It only says where the array's data is."""
    slots = {op.result: op.slot for op in ops if isinstance(op, kernel.AllocOp) and op.slot is not None}
    made = (op.result for op in ops if isinstance(op, kernel.ResultOp) and op.is_made_by_program)
    return {**slots, **{x: n for n, x in enumerate(made, max(slots.values(), default=-1) + 1)}}


class Arena:
    def __init__(
        self, sizes: Sizes, first: ir.Value, slots: dict[SSAValue, int], run_out: Callable[[ir.Value], None]
    ) -> None:
        """The slots lie from `first` on. `run_out` ends the program, which has asked for so many bytes."""
        self._sizes, self._code, self._first, self._run_out = sizes, sizes.code, first, run_out
        self.slots = slots

    def _word(self, buffer: SSAValue, word: int) -> ir.Value:
        return advance(self._code, self._first, self.slots[buffer] * SLOT_WORDS + word, I64)

    def pointer(self, buffer: SSAValue) -> ir.Value:
        return self._code.load(self._word(buffer, DATA), typ=PTR)

    def rows(self, buffer: SSAValue) -> ir.Value:
        return self._code.load(self._word(buffer, LENGTH), typ=I64)

    def _grow(self, buffer: SSAValue, wanted: ir.Value, kept: ir.Value) -> None:
        code = self._code
        is_full = code.icmp_signed(">=", wanted, code.load(self._word(buffer, CAPACITY), typ=I64))
        with code.if_then(is_full, likely=False):
            has_grown = call(code, GROW_SYMBOL, I1, [self._word(buffer, DATA), wanted, kept])
            with code.if_then(code.not_(has_grown), likely=False):
                self._run_out(wanted)

    def allocate(self, op: kernel.AllocOp) -> None:
        if buffer_of(op.result).is_endless:
            self._code.store(i64(0), self._word(op.result, LENGTH))
        else:
            self._grow(op.result, self._sizes.saturated(buffer_of(op.result).nbytes), i64(0))

    def reserve(self, op: kernel.ReserveOp) -> None:
        code, (buffer,) = self._code, op.operands
        row, rows = buffer_of(buffer).row_bytes, self._sizes(op.rows)
        before = self.rows(buffer) if op.keeps else i64(0)
        code.store(call(code, "llvm.smax.i64", I64, [before, rows]), self._word(buffer, LENGTH))
        with code.if_then(code.icmp_signed(">=", rows, before)):
            kept = code.mul(before, self._sizes(row))
            self._grow(buffer, self._sizes.saturated(op.rows * row), kept)
            if op.overwritten is not None:
                rows = call(code, "llvm.smin.i64", I64, [rows, self._sizes(op.overwritten)])
            with code.if_then(code.icmp_signed(">", rows, before)):
                count = code.mul(code.sub(rows, before), self._sizes(row))
                call(code, "memset", PTR, [advance(code, self.pointer(buffer), kept, I8), i32(0), count])

    def new_result(self, result: kernel.ResultOp, cell: ir.Value) -> None:
        code, buffer, rank = self._code, buffer_of(result.result), len(result.shape)
        numbers = stack_array(code, 16 * rank, align=8)
        for n, size in enumerate((*result.shape, *(x * buffer.dtype.itemsize for x in result.strides))):
            code.store(self._sizes(size), advance(code, numbers, n, I64))
        data = call(
            code, NEW_RESULT_SYMBOL, PTR, [cell, I32(rank), numbers, advance(code, numbers, rank, I64)]
        )
        with code.if_then(code.icmp_unsigned("==", data, NULL), likely=False):
            self._run_out(self._sizes.saturated(buffer.nbytes))
        code.store(data, self._word(result.result, DATA))
