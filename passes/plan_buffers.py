"""Places a program's temporaries in one block of scratch memory."""

from bisect import insort
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from tenfold.dialects.kernel import AllocOp, ProgramOp, buffer_of

ALIGNMENT = 64


@dataclass(frozen=True)
class PlanBuffers(ModulePass):
    """Temporaries whose lives do not overlap share memory: each takes the lowest gap that fits it."""

    name = "plan-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for program in op.ops:
            if isinstance(program, ProgramOp):
                _plan(program)


def _plan(program: ProgramOp) -> None:
    steps = list(program.body.ops)
    births: dict[int, list[AllocOp]] = {}
    deaths: dict[AllocOp, int] = {}
    for time, step in enumerate(steps):
        for alloc in _temporaries(step):
            if alloc not in deaths:
                births.setdefault(time, []).append(alloc)
            deaths[alloc] = time

    live: list[tuple[int, int, int]] = []
    for time, born in births.items():
        live = [(start, stop, death) for start, stop, death in live if death >= time]
        for alloc in born:
            size, offset = -(-buffer_of(alloc.result).nbytes // ALIGNMENT) * ALIGNMENT, 0
            for start, stop, _ in live:
                if offset + size <= start:
                    break
                offset = max(offset, stop)
            alloc.offset = offset
            insort(live, (offset, offset + size, deaths[alloc]))


def _temporaries(step: Operation) -> list[AllocOp]:
    return [x.owner for op in step.walk() for x in op.operands if isinstance(x.owner, AllocOp)]
