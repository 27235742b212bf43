"""How dtypes and numbers are spelled as LLVM vectors."""

import struct
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

from llvmlite import ir

from tenfold.codegen.elements import is_narrow_float
from tenfold.dialects.dtypes import BOOL, DType, kind, real_dtype
from tenfold.runtime.scaffold import I1, I32, VOID, call, i32, mangled


@cache
def register_type(dtype: DType) -> ir.Type:
    """The scalar type of one part of a value while it is computed with."""
    if kind(dtype) in "fc":
        return ir.DoubleType() if real_dtype(dtype).itemsize == 8 else ir.FloatType()
    return I1 if dtype == BOOL else ir.IntType(8 * dtype.itemsize)


def memory_type(dtype: DType) -> ir.Type:
    """The scalar type of one part of a value in an array."""
    return ir.IntType(8 * dtype.itemsize) if dtype == BOOL or is_narrow_float(dtype) else register_type(dtype)


def spelled(element: ir.Type, number: Any) -> str:
    if isinstance(element, ir.IntType):
        return f"{element} {int(number)}"
    return f"{element} 0x{struct.pack('>d', float(number)).hex()}"


class Verbatim(ir.FormattedConstant):
    """A constant given as text. llvmlite's own would copy the text into each lane of a vector."""

    def __init__(self, type: ir.Type, text: str) -> None:
        self.type, self.constant = type, text


class Splat(Verbatim):
    """One number in every lane, in a form that prints quickly and remembers the number."""

    def __init__(self, vector: ir.VectorType, number: Any) -> None:
        super().__init__(vector, f"splat ({spelled(vector.element, number)})")
        self.number = number


def listed(element: ir.Type, numbers: Iterable[Any]) -> ir.Constant:
    items = [spelled(element, number) for number in numbers]
    return Verbatim(ir.VectorType(element, len(items)), f"<{', '.join(items)}>")


def intrinsic(code: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
    """Call an intrinsic that is overloaded on the type of its first operand, and gives that type."""
    return call(code, f"llvm.{name}.{mangled(operands[0].type)}", operands[0].type, operands)


def prefetch_line(code: ir.IRBuilder, pointer: ir.Value) -> None:
    for_reading, into_l2, as_data = i32(0), i32(2), i32(1)
    call(code, "llvm.prefetch.p0", VOID, [pointer, for_reading, into_l2, as_data])


class _LaneNumbers(ir.Constant):
    """A shuffle's mask as text. llvmlite would build, check and print a constant for each lane."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self.type, self.constant = ir.VectorType(I32, len(numbers)), ()
        self._text = f"<{', '.join(f'i32 {number}' for number in numbers)}>"

    def _get_reference(self) -> str:
        return self._text


@lru_cache(maxsize=1024)
def lane_numbers(numbers: tuple[int, ...] | range) -> ir.Constant:
    return _LaneNumbers(numbers)


def split(code: ir.IRBuilder, vector: ir.Value, lanes: int) -> list[ir.Value]:
    if vector.type.count == lanes:
        return [vector]
    starts = range(0, vector.type.count, lanes)
    return [code.shuffle_vector(vector, vector, lane_numbers(range(at, at + lanes))) for at in starts]


def concatenate(code: ir.IRBuilder, pieces: list[ir.Value]) -> ir.Value:
    while len(pieces) > 1:
        both = lane_numbers(range(2 * pieces[0].type.count))
        pieces = [code.shuffle_vector(a, b, both) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0]


def all_zeros(kind: ir.Type) -> ir.Constant:
    return Verbatim(kind, "zeroinitializer")


def shuffle(
    code: ir.IRBuilder, first: ir.Value, lanes: Sequence[int], second: ir.Value | None = None
) -> ir.Value:
    second = all_zeros(first.type) if second is None else second
    return code.shuffle_vector(first, second, lane_numbers(tuple(lanes)))
