"""A program's named sizes: its arguments' shapes bind them, and `specialized` puts their values in.

Each is alone in some axis of an argument, as `n` is in `f32[2 * n + 1]`. A size from a Python int or a stride
gets an empty argument for that, `i1[0, n]`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Data, Operation

from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import Size, Symbol, as_linear, substitute, symbols_of, text
from tenfold.dialects.base import ParameterAttr, walk
from tenfold.dialects.types import ArrayType, Shape, array_type

OpT = TypeVar("OpT", bound=Operation)

_DECLARATIONS = "ten.sizes"


def argument_shapes(program: Operation) -> list[Shape]:
    """Of a function or a program in any dialect, or of the one in a module."""
    for op in program.ops if isinstance(program, ModuleOp) else [program]:
        if op.name == "ten.func" and not getattr(op, "private", False):
            return [x.type.shape for x in op.regions[0].block.args if isinstance(x.type, ArrayType)]
        if op.name in ("loop.func", "kernel.program"):
            arguments: list[Any] = [x for x in op.regions[0].block.ops if x.name.endswith(".argument")]
            return [(x.type if op.name == "loop.func" else x).shape for x in arguments]
    return []


def bind_by_argument(block: Block, symbol: Symbol) -> BlockArgument:
    return block.insert_arg(array_type((0, Size.of(symbol)), bool), len(block.args))


def symbols_in(program: Operation) -> list[Symbol]:
    return sorted(symbols_of(argument_shapes(program)), key=lambda symbol: symbol.name)


def module_of(function: Operation) -> ModuleOp:
    """It declares what is known of the function's sizes, so that its text says all."""
    symbols = tuple(symbols_in(function))
    return ModuleOp([function], {_DECLARATIONS: ParameterAttr(symbols)} if symbols else {})


def size_sources(program: Operation) -> dict[Symbol, tuple[int, int, int, int]]:
    """For each size, an argument and its axis whose length is `factor * size + constant`, and those two."""
    found: dict[Symbol, tuple[int, int, int, int]] = {}
    for argument, shape in enumerate(argument_shapes(program)):
        for axis, linear in enumerate(map(as_linear, shape)):
            if linear is not None:
                found.setdefault(linear[0], (argument, axis, *linear[1:]))
    return found


def bind(program: Operation, shapes: Sequence[Shape]) -> dict[str, int]:
    """The values of the sizes, by name, for arguments of these shapes."""
    values = {
        symbol.name: (shapes[argument][axis] - constant) // factor
        for symbol, (argument, axis, factor, constant) in size_sources(program).items()
        if argument < len(shapes) and axis < len(shapes[argument])
    }
    for symbol in (symbols := symbols_in(program)):
        if symbol.name not in values:
            raise TypeError(f"no argument's shape tells the size {symbol.name}")
    for symbol in symbols:
        for fact in (Size.of(symbol) - symbol.low, symbol.high - Size.of(symbol), *symbol.facts):
            if substitute(fact, lambda each: values[each.name]) < 0:
                raise TypeError(f"the program needs {text(fact)} >= 0, but the sizes are {values}")
    return values


def specialized(program: OpT, values: Mapping[str, int]) -> OpT:
    """A copy for one value of each size. Below `ten` it is only for interpreters: its loops may be empty."""
    if not values:
        return program
    copy = program.clone()
    copy.attributes.pop(_DECLARATIONS, None)

    def concrete(x: Any) -> Any:
        return with_values(x, lambda symbol: values[symbol.name])

    for op in walk(copy):
        op.properties = {name: concrete(value) for name, value in op.properties.items()}
        for value in (*op.results, *(x for region in op.regions for x in region.block.args)):
            value._type = concrete(value.type)
    return copy


def with_values(x: Any, value_of: Callable[[Symbol], int]) -> Any:
    """A type, a parameter or a part of one, with each size in it replaced."""
    match x:
        case Size():
            return substitute(x, value_of)
        case tuple():
            items = [with_values(item, value_of) for item in x]
            return getattr(x, "_make", tuple)(items)
        case Index():
            return Index(with_values(tuple(x.terms.items()), value_of), with_values(x.constant, value_of))
        case Data():
            return type(x)(with_values(x.data, value_of))
        case _ if is_dataclass(x) and hasattr(x, "axes"):
            return replace(
                x, **{each.name: with_values(getattr(x, each.name), value_of) for each in fields(x)}
            )  # type: ignore[type-var]
    return x
