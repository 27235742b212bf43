"""The steps of a `loop` block as values, which a pass rearranges and then writes back."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass

from tenfold.dialects import loop
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.buffers import declaration
from tenfold.dialects.loop.nests import Axis, Nest
from tenfold.dialects.loop.program import blocks_of_steps


@dataclass(eq=False)
class LoopTree:
    """A `loop.for`, or a loop that only one nest has."""

    axis: Axis
    children: list[Tree]


@dataclass(eq=False)
class MatmulTree:
    """A matmul, followed by the nests of its epilogue."""

    children: list[Nest]


Tree: TypeAlias = LoopTree | MatmulTree | Nest
Kernel: TypeAlias = list[Tree]


def nests_in(trees: Sequence[Tree]) -> Iterator[Nest]:
    for tree in trees:
        yield from [tree] if isinstance(tree, Nest) else nests_in(tree.children)


def trees_of(ops: Iterable[Operation], depth: int = 0) -> list[Tree]:
    """With a level for each loop, shared or not. `depth` loops lie around the ops."""
    trees: list[Tree] = []
    for op in ops:
        if isinstance(op, loop.ForOp):
            children = trees_of(op.body.ops, depth + 1)
            trees.append(LoopTree(next(nests_in(children)).axes[depth], children))
        elif isinstance(op, loop.EpilogueOp):
            trees.append(MatmulTree(list(op.nests)))
        elif isinstance(op, loop.NestOp):
            trees.append(lone_tree(op.nest, depth))
    return trees


def lone_tree(nest: Nest, depth: int) -> Tree:
    if nest.depth:
        return MatmulTree([nest])
    tree: Tree = nest
    for axis in reversed(nest.axes[depth:]):
        tree = LoopTree(axis, [tree])
    return tree


def kernel_op(kernel: Kernel, spare: Mapping[Nest, Operation] = {}) -> loop.KernelOp:
    """A nest that has an op in `spare` moves there with that op."""

    def op_of(tree: Tree) -> Operation:
        while not isinstance(tree, Nest) and len(tree.children) == 1 and len(list(nests_in([tree]))) == 1:
            (tree,) = tree.children
        if isinstance(tree, LoopTree):
            return loop.ForOp.around(list(map(op_of, tree.children)), extent=tree.axis.var.extent)
        if isinstance(tree, MatmulTree):
            return loop.EpilogueOp.around(list(map(op_of, tree.children)))
        if (op := spare.get(tree)) is None:
            return loop.NestOp.of(tree)
        op.detach()
        return op

    return loop.KernelOp.around(list(map(op_of, kernel)))


def steps_in(block: Block) -> list[Any]:
    """The ops that declare no buffer."""
    return [op for op in block.ops if not op.results]


def nests_and_steps(block: Block) -> list[Nest | loop.StepOp]:
    """The steps of a block that has no kernels yet."""
    return [op.nest if type(op) is loop.NestOp else op for op in steps_in(block)]


def nest_ops(block: Block) -> dict[Nest, Operation]:
    return {op.nest: op for op in block.ops if type(op) is loop.NestOp}


def temporaries(block: Block) -> set[Buffer]:
    return {op for op in block.ops if type(op) is loop.AllocOp}


def buffers_of(step: Operation) -> set[Any]:
    """The buffers that a step reads or writes."""
    ops = step.walk() if type(step) is loop.KernelOp else [step]
    return {operand.owner for op in ops for operand in op.operands}


def replace_steps(block: Block, steps: Sequence[Operation | Nest]) -> bool:
    """Leave the block with its declarations, those of any new buffers, and then these steps.

    Tell whether anything changed.
    """
    old, spare = steps_in(block), nest_ops(block)
    ops = [spare.get(x) or loop.NestOp.of(x) if isinstance(x, Nest) else x for x in steps]
    if ops == old:
        return False
    kept = set(ops)
    for op in old:
        block.detach_op(op)
        if op not in kept:
            op.erase()
    operands = (x for op in ops for inner in (op.walk() if op.regions else [op]) for x in inner.operands)
    block.add_ops(list(dict.fromkeys(declaration(x) for x in operands if x.owner.parent is None)))
    block.add_ops(ops)
    return True


def drop_unused_buffers(block: Block) -> None:
    for op in list(block.ops):
        if type(op) in (loop.AllocOp, loop.ConstantOp) and op.results[0].first_use is None:
            block.erase_op(op)


def loop_functions(module: ModuleOp) -> list[loop.FuncOp]:
    return [op for op in module.ops if isinstance(op, loop.FuncOp)]


def has(block: Block, *kinds: type[Operation]) -> bool:
    # Ops are abstract base classes, on which `isinstance` is slow.
    return any(type(op) in kinds for op in block.ops)


def is_unfused(block: Block) -> bool:
    """Whether it stands between `order-loops` and `fuse-loops`, where nests are steps of their own."""
    kinds = set(map(type, block.ops))
    return loop.NestOp in kinds and kinds.isdisjoint((loop.GenericOp, loop.CopyOp, loop.KernelOp))


def has_matmul(block: Block) -> bool:
    ops = (op for step in block.ops for op in (step.walk() if type(step) is loop.KernelOp else [step]))
    return any(type(op) is loop.NestOp and op.body.depth for op in ops)


class BlockPass(ModulePass):
    """Offers each block of steps to `rewrite`, the outer ones first."""

    @abstractmethod
    def rewrite(self, block: Block) -> Sequence[Operation | Nest] | None:
        """Give the block's new steps, or None to keep those that it has."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in loop_functions(op):
            for block in blocks_of_steps(function.body):
                if (steps := self.rewrite(block)) is not None and replace_steps(block, steps):
                    drop_unused_buffers(block)
