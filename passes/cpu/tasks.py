"""Loop distribution over threads: strip-mines each kernel's outermost parallel loops into tasks.

    kernel.parallel %i < 4096 work=1200000 {  ->  kernel.parallel %i < 4096 ... tasks=[118] chunk=35 {

A loop with too few steps is collapsed with the loop in it. Tasks pass nothing to each other, so no result
depends on them: a loop that reduces stays whole, unless `split-reductions` has cut it into chunks.
"""

import math
from dataclasses import dataclass
from typing import TypeGuard

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import hint, is_from_data, is_symbolic, lowest, pieces, provably
from tenfold.dialects.kernel import LoopOp
from tenfold.passes.cpu.tiles import StagingTile, Strip, scheduled_tiles

_MOST_TASKS = 256
_FEWEST_TASKS = 3
_FEW_STEPS = 16
_GRAINS_WITHOUT_AFFINITY = 10
"""Where the data sets a size, each launch cuts elsewhere, and fetches from other threads' caches."""


@dataclass(frozen=True)
class CreateTasks(ModulePass):
    name = "create-tasks"

    grain: int = 10_000
    """The least work that is worth a task, in simple instructions."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in (each for each in op.ops if isinstance(each, kernel.KernelOp)):
            if function.work is None:
                raise PassFailedException(f"{self.name} needs the work of each loop: run vectorize first")
            for loop in function.body.ops:
                if _is_independent(loop) and is_symbolic(_iterations(loop)):
                    self._cut_at_run_time(loop, scheduled_tiles(function))
                elif _is_independent(loop) and (loop.work or 0) >= _FEWEST_TASKS * self.grain:
                    self._cut(loop, loop.work or 0, scheduled_tiles(function))

    def _cut(self, outer: kernel.ParallelOp, work: int, tiles: dict[LoopOp, list[StagingTile]]) -> None:
        wanted = min(work // self.grain, _MOST_TASKS)
        loop: LoopOp = outer
        counts = []
        while (
            loop.steps * 2 <= wanted and loop.lanes == 1 and loop not in tiles and (inner := _only_loop(loop))
        ):
            counts.append(loop.extent)
            wanted //= loop.extent
            loop = inner
        # Tasks that shared a strip would each fill all of it.
        height = max((x.length for x in tiles.get(loop, ()) if isinstance(x, Strip)), default=1)
        chunk = math.ceil(math.ceil(loop.steps / wanted) / height) * height
        if any(isinstance(op, kernel.ChunkOp) for op in loop.body.ops):
            # Its steps are about a task each already, so rounding up could halve the tasks.
            chunk = max(1, loop.steps // wanted)
        counts.append(math.ceil(loop.steps / chunk))
        if math.prod(counts) > 1:
            outer.tasks, outer.chunk = tuple(counts), chunk

    def _cut_at_run_time(self, outer: kernel.ParallelOp, tiles: dict[LoopOp, list[StagingTile]]) -> None:
        """The chunk is a size too. The work is taken to grow with the iterations of the largest nest."""
        loop: LoopOp = outer
        counts = []
        while (
            provably(loop.steps, "<", _FEW_STEPS)
            and loop.lanes == 1
            and loop not in tiles
            and (inner := _only_loop(loop))
        ):
            counts.append(loop.extent)
            loop = inner
        outer.work = max(outer.work or 0, 1)
        grains = _GRAINS_WITHOUT_AFFINITY if is_from_data(_iterations(outer)) else 2
        per_task = pieces(grains * self.grain * max(hint(_iterations(outer)), 1), outer.work)
        chunk = 1 + per_task // (loop.lanes * _iterations_inside(loop)) + loop.steps // _MOST_TASKS
        height = max((x.length for x in tiles.get(loop, ()) if isinstance(x, Strip)), default=1)
        outer.chunk = pieces(chunk, height) * height
        outer.tasks = (*counts, pieces(loop.steps, outer.chunk))


def _iterations(op: Operation) -> int:
    if isinstance(op, kernel.MatmulOp):
        return math.prod(var.extent for var in op.variables)
    own = op.length if isinstance(op, LoopOp) else op.extent if isinstance(op, kernel.ForOp) else 1
    return own * _iterations_inside(op)


def _iterations_inside(op: Operation) -> int:
    """One more than a symbolic count, which may be zero."""
    inner = (_iterations(x) for region in op.regions for x in region.block.ops if x.regions)
    most = max(inner, key=lambda count: (is_symbolic(count), hint(count)), default=1)
    return most + (lowest(most) < 1)


def _is_independent(op: Operation) -> TypeGuard[kernel.ParallelOp]:
    return type(op) is kernel.ParallelOp and not op.reduce


def _only_loop(loop: LoopOp) -> LoopOp | None:
    """The parallel loop inside, if all else there is free of effects and so may be repeated."""
    acting = [op for op in loop.body.ops if op.regions or isinstance(op, kernel.StoreOp | kernel.LocalOp)]
    return acting[0] if len(acting) == 1 and _is_independent(acting[0]) else None
