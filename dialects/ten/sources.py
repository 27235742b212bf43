"""Primitives without operands: constants, sizes and `iota`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from xdsl.parser import Parser
from xdsl.printer import Printer

from tenfold.dialects.base import Parameter, define_syntax, require
from tenfold.dialects.dtypes import INDEX, DType, kind
from tenfold.dialects.ten.primitive import Primitive
from tenfold.dialects.types import ArrayType, Shape, array_type, parse_array_type

_MOST_DECIMAL_ELEMENTS = 64


class Literal:
    """An immutable C-ordered array that compares by its bits, so 0.0 and -0.0 differ and NaN is itself."""

    __slots__ = ("array", "bits", "type")

    def __init__(self, array: NDArray[Any]) -> None:
        self.type = array_type(array.shape, array.dtype)
        self.bits = array.tobytes()
        self.array = np.frombuffer(self.bits, self.type.dtype).reshape(array.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self.type == other.type and self.bits == other.bits

    def __hash__(self) -> int:
        return hash(self.bits)

    def __str__(self) -> str:
        """Decimal where that is short and reads back to the same bits; otherwise the bytes in hex."""
        if self.array.size <= _MOST_DECIMAL_ELEMENTS and not self._has_unusual_nan():
            items = [_format_number(item) for item in self.array.reshape(-1)]
            return f"[{', '.join(items)}]" if self.array.ndim else items[0]
        return f'"0x{self.bits.hex()}"'

    def _has_unusual_nan(self) -> bool:
        if kind(self.array.dtype) not in "fc":
            return False
        parts = self.array.reshape(-1).view(self.array.real.dtype)
        with np.errstate(invalid="ignore"):
            found = parts[np.isnan(parts)]
        return found.tobytes() != np.full_like(found, np.nan).tobytes()


def _format_number(number: Any) -> str:
    match kind(number.dtype):
        case "c":
            return f"({_format_number(number.real)}, {_format_number(number.imag)})"
        case "f":
            digits, marker, exponent = str(number).partition("e")
            # MLIR's lexer knows a float by its point.
            point = ".0" if digits[-1].isdigit() and "." not in digits else ""
            return f"{digits}{point}{marker}{exponent}"
    return str(number).lower()


def _parse_number(parser: Parser) -> Any:
    if parser.parse_optional_punctuation("("):
        real = _parse_number(parser)
        parser.parse_punctuation(",")
        imag = _parse_number(parser)
        parser.parse_punctuation(")")
        return complex(real, imag)
    sign = -1 if parser.parse_optional_punctuation("-") else 1
    word = parser.parse_optional_keyword_in(("inf", "nan"))
    return sign * (float(word) if word else parser.parse_number(allow_boolean=True))


class ConstantOp(Primitive):
    name = "ten.constant"
    value = Parameter[Literal]()

    @classmethod
    def infer(cls, *, value: Literal) -> ArrayType:
        return value.type

    @classmethod
    def evaluate(cls, *, value: Literal) -> Any:
        return value.array

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.value} : {self.value.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_literal(parser)
        return cls.make((), [value.type], value=value)


def parse_literal(parser: Parser) -> Literal:
    """Parse `1.5 : f32`, `[1, 2] : i64[2]` or `"0x0000c0ff" : f32`."""
    start = parser.pos
    digits = parser.parse_optional_str_literal()
    if digits is None:
        square = parser.Delimiter.SQUARE
        items = parser.parse_optional_comma_separated_list(square, lambda: _parse_number(parser))
        items = [_parse_number(parser)] if items is None else items
    parser.parse_punctuation(":")
    declared = parse_array_type(parser)
    flat: NDArray[Any]
    try:
        if digits is not None:
            flat = np.frombuffer(bytes.fromhex(digits.removeprefix("0x")), declared.dtype)
        else:
            flat = np.array(items, declared.dtype)
            require(kind(declared.dtype) in "fc" or flat.tolist() == items, "it would change the values")
        return Literal(flat.reshape(declared.shape))
    except (TypeError, ValueError, OverflowError) as error:
        parser.raise_error(f"this constant is not a valid {declared}: {error}", start)


define_syntax("dense", Literal, lambda value: f"{value} : {value.type}", parse_literal)


class SizeOp(Primitive):
    """The value of a symbolic size, as an i64."""

    name = "ten.size"
    value = Parameter[int]()

    @classmethod
    def infer(cls, *, value: int) -> ArrayType:
        return array_type((), INDEX)

    @classmethod
    def evaluate(cls, *, value: int) -> Any:
        return np.array(value, INDEX)


class IotaOp(Primitive):
    """0, 1, 2, ... as i64."""

    name = "ten.iota"
    shape = Parameter[Shape]()

    @classmethod
    def infer(cls, *, shape: Shape) -> ArrayType:
        require(len(shape) == 1, "the result has one axis")
        return array_type(shape, INDEX)

    @classmethod
    def evaluate(cls, *, shape: Shape) -> Any:
        return np.arange(shape[0], dtype=INDEX)


class EmptyOp(Primitive):
    """An array whose elements are all about to be overwritten, and may be anything until then."""

    name = "ten.empty"
    shape = Parameter[Shape]()
    dtype = Parameter[DType]()

    @classmethod
    def infer(cls, *, shape: Shape, dtype: DType) -> ArrayType:
        return array_type(shape, dtype)

    @classmethod
    def evaluate(cls, *, shape: Shape, dtype: DType) -> Any:
        return np.ones(shape, dtype)
