"""The ops inside a kernel that touch memory or indices. Arithmetic there is `ten`'s, on scalars."""

from collections.abc import Iterable, Sequence
from typing import Self

from xdsl.ir import OpTraits, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, MemoryReadEffect, MemoryWriteEffect, NoMemoryEffect, Pure

from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import possibly
from tenfold.dialects.base import Op, Parameter, parse_operand, require
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.kernel.types import (
    BufferType,
    IndexType,
    buffer_of,
    extent_of,
    parse_buffer_type,
    parse_extent,
    parse_index,
    printed_name,
)
from tenfold.dialects.types import array_type, parse_array_type


def require_inside(index: Index, buffer: BufferType) -> None:
    # The bounds of an expression that divides are not tight, so they prove nothing.
    inside = not index.is_linear or (possibly(index.low, ">=", 0) and possibly(index.high, "<", buffer.size))
    require(inside, f"offsets {index.low} to {index.high} leave the buffer {buffer}")


class IndexedOp(Op):
    """Has an index expression, whose variable `n` stands for `variables[n]`."""

    index = Parameter[Index]()

    @property
    def leading(self) -> int:
        """How many operands come before the variables."""
        return 0

    @property
    def variables(self) -> Sequence[SSAValue]:
        return self.operands[self.leading :]

    def validate(self) -> None:
        declared = {Var(position, extent_of(value)) for position, value in enumerate(self.variables)}
        require(self.index.variables <= declared, "the index does not fit its operands")

    def print_index(self, printer: Printer) -> None:
        names = [printed_name(printer, value) for value in self.variables]
        printer.print_string(f"[{self.index.format(lambda var: names[var.id])}]")

    @staticmethod
    def parse_index(parser: Parser) -> tuple[Index, list[SSAValue]]:
        variables: list[SSAValue] = []

        def variable() -> Var:
            value = parse_operand(parser)
            if not isinstance(value.type, IndexType):
                parser.raise_error(f"expected an index, not {value.type}")
            if value not in variables:
                variables.append(value)
            return Var(variables.index(value), value.type.data)

        return parse_index(parser, variable), variables


def var_of(value: SSAValue) -> Var:
    """A variable under a name that all the ops of a kernel agree on."""
    return Var(id(value), extent_of(value))


def offset_of(op: IndexedOp) -> Index:
    """The op's index, over such variables."""
    return op.index.substitute(
        {Var(position, extent_of(x)): Index.of(var_of(x)) for position, x in enumerate(op.variables)}
    )


def bound(offset: Index, candidates: Iterable[SSAValue]) -> tuple[Index, list[SSAValue]]:
    """The inverse of `offset_of`: an index over operand positions, and those operands."""
    variables = [x for x in dict.fromkeys(candidates) if var_of(x) in offset.variables]
    positions = {var_of(x): Index.of(Var(position, extent_of(x))) for position, x in enumerate(variables)}
    return offset.substitute(positions), variables


class LoadOp(IndexedOp):
    name = "kernel.load"
    traits = OpTraits(lambda: (MemoryReadEffect(),))

    @property
    def leading(self) -> int:
        return 1

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    def validate(self) -> None:
        super().validate()
        require_inside(self.index, buffer_of(self.buffer))
        require(self.result.type == array_type((), buffer_of(self.buffer).dtype), "gives one element")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.buffer)
        self.print_index(printer)
        printer.print_string(f" : {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        buffer = parse_operand(parser)
        index, variables = cls.parse_index(parser)
        parser.parse_punctuation(":")
        return cls.make([buffer, *variables], [parse_array_type(parser)], index=index)


class StoreOp(IndexedOp):
    """With a guard, it touches memory only where that holds."""

    name = "kernel.store"
    traits = OpTraits(lambda: (MemoryWriteEffect(),))
    guarded = Parameter[bool](False)

    @property
    def leading(self) -> int:
        return 2 + self.guarded

    @property
    def guard(self) -> SSAValue | None:
        return self.operands[2] if self.guarded else None

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    @property
    def value(self) -> SSAValue:
        return self.operands[1]

    def validate(self) -> None:
        super().validate()
        require_inside(self.index, buffer_of(self.buffer))
        require(self.value.type == array_type((), buffer_of(self.buffer).dtype), "takes one element")
        require(self.guard is None or self.guard.type == array_type((), BOOL), "a guard must be a bool")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list((self.value, self.buffer), printer.print_ssa_value)
        self.print_index(printer)
        if self.guard is not None:
            printer.print_string(" if ")
            printer.print_ssa_value(self.guard)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_operand(parser)
        parser.parse_punctuation(",")
        buffer = parse_operand(parser)
        index, variables = cls.parse_index(parser)
        guards = [parse_operand(parser)] if parser.parse_optional_keyword("if") else []
        return cls.make([buffer, value, *guards, *variables], index=index, guarded=bool(guards))


class PositionOp(IndexedOp):
    """The value of an index expression, as an i64."""

    name = "kernel.position"
    traits = OpTraits(lambda: (Pure(),))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.print_index(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        index, variables = cls.parse_index(parser)
        return cls.make(variables, [array_type((), INDEX)], index=index)


class ClampOp(Op):
    """Turns an i64 into an index, by clamping it into range. That does nothing where it is `proved`."""

    name = "kernel.clamp"
    traits = OpTraits(lambda: (NoMemoryEffect(),))
    proved = Parameter[bool](False)

    def validate(self) -> None:
        require(tuple(self.operand_types) == (array_type((), INDEX),), "takes one i64")
        extent_of(self.result)

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)
        printer.print_string(f" < {extent_of(self.result)}")
        self.print_parameters(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_operand(parser)
        parser.parse_punctuation("<")
        return cls.make([value], [IndexType(parse_extent(parser))], **cls.parse_parameters(parser))


class BufferOp(Op):
    """Defines a buffer."""

    traits = OpTraits(lambda: (MemoryAllocEffect(),))

    def validate(self) -> None:
        buffer_of(self.result)

    def print(self, printer: Printer) -> None:
        self.print_parameters(printer)
        printer.print_string(f" : {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parameters = cls.parse_parameters(parser)
        parser.parse_punctuation(":")
        return cls.make((), [parse_buffer_type(parser)], **parameters)


class LocalOp(BufferOp):
    """A small buffer that lives for one run of its block, such as the row of a softmax."""

    name = "kernel.local"
