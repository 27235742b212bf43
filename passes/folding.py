"""Folding on construction: a builder that simplifies and numbers each op as it makes it.

    builder.constant(2.0) * builder.constant(0.5)      ->   %one = ten.constant 1.0
    x * one                                            ->   %x, and no op
    x.apply("exp"), twice                              ->   %e = ten.exp %x, once

An op's operands are folded before it is, so one sweep over a block does what separate passes would have to
take turns at. `cse` is that sweep with no rules. `fold-constants`, `simplify` and `canonicalize-broadcasts`
each add one to those of the pass before. Tracing does not fold: it tells values apart by identity, and blames
their source lines.

This is MLIR's `createOrFold`, and the parse-time optimization of Click, "Combining Analyses, Combining
Optimizations", 1995.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from tenfold.dialects.data_sizes import copies_of
from tenfold.dialects.ten import CheckOp, CondOp, IRBuilder, Primitive, Value
from tenfold.dialects.ten.regions import primitives, returned
from tenfold.dialects.traits import FAILURE, FRAME_STATE, SetsFrameState, has_only
from tenfold.passes.rewriting import Replacement, functions, structure

Rule: TypeAlias = Callable[["FoldingBuilder", Primitive, list[Value]], Replacement]
"""Gives the values that replace an op's results, or None, having emitted nothing, to keep it."""


class FoldingBuilder(IRBuilder):
    """Offers each op that has operands to its `rules`. One that they keep gives way to an earlier twin."""

    def __init__(self, block: Block, rules: Sequence[Rule] = ()) -> None:
        super().__init__(block)
        self._rules = rules
        # An op enters once it is final, and all later ones are put after it. So it dominates them.
        self._known: dict[Hashable, Primitive] = {}

    def emit(self, op: type[Primitive], operands: Sequence[Value], **parameters: Any) -> tuple[Value, ...]:
        return tuple(map(self.wrap, self._fold(self.create(op, operands, parameters))))

    def splice(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Emit a block's ops, which keep their source lines, and give what it returns."""
        values = dict[SSAValue, SSAValue](zip(block.args, (x.handle for x in arguments), strict=True))
        for op, copy in copies_of(primitives(block), values):
            self.insert(copy)
            copy.location = op.location
            values.update(zip(op.results, self._fold(copy), strict=True))
        return [self.wrap(values[result]) for result in returned(block)]

    def sweep(self) -> None:
        """Fold the ops that the block holds already, as if they were being emitted in turn."""
        for op in primitives(self.block):
            self._fold(op)

    def _fold(self, op: Primitive) -> Sequence[SSAValue]:
        """The op's results, or the values that have replaced them, and then the op is gone."""
        if op.regions:
            self._fold_blocks(op)
        values: Sequence[SSAValue] | None = self._rewritten(op)
        if values is None and (values := self._earlier(op)) is None:
            return op.results
        for result, value in zip(op.results, values, strict=True):
            assert result.type == value.type, f"{op.name}: {result.type} became {value.type}"
            result.replace_all_uses_with(value)
        self.block.erase_op(op)
        return values

    def _fold_blocks(self, op: Primitive) -> None:
        # An array that goes into a branch or comes out of it twice could not be changed in place.
        merges = isinstance(op, CondOp)
        blocks = [region.block for region in op.regions]
        for block in blocks:
            if merges:
                _merge_duplicates(block.args, op.operands[1:])
            FoldingBuilder(block, self._rules).sweep()
        if merges:
            _merge_duplicates(op.results, list(zip(*map(returned, blocks), strict=True)))

    def _rewritten(self, op: Primitive) -> list[SSAValue] | None:
        if not (self._rules and (operands := [self.wrap(x) for x in op.operands])):
            return None
        around = self.before, self.location
        self.before, self.location = op, op.location
        for rule in self._rules:
            if (replacement := rule(self, op, operands)) is not None:
                break
        self.before, self.location = around
        if replacement is None:
            return None
        return [replacement.handle] if isinstance(replacement, Value) else [x.handle for x in replacement]

    def _earlier(self, op: Primitive) -> Sequence[SSAValue] | None:
        first = self._known.setdefault(_key(op), op)
        is_redundant = first is not op and not op.has_trait(SetsFrameState) and _at_most_fails(op)
        return first.results if is_redundant else None


def _key(op: Primitive) -> Hashable:
    if isinstance(op, CheckOp):
        # Whatever its state, it cannot fail once the first has passed.
        return op.name, *op.own_operands, op.error, op.message
    return op.name, *op.operands, *op.parameters.values(), *[structure(x.block) for x in op.regions]


def _at_most_fails(op: Primitive) -> bool:
    """A frame state ends with its block. The rules of a custom derivative count too, as they will run."""
    return all(has_only(inner, (FAILURE, FRAME_STATE)) for inner in op.walk())


def _merge_duplicates(values: Sequence[SSAValue], sources: Sequence[Hashable]) -> None:
    """Of the values that have one source, only the first keeps any uses."""
    firsts: dict[Hashable, SSAValue] = {}
    for value, source in zip(values, sources, strict=True):
        value.replace_all_uses_with(firsts.setdefault(source, value))


class FoldingPass(ModulePass):
    """One sweep of a `FoldingBuilder` over each function."""

    rules: ClassVar[tuple[Rule, ...]] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            FoldingBuilder(function.body, self.rules).sweep()
