"""Kernel fission. Programs cannot wait for each other, so what follows a loop of the grid is a new launch."""

from xdsl.ir import Block, Operation, SSAValue

from tenfold.dialects import kernel
from tenfold.dialects.gpu import nests
from tenfold.dialects.types import type_of
from tenfold.passes.gpu import building
from tenfold.passes.gpu.building import insert_before


def separate(function: kernel.KernelOp, block: Block, alone: set[Operation]) -> list[kernel.KernelOp]:
    """One kernel for each loop of the block that is to run alone, and one for each run of ops between them.

    Each has the loops around the block, and the parameters of `function`, which may gain scratch.
    """
    groups: list[list[Operation]] = []
    for op in block.ops:
        if not nests.is_repeatable(op):
            if not groups or op in alone or groups[-1][-1] in alone:
                groups.append([])
            groups[-1].append(op)

    # Results reach the later launches through memory.
    outer = [loop.variable for loop in nests.loops_around(groups[0][0])]
    offset, slots = building.flattened(outer), {}
    for result in (result for group in groups[:-1] for op in group for result in op.results):
        slots[result] = building.add_scratch(groups[0][0], type_of(result).dtype, offset.high + 1)

    parts: list[kernel.KernelOp] = []
    wanted: set[SSAValue] = set()
    for group in reversed(groups):
        copies: dict[SSAValue, SSAValue] = {}
        blocks: dict[Block, Block] = {}
        parts.append(function.clone(copies, blocks))
        variables = [copies[variable] for variable in outer]
        offset = building.flattened(variables)
        for op, copy in zip(block.ops, list(blocks[block].ops), strict=True):
            if op in group:
                for result in filter(wanted.__contains__, op.results):
                    blocks[block].add_op(
                        building.store(copies[slots[result]], copies[result], offset, variables)
                    )
            elif not nests.is_repeatable(op):
                for result in filter(slots.__contains__, op.results):
                    reloaded = insert_before(copy, building.load(copies[slots[result]], offset, variables))
                    copies[result].replace_all_uses_with(reloaded.result)
                building.erase(copy)
        building.erase_unused(parts[-1].body)
        wanted.update(result for result, slot in slots.items() if copies[slot].uses)
    return parts[::-1]
