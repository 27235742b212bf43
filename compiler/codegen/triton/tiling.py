"""Chooses each loop's block: how many of its iterations lie side by side along one axis of a tile."""

import math
from collections import Counter
from collections.abc import Iterable

from xdsl.ir import Block

from tenfold.codegen.triton import nests
from tenfold.codegen.triton.nests import length, offset_of, var_of
from tenfold.codegen.triton.sequences import COMBINES_ACROSS_LANES
from tenfold.dialects import kernel, ten
from tenfold.dialects.kernel import Index, LoopOp, buffer_of
from tenfold.dialects.ten.costs import cost
from tenfold.dialects.ten.reductions import REORDERABLE
from tenfold.dialects.types import type_of

WARP = 32
ENOUGH_PROGRAMS = 256
"""About two for each multiprocessor of a large GPU."""
_CACHE_LINE, _SECTOR, _VECTOR = 128, 32, 16
_USUAL_WARPS, _MOST_WARPS = 4, 16


def power_of_two_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


class Tiling:
    """`scale` multiplies the size of the tiles, as far as whole rows do not decide it."""

    def __init__(self, function: kernel.KernelOp, scale: float = 1) -> None:
        self.function, self.grid = function, nests.grid_loops(function)
        self.blocks = {op: 1 for op in function.walk() if isinstance(op, LoopOp)}
        self._inner = {each.body: nests.loops_in(each.body) for each in (function, *self.blocks)}
        per_thread, votes = _elements_per_thread(function), _contiguous_loops(function)
        free = sorted(filter(_may_block, reversed(self.blocks)), key=lambda loop: -votes[loop])
        usual = int(_USUAL_WARPS * WARP * per_thread * scale)
        narrowest = min((buffer_of(op.buffer).dtype.itemsize for op in nests.accesses(function)), default=4)

        # First every access gets a cache line. Doubling by turns makes the tile of a transpose square.
        for block in (1 << n for n in range(1, (_CACHE_LINE // narrowest).bit_length())):
            for loop in filter(votes.get, free):
                self._grow(loop, 2 * usual, block)
        # Then the loops inside a program, so that a row needs no loop at all if it fits in registers.
        for loop in free:
            if loop not in self.grid:
                whole, largest = power_of_two_above(length(loop)), 2 * _MOST_WARPS * WARP * per_thread
                is_whole = self._tile_through(loop) // self.blocks[loop] * whole <= largest
                self._grow(loop, largest if is_whole else 2 * usual)
        # Then the grid, as long as that leaves enough programs.
        smallest = int(_USUAL_WARPS * WARP * min(per_thread, max(1, _VECTOR // narrowest)) * min(scale, 1))
        for loop in free:
            if loop in self.grid:
                affordable = self._tile_through(loop) * self.programs // ENOUGH_PROGRAMS
                self._grow(loop, min(usual, max(smallest, affordable)))

        tile = self._tile_inside(function.body)
        spread = min(_USUAL_WARPS, tile // (WARP * min(per_thread, 4)))
        self.warps = min(_MOST_WARPS, max(1, spread, tile // (WARP * per_thread)))

    def steps(self, loop: LoopOp) -> int:
        return -(-length(loop) // self.blocks[loop])

    @property
    def programs(self) -> int:
        return math.prod(map(self.steps, self.grid))

    @property
    def rank(self) -> int:
        nested = ([*nests.loops_around(loop), loop] for loop in self.blocks)
        return max((sum(self.blocks[loop] > 1 for loop in loops) for loops in nested), default=0)

    def _tile_inside(self, block: Block) -> int:
        return max(
            (self.blocks[loop] * self._tile_inside(loop.body) for loop in self._inner[block]), default=1
        )

    def _tile_through(self, loop: LoopOp) -> int:
        outer = math.prod(self.blocks[each] for each in (*nests.loops_around(loop), loop))
        return outer * self._tile_inside(loop.body)

    def _grow(self, loop: LoopOp, largest_tile: int, largest_block: float = math.inf) -> None:
        tile = self._tile_through(loop)
        while self.blocks[loop] < min(length(loop), largest_block) and (tile := 2 * tile) <= largest_tile:
            self.blocks[loop] *= 2

    def stays_in_registers(self, local: kernel.LocalOp) -> bool:
        """Whether one store fills it with one tile, and each load takes that tile, perhaps transposed."""
        uses = [use.operation for use in local.result.uses if isinstance(use.operation, nests.Access)]
        stores = [op for op in uses if isinstance(op, kernel.StoreOp)]
        if len(stores) != 1 or type(stores[0]) is not kernel.StoreOp or stores[0].guarded:
            return False
        between = nests.loops_around(stores[0])[len(nests.loops_around(local)) :]
        if set(between) != set(indexing_loops(stores[0], self.blocks)):
            return False
        patterns = {self._pattern(op) for op in uses}
        return len(patterns) == 1 and None not in patterns

    def _pattern(self, op: nests.Access) -> tuple[int, ...] | None:
        offset, loops = offset_of(op), indexing_loops(op, self.blocks)
        is_whole = all(self.blocks[loop] >= loop.extent == length(loop) for loop in loops)
        if not is_whole or len(loops) != len(offset.variables) or not offset.is_one_to_one():
            return None
        return (
            offset.constant,
            *(n for x in loops for n in (offset.coefficient(var_of(x.variable)), x.extent)),
        )


def indexing_loops(op: nests.Access, loops: Iterable[LoopOp]) -> list[LoopOp]:
    """Those of the loops whose variables are in the offset, by rising stride."""
    offset = offset_of(op)
    found = (loop for loop in loops if var_of(loop.variable) in offset.variables)
    return sorted(found, key=lambda loop: _stride(offset, loop))


def _stride(offset: Index, loop: LoopOp) -> float:
    return abs(offset.stride(var_of(loop.variable))) or math.inf


def _may_block(loop: LoopOp) -> bool:
    is_combinable = all(how in COMBINES_ACROSS_LANES or how not in REORDERABLE for how in loop.reduce)
    return isinstance(loop, kernel.ParallelOp) and is_combinable and not nests.counts_pieces(loop)


def _contiguous_loops(function: kernel.KernelOp) -> Counter[LoopOp]:
    """The loops along which much of the memory lies, and how much."""
    votes: Counter[LoopOp] = Counter()
    heaviest = 0
    for op in nests.accesses(function):
        offset, around = offset_of(op), nests.loops_around(op)
        if not isinstance(op.buffer.owner, kernel.LocalOp) and (loops := indexing_loops(op, around)):
            itemsize = buffer_of(op.buffer).dtype.itemsize
            touched = min(math.prod(map(length, around)), math.prod(var.extent for var in offset.variables))
            heaviest = max(heaviest, touched * itemsize)
            if _stride(offset, loops[0]) * itemsize < _SECTOR:
                votes[loops[0]] += touched * itemsize
    return Counter({loop: count for loop, count in votes.items() if 8 * count >= heaviest})


def _elements_per_thread(function: kernel.KernelOp) -> int:
    """Fewer for a long body, of which a thread has one copy, and one set of registers, for each element."""
    weight, widest = 0, 1
    for op in function.walk():
        if isinstance(op, ten.ElementwiseOp):
            dtype = type_of(op.operands[-1]).dtype
            weight += cost(op.function, dtype) * (2 if dtype.itemsize >= 8 else 1)
        elif isinstance(op, nests.Access):
            itemsize = buffer_of(op.buffer).dtype.itemsize
            weight, widest = weight + max(1, itemsize // 2), max(widest, itemsize)
    if weight > 64:
        return 4 if weight <= 200 else 2 if weight <= 800 else 1
    return 16 if widest == 1 else 8 if widest <= 4 else 4
