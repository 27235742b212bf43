"""What follows from giving each loop of a kernel a block."""

import math
from dataclasses import dataclass

from xdsl.ir import Operation

from tenfold.dialects import kernel
from tenfold.dialects.affine.sizes import is_symbolic, pieces
from tenfold.dialects.gpu.nests import Access, indexing_loops, loops_around
from tenfold.dialects.kernel import LoopOp
from tenfold.dialects.kernel.control import ancestors
from tenfold.dialects.kernel.memory import offset_of, var_of


@dataclass
class Tiling:
    grid: list[LoopOp]
    blocks: dict[LoopOp, int]
    """For every loop: how many of its iterations lie side by side."""

    def steps(self, loop: LoopOp) -> int:
        return pieces(loop.length, self.blocks[loop])

    @property
    def programs(self) -> int:
        return math.prod(map(self.steps, self.grid))

    @property
    def rank(self) -> int:
        """The most axes that a tile has."""
        nested = ([*loops_around(loop), loop] for loop in self.blocks)
        return max((sum(self.blocks[loop] > 1 for loop in loops) for loops in nested), default=0)

    def stays_in_registers(self, local: kernel.LocalOp) -> bool:
        """Whether one store fills it with one tile, and each load takes that tile, perhaps transposed."""
        uses = [use.operation for use in local.result.uses if isinstance(use.operation, Access)]
        stores = [op for op in uses if isinstance(op, kernel.StoreOp)]
        if len(stores) != 1 or type(stores[0]) is not kernel.StoreOp or stores[0].guarded:
            return False
        if _control_around(stores[0]) != _control_around(local):
            return False
        between = loops_around(stores[0])[len(loops_around(local)) :]
        if set(between) != set(indexing_loops(stores[0], self.blocks)):
            return False
        if any(is_symbolic(loop.extent) for op in uses for loop in indexing_loops(op, self.blocks)):
            return False
        patterns = {self._pattern(op) for op in uses}
        return len(patterns) == 1 and None not in patterns

    def _pattern(self, op: Access) -> tuple[int, ...] | None:
        offset, loops = offset_of(op), indexing_loops(op, self.blocks)
        is_whole = all(self.blocks[loop] >= loop.extent == loop.length for loop in loops)
        if not is_whole or len(loops) != len(offset.variables) or not offset.is_one_to_one():
            return None
        return (
            offset.constant,
            *(n for x in loops for n in (offset.coefficient(var_of(x.variable)), x.extent)),
        )


def _control_around(op: Operation) -> list[Operation]:
    return [each for each in ancestors(op) if isinstance(each, kernel.ControlOp)]
