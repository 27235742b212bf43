"""What the emitters of one kernel share: the target, and the parts of the schedule that span its loops."""

from collections.abc import Collection

from xdsl.ir import Operation, SSAValue

from tenfold.dialects import kernel
from tenfold.passes.cpu.tiles import scheduled_tiles
from tenfold.runtime.target import Target


class Schedule:
    def __init__(self, function: kernel.KernelOp, target: Target) -> None:
        self._function, self.target = function, target
        self.tiles = scheduled_tiles(function)
        self.nontemporal = self.arguments(function.nontemporal)

    def arguments(self, numbers: Collection[int]) -> set[SSAValue]:
        return {x for x in self._function.body.args if x.index in numbers}

    def order(self, loop: kernel.LoopOp) -> list[Operation]:
        """One step's ops, with an innermost loop's non-temporal stores last. Nothing loads what they write.

        On some CPUs a load waits for such a store just before it that has the same offset in a page, as
        large arrays often do. On a Zen 3 that triples the loop's time.
        """
        ops = list(loop.body.ops)
        if any(op.regions for op in ops):
            return ops
        return sorted(ops, key=lambda op: isinstance(op, kernel.StoreOp) and op.buffer in self.nontemporal)
