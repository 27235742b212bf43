"""Functions, and the steps in them that are no loop nests: copies, calls, checks and control flow."""

from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Any, ClassVar, Self

from xdsl.ir import Block, Operation, OpTraits, Region
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import (
    EffectInstance,
    IsolatedFromAbove,
    MemoryEffect,
    MemoryWriteEffect,
    NoTerminator,
    RecursiveMemoryEffect,
)

from tenfold.dialects import ten
from tenfold.dialects.base import Op, Parameter, parse_operand, require, require_definitions_first
from tenfold.dialects.data_sizes import Binder
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.loop.buffers import ArgumentOp, Buffer, ResultOp, declaration
from tenfold.dialects.ten.debugging import Callback
from tenfold.dialects.ten.routines import is_draw
from tenfold.dialects.traits import MayFail, reading, writing
from tenfold.dialects.types import ArrayType, array_type


class FuncOp(Op):
    """Declares its arguments and results as buffers, and runs its steps in order.

    `into` is that of the `ten.func`: for each result, the argument that it is stored over, or else None, and
    then it is the next `loop.result`.
    """

    name = "loop.func"
    traits = OpTraits(lambda: (NoTerminator(), IsolatedFromAbove()))
    symbol = Parameter[str]()
    into = Parameter[tuple[int | None, ...]](())

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def arguments(self) -> list[ArgumentOp]:
        return [op for op in self.body.ops if isinstance(op, ArgumentOp)]

    @property
    def destinations(self) -> list[Buffer]:
        """Where each result ends."""
        arguments, results = self.arguments, (op for op in self.body.ops if isinstance(op, ResultOp))
        return [next(results) if position is None else arguments[position] for position in self.into]

    def validate(self) -> None:
        require_definitions_first(self.body)
        for op in self.body.walk():
            require(op.dialect_name() == "loop" and not isinstance(op, FuncOp), f"cannot hold {op.name}")
        results = sum(isinstance(op, ResultOp) for op in self.body.ops)
        require(results == self.into.count(None), "needs a loop.result for each `none` in `into`")
        written = {n for n, argument in enumerate(self.arguments) if argument.written}
        require(written == set(self.into) - {None}, "`into` must name the written arguments")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.symbol)
        self.print_parameters(printer, omit=("symbol",))
        printer.print_string(" ")
        printer.print_region(self.regions[0], print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        symbol, parameters = parser.parse_symbol_name().data, cls.parse_parameters(parser, omit=("symbol",))
        region = parser.parse_region()
        return cls.make(regions=[region if region.blocks else Region(Block())], symbol=symbol, **parameters)


def blocks_of_steps(block: Block) -> Iterator[Block]:
    """The block, and then those inside it. The caller may rewrite each before it asks for the next."""
    yield block
    for op in list(block.ops):
        if op.regions and isinstance(op, StepOp):
            for region in op.regions:
                yield from blocks_of_steps(region.block)


class StepEffect(MemoryEffect):
    """The op may read all its operands, and writes its `outs`."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        assert isinstance(op, StepOp)
        return reading(op.operands) | writing(buffer.result for buffer in op.outs)


_STEP_TRAITS = NoTerminator(), StepEffect(), RecursiveMemoryEffect()


class StepOp(Op):
    """Reads the buffers `ins`, and writes the buffers `outs`, which it may read too.

    Its blocks see the buffers around them, and keep to these two lists. Only the handler of a failure, after
    which nothing runs, writes others: the function's written arguments, and what it saves.
    """

    traits = OpTraits(lambda: _STEP_TRAITS)
    outputs = Parameter[int](0)
    block_counts: ClassVar[range] = range(1)

    @classmethod
    def of(
        cls,
        ins: Sequence[Buffer],
        outs: Sequence[Buffer] = (),
        blocks: Iterable[Block] = (),
        **parameters: Any,
    ) -> Self:
        operands = [buffer.result for buffer in (*ins, *outs)]
        return cls.make(operands, (), list(map(Region, blocks)), outputs=len(outs), **parameters)

    @property
    def buffers(self) -> list[Buffer]:
        return list(map(declaration, self.operands))

    @property
    def ins(self) -> list[Buffer]:
        return self.buffers[: len(self.operands) - self.outputs]

    @property
    def outs(self) -> list[Buffer]:
        return self.buffers[len(self.operands) - self.outputs :]

    @property
    def may_fail(self) -> bool:
        return any(isinstance(op, StepOp) and op.has_trait(MayFail) for op in self.walk())

    @property
    def is_ordered(self) -> bool:
        """Whether it must keep its place among the other such steps, whatever buffers they use."""
        draws = any(isinstance(op, LibraryOp) and is_draw(op.routine) for op in self.walk())
        return draws or self.may_fail or isinstance(self, BindSizeOp)

    def validate(self) -> None:
        require(0 <= self.outputs <= len(self.buffers), "has too few operands")
        require(len(self.regions) in self.block_counts, f"cannot have {len(self.regions)} blocks")

    def print(self, printer: Printer) -> None:
        for word, buffers in (("ins", self.ins), ("outs", self.outs)):
            if buffers:
                printer.print_string(f" {word}")
                with printer.in_parens():
                    printer.print_list((buffer.result for buffer in buffers), printer.print_ssa_value)
        self.print_parameters(printer, omit=("outputs",))
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        ins, outs = (
            parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_operand(parser))
            if parser.parse_optional_keyword(word)
            else []
            for word in ("ins", "outs")
        )
        parameters, regions = cls.parse_parameters(parser, omit=("outputs",)), []
        while (region := parser.parse_optional_region()) is not None:
            regions.append(region if region.blocks else Region(Block()))
        return cls.make([*ins, *outs], (), regions, outputs=len(outs), **parameters)


def _types(buffers: Iterable[Buffer]) -> list[ArrayType]:
    return [buffer.type for buffer in buffers]


class CopyOp(StepOp):
    """A parallel copy, which reads all before it writes any. Until bufferization, one ends each block."""

    name = "loop.copy"

    def validate(self) -> None:
        super().validate()
        require(_types(self.ins) == _types(self.outs), "needs a destination of the same type for each source")
        require(self.next_op is None or isinstance(self.next_op, SaveOp), "must end its block")


class LibraryOp(StepOp):
    name = "loop.library"
    routine = Parameter[str]()

    def validate(self) -> None:
        super().validate()
        results = ten.LibraryOp.infer(*_types(self.ins), routine=self.routine)
        require(list(results) == _types(self.outs), "the outputs do not fit the routine")


class BindSizeOp(Binder, StepOp):
    """Takes an i64, or endless buffers. The size is then the most rows that any of those has reserved."""

    name = "loop.bind_size"

    def validate(self) -> None:
        is_scalar = _types(self.ins) == [array_type((), INDEX)]
        require(is_scalar or all(x.is_endless for x in self.ins), "takes an i64, or endless buffers")


class ReserveOp(StepOp):
    """Sees to it that the first `rows` along the endless axis of its one output have memory.

    Unless it `keeps` them, all elements become zero first. Those from the row `overwritten` on need not be.
    """

    name = "loop.reserve"
    rows = Parameter[int]()
    keeps = Parameter[bool](True)
    overwritten = Parameter[int | None](None)

    def validate(self) -> None:
        super().validate()
        require(len(self.buffers) == 1 and self.outs and self.outs[0].is_endless, "takes one endless buffer")


class FallibleOp(StepOp):
    """A step that may end the function. Its block, the *handler*, then stores the frame state.

    The last `captures` of its `ins` are for the handler alone.
    """

    traits = OpTraits(lambda: (*_STEP_TRAITS, MayFail()))
    captures = Parameter[int](0)
    state = Parameter[int | None](None)
    block_counts = range(2)

    @property
    def own(self) -> list[Buffer]:
        return self.buffers[: len(self.operands) - self.outputs - self.captures]


class CheckOp(FallibleOp):
    name = "loop.check"
    error = Parameter[str]()
    message = Parameter[str]()

    def validate(self) -> None:
        super().validate()
        ten.CheckOp.infer(*_types(self.own), error=self.error, message=self.message)


class CallbackOp(FallibleOp):
    name = "loop.callback"
    traits = OpTraits(lambda: (*_STEP_TRAITS, MayFail(), MemoryWriteEffect()))
    target = Parameter[Callback | str]()

    def validate(self) -> None:
        super().validate()
        ten.CallbackOp.infer(*_types(self.own), target=self.target)


class HostCallOp(CallbackOp):
    name = "loop.host_call"

    def validate(self) -> None:
        FallibleOp.validate(self)
        ten.HostCallOp.infer(*_types(self.own), target=self.target)


class SaveOp(StepOp):
    """Ends a handler, and names the arrays that the caller then reads."""

    name = "loop.save"

    def validate(self) -> None:
        super().validate()
        require(isinstance(self.parent_op(), FallibleOp) and self.next_op is None, "must end a handler")


class WhileOp(StepOp):
    """Repeats its block while the first of its `outs` is true. The others are the carries."""

    name = "loop.while"
    most_steps = Parameter[int | None](None)
    steps = Parameter[int | None](None)
    """As in `ten.while`."""
    block_counts = range(1, 2)

    def validate(self) -> None:
        super().validate()
        require(_types(self.outs[:1]) == [array_type((), BOOL)], "the first of its outs must be a bool")


class SwitchOp(StepOp):
    """Runs the block that the first of its `ins`, clamped into range, selects."""

    name = "loop.switch"
    block_counts = range(1, 2**31)

    def validate(self) -> None:
        super().validate()
        require(_types(self.ins[:1]) == [array_type((), INDEX)], "the first of its ins must be an i64")
