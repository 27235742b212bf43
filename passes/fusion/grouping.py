"""Gathers stages into trees of shared loops.

One greedy step, applied at each depth in turn, gives row kernels, sibling reductions and several outputs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tenfold.dialects import ten
from tenfold.passes.fusion import log
from tenfold.passes.fusion.dependence import gain_from_sharing, may_share
from tenfold.passes.fusion.epilogues import as_epilogue
from tenfold.passes.fusion.sketches import Axis, Call, Order
from tenfold.passes.fusion.stages import Stage

_LOOKBACK = 24
"""How many groups back a stage looks for company. This keeps the pass linear in the program's length."""
_MOST_STAGES = 48
_MOST_NODES = 1000
_FEWEST_TASKS = 8
_LARGE_ITERATION = 1 << 18
_BRIEF_SIZE = 1 << 14
_MOST_BRIEF_STAGES = 6
_BLOCKED = "another step must run between the two"


@dataclass(eq=False)
class Loop:
    axis: Axis
    children: list[Tree]


@dataclass(eq=False)
class Product:
    """A matrix product, followed by the stages of its epilogue."""

    children: list[Stage]


Tree: TypeAlias = Loop | Product | Stage
Kernel: TypeAlias = list[Tree]


def stages_in(trees: Sequence[Tree]) -> Iterator[Stage]:
    for tree in trees:
        yield from [tree] if isinstance(tree, Stage) else stages_in(tree.children)


def group(steps: Sequence[Stage | Call]) -> list[Kernel | Call]:
    """Each tree is a kernel, except that a few brief ones in a row, which no thread would help, are one."""
    result: list[Kernel | Call] = []
    for each in _partition(steps, 0):
        item = each.call or [_tree(each.stages, 0)]
        previous = result[-1] if result else None
        if isinstance(previous, list) and isinstance(item, list) and _is_brief(previous + item):
            previous += item
        else:
            result.append(item)
    return result


def _is_brief(kernel: Kernel) -> bool:
    stages = list(stages_in(kernel))
    return len(stages) <= _MOST_BRIEF_STAGES and all(s.size <= _BRIEF_SIZE and not s.depth for s in stages)


def _tree(stages: list[Stage], depth: int) -> Tree:
    if stages[0].depth:
        return Product(stages)
    if len(stages[0].axes) == depth:
        return stages[0]
    return Loop(stages[0].axes[depth], trees_at(stages, depth + 1))


def trees_at(stages: list[Stage], depth: int) -> list[Tree]:
    """The body of the `depth` loops that the stages share."""
    return [_tree(each.stages, depth) for each in _partition(stages, depth)]


class _Group:
    """Stages that share their next loop, or one call."""

    def __init__(self, steps: Sequence[Stage | Call]) -> None:
        self.stages = [step for step in steps if isinstance(step, Stage)]
        self.call = steps[0] if isinstance(steps[0], Call) else None
        self.writes: set[object] = {stage.store.buffer for stage in self.stages}
        self.touches: set[object] = {access.buffer for stage in self.stages for access in stage.accesses}
        if self.call:
            # Checks keep their order by all writing to one imaginary buffer.
            self.writes = {array.buffer for array in self.call.results}
            self.writes |= {ten.CheckOp} if self.call.op.has_effect else set()
            self.touches = self.writes | {array.buffer for array in self.call.operands}

    @property
    def is_product(self) -> bool:
        return any(stage.depth for stage in self.stages[:1])

    def conflicts(self, other: _Group) -> bool:
        return not (self.writes.isdisjoint(other.touches) and self.touches.isdisjoint(other.writes))


def _partition(steps: Sequence[Stage | Call], depth: int) -> list[_Group]:
    groups: list[_Group] = []
    for step in steps:
        alone = _Group([step])
        recent = reversed(range(max(0, len(groups) - _LOOKBACK), len(groups)))
        # An epilogue saves a whole array, so a product comes before later company, such as a border of zeros.
        for position in sorted(recent, key=lambda n: not groups[n].is_product):
            host = groups[position]
            if alone.call or host.call or host.touches.isdisjoint(alone.touches):
                continue
            before, after = _sorted_around(host, groups[position + 1 :])
            is_blocked = any(map(alone.conflicts, after))
            joined = _BLOCKED if is_blocked else _joined(host.stages, alone.stages[0], depth)
            if not isinstance(joined, str):
                groups[position:] = [*before, _Group(joined), *after]
                break
            log.refused(host.stages, alone.stages[0], joined)
        else:
            groups.append(alone)
    return groups


def _sorted_around(host: _Group, later: list[_Group]) -> tuple[list[_Group], list[_Group]]:
    """The later groups that could run before `host`, and those that must wait for it."""
    free: list[_Group] = []
    waiting = [host]
    for each in later:
        (waiting if any(map(each.conflicts, waiting)) else free).append(each)
    return free, waiting[1:]


def _joined(members: list[Stage], stage: Stage, depth: int) -> list[Stage] | str:
    """The stages under one loop at `depth`, split as far as that takes; or why that is illegal or useless."""
    stages = [*members, stage]
    if len(stages) > _MOST_STAGES or sum(len(each.nodes) for each in stages) > _MOST_NODES:
        return "the kernel would be too large to compile quickly"
    if stage.depth:
        return "it is a matrix product, which works tile by tile on finished operands"
    if members[0].depth:
        epilogue = as_epilogue(stage, members)
        if epilogue is None:
            return "only elementwise work on a matrix product's result, in its order, can join the product"
        return [*members, epilogue]
    if any(len(each.axes) == depth for each in stages):
        return "one of the two works on a single element, and has no loop to share"
    if any(each.axes[depth].order is Order.SEQUENTIAL for each in stages):
        return "one of the two must take its steps in order, as a scatter or a running sum does"

    extent = min(each.axes[depth].var.extent for each in stages)
    if not depth and extent < _FEWEST_TASKS and max(each.size for each in stages) > extent * _LARGE_ITERATION:
        return f"a shared loop would have only {extent} iterations, too few to spread over threads"
    for position, each in enumerate(stages):
        if each.axes[depth].var.extent != extent:
            if each.axes[depth].var.extent % extent or not each.can_split(depth):
                return f"a loop of {each.axes[depth].var.extent} iterations cannot be cut to match {extent}"
            stages[position] = each.split(depth, extent)
    *members, stage = stages
    if not all(may_share(member, stage, depth) for member in members):
        return "it touches elements that other iterations compute, so that loop must finish first"
    if not any(gain_from_sharing(member, stage, depth) for member in members):
        return "the two go through memory in different orders, so a shared loop would save nothing"
    return stages
