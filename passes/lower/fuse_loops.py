"""Loop fusion: lets nests share their outer loops, and groups them into kernels.

    loop.nest (i0 < 4, reduction i1 < 8) {...}      loop.kernel {
    loop.nest (i0 < 32) {...}                         loop.for i0 < 4 {
                                                        loop.nest (i0 < 4, reduction i1 < 8) {...}
                                                        loop.nest (i0 < 4, i1 < 8) {...}
                                                      }
                                                    }

Two nests share a loop if no dependence crosses its iterations, and each iteration finds something in cache
that the other left. That one greedy step, applied at each depth in turn, gives row kernels, sibling
reductions and several outputs. Elementwise nests after a matmul become its epilogue.
"""

from __future__ import annotations

from collections.abc import Sequence, Set

from xdsl.ir import Block, Operation

from tenfold.dialects import loop
from tenfold.dialects.affine import Index, Var
from tenfold.dialects.affine.sizes import Floor, divides, hint, is_from_data, provably, terms_of
from tenfold.dialects.data_sizes import sizes_within
from tenfold.dialects.loop.nests import (
    Axis,
    IteratorType,
    Nest,
)
from tenfold.dialects.types import dense_strides
from tenfold.passes.lower import log
from tenfold.passes.lower.dependence import gain_from_sharing, may_share
from tenfold.passes.lower.epilogues import as_epilogue
from tenfold.passes.lower.steps import (
    BlockPass,
    Kernel,
    LoopTree,
    MatmulTree,
    Tree,
    has,
    is_unfused,
    kernel_op,
    lone_tree,
    nest_ops,
    nests_and_steps,
    nests_in,
)

_LOOKBACK = 24
"""How many groups back a nest looks for company. This keeps the pass linear in the program's length."""
_MOST_NESTS = 128
_MOST_NODES = 1000
_FEWEST_TASKS = 8
_LARGE_ITERATION = 1 << 18
_BRIEF_SIZE = 1 << 14
_MOST_BRIEF_NESTS = 6
_BLOCKED = "another step must run between the two"


class FuseLoops(BlockPass):
    name = "fuse-loops"

    def rewrite(self, block: Block) -> list[Operation] | None:
        if not is_unfused(block):
            return None
        spare, steps = nest_ops(block), nests_and_steps(block)
        pinned = {step for step in steps if _rests_on_sizes(step)} if _sees_data_sizes(block) else set()
        return [kernel_op(x, spare) if isinstance(x, list) else x for x in _grouped(steps, pinned)]


def _sees_data_sizes(block: Block) -> bool:
    outer = block.parent_block()
    return has(block, loop.BindSizeOp) or (outer is not None and _sees_data_sizes(outer))


def _rests_on_sizes(step: Nest | loop.StepOp) -> bool:
    """Whether it may be safe only once a size from data is bound, or a check of such a size has passed."""
    if not isinstance(step, Nest):
        return True
    if is_from_data(*sizes_within(step), *(buffer.size for buffer, _ in step.accesses)):
        return True
    return not all(provably(x.low, ">=", 0) and provably(x.high, "<", y.size) for y, x in step.accesses)


def _grouped(steps: Sequence[Nest | loop.StepOp], pinned: Set[object]) -> list[Kernel | loop.StepOp]:
    """Each tree is a kernel, except that a few brief ones in a row, which no thread would help, are one."""
    result: list[Kernel | loop.StepOp] = []
    for each in _partition(steps, 0, pinned):
        item = each.call or [_tree(each.nests, 0)]
        previous = result[-1] if result else None
        if isinstance(previous, list) and isinstance(item, list) and _is_brief(previous + item):
            previous += item
        else:
            result.append(item)
    return result


def _is_brief(kernel: Kernel) -> bool:
    nests = list(nests_in(kernel))
    return len(nests) <= _MOST_BRIEF_NESTS and all(
        provably(s.size, "<=", _BRIEF_SIZE) and not s.depth for s in nests
    )


