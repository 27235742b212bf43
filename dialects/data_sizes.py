"""Sizes from data, in every dialect: the op that binds one, the scope that it has, and its substitution.

    ten.bind_size %count k from_data high=30
    %positions = ten.iota : i64[k]

Like a value, a size is visible in the rest of its block and in the blocks inside that. Unlike a value, it is
used by being *mentioned*, in a type or a parameter. A pass that moves, drops or copies ops must heed that.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

from xdsl.ir import Block, Data, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

from tenfold.dialects.affine import Index
from tenfold.dialects.affine.index import Quotient, Remainder
from tenfold.dialects.affine.sizes import (
    ENDLESS_SYMBOL,
    Size,
    SizeAtom,
    Symbol,
    answered_by,
    is_exactly,
    substitute,
    symbols_of,
    text,
)
from tenfold.dialects.base import Op, Parameter, require, walk
from tenfold.dialects.size_syntax import format_declaration, parse_declaration

OpT = TypeVar("OpT", bound=Operation)


class Binder(Op):
    """Gives `size` the value of its operand. That it keeps to the size's bounds and facts is a promise."""

    size = Parameter[Symbol]()

    def print(self, printer: Printer) -> None:
        self.print_operands(printer)
        printer.print_string(f" {format_declaration(self.size)}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls.make(cls.parse_operands(parser), size=parse_declaration(parser))
        op.size.is_from_data = True
        return op


def binders_in(code: Operation | Block) -> Iterator[Binder]:
    ops = walk(code) if isinstance(code, Operation) else (x for op in code.ops for x in walk(op))
    return (op for op in ops if isinstance(op, Binder))


# Mentions


def map_sizes(x: Any, change: Callable[[Size], int]) -> Any:
    """A type, a parameter or a part of one, with each symbolic size in it changed."""
    match x:
        case Size():
            return change(x)
        case Quotient() | Remainder():
            # A divisor is zero only where nothing runs.
            numerator, divisor = map_sizes(x[:2], change)
            return type(x)(numerator, 1 if is_exactly(divisor, 0) else divisor)
        case tuple():
            return getattr(x, "_make", tuple)([map_sizes(item, change) for item in x])
        case Index():
            return Index(map_sizes(tuple(x.terms.items()), change), map_sizes(x.constant, change))
        case Data():
            return type(x)(map_sizes(x.data, change))
        case _ if is_dataclass(x) and hasattr(x, "axes"):
            parts = {each.name: map_sizes(getattr(x, each.name), change) for each in fields(x)}
            return replace(x, **parts)  # type: ignore[type-var]
    return x


def with_values(x: Any, value_of: Callable[[Symbol], int]) -> Any:
    return map_sizes(x, partial(substitute, value_of=value_of))


def sizes_within(x: Any) -> Iterator[Size]:
    """Those that `map_sizes` would change."""
    pending = [x]
    while pending:
        if (kind := type(x := pending.pop())) is Size:
            yield x
        elif kind is Index:
            pending += x.constant, *x.terms.items()
        elif issubclass(kind, tuple):
            pending += x
        elif hasattr(kind, "parse_parameter"):
            pending.append(x.data)
        elif hasattr(kind, "depth_variable"):
            pending += x.axes, x.indices, x.depth, x.chunk, tuple(node.symbol for node in x.nodes)


def _values_of(op: Operation) -> list[SSAValue]:
    return [*op.results, *(x for region in op.regions for x in region.block.args)]


def sizes_of(op: Operation) -> Iterator[Size]:
    """In the op's parameters, and in the types of its operands, its results and its blocks' arguments."""
    return sizes_within((*op.properties.values(), *(x.type for x in (*op.operands, *_values_of(op)))))


def mentioned_by(op: Operation) -> set[Symbol]:
    """The sizes from data that the op needs, the ops inside it aside. The endless length is among them."""
    return {symbol for symbol in symbols_of(sizes_of(op)) if symbol.is_from_data}


def mentioned_within(op: Operation) -> set[Symbol]:
    return {symbol for inner in walk(op) for symbol in mentioned_by(inner)}


def is_mentioned_after(binder: Binder) -> bool:
    op: Operation | None = binder
    while op is not None and (op := op.next_op) is not None:
        if any(binder.size in mentioned_by(inner) for inner in walk(op)):
            return True
    return False


def require_sizes_bound(block: Block, visible: Iterable[Symbol] = (ENDLESS_SYMBOL,)) -> None:
    visible = set(visible)
    for op in block.ops:
        for symbol in mentioned_by(op) - visible:
            raise ValueError(f"{op.name} mentions the size {symbol.name}, which nothing before it binds")
        for region in op.regions:
            require_sizes_bound(region.block, visible)
        if isinstance(op, Binder):
            require(op.size not in visible, f"the size {op.size.name} is bound twice")
            visible.add(op.size)


# Substitution


def replaced(size: int, atoms: dict[SizeAtom, int]) -> int:
    with answered_by(None):
        return substitute(size, Size.of, atoms)


def successor(symbol: Symbol, atoms: dict[SizeAtom, int], name: str = "") -> Symbol:
    """A new size that is known as this one is, after the substitution. That then replaces this one too."""
    symbol.copies += 1
    name = name or f"{symbol.name}_{symbol.copies}"
    new = Symbol(name, symbol.low, symbol.high, symbol.hint, is_from_data=True)
    atoms[symbol] = Size.of(new)
    new.facts = facts_after(symbol, atoms)
    return new


def facts_after(symbol: Symbol, atoms: dict[SizeAtom, int]) -> list[int]:
    facts = (replaced(fact, atoms) for fact in symbol.facts)
    return [fact for fact in dict.fromkeys(facts) if type(fact) is Size]


def substitute_in(root: Operation, atoms: dict[SizeAtom, int]) -> None:
    """In place, in all that the op holds."""
    change = partial(replaced, atoms=atoms)
    for op in walk(root):
        if any(True for _ in sizes_of(op)):
            _change(op, op.properties, [x.type for x in _values_of(op)], change)


def rebind_in(copy: Operation, atoms: dict[SizeAtom, int]) -> None:
    """Substitute in a clone, and let it bind successors of its original's sizes."""
    successors: dict[Symbol, Symbol] = {}
    for binder in binders_in(copy):
        if binder.size not in successors:
            successors[binder.size] = successor(binder.size, atoms)
        binder.size = successors[binder.size]
    substitute_in(copy, atoms)


def _change(op: Operation, properties: Any, types: Sequence[Any], change: Callable[[Size], int]) -> None:
    op.properties = {name: map_sizes(value, change) for name, value in properties.items()}
    for value, own in zip(_values_of(op), types, strict=True):
        value._type = map_sizes(own, change)


def copies_of(ops: Iterable[OpT], values: dict[SSAValue, SSAValue]) -> Iterator[tuple[OpT, OpT]]:
    """Each op with its clone. The clones bind sizes of their own, so they may stand beside other copies."""
    atoms: dict[SizeAtom, int] = {}
    for op in ops:
        copy = op.clone(values)
        if atoms or isinstance(op, Binder):
            rebind_in(copy, atoms)
        yield op, copy


# For interpreters


class BrokenPromiseError(Exception):
    """The IR says something of a size that is not so."""


def private_copy(program: OpT) -> OpT:
    """One that a `Rebinder` may change. The rest of its module is copied with it."""
    if not any(binders_in(program)):
        return program
    if (module := program.parent_op()) is None:
        return program.clone()
    assert program.parent is not None
    return list(module.clone().regions[0].block.ops)[program.parent.get_operation_index(program)]  # type: ignore[return-value]


class Rebinder:
    """Writes the value of a size into all that mentions it, so that an interpreter sees only numbers."""

    def __init__(self, program: Operation) -> None:
        self._values: dict[SizeAtom, int] = {}
        self._users: dict[Symbol, list[tuple[Operation, Any, list[Any]]]] = defaultdict(list)
        for op in walk(program.parent_op() or program):
            for symbol in mentioned_by(op):
                self._users[symbol].append((op, op.properties, [x.type for x in _values_of(op)]))
        self.endless = {op for op, _, _ in self._users[ENDLESS_SYMBOL]}
        """The ops that have to do with an endless axis."""

    def bind(self, symbol: Symbol, value: int) -> None:
        self._values[symbol] = value
        promises = value - symbol.low, symbol.high - value, *symbol.facts
        for promise in promises:
            if type(kept := self.value_of(promise)) is not Size and kept < 0:
                raise BrokenPromiseError(f"{symbol.name} is {value}, against {text(promise)} >= 0")
        for op, properties, types in self._users[symbol]:
            _change(op, properties, types, self.value_of)

    def value_of(self, size: int) -> int:
        return replaced(size, self._values)
