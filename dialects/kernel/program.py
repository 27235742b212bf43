"""A program: its buffers, and the kernels, library calls and checks that run on them in order."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from xdsl.ir import Block, Operation, OpTraits, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    IsolatedFromAbove,
    MemoryReadEffect,
    MemoryWriteEffect,
    NoTerminator,
    Pure,
    RecursiveMemoryEffect,
)

from tenfold.dialects.affine.sizes import is_from_data, possibly
from tenfold.dialects.base import Op, Parameter, require, require_definitions_first
from tenfold.dialects.data_sizes import Binder
from tenfold.dialects.dtypes import INDEX
from tenfold.dialects.kernel.loops import KernelOp
from tenfold.dialects.kernel.memory import BufferOp
from tenfold.dialects.kernel.types import BufferType, buffer_of
from tenfold.dialects.ten import debugging, external, host
from tenfold.dialects.ten.sources import Literal, parse_literal
from tenfold.dialects.traits import MayFail
from tenfold.dialects.types import ArrayType, Shape, array_type


def span(shape: Shape, strides: Shape) -> tuple[int, int]:
    """Where an array's first element lies in the smallest buffer that holds it, and that buffer's size."""
    if 0 in shape:
        return 0, 0
    axes = list(zip(shape, strides, strict=True))
    below = sum((size - 1) * -stride for size, stride in axes if stride < 0)
    return below, 1 + sum((size - 1) * abs(stride) for size, stride in axes)


class ProgramOp(Op):
    name = "kernel.program"
    traits = OpTraits(lambda: (NoTerminator(), IsolatedFromAbove()))
    symbol = Parameter[str]()
    work = Parameter[int | None](None)
    """Roughly the most simple instructions of a call, or many if it polls. None until it is scheduled."""

    @property
    def body(self) -> Block:
        return self.regions[0].block

    def validate(self) -> None:
        require_definitions_first(self.body)
        siblings = self.parent.ops if self.parent else ()
        kernels = {op.symbol: op for op in siblings if isinstance(op, KernelOp)}
        for launch in self.body.walk():
            if isinstance(launch, LaunchOp):
                require(launch.kernel in kernels, f"there is no kernel {launch.kernel!r}")
                wanted = list(map(buffer_of, kernels[launch.kernel].body.args))
                require(len(wanted) == len(launch.operands), f"{launch.kernel} takes {len(wanted)} buffers")
                for given, start, need in zip(
                    map(buffer_of, launch.operands), launch.starts, wanted, strict=True
                ):
                    fits = (
                        given.dtype == need.dtype
                        and start >= 0
                        and possibly(start, "<=", given.size - need.size)
                    )
                    require(fits, f"{launch.kernel} takes {need}, which {given} from {start} on is not")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.symbol)
        self.print_parameters(printer, omit=("symbol",))
        printer.print_string(" ")
        printer.print_region(self.regions[0], print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        symbol = parser.parse_symbol_name().data
        parameters, region = cls.parse_parameters(parser, omit=("symbol",)), parser.parse_region()
        if not region.blocks:
            region.add_block(Block())
        return cls.make(regions=[region], symbol=symbol, **parameters)


class ExternalOp(BufferOp):
    """The memory of one of the caller's arrays, from its lowest address on. They are numbered in order."""

    shape = Parameter[Shape]()
    strides = Parameter[Shape]()

    def validate(self) -> None:
        require(buffer_of(self.result).size == span(self.shape, self.strides)[1], "the size does not fit")


class ArgumentOp(ExternalOp):
    name = "kernel.argument"


class ResultOp(ExternalOp):
    name = "kernel.result"

    @property
    def is_made_by_program(self) -> bool:
        return is_from_data(*self.shape)


class AllocOp(BufferOp):
    """A temporary. `plan-buffers` gives it an offset, in bytes, into the program's scratch memory.

    If its size is from data, it gets a `slot` of the arena instead: a block that grows as the program runs.
    """

    name = "kernel.alloc"
    offset = Parameter[int | None](None)
    slot = Parameter[int | None](None)

    @property
    def is_planned(self) -> bool:
        return self.offset is not None or self.slot is not None


