"""Static memory planning: places a program's temporaries in one block of scratch memory, by first fit.

    %a = kernel.alloc : f32[100]   ->   %a = kernel.alloc offset=0 : f32[100]
    ...the last use of %a...
    %b = kernel.alloc : f32[100]   ->   %b = kernel.alloc offset=0 : f32[100]

XLA calls this buffer assignment. A temporary whose size is from data gets a slot of the arena.
"""

from bisect import insort

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenfold.dialects.affine.sizes import hint, is_from_data, is_symbolic, pieces, provably
from tenfold.dialects.kernel import AllocOp, ProgramOp, WhileOp, buffer_of

ALIGNMENT = 64


class PlanBuffers(ModulePass):
    """Temporaries whose lives do not overlap share memory: each takes the lowest gap that fits it."""

    name = "plan-buffers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for program in op.ops:
            if isinstance(program, ProgramOp):
                _plan(program)


def _plan(program: ProgramOp) -> None:
    lives: dict[AllocOp, range] = {}
    for time, op in enumerate(program.body.walk()):
        # A temporary from outside a loop must survive until that loop's next step.
        steps = list(op.walk()) if isinstance(op, WhileOp) else [op]
        for alloc in (x.owner for step in steps for x in step.operands if isinstance(x.owner, AllocOp)):
            if not op.is_ancestor(alloc):
                so_far = lives.get(alloc, range(time, time))
                lives[alloc] = range(so_far.start, max(so_far.stop, time + len(steps)))

    in_arena = {x: lives.pop(x) for x in list(lives) if is_from_data(buffer_of(x.result).size)}
    _share_arena(in_arena, program)
    symbolic = {alloc: life for alloc, life in lives.items() if is_symbolic(buffer_of(alloc.result).size)}
    constant = {alloc: life for alloc, life in lives.items() if alloc not in symbolic}
    _share_slots(symbolic, _first_fit(constant))


def _aligned_bytes(alloc: AllocOp) -> int:
    return pieces(buffer_of(alloc.result).nbytes, ALIGNMENT) * ALIGNMENT


def _share_arena(lives: dict[AllocOp, range], program: ProgramOp) -> None:
    """A slot may move when a buffer takes it, so a life begins at the declaration here."""
    times = {op: time for time, op in enumerate(program.body.walk())} if lives else {}
    ends: list[int] = []
    for alloc in sorted(lives, key=times.__getitem__):
        alloc.slot = next((n for n, end in enumerate(ends) if end <= times[alloc]), len(ends))
        ends[alloc.slot : alloc.slot + 1] = [lives[alloc].stop]


def _share_slots(lives: dict[AllocOp, range], end: int) -> None:
    """Sizes have no order, so each buffer takes a free slot that provably holds it, or a new one."""
    slots: list[tuple[int, int, int]] = []
    for alloc, life in lives.items():
        size = buffer_of(alloc.result).nbytes
        free = (x for x in slots if x[2] <= life.start and provably(size, "<=", x[1]))
        if (slot := min(free, key=lambda x: hint(x[1]), default=None)) is None:
            slot, end = (end, size, 0), end + _aligned_bytes(alloc)
        else:
            slots.remove(slot)
        alloc.offset = slot[0]
        slots.append((*slot[:2], life.stop))


def _first_fit(lives: dict[AllocOp, range]) -> int:
    """Gives the bytes that they take together."""
    taken: list[tuple[int, int, int]] = []
    total = 0
    for alloc, life in lives.items():
        taken = [(start, stop, end) for start, stop, end in taken if end > life.start]
        size, offset = _aligned_bytes(alloc), 0
        for start, stop, _ in taken:
            if offset + size <= start:
                break
            offset = max(offset, stop)
        alloc.offset = offset
        insort(taken, (offset, offset + size, life.stop))
        total = max(total, offset + size)
    return total
