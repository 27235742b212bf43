"""Array contraction: shrinks a temporary that only one kernel uses to the part that one iteration needs.

    %e = loop.alloc strides=[8, 1] : f32[4, 8]      loop.kernel {
    loop.kernel {                                     %e = loop.local strides=[1] depth=1 : f32[8]
      loop.for i0 < 4 {                               loop.for i0 < 4 {
        ... store v1, %e[8 * i0 + i1]                   ... store v1, %e[i1]
        ... load %e[8 * i0 + i1]                        ... load %e[i1]

Where that is one element, which is read as soon as it is written, it becomes a register: scalar replacement.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from xdsl.ir import Block

from tenfold.dialects import loop
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import greatest, highest, hint, least
from tenfold.dialects.loop import Buffer
from tenfold.dialects.loop.nests import (
    IteratorType,
    Nest,
)
from tenfold.passes.lower.steps import (
    BlockPass,
    Kernel,
    LoopTree,
    MatmulTree,
    Tree,
    buffers_of,
    drop_unused_buffers,
    nests_in,
    steps_in,
    temporaries,
    trees_of,
)

_MOST_BYTES, _MOST_CHAIN_BYTES = 256 << 10, 576 << 10
"""For all of a kernel's locals: they live on a thread's stack."""

Path = tuple[LoopTree | MatmulTree, ...]


class ContractArrays(BlockPass):
    name = "contract-arrays"

    def rewrite(self, block: Block) -> None:
        steps = steps_in(block)
        touched = list(map(buffers_of, steps))
        users = Counter(buffer for buffers in touched for buffer in buffers)
        private = {buffer for buffer in temporaries(block) if users[buffer] == 1}
        for op, buffers in zip(steps, touched, strict=True):
            if buffers & private and isinstance(op, loop.KernelOp) and not op.is_contracted:
                _contract(op, private)
        drop_unused_buffers(block)


def _contract(kernel: loop.KernelOp, private: set[Buffer]) -> None:
    found = _find_locals(trees_of(kernel.body.ops), private)
    declared: dict[Buffer | None, Buffer] = {
        old: loop.LocalOp.dense([local.size], old.type.dtype, depth=local.depth)
        if local.size
        else loop.RegisterOp.dense((), old.type.dtype)
        for old, local in found.items()
    }
    first = kernel.body.first_op
    assert first is not None
    kernel.body.insert_ops_before(list(declared.values()), first)
    for op in [op for op in kernel.walk() if isinstance(op, loop.NestOp)]:
        if not declared.keys().isdisjoint((nest := op.nest).buffers):
            slots = zip(nest.buffers, nest.indices, strict=True)
            indices = tuple(index - found[b].base if b in found else index for b, index in slots)
            buffers = tuple(declared.get(buffer, buffer) for buffer in nest.buffers)
            assert op.parent is not None
            op.parent.insert_op_before(loop.NestOp.of(replace(nest, indices=indices, buffers=buffers)), op)
            op.parent.erase_op(op)


class _Local(NamedTuple):
    depth: int
    """How many loops lie around its declaration."""
    base: Index
    """What to subtract from the offsets."""
    size: int
    """0 for a single value that is passed along without memory."""


class _Use(NamedTuple):
    path: Path
    offset: Index
    needs_memory: bool
    """Unlike a plain load, which can take a value that was just computed."""


def _find_locals(kernel: Kernel, private: set[Buffer]) -> dict[Buffer, _Local]:
    uses: dict[Buffer, list[_Use]] = defaultdict(list)
    for path, nest in _walk(kernel, ()):
        for slot, (buffer, offset) in enumerate(nest.accesses):
            if buffer in private:
                needs_memory = slot < (3 if nest.depth else 1)
                uses[buffer].append(_Use(path if slot else path[: nest.store_depth], offset, needs_memory))

    found, room = {}, _MOST_CHAIN_BYTES if any(nest.depth for nest in nests_in(kernel)) else _MOST_BYTES
    for buffer, each in uses.items():
        if (local := _shrunk(each)) is None:
            continue
        needed = highest(local.size) * buffer.type.dtype.itemsize
        if needed <= room and hint(local.size) <= hint(buffer.size):
            found[buffer], room = local, room - needed
    return found


def _walk(trees: Sequence[Tree], path: Path) -> Iterator[tuple[Path, Nest]]:
    for tree in trees:
        yield from [(path, tree)] if isinstance(tree, Nest) else _walk(tree.children, (*path, tree))


def _shrunk(uses: list[_Use]) -> _Local | None:
    # Iterations of a parallel loop pass nothing to each other, so each can have memory of its own.
    shared: list[LoopTree | MatmulTree] = []
    for loops in zip(*(use.path for use in uses), strict=False):
        first = loops[0]
        if any(loop is not first for loop in loops):
            break
        if isinstance(first, LoopTree) and first.axis.iterator is IteratorType.SEQUENTIAL:
            break
        shared.append(first)

    store, *others = uses
    if len(store.path) == len(shared) and all(
        not u.needs_memory and u.offset == store.offset for u in others
    ):
        return _Local(0, store.offset, 0)
    depth = sum(isinstance(loop, LoopTree) for loop in shared)
    return next(filter(None, (_within(uses, shared[:n]) for n in range(depth, -1, -1))), None)


def _within(uses: list[_Use], loops: list[LoopTree | MatmulTree]) -> _Local | None:
    outers, rests = zip(*(use.offset.partition(lambda var: var.id < len(loops)) for use in uses), strict=True)
    if len(set(outers)) > 1:
        return None
    low, high = reduce(least, (rest.low for rest in rests)), reduce(greatest, (rest.high for rest in rests))
    return _Local(len(loops), outers[0] + low, high - low + 1)
