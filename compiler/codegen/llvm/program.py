"""Emits a whole program as one native function that calls its kernels."""

from llvmlite import ir
from xdsl.dialects.builtin import FileLineColLoc, ModuleOp
from xdsl.ir import Operation, SSAValue

from tenfold.codegen.llvm.kernels import emit_kernel
from tenfold.codegen.llvm.schedule import Schedule
from tenfold.dialects import kernel
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.kernel.program import ExternalOp, span
from tenfold.dialects.ten.external import ERRORS, ROUTINES
from tenfold.runtime.program import ENTRY_SYMBOL, LIBRARY_SYMBOL, ArrayLayout, Failure, LibraryCall, Program
from tenfold.runtime.scaffold import I8, I32, I64, PTR, advance, call, export, i32, i64, stack_array
from tenfold.runtime.target import Target

_LIBRARY_CALL_WORK = 1_000


class ProgramEmitter:
    """Takes a module after `plan-buffers`. `.module` is its LLVM IR."""

    def __init__(self, source: ModuleOp, target: Target) -> None:
        (program,) = (op for op in source.ops if isinstance(op, kernel.ProgramOp))
        self.module = ir.Module(program.symbol)
        self.module.triple = target.triple
        self._kernels: dict[str, tuple[ir.Function, float]] = {}
        for op in source.ops:
            if isinstance(op, kernel.KernelOp):
                schedule = Schedule(op, target)
                self._kernels[op.symbol] = emit_kernel(self.module, op, schedule), schedule.cost

        ops = list(program.body.ops)
        self._arguments = [op for op in ops if isinstance(op, kernel.ArgumentOp)]
        self._results = [op for op in ops if isinstance(op, kernel.ResultOp)]
        self._constants = [op for op in ops if isinstance(op, kernel.DataOp)]
        self._slots = {
            op.result: n for n, op in enumerate([*self._arguments, *self._results, *self._constants])
        }
        self._failures: list[Failure] = []
        self._library_calls: list[LibraryCall] = []
        self._scratch_bytes, self._work = 0, 0.0

        self._code = export(self.module, ENTRY_SYMBOL, I32, [PTR, PTR, PTR])
        for op in ops:
            self._emit(op)
        self._code.ret(i32(0))

    def program(self, object_code: bytes) -> Program:
        return Program(
            object_code,
            arguments=tuple(map(_layout, self._arguments)),
            results=tuple(map(_layout, self._results)),
            constants=tuple(op.value.array for op in self._constants),
            scratch_bytes=self._scratch_bytes,
            failures=tuple(self._failures),
            library_calls=tuple(self._library_calls),
            work=int(self._work),
        )

    def _pointer(self, buffer: SSAValue, offset: int = 0) -> ir.Value:
        """Derived anew for each use: kept in a register, it would only be spilled around the calls."""
        code, op, itemsize = self._code, buffer.owner, buffer_of(buffer).dtype.itemsize
        slots, scratch, _ = code.function.args
        if isinstance(op, kernel.AllocOp):
            assert op.offset is not None, "plan-buffers has not run"
            self._scratch_bytes = max(self._scratch_bytes, op.offset + buffer_of(buffer).nbytes)
            return advance(code, scratch, op.offset + offset * itemsize, I8)
        # The caller points at the first element, which negative strides put above the buffer's start.
        origin = span(op.shape, op.strides)[0] if isinstance(op, ExternalOp) else 0
        first = code.load(advance(code, slots, self._slots[buffer], PTR), typ=PTR)
        return advance(code, first, (offset - origin) * itemsize, I8)

    def _emit(self, op: Operation) -> None:
        match op:
            case kernel.LaunchOp():
                function, work = self._kernels[op.kernel]
                self._code.call(function, list(map(self._pointer, op.operands, op.starts)))
                self._work += work
            case kernel.CheckOp():
                self._check(op)
            case kernel.LibraryOp():
                self._library(op)

    def _check(self, op: kernel.CheckOp) -> None:
        code, where = self._code, op.location
        file, line = (
            (where.filename.data, where.line.data) if isinstance(where, FileLineColLoc) else (None, None)
        )
        self._failures.append(Failure(ERRORS[op.error], op.message, file, line))
        holds = code.load(self._pointer(op.operands[0]), typ=I8)
        with code.if_then(code.icmp_unsigned("==", holds, I8(0)), likely=False):
            for number, detail in enumerate(op.operands[1:]):
                code.store(
                    code.load(self._pointer(detail), typ=I64),
                    advance(code, code.function.args[2], number, I64),
                )
            code.ret(i32(len(self._failures)))

    def _library(self, op: kernel.LibraryOp) -> None:
        code, layouts = self._code, []
        pointers = stack_array(code, 8 * len(op.operands), align=8)
        for number, (buffer, shape, strides) in enumerate(
            zip(op.operands, op.shapes, op.strides, strict=True)
        ):
            layouts.append(ArrayLayout(shape, buffer_of(buffer).dtype, strides))
            code.store(self._pointer(buffer, span(shape, strides)[0]), advance(code, pointers, number, PTR))
        status = call(code, LIBRARY_SYMBOL, I32, [i64(len(self._library_calls)), pointers])
        with code.if_then(code.icmp_signed("!=", status, i32(0)), likely=False):
            code.ret(status)
        operands, results = tuple(layouts[: -op.outputs]), tuple(layouts[-op.outputs :])
        self._library_calls.append(LibraryCall(ROUTINES[op.routine].run, operands, results))
        self._work += _LIBRARY_CALL_WORK


def _layout(op: ExternalOp) -> ArrayLayout:
    return ArrayLayout(op.shape, buffer_of(op.result).dtype, op.strides)