def _tree(nests: list[Nest], depth: int) -> Tree:
    if nests[0].depth:
        return MatmulTree(nests)
    if len(nests) == 1:
        return lone_tree(nests[0], depth)
    return LoopTree(nests[0].axes[depth], trees_at(nests, depth + 1))


def trees_at(nests: list[Nest], depth: int) -> list[Tree]:
    """The body of the `depth` loops that the nests share."""
    return [_tree(each.nests, depth) for each in _partition(nests, depth)]


class _Group:
    """Nests that share their next loop, or one call."""

    def __init__(self, steps: Sequence[Nest | loop.StepOp], *, is_pinned: bool) -> None:
        self.is_pinned = is_pinned
        self.nests = [step for step in steps if isinstance(step, Nest)]
        self.call = steps[0] if isinstance(steps[0], loop.StepOp) else None
        self.writes: set[object] = {nest.store.buffer for nest in self.nests}
        self.touches: set[object] = {access.buffer for nest in self.nests for access in nest.accesses}
        if self.call:
            # Checks and draws keep their order by all writing to one imaginary buffer.
            self.writes = set(self.call.outs)
            is_ordered = self.call.is_ordered
            self.writes |= {loop.CheckOp} if is_ordered else set()
            self.touches = self.writes | set(self.call.ins)

    @property
    def is_matmul(self) -> bool:
        return any(nest.depth for nest in self.nests[:1])

    def conflicts(self, other: _Group) -> bool:
        if any(a.is_pinned and loop.CheckOp in b.writes for a, b in ((self, other), (other, self))):
            return True
        return not (self.writes.isdisjoint(other.touches) and self.touches.isdisjoint(other.writes))


def _partition(
    steps: Sequence[Nest | loop.StepOp], depth: int, pinned: Set[object] = frozenset()
) -> list[_Group]:
    groups: list[_Group] = []
    for step in steps:
        alone = _Group([step], is_pinned=step in pinned)
        recent = reversed(range(max(0, len(groups) - _LOOKBACK), len(groups)))
        # An epilogue saves a whole array, so a product comes before later company, such as a border of zeros.
        for position in sorted(recent, key=lambda n: not groups[n].is_matmul):
            host = groups[position]
            if alone.call or host.call or host.touches.isdisjoint(alone.touches):
                continue
            before, after = _sorted_around(host, groups[position + 1 :])
            is_blocked = any(map(alone.conflicts, after))
            whole, rest = (host.nests, []) if depth else _peeled_to_match(host.nests, alone.nests[0])
            joined = _BLOCKED if is_blocked else _joined(whole, alone.nests[0], depth)
            if not isinstance(joined, str):
                groups[position:] = [
                    *before,
                    *([_Group(rest, is_pinned=host.is_pinned)] if rest else []),
                    _Group(joined, is_pinned=host.is_pinned or alone.is_pinned),
                    *after,
                ]
                _absorb_producers(groups, len(groups) - len(after) - 1, alone, depth)
                break
            log.refused(host.nests, alone.nests[0], joined)
        else:
            groups.append(alone)
    return groups


def _absorb_producers(groups: list[_Group], position: int, newcomer: _Group, depth: int) -> None:
    """A nest has joined the group at `position`. Other groups that compute its operands may join too."""
    for earlier in reversed(range(max(0, position - _LOOKBACK), position)):
        producer, host = groups[earlier], groups[position]
        if producer.call or producer.is_matmul or producer.writes.isdisjoint(newcomer.touches):
            continue
        before, after = _sorted_around(producer, groups[earlier + 1 : position])
        joined: list[Nest] | str = _BLOCKED if any(map(host.conflicts, after)) else producer.nests
        for nest in host.nests:
            joined = joined if isinstance(joined, str) else _joined(joined, nest, depth, must_gain=False)
        if not isinstance(joined, str) and _gains(joined[: len(producer.nests)], joined[-1], depth):
            both = _Group(joined, is_pinned=producer.is_pinned or host.is_pinned)
            groups[earlier : position + 1] = [*before, both, *after]
            position = earlier + len(before)


