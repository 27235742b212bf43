"""Finds the iterations of a masked loop that can have any effect."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import kernel, ten
from tenfold.dialects.kernel import Var
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.ten import ELEMENTWISE, IRBuilder, Value
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import type_of

_SHORTEST_LOOP = 33
# For `position OP bound`: whether it bounds the position from below, and by how much it lies above `bound`.
_COMPARISONS = {
    "greater_equal": (True, 0),
    "greater": (True, 1),
    "less": (False, 0),
    "less_equal": (False, 1),
}


@dataclass(frozen=True)
class NarrowLoops(ModulePass):
    """Gives a loop the range outside which it only stores what was there and yields identities.

    A slice of run-time length is a padded array under the mask `lo <= iota < hi`. With this, the work is
    proportional to `hi - lo`.
    """

    name = "narrow-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in op.walk():
            if isinstance(loop, kernel.ParallelOp) and loop.extent >= _SHORTEST_LOOP and not loop.operands:
                _narrow(loop)


class _Bound(NamedTuple):
    """The loop's variable is at least `value + offset`, or else is less than that."""

    is_lower: bool
    value: SSAValue
    offset: int


def _narrow(loop: kernel.ParallelOp) -> None:
    effects = list(dict.fromkeys(tuple(_bounds(loop, guard)) for guard in _guards(loop)))
    sides = [lower for lower in (True, False) if all(any(b.is_lower == lower for b in e) for e in effects)]
    if not effects or not sides:
        return
    assert loop.parent is not None
    builder = IRBuilder(loop.parent, before=loop)
    builder.location = loop.location

    def clamped(bound: _Bound) -> Value:
        value = builder.wrap(bound.value).apply("maximum", -bound.offset)
        value = value.apply("minimum", loop.extent - bound.offset)
        return value + bound.offset if bound.offset else value

    def end(lower: bool) -> Value:
        if lower not in sides:
            return builder.constant(0 if lower else loop.extent, np.int64)
        tightest, loosest = ("maximum", "minimum") if lower else ("minimum", "maximum")
        each = (_folded(tightest, [clamped(b) for b in bounds if b.is_lower == lower]) for bounds in effects)
        return _folded(loosest, list(each))

    loop.operands = [end(lower=True).handle, end(lower=False).handle]


def _folded(function: str, values: list[Value]) -> Value:
    return reduce(lambda a, b: a.apply(function, b), values)


def _guards(loop: kernel.LoopOp) -> Iterator[SSAValue | None]:
    """For each effect of the loop, the condition without which it has none, if there is one."""
    for op in loop.body.walk():
        if isinstance(op, kernel.StoreOp) and not loop.is_ancestor(op.buffer.owner):
            yield _store_guard(op) if _is_only_store(op, loop) else None
    for combine, term in zip(loop.reduce, loop.terms, strict=True):
        yield _term_guard(combine, term)


def _store_guard(store: kernel.StoreOp) -> SSAValue | None:
    choice = store.value.owner
    if isinstance(choice, ten.SelectOp) and isinstance(kept := choice.operands[2].owner, kernel.LoadOp):
        return choice.operands[0] if _address(kept) == _address(store) else None
    return None


def _address(op: kernel.LoadOp | kernel.StoreOp) -> tuple[object, ...]:
    return op.buffer, op.index, *op.variables


def _is_only_store(store: kernel.StoreOp, loop: Operation) -> bool:
    """Otherwise what the store puts back might be older than what memory holds."""
    users = (use.operation for use in store.buffer.uses)
    return all(op is store for op in users if isinstance(op, kernel.StoreOp) and loop.is_ancestor(op))


def _term_guard(combine: str, term: SSAValue) -> SSAValue | None:
    op = term.owner
    if combine == ADD_PRODUCTS:
        assert isinstance(op, Operation)
        left, right = (_term_guard("add", factor) for factor in op.operands)
        return left if left is right else None
    if isinstance(op, ten.SelectOp) and isinstance(other := op.operands[2].owner, ten.ConstantOp):
        neutral = identity(ARG_COMBINES.get(combine, combine), type_of(term).dtype)
        return op.operands[0] if other.value.array == neutral else None
    if isinstance(op, ten.CastOp) and combine == "add":
        return _term_guard(combine, op.operands[0])
    if isinstance(op, kernel.LoopOp):
        inner = op.reduce[position := op.results.index(term)]
        same = inner == combine or (inner, combine) == (ADD_PRODUCTS, "add")
        return _term_guard(inner, op.terms[position]) if same and inner not in ARG_COMBINES else None
    return None


def _bounds(loop: kernel.LoopOp, condition: SSAValue | None) -> Iterator[_Bound]:
    op = condition and condition.owner
    if isinstance(op, ELEMENTWISE["bitwise_and"]):
        for operand in op.operands:
            yield from _bounds(loop, operand)
    elif isinstance(op, ten.ElementwiseOp) and op.function in _COMPARISONS:
        (first, second), (lower, above) = op.operands, _COMPARISONS[op.function]
        # `bound OP position` says the opposite of `position OP bound`, but for equality.
        for position, bound, is_lower, offset in (
            (first, second, lower, above),
            (second, first, not lower, 1 - above),
        ):
            if (shift := _shift(loop, position)) is not None and not loop.is_ancestor(bound.owner):
                yield _Bound(is_lower, bound, offset - shift)


def _shift(loop: kernel.LoopOp, value: SSAValue) -> int | None:
    """`n`, if the value is the loop's variable plus `n`."""
    op = value.owner
    if isinstance(op, kernel.PositionOp) and list(op.variables) == [loop.variable]:
        return op.index.constant if op.index.terms == {Var(0, loop.extent): 1} else None
    return None
