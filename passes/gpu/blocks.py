"""The cost model for blocks: how many iterations of each loop should lie side by side in a tile."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TypeVar

from xdsl.ir import Block
from xdsl.passes import ModulePass

from tenfold.dialects import kernel, ten
from tenfold.dialects.affine.sizes import hint
from tenfold.dialects.gpu import nests
from tenfold.dialects.gpu.nests import indexing_loops, stride_along
from tenfold.dialects.gpu.ops import is_power_of_two, may_have_lanes
from tenfold.dialects.gpu.tiling import Tiling
from tenfold.dialects.kernel import LoopOp, buffer_of
from tenfold.dialects.kernel.loops import power_of_two_above
from tenfold.dialects.kernel.memory import offset_of
from tenfold.dialects.ten.costs import cost
from tenfold.dialects.types import type_of

LoopT = TypeVar("LoopT")

WAVES = 4
"""Work that is split should fill the GPU this many times, so that an uneven end matters little."""
CACHE_LINE, _SECTOR, _VECTOR = 128, 32, 16
_USUAL_WARPS = 4


@dataclass(frozen=True)
class OccupancyPass(ModulePass):
    """A pass that tries to keep the whole GPU busy."""

    programs: int = 256
    """How many that takes: about two for each multiprocessor of a large GPU."""

    def __post_init__(self) -> None:
        for option in fields(self):
            if isinstance(value := getattr(self, option.name), int) and value < 1:
                raise ValueError(f"{self.name}: {option.name} must be positive")


@dataclass(frozen=True)
class BlockingPass(OccupancyPass):
    """A pass that chooses blocks, or must foresee them. Give all such passes the same options."""

    warp: int = 32
    """The threads of a warp."""
    most_warps: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (is_power_of_two(self.warp) and is_power_of_two(self.most_warps)):
            raise ValueError(f"{self.name}: warp and most_warps must be powers of two")


@dataclass(frozen=True)
class CuttingPass(OccupancyPass):
    """A pass that spreads long loops over programs. Its options count the innermost iterations of one."""

    worth_cutting: int = 1 << 15
    """A kernel with no more than this stays whole."""
    worth_a_launch: int = 1 << 13
    """A loop with no more than this shares a phase with its neighbours."""
    smallest_chunk: int = 1 << 12

    def worth_cutting_among(self, loops: Mapping[LoopT, int], programs: int) -> list[LoopT]:
        """Of neighbouring loops, each with its iterations, in a kernel of so many programs."""
        large = {loop: work for loop, work in loops.items() if work > self.worth_a_launch}
        return list(large) if programs < self.programs and sum(large.values()) > self.worth_cutting else []

    def chunk_size(self, extent: int, work: int, programs: int, *, is_innermost: bool) -> int:
        chunks = max(2, min(WAVES * self.programs // programs, work // self.smallest_chunk))
        return max(power_of_two_above(-(-extent // chunks)), 1 + is_innermost)


class BlockChoice(Tiling):
    """Grows blocks greedily. `scale` multiplies the tiles' size, as far as whole rows do not decide it."""

    def __init__(
        self, function: kernel.KernelOp, grid: list[LoopOp], gpu: BlockingPass, scale: float = 1
    ) -> None:
        super().__init__(grid, {op: 1 for op in function.walk() if isinstance(op, LoopOp)})
        self._inner = {each.body: nests.loops_in(each.body) for each in (function, *self.blocks)}
        per_thread, votes = _elements_per_thread(function), _contiguous_loops(function)
        free = sorted(filter(may_have_lanes, reversed(self.blocks)), key=lambda loop: -votes[loop])
        usual = int(_USUAL_WARPS * gpu.warp * per_thread * scale)
        narrowest = min((buffer_of(op.buffer).dtype.itemsize for op in nests.accesses(function)), default=4)

        # First every access gets a cache line. Doubling by turns makes the tile of a transpose square.
        for block in (1 << n for n in range(1, (CACHE_LINE // narrowest).bit_length())):
            for loop in filter(votes.get, free):
                self._grow(loop, 2 * usual, block)
        # Then the loops inside a program, so that a row needs no loop at all if it fits in registers.
        for loop in free:
            if loop not in self.grid:
                whole, largest = _useful_lanes(loop), 2 * gpu.most_warps * gpu.warp * per_thread
                is_whole = self._tile_through(loop) // self.blocks[loop] * whole <= largest
                self._grow(loop, largest if is_whole else 2 * usual)
        # Then the grid, as long as that leaves enough programs.
        smallest = int(
            _USUAL_WARPS * gpu.warp * min(per_thread, max(1, _VECTOR // narrowest)) * min(scale, 1)
        )
        for loop in free:
            if loop in self.grid:
                affordable = self._tile_through(loop) * hint(self.programs) // gpu.programs
                self._grow(loop, min(usual, max(smallest, affordable)))

        tile = self._tile_inside(function.body)
        spread = min(_USUAL_WARPS, tile // (gpu.warp * min(per_thread, 4)))
        self.warps = min(gpu.most_warps, max(1, spread, tile // (gpu.warp * per_thread)))

    def _tile_inside(self, block: Block) -> int:
        return max(
            (self.blocks[loop] * self._tile_inside(loop.body) for loop in self._inner[block]), default=1
        )

    def _tile_through(self, loop: LoopOp) -> int:
        outer = math.prod(self.blocks[each] for each in (*nests.loops_around(loop), loop))
        return outer * self._tile_inside(loop.body)

    def _grow(self, loop: LoopOp, largest_tile: int, largest_block: float = math.inf) -> None:
        tile = self._tile_through(loop)
        while (
            self.blocks[loop] < min(_useful_lanes(loop), largest_block) and (tile := 2 * tile) <= largest_tile
        ):
            self.blocks[loop] *= 2


def _useful_lanes(loop: LoopOp) -> int:
    return min(loop.most_lanes, power_of_two_above(hint(loop.extent)))


def _contiguous_loops(function: kernel.KernelOp) -> Counter[LoopOp]:
    """The loops along which much of the memory lies, and how much."""
    votes: Counter[LoopOp] = Counter()
    heaviest = 0
    for op in nests.accesses(function):
        offset, around = offset_of(op), nests.loops_around(op)
        if not isinstance(op.buffer.owner, kernel.LocalOp) and (loops := indexing_loops(op, around)):
            itemsize = buffer_of(op.buffer).dtype.itemsize
            touched = min(
                math.prod(hint(loop.length) for loop in around),
                math.prod(hint(var.extent) for var in offset.variables),
            )
            heaviest = max(heaviest, touched * itemsize)
            if stride_along(offset, loops[0]) * itemsize < _SECTOR:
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
