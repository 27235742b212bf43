"""Vector loads and stores: contiguous, strided through a shuffle, or gathered. Idle lanes touch nothing."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from llvmlite import ir

from tenfold.codegen.llvm.lanes import memory_type
from tenfold.codegen.llvm.lanes.addresses import Addresses, Lanes
from tenfold.codegen.llvm.lanes.vectors import (
    Verbatim,
    all_zeros,
    listed,
    prefetch_line,
    shuffle,
)
from tenfold.dialects.affine import Index
from tenfold.dialects.affine.sizes import is_symbolic
from tenfold.dialects.dtypes import DType, real_dtype
from tenfold.passes.cpu.accesses import LINE_BYTES, LONGEST_SHUFFLED_STRIDE
from tenfold.runtime.scaffold import (
    I1,
    I8,
    I32,
    I64,
    PTR,
    VOID,
    advance,
    call,
    i32,
    i64,
    mangled,
    splat,
    stack_array,
)
from tenfold.runtime.target import Target


class Memory(NamedTuple):
    pointer: ir.Value
    dtype: DType
    copies: int = 1
    """A local inside a vector loop holds each element once per lane, side by side."""


def mask(bits: Sequence[bool]) -> ir.Constant:
    return listed(I1, bits)


def live(code: ir.IRBuilder, lanes: Lanes, owners: Sequence[int | None]) -> ir.Value:
    """A mask that holds for each slot whose lane is real. `owners` has the lane of each slot, or None."""
    if lanes.live is None:
        return mask([lane is not None and lane < lanes.active for lane in owners])
    numbers = listed(I32, [lanes.width if lane is None else lane for lane in owners])
    return code.icmp_signed("<", numbers, splat(code, code.trunc(lanes.live, I32), len(owners)))


class Place:
    """Where the lanes of one access lie. It counts in parts: a complex element has two."""

    def __init__(self, addresses: Addresses, memory: Memory, index: Index, lanes: Lanes) -> None:
        self.code = addresses.code
        self.part, self.parts = memory_type(memory.dtype), 2 if memory.dtype.kind == "c" else 1
        self.align = real_dtype(memory.dtype).itemsize
        if memory.copies > 1:
            index = index * memory.copies + Index.of(lanes.var)
        shared, differing = addresses.separate(index * self.parts)
        self.lanes = lanes if differing.terms else Lanes(1, 1)

        stride = differing.coefficient(lanes.var) if differing.terms else self.parts
        self.stride = stride
        self.offsets: ir.Value | None = None
        if (
            differing.terms.keys() - {lanes.var}
            or is_symbolic(stride)
            or abs(stride) > LONGEST_SHUFFLED_STRIDE
        ):
            self.offsets = addresses.vector(differing, lanes, narrow=True)
        else:
            # One run of memory covers all the lanes. `slots` says where in it each lane's first part is.
            lowest = min(0, stride * (self.lanes.active - 1))
            self.slots = [stride * lane - lowest for lane in range(self.lanes.active)]
            self.run = ir.VectorType(self.part, 1 << (abs(stride) * self.lanes.width - 1).bit_length())
            shared += lowest
        self.pointer = advance(self.code, memory.pointer, addresses.scalar(shared), self.part)

    def load(self) -> list[ir.Value]:
        """A vector for each part: of one lane, if all lanes read the same element."""
        code, lanes = self.code, self.lanes
        if self.offsets is not None:
            kind = ir.VectorType(self.part, lanes.width)
            return [self._masked("gather", kind, [p], self._active, all_zeros(kind)) for p in self._pointers]
        length = max(self.slots) + self.parts
        if self.run.count == 1:
            # Lone elements go as scalars: LLVM's loop passes would not keep a vector of one in a register.
            element = code.load(self.pointer, typ=self.part, align=self.align)
            run = code.insert_element(Verbatim(self.run, "poison"), element, i32(0))
        elif lanes.live is not None:
            run = self._masked("load", self.run, [self.pointer], self._used_slots, all_zeros(self.run))
        elif length == self.run.count:
            run = code.load(self.pointer, typ=self.run, align=self.align)
        else:
            within = mask([slot < length for slot in range(self.run.count)])
            run = self._masked("load", self.run, [self.pointer], within, all_zeros(self.run))
        if self._is_plain:
            return [run]
        idle = [self.run.count] * (lanes.width - lanes.active)
        return [shuffle(code, run, [slot + part for slot in self.slots] + idle) for part in range(self.parts)]

    def store(self, parts: Sequence[ir.Value], *, stream: bool = False) -> None:
        code, lanes = self.code, self.lanes
        if parts[0].type.count != lanes.width:
            parts = [shuffle(code, part, [0] * lanes.width) for part in parts]
        if self.offsets is not None:
            for part, pointers in zip(parts, self._pointers, strict=True):
                self._masked("scatter", VOID, [part, pointers], self._active)
            return
        sources, run = self._sources, self._as_run(parts)
        if self.run.count == 1:
            code.store(code.extract_element(run, i32(0)), self.pointer, align=self.align)
        elif lanes.live is not None:
            self._masked("store", VOID, [run, self.pointer], self._used_slots)
        elif len(sources) == self.run.count and stream and self.run.count * self.align >= LINE_BYTES:
            self._stream(run)
        elif len(sources) == self.run.count:
            code.store(run, self.pointer, align=self.align)
        else:
            self._masked("store", VOID, [run, self.pointer], self._used_slots)

    def store_where(self, guard: ir.Value, parts: Sequence[ir.Value], target: Target) -> None:
        """Store the lanes for which `guard` holds. It and the parts have all the lanes."""
        code = self.code
        guard = code.and_(guard, self._active)
        has_masks = target.has_avx512 or ("avx2" in target.features and self.align >= 4)
        if self.offsets is None and has_masks and self.run.count > 1:
            within = mask([slot in self._sources for slot in range(self.run.count)])
            wanted = code.and_(self._as_run([guard] * self.parts), within)
            self._masked("store", VOID, [self._as_run(parts), self.pointer], wanted)
            return
        # LLVM would branch on each lane, unpredictably. It is cheaper to send the others to a spare slot.
        spare, bits = stack_array(code, self.align, self.align), ir.IntType(self.lanes.width)
        with code.if_then(code.icmp_unsigned("!=", code.bitcast(guard, bits), bits(0))):
            for lane in range(self.lanes.active):
                start = (
                    i64(self.slots[lane])
                    if self.offsets is None
                    else code.extract_element(self.offsets, i32(lane))
                )
                first = code.gep(self.pointer, [start], source_etype=self.part)
                is_stored = code.extract_element(guard, i32(lane))
                for number, part in enumerate(parts):
                    pointer = code.select(is_stored, advance(code, first, number, self.part), spare)
                    code.store(code.extract_element(part, i32(lane)), pointer, align=self.align)

    def prefetch(self, steps: int) -> None:
        """Ask for the run that lies so many vector steps further on. A hint may point past the buffer."""
        if self.offsets is None and self.lanes.width > 1:
            length = self.stride * self.lanes.width * self.align
            for line in range(0, abs(length), LINE_BYTES):
                prefetch_line(self.code, advance(self.code, self.pointer, steps * length + line, I8))

    def _stream(self, run: ir.Value) -> None:
        """Write whole cache lines straight to memory, if the run turns out to begin at one."""
        code = self.code
        within_line = code.and_(code.ptrtoint(self.pointer, I64), i64(LINE_BYTES - 1))
        with code.if_else(code.icmp_unsigned("==", within_line, i64(0))) as (aligned, unaligned):
            with aligned:
                store = code.store(run, self.pointer, align=LINE_BYTES)
                store.set_metadata("nontemporal", code.module.add_metadata([i32(1)]))
                # This empty instruction keeps LLVM from merging the two stores into an ordinary one.
                code.asm(ir.FunctionType(VOID, []), "", "", [], side_effect=True)
            with unaligned:
                code.store(run, self.pointer, align=self.align)

    @cached_property
    def _sources(self) -> dict[int, int]:
        """For each slot of the run that is stored, where its part is among all the parts' lanes."""
        return {
            slot + part: lane + part * self.lanes.width
            for lane, slot in enumerate(self.slots)
            for part in range(self.parts)
        }

    def _as_run(self, parts: Sequence[ir.Value]) -> ir.Value:
        order = [self._sources.get(slot, 0) for slot in range(self.run.count)]
        return parts[0] if self._is_plain else shuffle(self.code, parts[0], order, parts[-1])

    @property
    def _is_plain(self) -> bool:
        return self.run.count == self.lanes.width and self.slots == list(range(self.lanes.active))

    @property
    def _active(self) -> ir.Value:
        return live(self.code, self.lanes, range(self.lanes.width))

    @property
    def _used_slots(self) -> ir.Value:
        sources = (self._sources.get(slot) for slot in range(self.run.count))
        return live(self.code, self.lanes, [x if x is None else x % self.lanes.width for x in sources])

    @property
    def _pointers(self) -> list[ir.Value]:
        pointers = []
        for part in range(self.parts):
            base = advance(self.code, self.pointer, part, self.part)
            pointers.append(each := self.code.gep(base, [self.offsets], source_etype=self.part))
            each.type = ir.VectorType(PTR, self.lanes.width)
        return pointers

    def _masked(self, action: str, result: ir.Type, operands: list[ir.Value], *rest: ir.Value) -> ir.Value:
        types = [kind for kind in (result, *(operand.type for operand in operands)) if kind != VOID]
        name = ".".join(["llvm.masked", action, *map(mangled, types)])
        return call(self.code, name, result, [*operands, i32(self.align), *rest])
