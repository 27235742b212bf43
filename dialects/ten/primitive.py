"""The base class of the `ten` dialect's primitives."""

from typing import Any, Self

from xdsl.ir import OpTraits
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure, is_side_effect_free

from tenfold.dialects.affine.sizes import (
    Size,
    is_exactly,
    is_from_data,
    oracle,
    possibly,
    same_shape,
)
from tenfold.dialects.base import Op, require
from tenfold.dialects.types import ArrayType, Shape, parse_array_type

# The text form leaves these parameters out, because the result type states them.
_IN_RESULT_TYPE = ("shape", "dtype")


class Primitive(Op):
    """An operation on arrays, defined by a type rule and a NumPy evaluation.

    Both take the operands by position and the parameters by name, and give one result or a tuple.
    """

    traits = OpTraits(lambda: (Pure(),))
    reads_outside = False
    """Whether its results depend on more than its operands."""

    @property
    def has_effect(self) -> bool:
        """By its traits. Such ops keep their order, and are never dropped as dead."""
        return not is_side_effect_free(self)

    @classmethod
    def infer(cls, *operands: Any, **parameters: Any) -> ArrayType | tuple[ArrayType, ...]:
        raise NotImplementedError

    @classmethod
    def evaluate(cls, *operands: Any, **parameters: Any) -> Any:
        raise NotImplementedError

    def expected_types(self) -> Any:
        return self.infer(*self.operand_types, **self.parameters)

    def validate(self) -> None:
        require(all(isinstance(t, ArrayType) for t in self.operand_types), "operands must be arrays")
        expected = as_tuple(self.expected_types())
        if expected != tuple(self.result_types):
            raise TypeError(f"the result is {_listed(expected)}, not {_listed(self.result_types)}")

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)
        self.print_parameters(printer, omit=_IN_RESULT_TYPE)
        if self.results:
            printer.print_string(f" : {_listed(self.result_types)}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = cls.parse_operands(parser)
        parameters = cls.parse_parameters(parser, omit=_IN_RESULT_TYPE)
        types = []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_array_type(parser))
        for name in cls.declared.keys() & _IN_RESULT_TYPE:
            if not types:
                parser.raise_error("expected ':' and the result type")
            parameters[name] = getattr(types[0], name)
        return cls.make(operands, types, **parameters)


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def require_axes(axes: Shape, ndim: int, *, increasing: bool = True) -> None:
    valid = len(set(axes)) == len(axes) and all(0 <= axis < ndim for axis in axes)
    require(valid, f"{list(axes)} are not distinct axes of an array of rank {ndim}")
    require(not increasing or list(axes) == sorted(axes), f"axes {list(axes)} must increase")


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule, without the limit of 32 axes that `np.broadcast_shapes` has."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if is_exactly(size, 1):
                continue
            longer = _longer(result[axis], size)
            if stretches_to(result[axis], longer) and (longer is size or stretches_to(size, longer)):
                result[axis] = longer
            elif is_from_data(result[axis], size) or size != 1:
                listed = " ".join(str(shape).replace(" ", "") for shape in shapes)
                raise ValueError(f"operands could not be broadcast together with shapes {listed} ")
    return tuple(result)


def _longer(a: int, b: int) -> int:
    """The size to which the two broadcast, if they do and either is from data. Otherwise `b`."""
    if is_exactly(a, 1) or not is_from_data(a, b) or same_shape((a,), (b,)) or not (asked := oracle.get()):
        return b
    for first, second in (a, b), (b, a):
        if not is_from_data(first):
            return second if first == 1 else first
    assert isinstance(a, Size) and isinstance(b, Size)
    return asked.broadcast(a, b)


def stretches_to(size: int, wanted: int) -> bool:
    """Whether an axis broadcasts to this size. The order of the questions spares a guard."""
    if type(size) is Size and (asked := oracle.get()) and is_from_data(size) and possibly(size, "==", 1):
        return same_shape((size,), (wanted,)) or asked.stretches(size, wanted)
    return is_exactly(size, 1) or size == wanted or size == 1


def _listed(types: Any) -> str:
    return ", ".join(map(str, types)) or "nothing"
