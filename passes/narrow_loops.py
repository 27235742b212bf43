"""Loop bound tightening: finds the iterations of a masked loop that can have any effect.

kernel.parallel %i < 1000 reduce=["add"] {     ->   kernel.parallel %i < 1000 within %first, %end ... {
  kernel.yield select(%i < %n, %x[%i], 0)
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.ten import IRBuilder, Value
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.types import type_of
from tenfold.passes.conditions import implied_by

_SHORTEST_LOOP = 33


class NarrowLoops(ModulePass):
    """Gives a loop the range outside which it only stores what was there and yields identities.

    A slice of run-time length is a padded array under the mask `lo <= iota < hi`. With this, the work is
    proportional to `hi - lo`.
    """

    name = "narrow-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in op.walk():
            if (
                isinstance(loop, kernel.ParallelOp)
                and hint(loop.extent) >= _SHORTEST_LOOP
                and not loop.operands
            ):
                _narrow(loop)


class _Bound(NamedTuple):
    """The loop's variable is at least `value + offset`, or else is less than that."""

    is_lower: bool
    value: SSAValue
    offset: int


def _narrow(loop: kernel.ParallelOp) -> None:
    effects = list(dict.fromkeys(map(tuple, _effects(loop))))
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


def _effects(loop: kernel.LoopOp) -> Iterator[list[_Bound]]:
    """For each effect of the loop, the bounds outside which it has none."""
    for op in loop.body.walk():
        if isinstance(op, kernel.StoreOp) and not loop.is_ancestor(op.buffer.owner):
            yield _changes(loop, op) or _is_read_back(loop, op)
    for combine, term in zip(loop.reduce, loop.terms, strict=True):
        yield _counts(loop, combine, term)


def _changes(loop: kernel.LoopOp, store: kernel.StoreOp) -> list[_Bound]:
    choice = store.value.owner
    kept = choice.operands[2].owner if isinstance(choice, ten.SelectOp) else None
    if isinstance(kept, kernel.LoadOp) and _address(kept) == _address(store) and _is_only_store(store, loop):
        assert isinstance(choice, ten.SelectOp)
        return list(_bounds(loop, choice.operands[0]))
    return []


def _is_read_back(loop: kernel.LoopOp, store: kernel.StoreOp) -> list[_Bound]:
    """What goes into a row of a local matters only where the loops that read it use it."""
    readers = [use.operation for use in store.buffer.uses if use.operation is not store]
    found = []
    for load in readers:
        if not isinstance(load, kernel.LoadOp) or (other := _in_step(load, loop, store)) is None:
            return []
        found.append(_is_used(other, load.result))
    return [bound for bound in _common(found) if _is_defined_before(bound.value, loop)]


def _is_used(loop: kernel.LoopOp, value: SSAValue, patience: int = 12) -> list[_Bound]:
    found = []
    for use in value.uses:
        op = use.operation
        if not isinstance(op, ten.ElementwiseOp) or not patience:
            return []
        guard = list(_bounds(loop, op.operands[0])) if isinstance(op, ten.SelectOp) and use.index == 1 else []
        found.append(guard or _is_used(loop, op.result, patience - 1))
    return _common(found)


def _common(found: list[list[_Bound]]) -> list[_Bound]:
    return [bound for bound in found[0] if all(bound in other for other in found)] if found else []


def _in_step(
    other: kernel.LoadOp | kernel.StoreOp, loop: kernel.LoopOp, own: kernel.LoadOp | kernel.StoreOp
) -> kernel.LoopOp | None:
    """The loop around `other`, if both accesses walk along a local with their loops' variables alone."""
    if not isinstance(own.buffer.owner, kernel.LocalOp) or list(own.variables) != [loop.variable]:
        return None
    around = other.variables[0].owner.parent_op() if len(other.variables) == 1 else None
    is_variable = isinstance(around, kernel.LoopOp) and around.variable is other.variables[0]
    is_alike = is_variable and other.index == own.index == Index.of(Var(0, loop.extent))
    return around if is_alike and isinstance(around, kernel.LoopOp) else None


def _is_defined_before(value: SSAValue, loop: Operation) -> bool:
    op = value.owner
    if not isinstance(op, Operation) or op.parent is None:
        return False
    inner = op.parent.find_ancestor_op_in_block(loop)
    return inner is not None and op.is_before_in_block(inner)


def _address(op: kernel.LoadOp | kernel.StoreOp) -> tuple[object, ...]:
    return op.buffer, op.index, *op.variables


def _is_only_store(store: kernel.StoreOp, loop: Operation) -> bool:
    """Otherwise what the store puts back might be older than what memory holds."""
    users = (use.operation for use in store.buffer.uses)
    return all(op is store for op in users if isinstance(op, kernel.StoreOp) and loop.is_ancestor(op))


def _counts(loop: kernel.LoopOp, combine: str, term: SSAValue) -> list[_Bound]:
    """The bounds outside which a term is its reduction's identity."""
    match op := term.owner:
        case ten.ElementwiseOp() if combine == ADD_PRODUCTS:
            return _common([_counts(loop, "add", factor) for factor in op.operands])
        case ten.SelectOp() if isinstance(other := op.operands[2].owner, ten.ConstantOp):
            neutral = identity(ARG_COMBINES.get(combine, combine), type_of(term).dtype)
            return list(_bounds(loop, op.operands[0])) if other.value.array == neutral else []
        case ten.CastOp() if combine == "add":
            return _counts(loop, combine, op.operands[0])
        case kernel.LoopOp():
            inner = op.reduce[position := op.results.index(term)]
            same = inner == combine or (inner, combine) == (ADD_PRODUCTS, "add")
            return _counts(loop, inner, op.terms[position]) if same and inner not in ARG_COMBINES else []
        case kernel.LoadOp():
            stores = [use.operation for use in op.buffer.uses if isinstance(use.operation, kernel.StoreOp)]
            if len(stores) == 1 and (writer := _in_step(stores[0], loop, op)):
                return [
                    b for b in _counts(writer, combine, stores[0].value) if _is_defined_before(b.value, loop)
                ]
    return []


def _bounds(loop: kernel.LoopOp, condition: SSAValue) -> Iterator[_Bound]:
    for smaller, larger, margin in implied_by(condition):
        if (shift := _shift(loop, larger)) is not None and not loop.is_ancestor(smaller.owner):
            yield _Bound(True, smaller, margin - shift)
        elif (shift := _shift(loop, smaller)) is not None and not loop.is_ancestor(larger.owner):
            yield _Bound(False, larger, 1 - margin - shift)


def _shift(loop: kernel.LoopOp, value: SSAValue) -> int | None:
    """`n`, if the value is the loop's variable plus `n`."""
    op = value.owner
    if isinstance(op, kernel.PositionOp) and list(op.variables) == [loop.variable]:
        return op.index.constant if op.index.terms == {Var(0, loop.extent): 1} else None
    return None
