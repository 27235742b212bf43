"""Emits a whole program as one native function that calls its kernels."""

from dataclasses import replace
from functools import reduce

from llvmlite import ir
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from tenfold.codegen.failures import failure_of, layout_of
from tenfold.codegen.llvm.arena import Arena, slots_of
from tenfold.codegen.llvm.kernels import emit_kernel
from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.polling import LONG_WORK, POLL, Fuel, has_polls, leave_if_set, run_tasks
from tenfold.codegen.llvm.routines import Batches, Operand, emit_natively
from tenfold.codegen.llvm.routines.nonzero import nonzero_function
from tenfold.codegen.llvm.samplers import Vector, emit_draws
from tenfold.codegen.llvm.schedule import Schedule
from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import symbols_of
from tenfold.dialects.binding import symbols_in
from tenfold.dialects.data_sizes import binders_in
from tenfold.dialects.kernel import buffer_of
from tenfold.dialects.kernel.program import ExternalOp, span
from tenfold.dialects.ten.routines import ROUTINES, is_draw, ufuncs
from tenfold.runtime.arena import RELEASE_SYMBOL
from tenfold.runtime.foreign import PREFIXES
from tenfold.runtime.native import WORTH_OPTIMIZING
from tenfold.runtime.program import (
    ENTRY_SYMBOL,
    LIBRARY_SYMBOL,
    OUT_OF_MEMORY,
    ArrayLayout,
    Failure,
    Home,
    LibraryCall,
    Program,
    ScratchHeader,
)
from tenfold.runtime.scaffold import (
    I8,
    I32,
    I64,
    PTR,
    VOID,
    advance,
    call,
    define,
    export,
    forever,
    i32,
    i64,
    stack_array,
)
from tenfold.runtime.target import Target
from tenfold.size_expressions import largest


