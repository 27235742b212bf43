"""Conversion to `kernel`: writes out the nests as loops of scalar ops, and the program that runs them.

    loop.kernel {                                   kernel.func @kernel0(%x: f32[32], %y: f32[32]) {
      loop.nest (i0 < 32) {                           kernel.parallel %i < 32 {
        v0 = load %x[i0] : f32                          %v = kernel.load %x[%i] : f32
        store v0, %y[i0]                                kernel.store %v, %y[%i]
      }                                               }
    }                                               }

The builder numbers values, forwards stores to loads, and puts each op in the outermost loop that has its
operands. Kernels are outlined, and equal ones are written once.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import kernel, loop
from tenfold.dialects.base import Op
from tenfold.dialects.binding import declare_sizes
from tenfold.dialects.loop import Buffer
from tenfold.passes.lower import log
from tenfold.passes.lower.kernel_writer import KernelWriter
from tenfold.passes.lower.steps import loop_functions, nests_in, steps_in, trees_of
from tenfold.passes.rewriting import structure


@dataclass(frozen=True)
class ConvertToKernel(ModulePass):
    name = "convert-to-kernel"
    guard_stores: bool = False
    """Whether an element of an argument is left alone where a store would only keep its value."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels, programs = _KernelTable(), []
        for function in loop_functions(op):
            programs.append(_ProgramWriter(function, kernels, guard_stores=self.guard_stores).program())
            op.body.block.detach_op(function)
        op.body.block.add_ops([*kernels.all(), *programs])
        declare_sizes(op)


class _KernelTable:
    def __init__(self) -> None:
        self._by_structure: dict[Hashable, kernel.KernelOp] = {}

    def symbol_for(self, body: Block, location: LocationAttr) -> str:
        key = structure(body)
        if key not in self._by_structure:
            made = kernel.KernelOp.make(regions=[Region(body)], symbol=f"kernel{len(self._by_structure)}")
            made.location, self._by_structure[key] = location, made
        return self._by_structure[key].symbol

    def all(self) -> list[kernel.KernelOp]:
        return list(self._by_structure.values())


class _ProgramWriter:
    def __init__(self, function: loop.FuncOp, kernels: _KernelTable, *, guard_stores: bool) -> None:
        self.function, self.kernels, self.guard_stores = function, kernels, guard_stores
        self.blocks: dict[Block | None, Block] = {}
        """What each block is becoming."""
        self.declared: dict[Buffer, SSAValue] = {}
        self.unmade: dict[Buffer, None] = {}
        """The results of a size from data that no step has needed yet."""

    def program(self) -> kernel.ProgramOp:
        function = self.function
        body = self._region(function.body, [*function.arguments, *function.destinations])
        self._memory(list(self.unmade))
        program = kernel.ProgramOp.make(regions=[body], symbol=function.symbol)
        program.location = function.location
        return program

    def _region(self, block: Block, first: Sequence[Buffer] = ()) -> Region:
        body = self.blocks[block] = Block()
        self._memory(first)
        for op in steps_in(block):
            if isinstance(op, loop.StepOp):
                step = self._step(op)
                step.location = op.location
            else:
                step = self._launch(op)
            body.add_op(step)
        return Region(body)

    def _memory(self, buffers: Sequence[Buffer]) -> list[SSAValue]:
        """A buffer is declared in its own block, just before the step that first needs it."""
        for buffer in buffers:
            if buffer not in self.declared:
                self.blocks[buffer.parent].add_op(op := _declaration(buffer))
                op.location, self.declared[buffer] = self.function.location, op.result
                if isinstance(op, kernel.ResultOp) and op.is_made_by_program:
                    self.unmade[buffer] = None
            elif buffer in self.unmade:
                del self.unmade[buffer]
                self.blocks[buffer.parent].add_op(op := kernel.NewResultOp.make([self.declared[buffer]]))
                op.location = self.function.location
        return [self.declared[buffer] for buffer in buffers]

    def _launch(self, step: Operation) -> Op:
        """A nest that stands in no kernel is one by itself."""
        ops = list(step.body.ops) if isinstance(step, loop.KernelOp) else [step]
        trees, locals = trees_of(ops), [op for op in ops if isinstance(op, loop.LocalOp)]
        writer = KernelWriter(trees, locals, guards_stores=self.guard_stores)
        offsets = tuple(start for start, _ in writer.ranges.values())
        launch = kernel.LaunchOp.make(
            self._memory(list(writer.ranges)),
            kernel=self.kernels.symbol_for(writer.body, writer.location),
            offsets=offsets if any(offsets) else (),
        )
        launch.location = writer.location
        log.launched(launch, nests_in(trees))
        return launch

    def _step(self, op: loop.StepOp) -> Op:
        memory = self._memory(op.buffers)
        if op.regions and isinstance(save := op.regions[0].block.last_op, loop.SaveOp):
            self._memory(save.buffers)
        regions = [self._region(region.block) for region in op.regions]
        match op:
            case loop.CheckOp():
                parameters = {name: getattr(op, name) for name in kernel.CheckOp.declared}
                return kernel.CheckOp.make(memory[: len(op.own)], (), regions, **parameters)
            case loop.HostCallOp(target=target, state=state, outputs=outputs):
                arrays = [*op.own, *op.outs]
                return kernel.HostCallOp.make(
                    self._memory(arrays),
                    (),
                    regions,
                    target=target,
                    state=state,
                    outputs=outputs,
                    **_layouts(arrays),
                )
            case loop.CallbackOp(target=target, state=state, own=own):
                return kernel.CallbackOp.make(
                    memory[: len(own)], (), regions, target=target, state=state, **_layouts(own)
                )
            case loop.WhileOp():
                return kernel.WhileOp.make(
                    self._memory(op.outs[:1]), (), regions, most_steps=op.most_steps, steps=op.steps
                )
            case loop.SwitchOp():
                return kernel.SwitchOp.make(memory[:1], (), regions)
            case loop.BindSizeOp():
                return kernel.BindSizeOp.make(memory, size=op.size)
            case loop.ReserveOp():
                return kernel.ReserveOp.make(memory, rows=op.rows, keeps=op.keeps, overwritten=op.overwritten)
            case loop.SaveOp():
                return kernel.SaveOp.make(memory, **_layouts(op.buffers))
        assert isinstance(op, loop.LibraryOp), op.name
        return kernel.LibraryOp.make(memory, outputs=op.outputs, routine=op.routine, **_layouts(op.buffers))


def _layouts(buffers: list[Buffer]) -> dict[str, Any]:
    return {"shapes": tuple(x.type.shape for x in buffers), "strides": tuple(x.layout for x in buffers)}


def _declaration(buffer: Buffer) -> Op:
    if isinstance(buffer, loop.ConstantOp):
        return kernel.DataOp.holding(buffer.value)
    types = [kernel.BufferType((buffer.type.dtype, buffer.size))]
    if isinstance(buffer, loop.AllocOp):
        return kernel.AllocOp.make((), types)
    external = kernel.ArgumentOp if isinstance(buffer, loop.ArgumentOp) else kernel.ResultOp
    return external.make((), types, shape=buffer.type.shape, strides=buffer.layout)
