"""Calls of private functions. A callee stands before its callers in their module, so none is recursive."""

from collections.abc import Sequence, Set
from itertools import count
from typing import Self

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpTraits
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, get_effects

from tenfold.dialects.base import Parameter
from tenfold.dialects.ten.builder import IRBuilder, Value
from tenfold.dialects.ten.function import FuncOp
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.ten.regions import require_types, returned, types_of
from tenfold.dialects.types import ArrayType, parse_array_type


class CalleeEffect(MemoryEffect):
    """The op has the effects of all that its callee holds."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance] | None:
        assert isinstance(op, CallOp)
        effects = list(map(get_effects, op.callee.body.walk()))
        return None if None in effects else frozenset().union(*filter(None, effects))


class CallOp(Primitive):
    """Does what the body of the function `symbol` would do in its place, in the caller's frame state."""

    name = "ten.call"
    traits = OpTraits(lambda: (CalleeEffect(),))
    symbol = Parameter[str]()

    @classmethod
    def emit(cls, builder: IRBuilder, callee: FuncOp, operands: Sequence[Value]) -> list[Value]:
        op = cls.make([x.handle for x in operands], types_of(returned(callee.body)), symbol=callee.symbol)
        builder.insert(op)
        return [builder.wrap(result) for result in op.results]

    @property
    def callee(self) -> FuncOp:
        function: Operation | None = function_around(self)
        while function is not None and (function := function.prev_op) is not None:
            if isinstance(function, FuncOp) and function.private and function.symbol == self.symbol:
                return function
        raise ValueError(f"no private function @{self.symbol} stands before this one")

    def expected_types(self) -> tuple[ArrayType, ...]:
        body = self.callee.body
        require_types(types_of(self.operands), types_of(body.args), f"the operands of @{self.symbol}")
        return types_of(returned(body))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.symbol)
        with printer.in_parens():
            printer.print_list(self.operands, printer.print_ssa_value)
        if self.results:
            printer.print_string(f" : {', '.join(map(str, self.result_types))}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        symbol, types = parser.parse_symbol_name().data, []
        with parser.in_parens():
            operands = cls.parse_operands(parser)
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_array_type(parser))
        return cls.make(operands, types, symbol=symbol)


def function_around(code: Operation | Block) -> FuncOp | None:
    op = code.parent_op()
    while op is not None and not isinstance(op, FuncOp):
        op = op.parent_op()
    return op


def calls_in(code: Operation | Block) -> list[CallOp]:
    return [op for op in code.walk() if isinstance(op, CallOp)]


def define(name: str, body: Block, before: Operation | None) -> FuncOp:
    """Add a private function to the module of `before`. A name that is taken gets a number."""
    assert before is not None
    assert before.parent is not None
    taken = {getattr(op, "symbol", None) for op in before.parent.ops}
    symbol = next(x for n in count() if (x := f"{name}_{n}" if n else name) not in taken)
    function = FuncOp.around(symbol, body)
    function.private = True
    before.parent.insert_op_before(function, before)
    return function


def drop_uncalled(module: ModuleOp) -> None:
    """Erase the private functions that no other needs."""
    functions = [op for op in module.ops if isinstance(op, FuncOp)]
    called: set[str] = set()
    for function in reversed(functions) if any(each.private for each in functions) else ():
        if function.private and function.symbol not in called:
            module.body.block.erase_op(function)
        else:
            called.update(call.symbol for call in calls_in(function))
