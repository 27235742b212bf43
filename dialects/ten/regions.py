"""Primitives that hold blocks, and the means to build and splice those.

A block sees nothing but its arguments, so a pass treats it just as it treats a function's body.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeAlias

from numpy.typing import NDArray
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, OpTraits, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import RecursiveMemoryEffect

from tenfold.dialects.affine.sizes import symbols_of
from tenfold.dialects.base import require, require_definitions_first
from tenfold.dialects.data_sizes import Binder, copies_of
from tenfold.dialects.ten.builder import IRBuilder, Value
from tenfold.dialects.ten.function import ReturnOp
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.types import ArrayType, parse_array_type, type_of

Arrays: TypeAlias = list[NDArray[Any]]
RunBlock: TypeAlias = Callable[[Block, Arrays], Arrays]


class RegionOp(Primitive):
    """Its type rule takes `blocks` beside its parameters, and it is evaluated by `run`."""

    traits = OpTraits(lambda: (RecursiveMemoryEffect(),))

    @classmethod
    def emit(
        cls, builder: IRBuilder, operands: Sequence[Value], blocks: Sequence[Block], **parameters: Any
    ) -> list[Value]:
        parameters = cls.with_defaults(parameters)
        types = cls.infer(*(operand.type for operand in operands), blocks=blocks, **parameters)
        assert isinstance(types, tuple)
        op = cls.make([x.handle for x in operands], types, [Region(block) for block in blocks], **parameters)
        builder.insert(op)
        return [builder.wrap(result) for result in op.results]

    @property
    def blocks(self) -> list[Block]:
        return [region.block for region in self.regions]

    def run(self, operands: Arrays, run_block: RunBlock) -> Arrays:
        raise NotImplementedError(f"{self.name} has no evaluation of its own: its pass must expand it first")

    def expected_types(self) -> Any:
        for block in self.blocks:
            require(isinstance(block.last_op, ReturnOp), "each block must end in ten.return")
            require_definitions_first(block)
            bound = {op.size for op in block.ops if isinstance(op, Binder)}
            escapes = bound and bound.intersection(symbols_of(x.shape for x in types_of(returned(block))))
            require(not escapes, "a block cannot give an array of a size that it binds")
        return self.infer(*self.operand_types, blocks=self.blocks, **self.parameters)

    def print(self, printer: Printer) -> None:
        def print_argument(argument: SSAValue) -> None:
            printer.print_ssa_value(argument)
            printer.print_string(f": {argument.type}")

        super().print(printer)
        for region in self.regions:
            printer.print_string(" ")
            with printer.in_parens():
                printer.print_list(region.block.args, print_argument)
            printer.print_string(" ")
            printer.print_region(region, print_entry_block_args=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def argument() -> Parser.Argument:
            name = parser.parse_argument(expect_type=False)
            parser.parse_punctuation(":")
            return name.resolve(parse_array_type(parser))

        op, in_parens = super().parse(parser), parser.Delimiter.PAREN
        while (arguments := parser.parse_optional_comma_separated_list(in_parens, argument)) is not None:
            op.add_region(parser.parse_region(arguments))
        return op


def primitives(block: Block) -> list[Primitive]:
    return [op for op in block.ops if isinstance(op, Primitive)]


def returned(block: Block) -> list[SSAValue]:
    assert isinstance(block.last_op, ReturnOp)
    return list(block.last_op.operands)


def types_of(values: Iterable[SSAValue]) -> tuple[ArrayType, ...]:
    return tuple(map(type_of, values))


def require_types(found: Iterable[ArrayType], expected: Iterable[ArrayType], what: str) -> None:
    found, expected = list(found), list(expected)
    if found != expected:
        raise TypeError(
            f"{what} must be ({', '.join(map(str, expected))}), not ({', '.join(map(str, found))})"
        )


def build_block(
    types: Iterable[ArrayType],
    body: Callable[[IRBuilder, list[Value]], Iterable[Value]],
    location: LocationAttr,
) -> Block:
    """The block that `body` builds from its arguments."""
    builder = IRBuilder(block := Block(arg_types=list(types)))
    builder.location = location
    results = [value.handle for value in body(builder, [builder.wrap(x) for x in block.args])]
    builder.insert(ReturnOp.make(results))
    return block


def splice(builder: IRBuilder, block: Block, arguments: Sequence[Value]) -> list[Value]:
    """Emit a copy of a block's ops, which keep their source lines, and give what it returns."""
    values: dict[SSAValue, SSAValue] = dict(zip(block.args, (x.handle for x in arguments), strict=True))
    for op, copy in copies_of(primitives(block), values):
        builder.insert(copy)
        copy.location = op.location
    return [builder.wrap(values[result]) for result in returned(block)]
