"""A program's named sizes: its arguments' shapes bind them, and `specialized` puts their values in.

Each is alone in some axis of an argument, as `n` is in `f32[2 * n + 1]`. A size from a Python int or a stride
gets an empty argument for that, `i1[0, n]`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation

from tenfold.dialects.affine.sizes import Size, Symbol, as_linear, substitute, symbols_of, text
from tenfold.dialects.base import ParameterAttr, walk
from tenfold.dialects.data_sizes import binders_in, rebind_in, sizes_of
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


def declare_sizes(module: ModuleOp) -> None:
    """A kernel stands before the program that binds its sizes, so the module says what is known of them."""
    if bound := list(dict.fromkeys(op.size for op in binders_in(module))):
        given = (symbol for op in module.ops for symbol in symbols_in(op))
        module.attributes[_DECLARATIONS] = ParameterAttr((*dict.fromkeys(given), *bound))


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
    symbols = symbols_of(x for op in walk(copy) for x in sizes_of(op))
    rebind_in(copy, {symbol: values[symbol.name] for symbol in symbols if symbol.name in values})
    return copy