class ProgramEmitter:
    """Takes a module after `schedule-for-cpu`. `.module` is its LLVM IR."""

    def __init__(self, source: ModuleOp, target: Target) -> None:
        _require_scheduled(source)
        (program,) = (op for op in source.ops if isinstance(op, kernel.ProgramOp))
        self.module = ir.Module(program.symbol)
        self.module.triple, self._target = target.triple, target
        self._has_loops = any(isinstance(op, kernel.WhileOp) for op in program.walk())
        self._given = tuple(symbol.name for symbol in symbols_in(program))
        self._bound = tuple(dict.fromkeys(op.size.name for op in binders_in(program)))
        self._names = {name: number for number, name in enumerate(self._given + self._bound)}
        self._kernels: dict[str, ir.Function] = {}
        self._polling: set[str] = set()
        for op in source.ops:
            if isinstance(op, kernel.KernelOp):
                self._kernels[op.symbol] = function = emit_kernel(
                    self.module, op, Schedule(op, target), self._names
                )
                if has_polls(op) or (op.work or 0) >= LONG_WORK or (self._names and not is_scalar(op)):
                    self._polling.add(op.symbol)
                function.attributes.add("alwaysinline" if self._has_loops and is_scalar(op) else "noinline")
                if "noinline" in function.attributes and kernel.has_control_flow(op):
                    function.attributes.add(WORTH_OPTIMIZING)

        ops = list(program.body.walk())
        self._arguments = [op for op in ops if isinstance(op, kernel.ArgumentOp)]
        self._results = [op for op in ops if isinstance(op, kernel.ResultOp)]
        self._constants = [op for op in ops if isinstance(op, kernel.DataOp)]
        self._slots = {
            op.result: n for n, op in enumerate([*self._arguments, *self._results, *self._constants])
        }
        self._failures: list[Failure] = []
        has_routines = any(isinstance(op, kernel.LibraryOp) for op in ops)
        self._library_calls = [POLL] if self._polling or has_routines or has_polls(program) else []
        self._scratch_ends, self._work = list[int](), program.work or 0
        self._scalars: dict[SSAValue, ir.Value] = {}

        slots = slots_of(ops)
        self._header = ScratchHeader(self._bound, max(slots.values(), default=-1) + 1)
        declare, symbol = (define, "steps") if slots else (export, ENTRY_SYMBOL)
        self._code = declare(self.module, symbol, I32, [PTR, PTR, PTR])
        self._fuel, self._sizes = Fuel(self._code), self._gather_sizes()
        self._arena = Arena(self._sizes, self._code.function.args[1], slots, self._run_out)
        self._emit_block(program.body)
        self._code.ret(i32(0))
        if self._has_loops:
            self._code.function.attributes.add(WORTH_OPTIMIZING)
        if slots:
            self._emit_entry()

    def _emit_entry(self) -> None:
        """Around the steps, it sets up the arena and releases it, unless a failure has saved arrays there."""
        code, count = export(self.module, ENTRY_SYMBOL, I32, [PTR, PTR, PTR]), self._header.slots
        scratch = code.function.args[1]
        call(code, "memset", PTR, [scratch, i32(0), i64(self._header.sizes_offset)])
        self._code.function.attributes.add("noinline")
        status = code.call(self._code.function, code.function.args)
        for number, failure in enumerate(self._failures, 1):
            if failure.keeps_arena:
                with code.if_then(code.icmp_signed("==", status, i32(number))):
                    code.ret(status)
        call(code, RELEASE_SYMBOL, VOID, [scratch, i64(count)])
        code.ret(status)

    def program(self, object_files: tuple[bytes, ...]) -> Program:
        return Program(
            object_files,
            arguments=tuple(map(_layout, self._arguments)),
            results=tuple(map(_layout, self._results)),
            constants=tuple(op.value.array for op in self._constants),
            scratch_bytes=largest([self._header.nbytes, *self._scratch_ends]),
            failures=tuple(self._failures),
            library_calls=tuple(self._library_calls),
            work=self._work,
            sizes=self._given,
            header=self._header,
            imports=tuple(x for x in self.module.globals if x.startswith((*PREFIXES, ufuncs.PREFIX))),
        )

    def _gather_sizes(self) -> Sizes:
        code = self._code
        pointer = stack_array(code, 8 * len(self._names), align=8) if self._names else None
        for number in range(len(self._given)):
            source = code.load(advance(code, code.function.args[0], len(self._slots) + number, PTR), typ=PTR)
            code.store(code.load(source, typ=I64), advance(code, pointer, number, I64))
        for number in range(len(self._given), len(self._names)):
            code.store(i64(0), advance(code, pointer, number, I64))
        sizes = Sizes(code, self._names, pointer)
        sizes.binds = True
        return sizes

    def _pointer(self, buffer: SSAValue, offset: int = 0) -> ir.Value:
        """Derived anew for each use: kept in a register, it would only be spilled around the calls."""
        code, op, itemsize = self._code, buffer.owner, buffer_of(buffer).dtype.itemsize
        slots, _, _ = code.function.args
        if buffer in self._arena.slots:
            return advance(code, self._arena.pointer(buffer), self._sizes(offset * itemsize), I8)
        if isinstance(op, kernel.AllocOp) and self._has_loops and buffer_of(buffer).size == 1:
            # On the stack, LLVM can keep a scalar in a register across the kernels that it inlines.
            if buffer not in self._scalars:
                self._scalars[buffer] = stack_array(code, itemsize, align=itemsize)
            return self._scalars[buffer]
        if isinstance(op, kernel.AllocOp):
            return self._in_scratch(op, offset * itemsize)
        # The caller points at the first element, which negative strides put above the buffer's start.
        origin = span(op.shape, op.strides)[0] if isinstance(op, ExternalOp) else 0
        first = code.load(advance(code, slots, self._slots[buffer], PTR), typ=PTR)
        first.set_metadata("invariant.load", self.module.add_metadata([]))
        return advance(code, first, self._sizes((offset - origin) * itemsize), I8)

    def _in_scratch(self, op: kernel.AllocOp, skipped_bytes: int = 0) -> ir.Value:
        assert op.offset is not None
        start = self._header.nbytes + op.offset
        self._scratch_ends.append(start + buffer_of(op.result).nbytes)
        return advance(self._code, self._code.function.args[1], self._sizes(start + skipped_bytes), I8)

    def _emit_block(self, block: Block) -> None:
        for op in block.ops:
            self._emit(op)

    def _emit(self, op: Operation) -> None:
        match op:
            case kernel.LaunchOp():
                function, pointers = self._kernels[op.kernel], map(self._pointer, op.operands, op.starts)
                status = self._code.call(
                    function, [*pointers, *self._sizes.arguments, self._fuel.pointer][: len(function.args)]
                )
                if op.kernel in self._polling:
                    leave_if_set(self._code, status)
            case kernel.CheckOp():
                self._check(op)
            case kernel.AllocOp() if op.slot is not None:
                self._arena.allocate(op)
            case kernel.ReserveOp():
                self._arena.reserve(op)
            case kernel.NewResultOp():
                (result,), slots = op.operands, self._code.function.args[0]
                assert isinstance(result.owner, kernel.ResultOp)
                cell = self._code.load(advance(self._code, slots, self._slots[result], PTR), typ=PTR)
                self._arena.new_result(result.owner, cell)
            case kernel.BindSizeOp():
                self._bind(op)
            case kernel.LibraryOp(routine="nonzero") if op.strides[0] == op.strides[2] == (1,):
                self._nonzero(op)
            case kernel.LibraryOp() if is_draw(op.routine):
                self._draw(op)
            case kernel.LibraryOp():
                self._routine(op)
            case kernel.CallbackOp():
                self._library(op)
            case kernel.SaveOp():
                for buffer in filter(self._scalars.__contains__, op.operands):
                    # The caller cannot read the stack.
                    assert isinstance(buffer.owner, kernel.AllocOp)
                    word = ir.IntType(8 * buffer_of(buffer).nbytes)
                    bits = self._code.load(self._scalars[buffer], typ=word, align=1)
                    self._code.store(bits, self._in_scratch(buffer.owner), align=1)
            case kernel.WhileOp():
                self._while(op)
            case kernel.SwitchOp():
                self._switch(op)

    def _bind(self, op: kernel.BindSizeOp) -> None:
        code = self._code
        values = (
            self._arena.rows(x) if buffer_of(x).is_endless else code.load(self._pointer(x), typ=I64)
            for x in op.operands
        )
        self._sizes.bind(op.size.name, reduce(lambda a, b: call(code, "llvm.smax.i64", I64, [a, b]), values))

    def _nonzero(self, op: kernel.LibraryOp) -> None:
        mask, positions = map(self._pointer, op.operands[::2])
        length, count = (self._sizes(size) for (size,) in op.shapes[::2])
        self._code.call(nonzero_function(self.module), [mask, length, positions, count])

    def _routine(self, op: kernel.LibraryOp) -> None:
        code, batches = self._code, Batches(self._sizes, self._target, run_tasks)
        arrays = [
            Operand(self._pointer(buffer, span(shape, strides)[0]), buffer_of(buffer).dtype, shape, strides)
            for buffer, shape, strides in zip(op.operands, op.shapes, op.strides, strict=True)
        ]
        if not emit_natively(batches, op.routine, arrays):
            code.store(I8(1), batches.doubt)
        with code.if_then(code.icmp_unsigned("!=", code.load(batches.doubt, typ=I8), I8(0))):
            self._library(op)

    def _vectors(self, op: kernel.LibraryOp) -> list[Vector]:
        """The first element and the stride of each array. A scalar repeats."""
        return [
            (self._pointer(buffer, span(shape, strides)[0]), self._sizes(strides[0] if strides else 0))
            for buffer, shape, strides in zip(op.operands, op.shapes, op.strides, strict=True)
            if len(shape) < 2
        ]

    def _draw(self, op: kernel.LibraryOp) -> None:
        (state, _), *vectors = self._vectors(op)
        count = self._sizes(op.shapes[-1][0])
        emit_draws(self._code, op.routine, self._code.load(state, typ=PTR), count, vectors)

    def _run_out(self, wanted: ir.Value) -> None:
        if OUT_OF_MEMORY not in self._failures:
            self._failures.append(OUT_OF_MEMORY)
        self._code.store(wanted, self._code.function.args[2])
        self._code.ret(i32(self._failures.index(OUT_OF_MEMORY) + 1))

    def _while(self, op: kernel.WhileOp) -> None:
        code = self._code
        with forever(code) as leave_if:
            leave_if(code.icmp_unsigned("==", code.load(self._pointer(op.operands[0]), typ=I8), I8(0)))
            self._emit_block(op.body)
            if op.poll:
                self._fuel.spend(op.poll)

    def _switch(self, op: kernel.SwitchOp) -> None:
        code = self._code
        *branches, after = (code.append_basic_block("case") for _ in range(len(op.regions) + 1))
        index = code.load(self._pointer(op.operands[0]), typ=I64)
        switch = code.switch(call(code, "llvm.smax.i64", I64, [index, i64(0)]), branches[-1])
        for number, (branch, region) in enumerate(zip(branches, op.regions, strict=True)):
            switch.add_case(i64(number), branch)
            code.position_at_end(branch)
            self._emit_block(region.block)
            code.branch(after)
        code.position_at_end(after)

    def _check(self, op: kernel.CheckOp) -> None:
        code = self._code
        holds = code.load(self._pointer(op.operands[0]), typ=I8)
        with code.if_then(code.icmp_unsigned("==", holds, I8(0)), likely=False):
            for number, detail in enumerate(op.operands[1:]):
                code.store(
                    code.load(self._pointer(detail), typ=I64),
                    advance(code, code.function.args[2], number, I64),
                )
            self._fail(op)

    def _fail(self, op: kernel.FallibleOp) -> None:
        code, header = self._code, self._header
        self._failures.append(failure := failure_of(op, self._place_of))
        status = len(self._failures)
        if op.handler is not None:
            self._emit_block(op.handler)
        if failure.keeps_arena:
            sizes = advance(code, self._sizes.pointer, len(self._given), I64)
            copy = advance(code, code.function.args[1], header.sizes_offset, I8)
            call(code, "memcpy", PTR, [copy, sizes, i64(8 * len(self._bound))])
        code.ret(i32(status))

    def _place_of(self, buffer: SSAValue) -> tuple[Home, int]:
        if buffer in self._arena.slots:
            return Home.ARENA, self._arena.slots[buffer]
        if isinstance(op := buffer.owner, kernel.AllocOp):
            assert op.offset is not None
            return Home.SCRATCH, self._header.nbytes + op.offset
        return Home.SLOT, self._slots[buffer]

    def _library(self, op: kernel.LibraryOp | kernel.CallbackOp) -> None:
        code, layouts = self._code, []
        pointers = stack_array(code, 8 * (len(op.operands) + len(self._names)), align=8)
        for number, (buffer, shape, strides) in enumerate(
            zip(op.operands, op.shapes, op.strides, strict=True)
        ):
            layouts.append(layout_of(buffer, shape, strides))
            code.store(self._pointer(buffer, span(shape, strides)[0]), advance(code, pointers, number, PTR))
        operands, results = tuple(layouts[: op.inputs]), tuple(layouts[op.inputs :])
        for number in self._names.values():
            size = code.load(advance(code, self._sizes.pointer, number, I64), typ=I64)
            code.store(size, advance(code, pointers, len(op.operands) + number, I64))
        status = call(code, LIBRARY_SYMBOL, I32, [i64(len(self._library_calls)), pointers])
        routine = LibraryCall(op.run, operands, results)
        if isinstance(op, kernel.LibraryOp):
            effort, shapes = ROUTINES[op.routine].effort, op.shapes[: op.inputs]
            routine = (
                replace(routine, effort=effort)
                if symbols_of(shapes)
                else LibraryCall(op.run, operands, results, *effort(*shapes))
            )
        self._library_calls.append(routine)
        if isinstance(op, kernel.CallbackOp) and (op.handler is not None or op.state is not None):
            with code.if_then(code.icmp_signed("!=", status, i32(0)), likely=False):
                self._fail(op)
        else:
            leave_if_set(code, status)


def is_scalar(function: kernel.KernelOp) -> bool:
    return not any(isinstance(op, kernel.LoopOp | kernel.MatmulOp | kernel.LocalOp) for op in function.walk())


def _require_scheduled(module: ModuleOp) -> None:
    for op in module.walk(region_first=True):
        if op.dialect_name() == "gpu":
            raise PassFailedException(f"LLVM's code generator cannot take {op.name}, which is for a GPU")
        if isinstance(op, kernel.AllocOp) and not op.is_planned and op.result.uses:
            missing = "plan-buffers"
        elif isinstance(op, kernel.KernelOp) and op.work is None:
            missing = "schedule-for-cpu"
        elif isinstance(op, kernel.MatmulOp) and not op.microkernel:
            missing = "tile-matmuls"
        elif isinstance(op, kernel.ProgramOp) and op.work is None:
            missing = "place-polls"
        else:
            continue
        raise PassFailedException(f"LLVM's code generator cannot take this {op.name}: run {missing} first")


def _layout(op: ExternalOp) -> ArrayLayout:
    return layout_of(op.result, op.shape, op.strides)
