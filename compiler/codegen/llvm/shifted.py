"""Loads whose lanes are usually consecutive: a clamped window, one that wraps around, and an axis that is
stretched if the data gives it one element."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from llvmlite import ir

from tenfold.codegen.llvm.lanes.addresses import Lanes
from tenfold.codegen.llvm.memory import Memory
from tenfold.dialects import kernel
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.index import Remainder
from tenfold.dialects.affine.sizes import greatest, is_symbolic, provably
from tenfold.dialects.kernel import extent_of
from tenfold.dialects.ten import Value
from tenfold.passes.cpu.accesses import is_usually_one, sliding, wrapping
from tenfold.runtime.scaffold import i64, stack_array

if TYPE_CHECKING:
    from tenfold.codegen.llvm.loops import LoopEmitter


def load(emitter: LoopEmitter, op: kernel.LoadOp) -> Value:
    memory, index = emitter.staging.locate(op)
    special = emitter.lanes.active > 1 and (
        _sliding(emitter, op) or _wrapping(emitter, memory, index) or _stretched(emitter, memory, index)
    )
    if not special:
        return emitter.load(memory, index)
    first, room, plain, other = special
    inside = emitter.code.icmp_unsigned("<", first, emitter.sizes(greatest(room, 0)))
    return emitter.either(inside, lambda: [(emitter.load(memory, plain),)], lambda: [(other(),)])[0][0]


Special: TypeAlias = tuple[ir.Value, int, Index, Callable[[], Value]]
"""While the first lane's position is below a limit, the load is from a plain index; else this gives it."""


def _sliding(emitter: LoopEmitter, op: kernel.LoadOp) -> Special | None:
    """A gather at `iota + shift`."""
    addresses, lanes, memory = emitter.addresses, emitter.lanes, emitter.buffers[op.buffer]
    varying = [x for x in op.variables if addresses.separate(emitter.indices[x])[1].terms]
    slides = [(x, found) for x in varying if (found := sliding(x))]
    if len(slides) != 1:
        return None
    ((clamped, (position, shift)),) = slides
    shared, differing = addresses.separate(emitter.index(position))
    room = extent_of(clamped) - lanes.active + 1
    if differing != Index.of(lanes.var) or emitter.widest([shift]) > 1 or provably(room, "<", 1):
        return None
    first = emitter.code.add(addresses.scalar(shared), emitter.integer(shift))
    plain = emitter.index(op, {clamped: addresses.variable(first, room) + differing})
    return first, room, plain, lambda: emitter.load(memory, emitter.index(op))


def _wrapping(emitter: LoopEmitter, memory: Memory, index: Index) -> Special | None:
    """A load at `(iota + shift) % n`, as of a rolled array."""
    addresses, (width, active, _) = emitter.addresses, emitter.lanes
    lane = Index.of(emitter.lanes.var)
    if memory.copies > 1 or (cycle := wrapping(index, emitter.lanes.var)) is None:
        return None
    shared, differing = addresses.separate(cycle.numerator)
    stride = index.terms[cycle]
    row = index - Index([(cycle, stride)])
    if differing != lane or addresses.separate(row)[1].terms:
        return None
    first, room = addresses.scalar(Index([(Remainder(shared, cycle.divisor), 1)])), cycle.divisor - active + 1

    def gathered() -> Value:
        return emitter.load(memory, index)

    def across_the_seam() -> Value:
        if emitter.lanes.live is not None:
            return gathered()
        if not is_symbolic(room):
            return from_both_ends()
        fills_a_vector = emitter.code.icmp_signed(">", emitter.sizes(room), i64(0))
        return emitter.either(fills_a_vector, lambda: [(from_both_ends(),)], lambda: [(gathered(),)])[0][0]

    def from_both_ends() -> Value:
        seam = Memory(stack_array(emitter.code, 2 * width * memory.dtype.itemsize), memory.dtype)
        for start, place in ((room - 1, 0), (0, active)):
            end = emitter.load(memory, row + (lane + start) * stride)
            with emitter.on(whole := Lanes(width, width)):
                emitter.store(seam, Index.of(whole.var) + place, end)
        return emitter.load(
            seam, addresses.variable(emitter.code.sub(first, emitter.sizes(room - 1)), active) + lane
        )

    return first, room, row + (addresses.variable(first, room) + lane) * stride, across_the_seam


def _stretched(emitter: LoopEmitter, memory: Memory, index: Index) -> Special | None:
    lane = Index.of(emitter.lanes.var)
    stride = index.coefficient(emitter.lanes.var)
    if (
        memory.copies > 1
        or not is_usually_one(stride)
        or emitter.addresses.separate(index)[1] != lane * stride
    ):
        return None
    return emitter.sizes(stride - 1), 1, index - lane * stride + lane, lambda: emitter.load(memory, index)
