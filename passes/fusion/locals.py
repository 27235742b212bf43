"""Shrinks a temporary that only one kernel uses to the part that one iteration needs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tenfold.dialects.kernel import Index
from tenfold.passes.fusion.grouping import Kernel, Loop, Product, Tree, stages_in
from tenfold.passes.fusion.sketches import Buffer, Order
from tenfold.passes.fusion.stages import Stage

_MOST_BYTES, _MOST_CHAIN_BYTES = 256 << 10, 576 << 10
"""For all of a kernel's locals: they live on a thread's stack."""

Path = tuple[Loop | Product, ...]


class Local(NamedTuple):
    scope: Loop | Product | None
    """Whose body declares it; None for the kernel's own."""
    base: Index
    """What to subtract from the offsets."""
    size: int
    """0 for a single value that is passed along without memory."""


class _Use(NamedTuple):
    path: Path
    offset: Index
    needs_memory: bool
    """Unlike a plain load, which can take a value that was just computed."""


def find_locals(kernel: Kernel, is_private: Callable[[Buffer], bool]) -> dict[Buffer, Local]:
    uses: dict[Buffer, list[_Use]] = defaultdict(list)
    for path, stage in _walk(kernel, ()):
        for slot, (buffer, offset) in enumerate(stage.accesses):
            if is_private(buffer):
                needs_memory = slot < (3 if stage.depth else 1)
                uses[buffer].append(_Use(path if slot else path[: stage.store_depth], offset, needs_memory))

    found, room = {}, _MOST_CHAIN_BYTES if any(stage.depth for stage in stages_in(kernel)) else _MOST_BYTES
    for buffer, each in uses.items():
        local = _shrunk(each)
        if (needed := local.size * buffer.type.dtype.itemsize) <= room and local.size <= buffer.size:
            found[buffer], room = local, room - needed
    return found


def _walk(trees: Sequence[Tree], path: Path) -> Iterator[tuple[Path, Stage]]:
    for tree in trees:
        yield from [(path, tree)] if isinstance(tree, Stage) else _walk(tree.children, (*path, tree))


def _shrunk(uses: list[_Use]) -> Local:
    # Iterations of a parallel loop pass nothing to each other, so each can have memory of its own.
    shared: list[Loop | Product] = []
    for loops in zip(*(use.path for use in uses), strict=False):
        first = loops[0]
        if any(loop is not first for loop in loops):
            break
        if isinstance(first, Loop) and first.axis.order is Order.SEQUENTIAL:
            break
        shared.append(first)

    store, *others = uses
    if len(store.path) == len(shared) and all(
        not u.needs_memory and u.offset == store.offset for u in others
    ):
        return Local(None, store.offset, 0)
    depth = sum(isinstance(loop, Loop) for loop in shared)
    while (local := _within(uses, shared[:depth])) is None:
        depth -= 1
    return local


def _within(uses: list[_Use], loops: list[Loop | Product]) -> Local | None:
    outers, rests = zip(*(use.offset.partition(lambda var: var.id < len(loops)) for use in uses), strict=True)
    if len(set(outers)) > 1:
        return None
    low, high = min(rest.low for rest in rests), max(rest.high for rest in rests)
    return Local(loops[-1] if loops else None, outers[0] + low, high - low + 1)
