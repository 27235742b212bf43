"""Functions, with the memory layout that callers see."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.ir import Block, Operation, OpTraits, Region
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove

from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.base import (
    Op,
    Parameter,
    Terminator,
    format_parameter,
    parse_parameter,
    require,
    require_definitions_first,
)
from tenfold.dialects.data_sizes import require_sizes_bound
from tenfold.dialects.ten.external import StatefulOp
from tenfold.dialects.types import ArrayType, Shape, dense_strides, parse_array_type, type_of


class ReturnOp(Terminator):
    name = "ten.return"


class FuncOp(Op):
    """A pure function of arrays.

    Values have no layout; only the boundary does. Strides count elements, and None means C order. An
    argument may have any strides; a result's are those of a dense array with its axes in some order.
    A result whose entry in `into` is an argument's position is not returned but stored over that
    argument. An argument that is written shares no memory with another, or with itself.

    Only `ten.call` reaches a `private` function. That has no such boundary, and no frame state of its own.
    """

    name = "ten.func"
    traits = OpTraits(lambda: (IsolatedFromAbove(),))
    symbol = Parameter[str]()
    argument_strides = Parameter[tuple[Shape | None, ...]]()
    result_strides = Parameter[tuple[Shape | None, ...]]()
    into = Parameter[tuple[int | None, ...]]()
    private = Parameter[bool](False)

    @classmethod
    def around(
        cls,
        symbol: str,
        body: Block,
        argument_strides: Sequence[Shape | None] | None = None,
        result_strides: Sequence[Shape | None] | None = None,
        into: Sequence[int | None] | None = None,
    ) -> Self:
        """A function of `body`, which ends in a `ten.return`."""
        assert body.last_op is not None
        unset = [None] * len(body.last_op.operands)
        return cls.make(
            regions=[Region(body)],
            symbol=symbol,
            argument_strides=tuple(argument_strides or [None] * len(body.args)),
            result_strides=tuple(result_strides or unset),
            into=tuple(into or unset),
        )

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def terminator(self) -> ReturnOp:
        assert isinstance(self.body.last_op, ReturnOp)
        return self.body.last_op

    def validate(self) -> None:
        require(isinstance(self.body.last_op, ReturnOp), "must end in ten.return")
        require_definitions_first(self.body)
        require_sizes_bound(self.body)
        for op in self.body.walk():
            require(op.dialect_name() == "ten" and not isinstance(op, FuncOp), f"cannot hold {op.name}")
        for argument, strides in zip(self.body.args, self.argument_strides, strict=True):
            require(strides is None or len(strides) == type_of(argument).ndim, "needs a stride for each axis")
        written = [position for position in self.into if position is not None]
        require(len(set(written)) == len(written), "two results are stored into one argument")
        results = zip(self.terminator.operands, self.result_strides, self.into, strict=True)
        for result, strides, position in results:
            if position is not None:
                require(0 <= position < len(self.body.args), f"there is no argument {position}")
                require(result.type == self.body.args[position].type, "a result must fit its argument")
            require(strides is None or _is_dense(type_of(result), strides), "a result must be dense")
        if self.private:
            boundary = *self.argument_strides, *self.result_strides, *self.into
            require(all(x is None for x in boundary), "a private function has no strides and no `into`")
            others = (op for op in (self.parent.ops if self.parent else ()) if op is not self)
            is_taken = any(getattr(op, "symbol", None) == self.symbol for op in others)
            require(not is_taken, f"@{self.symbol} is defined twice")
        for op in self.body.walk():
            if isinstance(op, StatefulOp):
                require(not (self.private and op.sets_state), "a private function has no frame state")
                stored = {n: x for n, x in zip(op.into, op.frame, strict=True) if n is not None}
                require(len(stored) + op.into.count(None) == len(op.into), "a state names an argument twice")
                fits = (n in written and x.type == self.body.args[n].type for n, x in stored.items())
                require(all(fits), "a state must fit the arguments that the function writes")

    def print(self, printer: Printer) -> None:
        def options(array: ArrayType, strides: Shape | None, into: int | None = None) -> str:
            unusual = strides is not None and strides != dense_strides(array.shape)
            layout = f" strides={format_parameter(strides)}" if unusual else ""
            return f"{array}{layout}" + ("" if into is None else f" into={into}")

        printer.print_string(" private " if self.private else " ")
        printer.print_symbol_name(self.symbol)
        with printer.in_parens():
            for argument, strides in zip(self.body.args, self.argument_strides, strict=True):
                printer.print_string(", " if argument.index else "")
                printer.print_ssa_value(argument)
                printer.print_string(f": {options(type_of(argument), strides)}")
        if self.body.last_op is not None:
            results = map(options, map(type_of, self.body.last_op.operands), self.result_strides, self.into)
            printer.print_string(f" -> ({', '.join(results)}) ")
        printer.print_region(self.regions[0], print_entry_block_args=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def option(name: str) -> Any:
            if not parser.parse_optional_keyword(name):
                return None
            parser.parse_punctuation("=")
            return parse_parameter(parser)

        def argument() -> tuple[Parser.Argument, Shape | None]:
            name = parser.parse_argument(expect_type=False)
            parser.parse_punctuation(":")
            return name.resolve(parse_array_type(parser)), option("strides")

        def result() -> tuple[ArrayType, Shape | None, int | None]:
            return parse_array_type(parser), option("strides"), option("into")

        private = parser.parse_optional_keyword("private") is not None
        symbol = parser.parse_symbol_name().data
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, argument)
        parser.parse_punctuation("->")
        start = parser.pos
        results = parser.parse_comma_separated_list(parser.Delimiter.PAREN, result)
        region = parser.parse_region([name for name, _ in arguments])
        last = region.block.last_op if len(region.blocks) == 1 else None
        if not isinstance(last, ReturnOp):
            parser.raise_error("a function is one block that ends in ten.return", start)
        if list(last.operand_types) != [declared for declared, _, _ in results]:
            returned = ", ".join(map(str, last.operand_types))
            parser.raise_error(f"the function returns ({returned}), not what it declares", start)
        return cls.make(
            regions=[region],
            symbol=symbol,
            argument_strides=tuple(strides for _, strides in arguments),
            result_strides=tuple(strides for _, strides, _ in results),
            into=tuple(into for _, _, into in results),
            private=private,
        )


def is_private(op: Operation) -> bool:
    return isinstance(op, FuncOp) and op.private


def _is_dense(array: ArrayType, strides: Shape) -> bool:
    axes = sorted(
        ((s, n) for s, n in zip(strides, array.shape, strict=True) if n != 1),
        key=lambda x: tuple(map(hint, x)),
        reverse=True,
    )
    return not array.size or tuple(s for s, _ in axes) == dense_strides([n for _, n in axes])