def _gains(members: list[Nest], nest: Nest, depth: int) -> bool:
    return any(gain_from_sharing(member, nest, depth) for member in members)


def _sorted_around(host: _Group, later: list[_Group]) -> tuple[list[_Group], list[_Group]]:
    """The later groups that could run before `host`, and those that must wait for it."""
    free: list[_Group] = []
    waiting = [host]
    for each in later:
        (waiting if any(map(each.conflicts, waiting)) else free).append(each)
    return free, waiting[1:]


def _peeled_to_match(members: list[Nest], nest: Nest) -> tuple[list[Nest], list[Nest]]:
    """If `nest` runs over the `n floordiv c` whole chunks of the members' `n`: their chunks, and the rest."""
    if not nest.axes or not all(x.axes and not x.depth and x.can_split(0) for x in members):
        return members, []
    count, extent = nest.axes[0].var.extent, members[0].axes[0].var.extent
    atoms = [atom for monomial in terms_of(count) for atom in monomial if isinstance(atom, Floor)]
    size = atoms[0].divisor if atoms else None
    is_parallel = all(x.axes[0].iterator is IteratorType.PARALLEL for x in members)
    if type(size) is not int or count != extent // size or not is_parallel:
        return members, []

    def part(member: Nest, first: int, *extents: int) -> Nest:
        (own, *inner), variables = member.axes, [Var(-2 - n, x) for n, x in enumerate(extents)]
        position = Index.dot(map(Index.of, variables), dense_strides(extents), first)
        return member.over((*(Axis(x, own.iterator) for x in variables), *inner), {own.var: position})

    done = count * size
    return [part(x, 0, count, size) for x in members], [part(x, done, extent - done) for x in members]


def _joined(members: list[Nest], nest: Nest, depth: int, *, must_gain: bool = True) -> list[Nest] | str:
    """The nests under one loop at `depth`, split as far as that takes; or why that is illegal or useless."""
    nests = [*members, nest]
    if len(nests) > _MOST_NESTS or sum(len(each.nodes) for each in nests) > _MOST_NODES:
        return "the kernel would be too large to compile quickly"
    if nest.depth:
        return "it is a matrix product, which works tile by tile on finished operands"
    if members[0].depth:
        epilogue = as_epilogue(nest, members)
        if epilogue is None:
            return "only elementwise work on a matrix product's result, in its order, can join the product"
        return [*members, epilogue]
    if any(len(each.axes) == depth for each in nests):
        return "one of the two works on a single element, and has no loop to share"
    if any(each.axes[depth].iterator is IteratorType.SEQUENTIAL for each in nests):
        return "one of the two must take its steps in order, as a scatter or a running sum does"

    extent = min((each.axes[depth].var.extent for each in nests), key=hint)
    is_short = not depth and hint(extent) < _FEWEST_TASKS
    if is_short and max(each.size_hint for each in nests) > hint(extent) * _LARGE_ITERATION:
        return f"a shared loop would have only {extent} iterations, too few to spread over threads"
    for position, each in enumerate(nests):
        if each.axes[depth].var.extent != extent:
            if not divides(extent, each.axes[depth].var.extent) or not each.can_split(depth):
                return f"a loop of {each.axes[depth].var.extent} iterations cannot be cut to match {extent}"
            nests[position] = each.split(depth, extent)
    *members, nest = nests
    if not all(may_share(member, nest, depth) for member in members):
        return "it touches elements that other iterations compute, so that loop must finish first"
    if must_gain and not _gains(members, nest, depth):
        return "the two go through memory in different orders, so a shared loop would save nothing"
    return nests
