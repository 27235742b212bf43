"""Writes one kernel's loop tree as IR. Each op goes in the outermost loop that has its operands."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Attribute, Block, Region, SSAValue

from tenfold.dialects import kernel, loop, ten
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import greatest, is_symbolic, possibly, provably
from tenfold.dialects.base import Op
from tenfold.dialects.dtypes import BOOL, INDEX
from tenfold.dialects.kernel import BufferType, IndexType
from tenfold.dialects.kernel.loops import ADD_PRODUCTS, ARG_COMBINES
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    IteratorType,
    Nest,
    Node,
    symbols_in,
)
from tenfold.dialects.types import array_type
from tenfold.passes.lower.steps import (
    Kernel,
    LoopTree,
    MatmulTree,
    Tree,
    nests_in,
)


@dataclass
class _Scope:
    block: Block
    writes: set[Buffer]
    is_sequential: bool = False
    may_be_empty: bool = False
    computed: dict[Hashable, SSAValue] = field(default_factory=dict)
    held: dict[Buffer, dict[Hashable, SSAValue]] = field(default_factory=dict)
    """What memory is known to hold, by address."""


def _writes(trees: Sequence[Tree]) -> set[Buffer]:
    return {nest.store.buffer for nest in nests_in(trees)}


def _always_exists(buffer: Buffer, offset: Index) -> bool:
    has_places = all(provably(var.extent, ">", 0) for var in symbols_in([offset]))
    return has_places and provably(offset.low, ">=", 0) and provably(offset.high, "<", buffer.size)


class KernelWriter:
    def __init__(self, trees: Kernel, locals: Sequence[loop.LocalOp], *, guards_stores: bool) -> None:
        """With `guards_stores`, an element of an argument is not stored where it only keeps its value."""
        self.locals, self.guards_stores = locals, guards_stores
        nests = list(nests_in(trees))

        # A kernel sees only the range that it touches, so equal work on other rows is equal IR.
        self.ranges: dict[Buffer, tuple[int, int]] = {}
        for buffer, offset in (access for nest in nests for access in nest.accesses):
            if type(buffer) not in (loop.LocalOp, loop.RegisterOp):
                if buffer.is_endless:
                    self.ranges[buffer] = 0, greatest(self.ranges.get(buffer, (0, 0))[1], offset.high + 1)
                    continue
                if is_symbolic(buffer.size):
                    self.ranges[buffer] = 0, buffer.size
                    continue
                low, stop = max(offset.bounds.low, 0), min(offset.bounds.high + 1, buffer.size)
                known = self.ranges.get(buffer, (low, stop))
                self.ranges[buffer] = min(low, known[0]), max(stop, known[1])
        self.body = Block(
            arg_types=[BufferType((b.type.dtype, stop - low)) for b, (low, stop) in self.ranges.items()]
        )
        self.memory: dict[Buffer, SSAValue] = dict(zip(self.ranges, self.body.args, strict=True))

        self.scopes = [_Scope(self.body, _writes(trees))]
        self.levels: dict[SSAValue, int] = {}
        self.variables: dict[Var, SSAValue] = {}
        self.passed: dict[Buffer, SSAValue] = {}
        self.location = nests[-1].location
        self._write_body(None, trees)

    # Loops

    def _write_body(self, owner: LoopTree | MatmulTree | None, trees: Sequence[Tree]) -> dict[Nest, SSAValue]:
        """Write the trees in the innermost scope. Give the terms of reductions that are still open."""
        for local in self.locals if not isinstance(owner, MatmulTree) else ():
            if local.depth == len(self.scopes) - 1 and local in self.scopes[-1].writes:
                declared = BufferType((local.type.dtype, local.size))
                self.memory[local] = self._append(kernel.LocalOp.make((), [declared]), self.location).result
        open_terms = {}
        for tree in trees:
            if isinstance(tree, MatmulTree):
                self._write_matmul(tree)
                continue
            values = self._write_loop(tree) if isinstance(tree, LoopTree) else {tree: self._evaluate(tree)}
            for nest, value in values.items():
                if isinstance(owner, MatmulTree) or nest.store_depth == len(self.scopes) - 1:
                    self._store(nest, value)
                else:
                    open_terms[nest] = value
        return open_terms

    def _enter(self, tree: LoopTree | MatmulTree, variables: Sequence[Var], *others: Attribute) -> Block:
        block = Block(arg_types=[*(IndexType(var.extent) for var in variables), *others])
        self.variables.update(zip(variables, block.args, strict=False))
        self.levels.update(dict.fromkeys(block.args, len(self.scopes)))
        is_sequential = isinstance(tree, LoopTree) and tree.axis.iterator is IteratorType.SEQUENTIAL
        may_be_empty = any(possibly(var.extent, "==", 0) for var in variables)
        self.scopes.append(_Scope(block, _writes([tree]), is_sequential, may_be_empty))
        return block

    def _write_loop(self, tree: LoopTree) -> dict[Nest, SSAValue]:
        var, is_sequential = tree.axis.var, tree.axis.iterator is IteratorType.SEQUENTIAL
        block = self._enter(tree, [var])
        terms = self._write_body(tree, tree.children)
        first = next(nests_in([tree]))
        location, chunk = first.location, first.chunk
        if terms:
            self._append(kernel.YieldOp.make(list(terms.values())), location)
        self.scopes.pop()

        # Only the innermost loop of a contraction sees products; the outer ones add up its sums.
        combines = tuple(
            "add" if nest.combine == ADD_PRODUCTS and len(nest.axes) > var.id + 1 else nest.combine
            for nest in terms
        )
        types = [
            array_type((), INDEX) if s.combine in ARG_COMBINES else term.type for s, term in terms.items()
        ]
        made: Op
        if chunk and chunk.var == var:
            made = kernel.ChunkOp.make((), types, [Region(block)], reduce=combines, size=chunk.size)
        else:
            kind = kernel.SequentialOp if is_sequential else kernel.ParallelOp
            made = kind.make((), types, [Region(block)], reduce=combines)
        op = self._append(made, location)
        return dict(zip(terms, op.results, strict=True))

    def _write_matmul(self, tree: MatmulTree) -> None:
        matmul = tree.children[0]
        # Inside loops, a matmul has lost the axes of which it has only one step.
        own = [axis.var for axis in matmul.axes[len(self.scopes) - 1 :]]
        variables = [*[Var(-1, 1)] * (3 - len(own)), *own, Var(len(matmul.axes), matmul.depth)]
        block = self._enter(tree, variables, array_type((), matmul.nodes[matmul.root].dtype))
        self._write_body(tree, tree.children)
        self.scopes.pop()
        offsets = [offset - self._base(buffer) for buffer, offset in matmul.loads[:2]]
        outer = sorted({var for offset in offsets for var in offset.variables} - set(variables))
        numbered = {var: Index.of(Var(id, var.extent)) for id, var in enumerate(variables + outer)}
        left, right = (offset.substitute(numbered) for offset in offsets)
        operands = [
            *(self.memory[x.buffer] for x in matmul.loads[:2]),
            *map(self.variables.__getitem__, outer),
        ]
        (sums,) = (node for node in matmul.nodes if node.op is kernel.MatmulOp)
        op = kernel.MatmulOp.make(operands, (), [Region(block)], left=left, right=right, **sums.parameters)
        self._append(op, matmul.location)

    # Scalars

    def _append(self, op: Op, location: LocationAttr, level: int = -1) -> Op:
        op.location = location
        self.scopes[level].block.add_op(op)
        self.levels.update(dict.fromkeys(op.results, level % len(self.scopes)))
        return op

    def _hoisted(
        self, node: Node, operands: Sequence[SSAValue], type: Attribute, **parameters: Any
    ) -> SSAValue:
        level = max((self.levels.get(operand, 0) for operand in operands), default=0)
        computed, key = self.scopes[level].computed, (node.op, type, *operands, *parameters.values())
        if key not in computed:
            computed[key] = self._append(
                node.op.make(operands, [type], **parameters), node.location, level
            ).result
        return computed[key]

    def _evaluate(self, nest: Nest) -> SSAValue:
        values: list[SSAValue] = []
        for node in nest.nodes:
            operands, scalar = [values[operand] for operand in node.operands], array_type((), node.dtype)
            if node.op is kernel.MatmulOp:
                value: SSAValue = self.scopes[-1].block.args[-1]
            elif node.symbol is not None:
                value = self.variables[node.symbol] = self._hoisted(
                    node, operands, IndexType(node.symbol.extent), **node.parameters
                )
            elif node.op is kernel.PositionOp:
                index, variables = self._bound(nest.indices[node.slot])
                value = self._hoisted(node, variables, scalar, index=index)
            elif node.op is kernel.LoadOp:
                buffer = nest.buffers[node.slot]
                assert buffer is not None
                value = self._load(node, buffer, nest.indices[node.slot])
            else:
                value = self._hoisted(node, operands, scalar, **node.parameters)
            values.append(value)
        return values[nest.root]

    # Memory

    def _bound(self, index: Index) -> tuple[Index, list[SSAValue]]:
        """The index over operand positions, and those operands."""
        values = list(dict.fromkeys(self.variables[var] for var in sorted(index.variables)))
        positions = {var: Var(values.index(self.variables[var]), var.extent) for var in index.variables}
        return index.substitute({old: Index.of(new) for old, new in positions.items() if old != new}), values

    def _base(self, buffer: Buffer) -> int:
        return self.ranges[buffer][0] if buffer in self.ranges else 0

    def _address(self, buffer: Buffer, offset: Index) -> tuple[Index, list[SSAValue]]:
        return self._bound(offset - base if (base := self._base(buffer)) else offset)

    def _load(self, node: Node, buffer: Buffer, offset: Index) -> SSAValue:
        if buffer in self.passed:
            return self.passed[buffer]
        index, variables = self._address(buffer, offset)
        operands, scalar = [self.memory[buffer], *variables], array_type((), node.dtype)
        key = (index, *variables)
        if (known := self._held(buffer, key)) is not None:
            return known
        writing = (level for level, scope in enumerate(self.scopes) if buffer in scope.writes)
        # If a loop takes no step, the element may not exist.
        guarding = [level for level, scope in enumerate(self.scopes) if scope.may_be_empty]
        guarding = [] if not guarding or _always_exists(buffer, offset) else guarding
        level = max([*writing, *guarding, *(self.levels.get(operand, 0) for operand in operands)])
        value = self._append(kernel.LoadOp.make(operands, [scalar], index=index), node.location, level).result
        self.scopes[level].held.setdefault(buffer, {})[key] = value
        return value

    def _held(self, buffer: Buffer, address: Hashable) -> SSAValue | None:
        for scope in reversed(self.scopes):
            if address in scope.held.get(buffer, ()):
                return scope.held[buffer][address]
            if scope.is_sequential and buffer in scope.writes:
                # An earlier iteration may have overwritten what was known outside.
                break
        return None

    def _guard(self, value: SSAValue, old: SSAValue, location: LocationAttr) -> SSAValue | None:
        """When `value` is anything but `old` itself, if it selects `old` at all."""

        def emit(op: type[Op], *operands: SSAValue, **parameters: Any) -> SSAValue:
            return self._hoisted(Node(op, BOOL, location), operands, array_type((), BOOL), **parameters)

        def truth(value: bool) -> SSAValue:
            return emit(ten.ConstantOp, value=ten.Literal(np.array(value)))

        @cache
        def is_new(value: SSAValue) -> SSAValue | bool:
            if not isinstance(value.owner, ten.SelectOp) or value is old:
                return value is not old
            condition, *choices = value.owner.operands
            chosen, otherwise = map(is_new, choices)
            if chosen is otherwise:
                return chosen
            if (chosen, otherwise) == (True, False):
                return condition
            return emit(
                ten.SelectOp,
                condition,
                *(truth(x) if isinstance(x, bool) else x for x in (chosen, otherwise)),
            )

        guard = is_new(value)
        return None if guard is True else truth(False) if guard is False else guard

    def _store(self, nest: Nest, value: SSAValue) -> None:
        buffer, offset = nest.store
        if type(buffer) is loop.RegisterOp:
            self.passed[buffer] = value
            return
        index, variables = self._address(buffer, offset)
        is_shared = self.guards_stores and buffer.is_written_argument
        old = self._held(buffer, (index, *variables)) if is_shared else None
        guards = [guard] if old and (guard := self._guard(value, old, nest.location)) else []
        operands = [self.memory[buffer], value, *guards, *variables]
        self._append(kernel.StoreOp.make(operands, index=index, guarded=bool(guards)), nest.location)
        for scope in self.scopes:
            scope.held.pop(buffer, None)
        self.scopes[-1].held[buffer] = {(index, *variables): value}
