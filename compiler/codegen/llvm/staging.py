"""Fills and empties the tiles that the schedule has chosen, and sends their accesses there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from xdsl.ir import SSAValue

from tenfold.codegen.llvm.lanes.transposition import TransposeEmitter
from tenfold.codegen.llvm.memory import Memory
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.kernel import LoopOp
from tenfold.dialects.kernel.memory import offset_of, var_of
from tenfold.passes.cpu.accesses import Access
from tenfold.passes.cpu.tiles import StagingTile, Strip
from tenfold.runtime.scaffold import I1, I8, VOID, advance, call, i64, minimum, stack_array

if TYPE_CHECKING:
    from tenfold.codegen.llvm.loops import Bound, LoopEmitter


class Staging:
    def __init__(self, emitter: LoopEmitter) -> None:
        self.emitter, self.code = emitter, emitter.code
        self._room: dict[StagingTile, ir.Value] = {}
        self._moved: dict[Access, tuple[Memory, Index, Index]] = {}
        """The tile, an offset into it over the kernel's variables, and one more that is already bound."""

    def locate(self, op: Access) -> tuple[Memory, Index]:
        if op not in self._moved:
            return self.emitter.buffers[op.buffer], self.emitter.index(op)
        memory, offset, bound = self._moved[op]
        return memory, self._bound(offset, op) + bound

    @contextmanager
    def step_of(self, loop: LoopOp, begin: Bound) -> Iterator[None]:
        """Around one step of a loop whose first step in this function is `begin`."""
        tiles = self.emitter.schedule.tiles.get(loop, [])
        if loop.lanes > 1 and self.emitter.lanes.live is not None:
            # Rows are transposed in known numbers, so a last step of unknown length goes without its tiles.
            for access in (x for tile in tiles if not isinstance(tile, Strip) for x in tile.accesses):
                self._moved.pop(access, None)
            tiles = [tile for tile in tiles if isinstance(tile, Strip)]
        buffers = self.emitter.buffers
        around = {x: buffers[x] for x in self.emitter.schedule.arguments(getattr(loop, "on_stack", ()))}
        for buffer in sorted(around, key=lambda x: x.index):  # type: ignore[attr-defined]
            buffers[buffer] = self._promoted(buffer, loop)
        for tile in tiles:
            if isinstance(tile, Strip):
                self._enter_strip(tile, begin)
            else:
                self._enter_rows(tile, loop)
        yield
        for tile in tiles:
            if tile.is_written:
                self._move_rows(tile, loop, inwards=False)
        buffers.update(around)

    def _promoted(self, buffer: SSAValue, loop: Any) -> Memory:
        """Memory in which this iteration's offsets lead to the stack, if its part fits there."""
        from tenfold.passes.cpu.promote_to_stack import STACK_BYTES, part_of

        emitter, part, room = self.emitter, part_of(buffer, loop), STACK_BYTES // len(loop.on_stack)
        assert part is not None
        pointer, dtype, _ = emitter.buffers[buffer]
        start = part.start.substitute({var_of(x): index for x, index in emitter.indices.items()})
        moved = advance(
            self.code, stack_array(self.code, room), emitter.addresses.scalar(start * -dtype.itemsize), I8
        )
        fits = self.code.icmp_signed("<=", emitter.sizes(part.size * dtype.itemsize), i64(room))
        return Memory(self.code.select(fits, moved, pointer), dtype)

    def fits(self, loop: LoopOp) -> ir.Value | None:
        """Whether the loop's rows of symbolic length suit their tiles on this call. None if it has none."""
        tiles = [x for x in self.emitter.schedule.tiles.get(loop, ()) if is_symbolic(x.length)]
        side, sizes = self._side, self.emitter.sizes
        tests = [
            self.code.icmp_unsigned("<=", sizes(x.length - side(x)), i64(x.room - side(x))) for x in tiles
        ]
        return reduce(self.code.and_, tests) if tests else None

    def _side(self, tile: StagingTile) -> int:
        return TransposeEmitter(tile.dtype.itemsize, tile.room, tile.length, 0, 0).side(
            self.emitter.schedule.target
        )

    def _enter_rows(self, tile: StagingTile, loop: LoopOp) -> None:
        width = self.emitter.lanes.width
        memory = Memory(self._reserved(tile, width), tile.dtype, width)
        if tile.is_read:
            self._move_rows(tile, loop, inwards=True)
        row = tile.origin + Index.of(var_of(loop.variable)) * tile.stride
        self._moved.update((op, (memory, offset_of(op) - row, Index())) for op in tile.accesses)

    def _move_rows(self, tile: StagingTile, loop: LoopOp, *, inwards: bool) -> None:
        (width, rows, _), itemsize = self.emitter.lanes, tile.dtype.itemsize
        outside = original = self._first_row(tile, loop)
        active = rows
        if rows < width and tile.stride == tile.length:
            # A partial step passes through a buffer of full size, which is quicker to transpose.
            outside, rows = stack_array(self.code, width * tile.length * itemsize), width

        def copy(source: ir.Value, destination: ir.Value) -> None:
            if outside is not original:
                call(
                    self.code,
                    "llvm.memcpy.p0.p0.i64",
                    VOID,
                    [destination, source, i64(active * tile.length * itemsize), I1(0)],
                )

        if inwards:
            copy(original, outside)
            self._copy(
                TransposeEmitter(itemsize, rows, tile.length, tile.stride, width), outside, self._room[tile]
            )
        else:
            self._copy(
                TransposeEmitter(itemsize, tile.length, rows, width, tile.stride), self._room[tile], outside
            )
            copy(outside, original)

    def _enter_strip(self, strip: Strip, begin: Bound) -> None:
        code, addresses, (load,) = self.code, self.emitter.addresses, strip.accesses
        memory = Memory(self._reserved(strip, strip.pitch), strip.dtype)
        step = addresses.scalar(self.emitter.indices[strip.down.variable])
        aligned = code.and_(step, i64(-strip.length))
        top = minimum(code, aligned, self.emitter.sizes(strip.down.extent - strip.length))
        is_new = code.or_(code.icmp_signed("==", step, aligned), code.icmp_signed("==", step, i64(begin)))
        with code.if_then(is_new, likely=False):
            corner = self._bound(strip.origin, load) + addresses.variable(top, strip.down.extent)
            shape = strip.across.extent, strip.length, strip.stride, strip.pitch
            self._copy(
                TransposeEmitter(strip.dtype.itemsize, *shape), self._at(strip, corner), memory.pointer
            )
        row = addresses.variable(code.sub(step, top), strip.length)
        self._moved[load] = memory, Index.of(var_of(strip.across.variable)), row * strip.pitch

    def _reserved(self, tile: StagingTile, pitch: int) -> ir.Value:
        if tile not in self._room:
            self._room[tile] = stack_array(self.code, tile.room * pitch * tile.dtype.itemsize)
        return self._room[tile]

    def _first_row(self, tile: StagingTile, loop: LoopOp) -> ir.Value:
        step, _ = self.emitter.addresses.separate(self.emitter.indices[loop.variable])
        return self._at(tile, self._bound(tile.origin, tile.accesses[0]) + step * tile.stride)

    def _at(self, tile: StagingTile, offset: Index) -> ir.Value:
        nbytes = self.emitter.addresses.scalar(offset * tile.dtype.itemsize)
        return advance(self.code, self.emitter.buffers[tile.buffer].pointer, nbytes, I8)

    def _bound(self, offset: Index, op: Access) -> Index:
        used = (x for x in op.variables if var_of(x) in offset.variables)
        return offset.substitute({var_of(x): self.emitter.indices[x] for x in used})

    def _copy(self, how: TransposeEmitter, source: ir.Value, destination: ir.Value) -> None:
        how.emit(self.emitter.sizes, self.emitter.schedule.target, source, destination)
