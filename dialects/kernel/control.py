"""Structured control flow on scalars, as in MLIR's `scf`. What changes from step to step is an `iter_arg`."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

from xdsl.ir import Attribute, Block, Operation, OpTraits, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, MemoryReadEffect, NoTerminator, RecursiveMemoryEffect

from tenfold.dialects.base import Parameter, Terminator, parse_operand, require
from tenfold.dialects.dtypes import BOOL
from tenfold.dialects.kernel.loops import (
    BodyOp,
    KernelOp,
    LoopOp,
    MatmulOp,
    parse_variable,
    print_variable,
    yielded,
)
from tenfold.dialects.kernel.types import BufferType, extent_of
from tenfold.dialects.traits import MayFail
from tenfold.dialects.types import ArrayType, array_type, parse_array_type

WORK_BETWEEN_POLLS = 1 << 28
"""In simple instructions, so some tens of milliseconds."""

_TRUTH = array_type((), BOOL)


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around this one, from the inside out."""
    while (parent := op.parent_op()) is not None:
        yield (op := parent)


class ControlOp(BodyOp):
    """All that runs side by side goes the same way through it, so no loop around it has lanes."""

    def validate(self) -> None:
        super().validate()
        around = list(ancestors(self))
        require(any(isinstance(op, KernelOp) for op in around), "must stand in a kernel")
        require(not any(isinstance(op, MatmulOp) for op in around), "cannot stand in a matmul")
        require(all(op.is_scalar for op in around if isinstance(op, LoopOp)), "a loop around it has lanes")
        is_scalar = (isinstance(each, ArrayType) and not each.ndim for each in self.result_types)
        require(all(is_scalar), "gives scalars")

    def require_yield(self, block: Block, types: Sequence[Attribute]) -> None:
        if not isinstance(block.last_op, ReturnOp):
            listed = ", ".join(map(str, types)) or "nothing"
            require([x.type for x in yielded(block)] == list(types), f"its block must yield {listed}")


def has_control_flow(op: Operation) -> bool:
    return any(isinstance(inner, ControlOp) for inner in op.walk())


class CarryingOp(ControlOp):
    """A loop that starts its `iter_args` from its last operands, and gives their last values as results."""

    poll = Parameter[int | None](None)
    """If given, each step counts as so much work towards the next look for Ctrl-C."""

    own_operands: ClassVar[int] = 0
    own_arguments: ClassVar[int] = 0

    @property
    def inits(self) -> Sequence[SSAValue]:
        return self.operands[self.own_operands :]

    @property
    def iter_args(self) -> Sequence[SSAValue]:
        return self.body.args[self.own_arguments :]

    @property
    def following(self) -> Sequence[SSAValue]:
        """The `iter_args` of the next step."""
        return yielded(self.body)[self.own_operands :]

    def validate(self) -> None:
        super().validate()
        for values in (self.inits, self.iter_args):
            require([x.type for x in values] == list(self.result_types), "its iter_args need one type each")
        require(not isinstance(self.body.last_op, ReturnOp), "its block cannot end in a return")
        self.require_yield(self.body, self.operand_types)

    def print_rest(self, printer: Printer) -> None:
        def print_pair(pair: tuple[SSAValue, SSAValue]) -> None:
            printer.print_list(pair, printer.print_ssa_value, " = ")

        if self.inits:
            printer.print_string(" iter_args")
            with printer.in_parens():
                printer.print_list(zip(self.iter_args, self.inits, strict=True), print_pair)
        self.print_parameters(printer)
        self.print_body(printer)

    @classmethod
    def parse_rest(cls, parser: Parser, operands: list[SSAValue], arguments: list[Parser.Argument]) -> Self:
        def pair() -> None:
            name = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            operands.append(init := parse_operand(parser))
            arguments.append(name.resolve(init.type))

        if parser.parse_optional_keyword("iter_args"):
            parser.parse_comma_separated_list(parser.Delimiter.PAREN, pair)
        parameters, types = cls.parse_parameters(parser), [x.type for x in operands[cls.own_operands :]]
        return cls.make(operands, types, [_with_block(parser.parse_region(arguments))], **parameters)


class ForOp(CarryingOp):
    """Runs its block for each value of a variable, in order. The block yields the next `iter_args`."""

    name = "kernel.for"
    own_arguments = 1

    @property
    def variable(self) -> SSAValue:
        return self.body.args[0]

    @property
    def extent(self) -> int:
        return extent_of(self.variable)

    def validate(self) -> None:
        super().validate()
        extent_of(self.variable)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_variable(printer, self.variable)
        self.print_rest(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_rest(parser, [], [parse_variable(parser)])


class WhileOp(CarryingOp):
    """Its first operand says whether to start. Its block yields whether to go on, and the next `iter_args`.

    A program has no values but buffers. There the operand is a buffer of one element, which the block clears.
    """

    name = "kernel.while"
    traits = OpTraits(lambda: (NoTerminator(), MemoryReadEffect(), RecursiveMemoryEffect()))
    own_operands = 1
    most_steps = Parameter[int | None](None)
    steps = Parameter[int | None](None)
    """As in `ten.while`."""
    charge = Parameter[int | None](None)
    """Like `poll`, but the look is left to a loop around it."""

    @property
    def is_in_program(self) -> bool:
        return isinstance(self.operands[0].type, BufferType)

    def validate(self) -> None:
        if any(isinstance(op, KernelOp) for op in ancestors(self)):
            require(self.operand_types[0] == _TRUTH, "starts on a bool")
            super().validate()
        else:
            require(list(self.operand_types) == [BufferType((BOOL, 1))], "takes one bool")
            require(len(self.regions) == 1, "needs one block")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.operands[0])
        self.print_rest(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_rest(parser, [parse_operand(parser)], [])


class IfOp(ControlOp):
    """Runs its first block if its operand holds, and else its second. Each yields the results, or returns."""

    name = "kernel.if"

    @property
    def blocks(self) -> list[Block]:
        return [region.block for region in self.regions]

    def validate(self) -> None:
        super().validate()
        require(list(self.operand_types) == [_TRUTH], "takes one bool")
        require(len(self.blocks) == 2 and not any(x.args for x in self.blocks), "has two plain blocks")
        require(not all(isinstance(x.last_op, ReturnOp) for x in self.blocks), "only one block may return")
        for block in self.blocks:
            self.require_yield(block, self.result_types)

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)
        if self.results:
            printer.print_string(f" : {', '.join(map(str, self.result_types))}")
        self.print_body(printer)
        if self.blocks[1].ops:
            printer.print_string(" else ")
            printer.print_region(self.regions[1])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, types = parse_operand(parser), []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_array_type(parser))
        then = parser.parse_region()
        otherwise = parser.parse_region() if parser.parse_optional_keyword("else") else Region()
        return cls.make([condition], types, [_with_block(then), _with_block(otherwise)])


class ReturnOp(Terminator):
    """Leaves the kernel from a branch, which is how a check inside a loop fails."""

    name = "kernel.return"
    traits = OpTraits(lambda: (IsTerminator(), MayFail()))

    def validate(self) -> None:
        require(isinstance(self.parent_op(), IfOp) and not self.operands, "must end a branch, with no values")
        require(not any(isinstance(op, LoopOp) for op in ancestors(self)), "can leave only for and while")


def may_return(op: Operation) -> bool:
    return any(isinstance(inner, ReturnOp) for inner in op.walk())


def _with_block(region: Region) -> Region:
    return region if region.blocks else Region(Block())
