"""Writes the program that runs the kernels. Equal kernels are written once."""

from collections import Counter
from collections.abc import Hashable

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Region, SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.base import Op
from tenfold.passes.fusion.grouping import Kernel, stages_in
from tenfold.passes.fusion.kernel_writer import KernelWriter
from tenfold.passes.fusion.locals import find_locals
from tenfold.passes.fusion.sketches import Buffer, Call, Role


class KernelTable:
    def __init__(self) -> None:
        self._by_structure: dict[Hashable, kernel.KernelOp] = {}

    def symbol_for(self, body: Block, location: LocationAttr) -> str:
        key = _structure(body, {})
        if key not in self._by_structure:
            made = kernel.KernelOp.make(regions=[Region(body)], symbol=f"kernel{len(self._by_structure)}")
            made.location, self._by_structure[key] = location, made
        return self._by_structure[key].symbol

    def all(self) -> list[kernel.KernelOp]:
        return list(self._by_structure.values())


def _structure(block: Block, numbers: dict[SSAValue, int]) -> Hashable:
    numbers.update((argument, len(numbers)) for argument in block.args)
    parts: list[Hashable] = [block.arg_types]
    for op in block.ops:
        regions = [_structure(region.block, numbers) for region in op.regions]
        operands = [numbers[operand] for operand in op.operands]
        parts.append((op.name, *operands, *op.properties.values(), *op.result_types, *regions))
        numbers.update((result, len(numbers)) for result in op.results)
    return tuple(parts)


def emit_program(
    function: ten.FuncOp, externals: list[Buffer], steps: list[Kernel | Call], kernels: KernelTable
) -> kernel.ProgramOp:
    body = Block()
    declared: dict[Buffer, SSAValue] = {}

    def append(op: Op, location: LocationAttr) -> None:
        op.location = location
        body.add_op(op)

    def memory(buffer: Buffer) -> SSAValue:
        if buffer not in declared:
            append(op := _declaration(buffer), function.location)
            declared[buffer] = op.result
        return declared[buffer]

    for buffer in externals:
        memory(buffer)
    users = Counter(buffer for step in steps for buffer in _buffers(step))
    for step in steps:
        if isinstance(step, Call):
            append(
                _call(step, [memory(array.buffer) for array in step.operands + step.results]),
                step.op.location,
            )
            continue
        writer = KernelWriter(step, find_locals(step, lambda b: b.role is Role.TEMPORARY and users[b] == 1))
        offsets = tuple(stretch.start for stretch in writer.stretches.values())
        launch = kernel.LaunchOp.make(
            list(map(memory, writer.stretches)),
            kernel=kernels.symbol_for(writer.body, writer.location),
            offsets=offsets if any(offsets) else (),
        )
        append(launch, writer.location)
    program = kernel.ProgramOp.make(regions=[Region(body)], symbol=function.symbol)
    program.location = function.location
    return program


def _buffers(step: Kernel | Call) -> set[Buffer]:
    if isinstance(step, Call):
        return {array.buffer for array in step.operands + step.results}
    return {access.buffer for stage in stages_in(step) for access in stage.accesses}


def _declaration(buffer: Buffer) -> Op:
    if buffer.contents is not None:
        return kernel.DataOp.holding(buffer.contents)
    types = [kernel.BufferType((buffer.type.dtype, buffer.size))]
    if buffer.role is Role.TEMPORARY:
        return kernel.AllocOp.make((), types)
    external = kernel.ArgumentOp if buffer.role is Role.ARGUMENT else kernel.ResultOp
    return external.make((), types, shape=buffer.type.shape, strides=buffer.strides)


def _call(call: Call, buffers: list[SSAValue]) -> Op:
    if isinstance(call.op, ten.CheckOp):
        return kernel.CheckOp.make(buffers, **call.op.parameters)
    arrays = call.operands + call.results
    return kernel.LibraryOp.make(
        buffers,
        routine=call.op.routine,
        outputs=len(call.results),
        shapes=tuple(array.type.shape for array in arrays),
        strides=tuple(array.buffer.strides for array in arrays),
    )
