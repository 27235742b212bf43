"""If-conversion of selections: work on what a mask selects is done on the whole array, under that mask.

    ten.bind_size %count k from_data
    %at = ten.library %mask, ... routine="nonzero"         %e = ten.exp %x : f64[1000]
    %y = ten.gather %x, %at : f64[k]                 ->    %z = ten.select %mask, %e, %zero : f64[1000]
    %e = ten.exp %y : f64[k]                               %s = ten.reduce %z combine="add"
    %s = ten.reduce %e combine="add"

That takes one pass over the array, and no memory. It applies where all that mentions the size allows it.
See Allen et al., "Conversion of control dependence to data dependence", POPL 1983.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects import ten
from tenfold.dialects.affine.sizes import Size, Symbol, hint, provably, symbols_of
from tenfold.dialects.data_sizes import binders_in, mentioned_by, mentioned_within
from tenfold.dialects.ten import IRBuilder, Primitive, Value
from tenfold.dialects.ten.builder import builder_before
from tenfold.dialects.ten.costs import cost
from tenfold.dialects.ten.reductions import identity
from tenfold.dialects.ten.regions import primitives
from tenfold.dialects.types import Shape, type_of
from tenfold.passes.dce import sweep
from tenfold.passes.folding import FoldingBuilder
from tenfold.passes.rewriting import functions

_MOST_WORK = 100
"""For each element of the mask, in simple instructions. Beyond it, finding the few that count costs less."""
_WIDEST_ROW = 4


class EliminateSizes(ModulePass):
    name = "eliminate-sizes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            eliminate_sizes(function.body)


def eliminate_sizes(block: Block, *, at_any_cost: bool = False) -> None:
    """Under `vmap` even a costly rewrite pays, since the batch would otherwise be a loop."""
    if not any(binders_in(block)):
        return
    FoldingBuilder(block).sweep()
    sweep(block)
    # From last to first, a selection of a selection becomes a plain one before its turn.
    for binder in reversed([op for op in block.walk() if isinstance(op, ten.BindSizeOp)]):
        if (selection := _Selection.of(binder)) and (at_any_cost or selection.pays()):
            selection.convert()
    sweep(block)


def _later(op: Operation) -> list[Primitive]:
    assert op.parent is not None
    ops = primitives(op.parent)
    return ops[ops.index(op) + 1 :]  # type: ignore[arg-type]


_Rule = Callable[[IRBuilder, list[Value]], Value]


class _Selection:
    """The ops that mention the count of a mask, each with the rule that writes it under that mask."""

    def __init__(self, positions: ten.LibraryOp, sizes: set[Symbol]) -> None:
        self._positions, self._sizes = positions, sizes
        """The count, and the sizes that refine it."""
        self._length = type_of(positions.operands[0]).size
        self._rules: dict[Primitive, _Rule] = {}

    @classmethod
    def of(cls, binder: ten.BindSizeOp) -> _Selection | None:
        sizes, users = {binder.size}, []
        for op in _later(binder):
            if isinstance(op, ten.BindSizeOp) and op.operands[0] is binder.operands[0]:
                sizes.add(op.size)
            elif not sizes.isdisjoint(mentioned_within(op)):
                users.append(op)
        found = [op for op in users if isinstance(op, ten.LibraryOp) and op.routine == "nonzero"]
        assert binder.parent is not None and binder.parent.last_op is not None
        if len(found) != 1 or not sizes.isdisjoint(mentioned_by(binder.parent.last_op)):
            return None
        selection = cls(found[0], sizes)
        if selection._axis(found[0].result) is None:
            return None
        for op in users:
            if op is not found[0].operands[1].owner:
                if (rule := selection._rule(op)) is None:
                    return None
                selection._rules[op] = rule
        return selection

    def pays(self) -> bool:
        work = 0
        for op in self._rules:
            for shape in (type_of(x).shape for x in op.results if self._axis(x) is not None):
                width = math.prod(hint(size) for size in shape if not self._is_count(size))
                if width > _WIDEST_ROW:
                    return False
                if isinstance(op, ten.ElementwiseOp):
                    work += width * cost(op.function, type_of(op.operands[0]).dtype)
        return work <= _MOST_WORK

    def convert(self) -> None:
        widened: dict[SSAValue, SSAValue] = {}
        for op, rule in self._rules.items():
            builder = builder_before(op)
            new = rule(builder, [builder.wrap(widened.get(x, x)) for x in op.operands]).handle
            if self._axis(op.result) is None:
                op.result.replace_all_uses_with(new)
            else:
                widened[op.result] = new
        block, count = self._positions.parent, self._positions.operands[1].owner
        assert block is not None and isinstance(count, Operation)
        for each in (*reversed(self._rules), count):
            block.erase_op(each)

    def _is_count(self, size: int) -> bool:
        return type(size) is Size and any(size == Size.of(x) for x in self._sizes)

    def _axis(self, value: SSAValue) -> int | None:
        return next((n for n, size in enumerate(type_of(value).shape) if self._is_count(size)), None)

    def _widened(self, shape: Shape) -> Shape:
        return tuple(self._length if self._is_count(size) else size for size in shape)

    def _masked(self, x: Value, axis: int, otherwise: Value) -> Value:
        assert isinstance(x.builder, IRBuilder)
        return x.builder.wrap(self._positions.operands[0]).broadcast(x.shape, [axis]).select(x, otherwise)

    def _addresses_all(self, x: SSAValue, indices: Sequence[SSAValue]) -> bool:
        """Whether the indices are the positions themselves, along an axis that is as long as the mask."""
        index = indices[0]
        while isinstance(index.owner, ten.RefineOp):
            index = index.owner.operands[0]
        return len(indices) == 1 and index.owner is self._positions and type_of(x).shape[0] == self._length

    def _rule(self, op: Primitive) -> _Rule | None:
        for value in (*op.operands, *op.results):
            involved = [x for x in type_of(value).shape if self._sizes.intersection(symbols_of([x]))]
            if len(involved) > 1 or not all(map(self._is_count, involved)):
                return None
        if op is self._positions:
            return lambda builder, _: builder.iota(self._length)
        if len(op.results) != 1 or not op.operands or op.regions:
            return None
        axis, shape = self._axis(op.operands[0]), self._widened(type_of(op.result).shape)
        match op:
            case ten.ElementwiseOp() | ten.TransposeOp():
                return lambda builder, xs: builder.emit(type(op), xs, **op.parameters)[0]
            case ten.BroadcastOp():
                return lambda _, xs: xs[0].broadcast(shape, op.axes)
            case ten.RefineOp() if axis is not None and axis == self._axis(op.result):
                return lambda _, xs: xs[0].refine(shape)
            case ten.ReshapeOp() if _long_axes(type_of(op.operands[0]).shape) == _long_axes(op.shape):
                return lambda _, xs: xs[0].reshape(shape)
            case ten.ReduceOp() if axis is not None:
                neutral = identity(op.combine, type_of(op.result).dtype)
                return lambda builder, xs: (
                    self._masked(xs[0], axis, builder.constant(neutral)) if axis in op.axes else xs[0]
                ).reduce(op.combine, op.axes)
            case ten.ContractOp() if axis is not None and (axis, self._axis(op.operands[1])) in op.over:
                return lambda builder, xs: builder.emit(
                    type(op),
                    [
                        self._masked(x, self._axis(y) or 0, x.like(0))
                        for x, y in zip(xs, op.operands, strict=True)
                    ],
                    **op.parameters,
                )[0]
            case ten.GatherOp() if axis is None and self._addresses_all(op.operands[0], op.operands[1:]):
                return lambda _, xs: xs[0]
            case ten.GatherOp() if axis is None and provably(type_of(op.operands[0]).size, ">", 0):
                return lambda _, xs: xs[0].gather(*xs[1:])
            case ten.ScatterOp() if axis is None and self._addresses_all(op.operands[0], op.operands[2:]):
                return lambda _, xs: self._masked(
                    xs[0].apply(op.combine, xs[1]) if op.combine else xs[1], 0, xs[0]
                )
        return None


def _long_axes(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