class DataOp(Op):
    """A read-only buffer of constants."""

    name = "kernel.data"
    traits = OpTraits(lambda: (Pure(),))
    value = Parameter[Literal]()

    @classmethod
    def holding(cls, value: Literal) -> Self:
        return cls.make((), [BufferType((value.type.dtype, value.type.size))], value=value)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.value} : {self.value.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.holding(parse_literal(parser))


class StepOp(Op):
    """Works on buffers and has no results."""

    traits = OpTraits(lambda: (MemoryReadEffect(), MemoryWriteEffect()))

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)
        self.print_parameters(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.make(cls.parse_operands(parser), **cls.parse_parameters(parser))


class LaunchOp(StepOp):
    """Runs a kernel. With `offsets`, it sees each buffer from that element on, so equal kernels are one."""

    name = "kernel.launch"
    kernel = Parameter[str]()
    offsets = Parameter[Shape](())

    @property
    def starts(self) -> Shape:
        return self.offsets or (0,) * len(self.operands)


class BindSizeOp(Binder, StepOp):
    """Takes one i64, or endless buffers. The size is then the most rows that any of those has reserved."""

    name = "kernel.bind_size"

    def validate(self) -> None:
        is_scalar = list(self.operand_types) == [BufferType((INDEX, 1))]
        require(
            is_scalar or all(buffer_of(x).is_endless for x in self.operands), "takes an i64 or is endless"
        )


class ReserveOp(StepOp):
    """`loop.reserve`. A row has as many elements as the buffer's size has `?`s."""

    name = "kernel.reserve"
    rows = Parameter[int]()
    keeps = Parameter[bool](True)
    overwritten = Parameter[int | None](None)

    def validate(self) -> None:
        (buffer,) = self.operands
        require(isinstance(buffer.owner, AllocOp) and buffer_of(buffer).is_endless, "takes an endless buffer")


class NewResultOp(StepOp):
    """Makes the array of a result whose size is from data. No step before this one may use that."""

    name = "kernel.new_result"

    def validate(self) -> None:
        (buffer,) = self.operands
        require(isinstance(buffer.owner, ResultOp), "takes a result")


class LibraryOp(StepOp):
    """Runs a routine of `ten.library`. The last `outputs` buffers take its results."""

    name = "kernel.library"
    routine = Parameter[str]()
    outputs = Parameter[int]()
    shapes = Parameter[tuple[Shape, ...]]()
    strides = Parameter[tuple[Shape, ...]]()

    def validate(self) -> None:
        arrays = _array_types(self)
        results = external.LibraryOp.infer(*arrays[: -self.outputs], routine=self.routine)
        require(list(results) == arrays[-self.outputs :], "the outputs do not fit the routine")

    @property
    def inputs(self) -> int:
        return len(self.operands) - self.outputs

    @property
    def run(self) -> Callable[..., Any]:
        return external.ROUTINES[self.routine].run


class StepsOp(Op):
    """Holds blocks of steps, which see the buffers around them."""

    traits = OpTraits(lambda: (NoTerminator(), MemoryReadEffect(), RecursiveMemoryEffect()))

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)
        self.print_parameters(printer)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, parameters, regions = cls.parse_operands(parser), cls.parse_parameters(parser), []
        while (region := parser.parse_optional_region()) is not None:
            regions.append(region if region.blocks else Region(Block()))
        return cls.make(operands, regions=regions, **parameters)


class SaveOp(StepOp):
    """Ends a handler. The caller reads these arrays where they lie, before it frees the call's memory."""

    name = "kernel.save"
    shapes = Parameter[tuple[Shape, ...]]()
    strides = Parameter[tuple[Shape, ...]]()

    def validate(self) -> None:
        require(isinstance(self.parent_op(), FallibleOp) and self.next_op is None, "must end a handler")
        _array_types(self)


class FallibleOp(StepsOp):
    """A step that may end the program. Its block, if it has one, is the *handler*.

    That runs only on failure, and stores whatever part of the frame state is not in its place already.
    """

    state = Parameter[int | None](None)

    def validate(self) -> None:
        require(len(self.regions) < 2, "has at most one block")

    @property
    def handler(self) -> Block | None:
        return self.regions[0].block if self.regions else None

    @property
    def saved(self) -> list[tuple[SSAValue, Shape, Shape]]:
        """The buffer, shape and strides of each array that the handler leaves for the caller."""
        if self.handler is None or not isinstance(save := self.handler.last_op, SaveOp):
            return []
        return list(zip(save.operands, save.shapes, save.strides, strict=True))


class CheckOp(FallibleOp):
    """`ten.check`, on buffers of one element."""

    name = "kernel.check"
    traits = OpTraits(lambda: (NoTerminator(), MemoryReadEffect(), RecursiveMemoryEffect(), MayFail()))
    error = Parameter[str]()
    message = Parameter[str]()

    def validate(self) -> None:
        super().validate()
        buffers = list(map(buffer_of, self.operands))
        require(all(buffer.size == 1 for buffer in buffers), "takes buffers of one element")
        external.CheckOp.infer(*(array_type((), buffer.dtype) for buffer in buffers), **self.parameters)


class CallbackOp(FallibleOp):
    """`ten.callback`, on buffers."""

    name = "kernel.callback"
    traits = OpTraits(lambda: (NoTerminator(), MemoryReadEffect(), MemoryWriteEffect(), MayFail()))
    target = Parameter[debugging.Callback | str]()
    shapes = Parameter[tuple[Shape, ...]]()
    strides = Parameter[tuple[Shape, ...]]()

    def validate(self) -> None:
        super().validate()
        debugging.CallbackOp.infer(*_array_types(self), target=self.target)

    @property
    def inputs(self) -> int:
        return len(self.operands)

    @property
    def run(self) -> Callable[..., Any]:
        return partial(debugging.CallbackOp.evaluate, target=self.target)


class HostCallOp(CallbackOp):
    """`ten.host_call`, on buffers. The last `outputs` take its results."""

    name = "kernel.host_call"
    outputs = Parameter[int](0)

    def validate(self) -> None:
        FallibleOp.validate(self)
        host.HostCallOp.infer(*_array_types(self)[: self.inputs], target=self.target)

    @property
    def inputs(self) -> int:
        return len(self.operands) - self.outputs

    @property
    def run(self) -> Callable[..., Any]:
        target = self.target
        return (
            partial(host.HostCallOp.evaluate, target=target) if isinstance(target, str) else target.function
        )


def _array_types(op: LibraryOp | CallbackOp | SaveOp) -> list[ArrayType]:
    arrays = []
    for buffer, shape, strides in zip(map(buffer_of, op.operands), op.shapes, op.strides, strict=True):
        require(possibly(span(shape, strides)[1], "<=", buffer.size), "an array leaves its buffer")
        arrays.append(array_type(shape, buffer.dtype))
    return arrays


def runs_on_failure(op: Operation) -> bool:
    parent = op.parent_op()
    return parent is not None and (isinstance(parent, FallibleOp) or runs_on_failure(parent))


class SwitchOp(StepsOp):
    """Runs the block that the one element of its operand, clamped into range, selects."""

    name = "kernel.switch"

    def validate(self) -> None:
        require(self.regions, "needs a block")
        require(list(self.operand_types) == [BufferType((INDEX, 1))], "takes one i64")
