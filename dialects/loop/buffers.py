"""The ops that declare buffers. Blocks have no arguments, so each buffer is known by its declaration."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Self, cast

from xdsl.ir import Data, OpTraits, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryAllocEffect, Pure

from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import endless_axis, hint
from tenfold.dialects.base import Op, Parameter, require
from tenfold.dialects.dtypes import DType
from tenfold.dialects.kernel.program import span
from tenfold.dialects.ten.sources import Literal, parse_literal
from tenfold.dialects.types import ArrayType, Shape, array_type, dense_strides, parse_array_type

_span = lru_cache(maxsize=1024)(span)


@irdl_attr_definition
class MemoryType(Data[ArrayType], TypeAttribute):
    """Mutable memory for an array, like MLIR's `memref`. The ops write it as `f32[4, 8]`."""

    name = "loop.memory"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> ArrayType:
        with parser.in_angle_brackets():
            return parse_array_type(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


class Buffer(Op):
    """Declares memory for an array. `strides` count elements; without them, the layout is still open."""

    traits = OpTraits(lambda: (MemoryAllocEffect(),))
    strides = Parameter[Shape | None](None)

    @classmethod
    def of(cls, type: ArrayType, **parameters: Any) -> Self:
        return cls.make((), [MemoryType(type)], **parameters)

    @classmethod
    def dense(cls, shape: Iterable[int], dtype: DType, **parameters: Any) -> Self:
        buffer = cls.of(array_type(shape, dtype), **parameters)
        buffer.strides = buffer.layout
        return buffer

    @property
    def type(self) -> ArrayType:
        return cast(MemoryType, self.results[0].type).data

    @property
    def layout(self) -> Shape:
        """The strides, or those of C order while there are none. An endless axis is always the outermost."""
        shape = self.type.shape
        if self.strides or (axis := endless_axis(shape)) is None:
            return self.strides or dense_strides(shape)
        row, *others = dense_strides((1, *shape[:axis], *shape[axis + 1 :]))
        return *others[:axis], row, *others[axis:]

    @property
    def size(self) -> int:
        """In elements, from the lowest address to the highest."""
        return _span(self.type.shape, self.layout)[1]

    @property
    def is_endless(self) -> bool:
        return endless_axis(self.type.shape) is not None

    @property
    def bytes_hint(self) -> int:
        return hint(self.size) * self.type.dtype.itemsize

    @property
    def is_written_argument(self) -> bool:
        return False

    def offset(self, indices: Iterable[Index]) -> Index:
        strides = self.layout
        return Index.dot(indices, strides, _span(self.type.shape, strides)[0])

    def validate(self) -> None:
        require(isinstance(self.result.type, MemoryType), "declares memory")
        require(self.strides is None or len(self.strides) == self.type.ndim, "needs a stride for each axis")

    def print(self, printer: Printer) -> None:
        self.print_parameters(printer)
        printer.print_string(f" : {self.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parameters = cls.parse_parameters(parser)
        parser.parse_punctuation(":")
        return cls.of(parse_array_type(parser), **parameters)


def declaration(value: SSAValue) -> Buffer:
    if not isinstance(buffer := value.owner, Buffer):
        raise TypeError(f"expected a buffer, not {value.type}")
    return buffer


class ArgumentOp(Buffer):
    """One of the caller's arrays. They are numbered in order."""

    name = "loop.argument"
    written = Parameter[bool](False)

    @property
    def is_written_argument(self) -> bool:
        return self.written


class ResultOp(Buffer):
    name = "loop.result"


class AllocOp(Buffer):
    """A temporary of its block."""

    name = "loop.alloc"


class LocalOp(Buffer):
    """A temporary of a kernel. Each iteration of the `depth` outermost loops around its uses has its own."""

    name = "loop.local"
    depth = Parameter[int](0)


class RegisterOp(Buffer):
    """A temporary of a kernel that needs no memory: a load gives the value that was last stored."""

    name = "loop.register"


class ConstantOp(Buffer):
    """A read-only buffer, in C order."""

    name = "loop.constant"
    traits = OpTraits(lambda: (Pure(),))
    value = Parameter[Literal]()

    @classmethod
    def holding(cls, value: Literal) -> Self:
        return cls.dense(value.type.shape, value.type.dtype, value=value)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.value} : {self.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.holding(parse_literal(parser))
