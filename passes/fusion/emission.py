"""Writes the program that runs the kernels. Equal kernels are written once."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Region, SSAValue

from tenfold.dialects import kernel, ten
from tenfold.dialects.base import Op
from tenfold.dialects.ten.regions import returned
from tenfold.dialects.types import ArrayType, Shape, dense_strides, type_of
from tenfold.passes.fusion import log
from tenfold.passes.fusion.addressing import address
from tenfold.passes.fusion.chains import chain
from tenfold.passes.fusion.control import ties
from tenfold.passes.fusion.deep_products import split_if_deep
from tenfold.passes.fusion.grouping import Kernel, group, stages_in
from tenfold.passes.fusion.inlining import inline
from tenfold.passes.fusion.kernel_writer import KernelWriter
from tenfold.passes.fusion.locals import find_locals
from tenfold.passes.fusion.placement import place
from tenfold.passes.fusion.right_prologues import cut_right_prologues
from tenfold.passes.fusion.sketches import Array, Buffer, Call, Role
from tenfold.passes.fusion.stages import Stage
from tenfold.passes.fusion.symmetric_products import halve_if_symmetric
from tenfold.passes.integer_analysis import IntegerAnalysis
from tenfold.passes.rewriting import structure


class KernelTable:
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


def emit_program(function: ten.FuncOp, kernels: KernelTable, *, for_cpu: bool) -> kernel.ProgramOp:
    def external(value: SSAValue, role: Role, strides: Shape | None) -> Buffer:
        return Buffer(type_of(value), role, strides or dense_strides(type_of(value).shape))

    layouts = zip(function.body.args, function.argument_strides, strict=True)
    arguments = [external(argument, Role.ARGUMENT, strides) for argument, strides in layouts]
    results = zip(returned(function.body), function.result_strides, function.into, strict=True)
    destinations = [
        external(result, Role.RESULT, strides) if position is None else arguments[position]
        for result, strides, position in results
    ]
    writer = _StepWriter(_Program(kernels, function.location, for_cpu, {}), IntegerAnalysis(function.body))
    for buffer in arguments + destinations:
        writer.memory(buffer)
    for position, buffer in enumerate(arguments):
        if position in function.into:
            buffer.home_of, writer.program.homes[position] = position, (buffer, writer.memory(buffer))
    writer.write(function.body, arguments, destinations)
    program = kernel.ProgramOp.make(regions=[Region(writer.body)], symbol=function.symbol)
    program.location = function.location
    return program


class _Program(NamedTuple):
    """What the blocks of one program share."""

    kernels: KernelTable
    location: LocationAttr
    for_cpu: bool
    homes: dict[int, tuple[Buffer, SSAValue]]
    """The memory of each argument that is written."""


class _StepWriter:
    """Fuses one block, and writes its steps."""

    def __init__(self, program: _Program, integers: IntegerAnalysis) -> None:
        self.program, self.integers = program, integers
        self.body = Block()
        self.declared: dict[Buffer, SSAValue] = {}

    def append(self, op: Op, location: LocationAttr) -> None:
        op.location = location
        self.body.add_op(op)

    def memory(self, buffer: Buffer) -> SSAValue:
        if buffer not in self.declared:
            self.append(op := _declaration(buffer), self.program.location)
            self.declared[buffer] = op.result
        return self.declared[buffer]

    def write(self, block: Block, arguments: list[Buffer], destinations: list[Buffer]) -> None:
        stages = address(place(block, inline(block, self.integers), arguments, destinations))
        steps = chain(group(list(_with_products_cut(stages)))) if self.program.for_cpu else group(stages)
        users = Counter(buffer for step in steps for buffer in _buffers(step))
        for step in steps:
            if isinstance(step, Call):
                self.append(self.call(step), step.op.location)
            else:
                self.launch(step, lambda buffer: buffer.role is Role.TEMPORARY and users[buffer] == 1)

    def launch(self, trees: Kernel, is_private: Callable[[Buffer], bool]) -> None:
        writer = KernelWriter(trees, find_locals(trees, is_private), guards_stores=self.program.for_cpu)
        offsets = tuple(stretch.start for stretch in writer.stretches.values())
        launch = kernel.LaunchOp.make(
            list(map(self.memory, writer.stretches)),
            kernel=self.program.kernels.symbol_for(writer.body, writer.location),
            offsets=offsets if any(offsets) else (),
        )
        self.append(launch, writer.location)
        log.launched(launch, stages_in(trees))

    def call(self, call: Call) -> Op:
        arrays = call.operands + call.results
        buffers = [self.memory(array.buffer) for array in arrays]
        match call.op:
            case ten.CheckOp():
                parameters = {name: getattr(call.op, name) for name in kernel.CheckOp.declared}
                own = buffers[: len(call.op.own_operands)]
                return kernel.CheckOp.make(own, regions=self.handler(call), **parameters)
            case ten.WhileOp():
                body = self.nested(call.op.blocks[0], call.results[1:] + call.operands, call.results)
                return kernel.WhileOp.make(
                    [self.memory(call.results[0].buffer)],
                    regions=[body],
                    most_steps=self.integers.most_steps(call.op),
                )
            case ten.CondOp() if call.handler:
                given, location = call.op.operands[1:], call.op.location
                blocks = (call.handler.block(given, location, then=block) for block in call.op.blocks)
                branches = [self.nested(x, call.operands[1:], [], IntegerAnalysis(x)) for x in blocks]
                return kernel.SwitchOp.make(buffers[:1], regions=branches)
            case ten.CondOp():
                tied = {argument: call.results[result] for result, argument in ties(call.op).items()}
                others = iter(call.operands[1:])
                arguments = [
                    tied.get(position) or next(others) for position in range(len(call.op.operands) - 1)
                ]
                branches = [self.nested(block, arguments, call.results) for block in call.op.blocks]
                return kernel.SwitchOp.make(buffers[:1], regions=branches)
            case ten.CallbackOp(target=target, state=state):
                count = len(call.op.own_operands)
                layouts = _layouts(arrays[:count])
                return kernel.CallbackOp.make(
                    buffers[:count], (), self.handler(call), target=target, state=state, **layouts
                )
        return kernel.LibraryOp.make(
            buffers, outputs=len(call.results), **call.op.parameters, **_layouts(arrays)
        )

    def handler(self, call: Call) -> list[Region]:
        """The block that stores a check's state, unless all of that is in its place already."""
        check = call.op
        assert isinstance(check, ten.StatefulOp)
        assert call.handler is not None
        inputs = call.operands[len(check.own_operands) :]
        stored = dict(zip(call.handler.inputs, inputs, strict=True))
        frame = list(zip(check.into, check.frame, strict=True))
        moves = {
            n: x for n, x in frame if n is not None and (x not in stored or stored[x].buffer.home_of != n)
        }
        targets = [(x, Array(type_of(x), self.home(n))) for n, x in moves.items()]
        saved = []
        for value in (x for n, x in frame if n is None):
            if (array := stored.get(value)) is None or array.buffer.home_of in moves:
                targets.append((value, array := Array(type_of(value), _dense(type_of(value)))))
            saved.append(array)
        if not targets and not saved:
            return []
        region = Region(Block())
        if targets:
            block = call.handler.block([value for value, _ in targets], check.location)
            region = self.nested(block, inputs, [array for _, array in targets], IntegerAnalysis(block))
        if saved:
            buffers = [self.memory(array.buffer) for array in saved]
            region.block.add_op(save := kernel.SaveOp.make(buffers, **_layouts(saved)))
            save.location = check.location
        return [region]

    def home(self, position: int) -> Buffer:
        """The buffer by which this block knows the memory of a written argument."""
        outermost, memory = self.program.homes[position]
        buffer = next((each for each in self.declared if each.home_of == position), outermost)
        self.declared[buffer] = memory
        return buffer

    def nested(
        self,
        block: Block,
        arguments: list[Array],
        results: list[Array],
        integers: IntegerAnalysis | None = None,
    ) -> Region:
        """To the inner block, this block's buffers are its caller's."""
        inner = _StepWriter(self.program, integers or self.integers)
        seen_as: dict[Buffer, Buffer] = {}
        for arrays, role in ((results, Role.RESULT), (arguments, Role.ARGUMENT)):
            for array in arrays:
                outer = array.buffer
                seen_as[outer] = Buffer(array.type, role, outer.strides, home_of=outer.home_of)
        inner.declared = {proxy: self.memory(buffer) for buffer, proxy in seen_as.items()}
        inner.write(block, *([seen_as[array.buffer] for array in arrays] for arrays in (arguments, results)))
        return Region(inner.body)


def _layouts(arrays: list[Array]) -> dict[str, Any]:
    return {"shapes": tuple(x.type.shape for x in arrays), "strides": tuple(x.buffer.strides for x in arrays)}


def _dense(type: ArrayType) -> Buffer:
    return Buffer(type, strides=dense_strides(type.shape))


def _with_products_cut(steps: list[Stage | Call]) -> Iterator[Stage | Call]:
    for step in cut_right_prologues(steps):
        if isinstance(step, Call) or not step.depth:
            yield step
        else:
            yield from (stage for half in halve_if_symmetric(step) for stage in split_if_deep(half))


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
