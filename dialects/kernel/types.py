"""The `kernel` dialect's types, and the text form of index expressions."""

import re
from collections.abc import Callable

from xdsl.ir import Data, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import ENDLESS, ENDLESS_SYMBOL, hint, long_division, provably, symbols_of
from tenfold.dialects.base import define_syntax
from tenfold.dialects.dtypes import NAMES, DType
from tenfold.dialects.size_syntax import parse_size
from tenfold.dialects.types import parse_array_type


@irdl_attr_definition
class BufferType(Data[tuple[DType, int]], TypeAttribute):
    """Flat, mutable memory for `size` elements. The ops write it as `f32[1024]`."""

    name = "kernel.buffer"

    @property
    def dtype(self) -> DType:
        return self.data[0]

    @property
    def size(self) -> int:
        return self.data[1]

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_endless(self) -> bool:
        return ENDLESS_SYMBOL in symbols_of([self.size])

    @property
    def row_bytes(self) -> int:
        """Of an endless buffer."""
        return long_division(self.nbytes, ENDLESS)[0]

    @property
    def bytes_hint(self) -> int:
        return hint(self.nbytes)

    def __str__(self) -> str:
        return f"{NAMES[self.dtype]}[{self.size}]"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[DType, int]:
        with parser.in_angle_brackets():
            return parse_buffer_type(parser).data

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self}>")


@irdl_attr_definition
class IndexType(Data[int], TypeAttribute):
    """An integer known to lie in `0 .. extent - 1`, which is what makes addresses provably safe."""

    name = "kernel.index"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        with parser.in_angle_brackets():
            return parse_extent(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def buffer_of(value: SSAValue) -> BufferType:
    if not isinstance(value.type, BufferType):
        raise TypeError(f"expected a buffer, not {value.type}")
    return value.type


def extent_of(value: SSAValue) -> int:
    if not isinstance(value.type, IndexType):
        raise TypeError(f"expected an index, not {value.type}")
    return value.type.data


def printed_name(printer: Printer, value: SSAValue) -> str:
    # xDSL can print a value's name, but has no public way to ask for it.
    return f"%{printer._ssa_values.get(value, '?')}"


def parse_buffer_type(parser: AttrParser) -> BufferType:
    array = parse_array_type(parser)
    if array.ndim != 1:
        parser.raise_error("a buffer has one axis")
    return BufferType((array.dtype, array.size))


def parse_extent(parser: AttrParser) -> int:
    extent = parse_size(parser)
    if provably(extent, "<", 1):
        parser.raise_error("expected a positive number")
    return extent


def parse_index(parser: AttrParser, parse_variable: Callable[[], Var]) -> Index:
    """Parse what `Index.format` prints, in square brackets. Symbolic sizes stand in braces."""

    def optional_number() -> int | None:
        if not parser.parse_optional_punctuation("{"):
            return parser.parse_optional_integer(allow_boolean=False, allow_negative=False)
        size = parse_size(parser)
        parser.parse_punctuation("}")
        return size

    def atom() -> Index:
        if not parser.parse_optional_punctuation("("):
            return Index.of(parse_variable())
        inner = expression()
        if operator := parser.parse_optional_keyword_in(("floordiv", "mod")):
            divisor = optional_number() or parser.raise_error("expected a positive number")
            inner = inner // divisor if operator == "floordiv" else inner % divisor
        parser.parse_punctuation(")")
        return inner

    def term() -> Index:
        if (number := optional_number()) is None:
            return atom()
        return atom() * number if parser.parse_optional_punctuation("*") else Index.of(number)

    def expression() -> Index:
        total = term() * -1 if parser.parse_optional_punctuation("-") else term()
        while sign := parser.parse_optional_punctuation("+") or parser.parse_optional_punctuation("-"):
            total = total + term() if sign == "+" else total - term()
        return total

    with parser.in_square_brackets():
        return expression()


def _format_alone(index: Index) -> str:
    """With the ranges of its variables, as in `(v0 < 4, v1 < 8) [8 * v0 + v1]`."""
    ranges = ", ".join(f"v{var.id} < {var.extent}" for var in sorted(index.variables))
    return f"({ranges}) [{index!r}]"


def _parse_alone(parser: AttrParser) -> Index:
    def declaration() -> tuple[str, Var]:
        name = parser.parse_identifier()
        if not re.fullmatch("v[0-9]{1,9}", name):
            parser.raise_error(f"expected a variable such as v0, not {name}")
        parser.parse_punctuation("<")
        return name, Var(int(name[1:]), parse_extent(parser))

    def variable() -> Var:
        if (name := parser.parse_optional_keyword_in(variables)) is None:
            parser.raise_error("expected one of the index's variables")
        return variables[name]

    variables = dict(parser.parse_comma_separated_list(parser.Delimiter.PAREN, declaration))
    return parse_index(parser, variable)


define_syntax("index", Index, _format_alone, _parse_alone)
