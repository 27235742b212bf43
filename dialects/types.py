"""The array type, written `f32[4, 8]`."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import Data, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from tenfold.dialects.affine.sizes import Size, hint, is_empty, lowest, plausibly, text
from tenfold.dialects.dtypes import DTYPES, NAMES, DType
from tenfold.dialects.size_syntax import parse_size

Shape: TypeAlias = tuple[int, ...]
"""Each entry may also be a symbolic `Size`."""

MAX_RANK = 64


@irdl_attr_definition
class ArrayType(Data[tuple[Shape, DType]], TypeAttribute):
    """A shape and a dtype. Scalars have rank 0."""

    name = "ten.array"

    @property
    def shape(self) -> Shape:
        return self.data[0]

    @property
    def dtype(self) -> DType:
        return self.data[1]

    @property
    def ndim(self) -> int:
        return len(self.data[0])

    @property
    def size(self) -> int:
        return math.prod(self.data[0])

    @property
    def is_empty(self) -> bool:
        """Whatever its symbolic sizes are."""
        return is_empty(self.data[0])

    @property
    def size_hint(self) -> int:
        return hint(math.prod(self.data[0]))

    def __str__(self) -> str:
        return f"{NAMES[self.dtype]}[{', '.join(map(text, self.shape))}]" if self.shape else NAMES[self.dtype]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Shape, DType]:
        with parser.in_angle_brackets():
            return parse_array_type(parser).data

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self}>")


def array_type(shape: Iterable[int], dtype: DTypeLike) -> ArrayType:
    shape = tuple(shape)
    # A later trace may know less of the same symbols.
    return (_interned.__wrapped__ if Size in map(type, shape) else _interned)(shape, np.dtype(dtype))


@lru_cache(maxsize=4096)
def _interned(shape: Shape, dtype: DType) -> ArrayType:
    if dtype not in NAMES:
        raise TypeError(f"dtype {dtype} is not supported")
    if len(shape) > MAX_RANK:
        raise ValueError(f"an array has at most {MAX_RANK} axes, but this would have {len(shape)}")
    if not all(plausibly(size, ">=", 0) for size in shape):
        raise ValueError(f"{shape} is not a valid shape")
    if math.prod(max(int(lowest(size)), 1) for size in shape) * dtype.itemsize >= 2**63:
        raise ValueError(f"array is too big: {dtype} of shape {shape} would take over 2**63 bytes")
    # Looking the name up again folds aliases, such as longlong and int64, into one dtype object.
    return ArrayType(
        (tuple(size if type(size) is Size else int(size) for size in shape), DTYPES[NAMES[dtype]])
    )


def type_of(value: SSAValue) -> ArrayType:
    found = value.type
    assert isinstance(found, ArrayType)
    return found


def dense_strides(shape: Sequence[int]) -> Shape:
    """The strides, in elements, of a C-ordered array."""
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= size if type(size) is Size else max(size, 1)
    return tuple(reversed(strides))


def parse_dtype(parser: AttrParser) -> DType:
    name = parser.parse_optional_keyword_in(DTYPES)
    if name is None:
        parser.raise_error(f"expected a dtype: one of {', '.join(DTYPES)}")
    return DTYPES[name]


def parse_array_type(parser: AttrParser) -> ArrayType:
    dtype = parse_dtype(parser)
    shape = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_size(parser))
    try:
        return array_type(shape or (), dtype)
    except ValueError as error:
        parser.raise_error(str(error))
