"""Runs an algorithm over a batch of problems: a group in the lanes of a vector, and the groups on threads.

An algorithm works on local copies, in which the lanes lie side by side (array of structures of arrays). It
need only be right for ordinary data. It reports whatever else it meets, and the library then does the batch.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from llvmlite import ir

from tenfold.codegen.llvm.lanes import memory_type
from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.codegen.llvm.lanes.transposition import TransposeEmitter
from tenfold.codegen.llvm.lanes.vectors import shuffle
from tenfold.codegen.llvm.routines.writer import Int, Integer, RoutineWriter, Vectors
from tenfold.dialects.affine.sizes import hint, is_exactly, is_symbolic, pieces, provably
from tenfold.dialects.dtypes import DType, real_dtype
from tenfold.dialects.ten import Value
from tenfold.dialects.types import Shape, dense_strides
from tenfold.runtime.scaffold import I8, I64, PTR, VOID, advance, define, i64, stack_array
from tenfold.runtime.target import Target

MOST_LOCAL_BYTES = 3 << 18
"""For all of an algorithm's locals. A task may use 1 MiB of its stack."""
_WORK_OF_A_TASK = 10_000


class Operand(NamedTuple):
    """An array in the program's memory. The strides count elements."""

    pointer: ir.Value
    dtype: DType
    shape: Shape
    strides: Shape

    def split(self, axis: int, outer: int, inner: int) -> "Operand":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis : axis + 1], strides[axis : axis + 1] = (
            (outer, inner),
            (inner * strides[axis], strides[axis]),
        )
        return self._replace(shape=tuple(shape), strides=tuple(strides))

    @property
    def transposed(self) -> "Operand":
        shape, strides = ((*x[:-2], x[-1], x[-2]) for x in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)


class Part:
    """One array's share of a group. `array` is that of the first problem."""

    def __init__(self, group: "ProblemGroup", array: Operand, pitch: int) -> None:
        self._group, self._w, self.array, self._pitch = group, group.writer, array, pitch
        self._parts = 2 if array.dtype.kind == "c" else 1

    def read(self) -> Vectors:
        """In C's order. Lanes beyond the batch repeat its last problem."""
        local = self._w.local(math.prod(self.array.shape), self.array.dtype)
        self._copy(local, is_read=True)
        return local

    def write(self, local: Vectors) -> None:
        assert local.dtype == self.array.dtype
        self._copy(local, is_read=False)

    def succeed(self) -> None:
        """For the flags that a routine of matrices gives last."""
        for lane in self._w.range(self._group.count):
            self._w.code.store(I8(1), self._at(self.array.pointer, lane * self._pitch))

    def _copy(self, local: Vectors, *, is_read: bool) -> None:
        w, (_, _, shape, strides) = self._w, self.array
        axes = zip(shape, strides, dense_strides(shape), strict=True)
        is_dense = all(size == 1 or is_exactly(stride, dense) for size, stride, dense in axes)
        has_blocks = is_dense and math.prod(shape) * self._parts >= w.lanes
        if w.lanes == 1 or not (is_exactly(self._pitch, 1) or has_blocks):
            self._copy_each(local, is_read)
            return
        with w.code.if_else(self._group.count.compare("==", w.lanes), likely=True) as (whole, partial):
            with whole:
                (self._copy_across if is_exactly(self._pitch, 1) else self._transpose)(local, is_read)
            with partial:
                self._copy_each(local, is_read)

    def _elements(self) -> Iterator[tuple[Integer, Integer]]:
        """Loops over a problem, and gives each element's number and offset."""

        def inside(axis: int, number: Integer, offset: Integer) -> Iterator[tuple[Integer, Integer]]:
            if axis == len(self.array.shape):
                yield number, offset
                return
            size, stride = self.array.shape[axis], self.array.strides[axis]
            for index in self._w.range(size):
                yield from inside(axis + 1, index + number * size, index * stride + offset)

        return inside(0, 0, 0)

    def _at(self, pointer: ir.Value, scalars: Integer) -> ir.Value:
        return advance(self._w.code, pointer, self._w.integer(scalars).value, memory_type(self.array.dtype))

    def _copy_each(self, local: Vectors, is_read: bool) -> None:
        w, count, kind = self._w, self._group.count, memory_type(self.array.dtype)
        for lane in [w.integer(0)] if w.lanes == 1 else w.range(w.lanes if is_read else count):
            start = lane.at_most(count - 1) * self._pitch if w.lanes > 1 else lane
            for number, offset in self._elements():
                for part, pointer in enumerate(local.parts):
                    outer = self._at(self.array.pointer, (start + offset) * self._parts + part)
                    inner = self._at(pointer, lane + number * (self._parts * w.lanes))
                    source, target = (outer, inner) if is_read else (inner, outer)
                    w.code.store(w.code.load(source, typ=kind, align=1), target, align=1)

    def _copy_across(self, local: Vectors, is_read: bool) -> None:
        """The problems are the columns of a matrix, so the lanes already lie side by side."""
        w, code, lanes = self._w, self._w.code, self._w.lanes
        kind = ir.VectorType(memory_type(local.dtype), self._parts * lanes)
        for number, offset in self._elements():
            place = self._at(self.array.pointer, offset * self._parts)
            if is_read:
                run = code.load(place, typ=kind, align=1)
                parts = (shuffle(code, run, range(n, kind.count, self._parts)) for n in range(self._parts))
                local[number] = w.builder.wrap(parts, local.dtype)
            else:
                handle = local[number].handle
                order = [lane + part * lanes for lane in range(lanes) for part in range(self._parts)]
                code.store(shuffle(code, handle[0], order, handle[-1]), place, align=1)

    def _transpose(self, local: Vectors, is_read: bool) -> None:
        w, itemsize = self._w, real_dtype(local.dtype).itemsize
        length, pitch = math.prod(self.array.shape) * self._parts, self._pitch * self._parts
        if is_read:
            copy, ends = (
                TransposeEmitter(itemsize, w.lanes, length, pitch, w.lanes),
                (self.array.pointer, local.parts[0]),
            )
        else:
            copy, ends = (
                TransposeEmitter(itemsize, length, w.lanes, w.lanes, pitch),
                (local.parts[0], self.array.pointer),
            )
        copy.emit(w.sizes, w.target, *ends)


class ProblemGroup:
    """The problems that an algorithm works on at once."""

    def __init__(self, writer: RoutineWriter, first: Int, count: Int, doubt: ir.Value) -> None:
        self.writer, self.first, self.count, self._doubt = writer, first, count, doubt

    def give_up_if(self, condition: ir.Value) -> None:
        code = self.writer.code
        with code.if_then(condition, likely=False):
            code.atomic_rmw("or", self._doubt, I8(1), "monotonic")
            code.ret_void()

    def require(self, holds: Value) -> None:
        """Of every lane. Otherwise the library does the batch."""
        self.give_up_if(self.writer.any(~holds))


TaskRunner = Callable[[Sizes, ir.Function, ir.Value, int, float], None]
"""Emits the calls of a task, given its environment, their count and their work."""


class Batches:
    """Emits into the program. `doubt` is a byte that tells afterwards whether an algorithm has given up."""

    def __init__(self, sizes: Sizes, target: Target, run_tasks: TaskRunner) -> None:
        self._sizes, self.target, self._run_tasks = sizes, target, run_tasks
        self.doubt = stack_array(sizes.code, 1, align=1)
        sizes.code.store(I8(0), self.doubt)

    def lanes_for(self, batch: Shape, itemsize: int) -> int:
        """All that a vector has, if the batch fills half of them, and else one."""
        lanes = self.target.vector_bytes // itemsize
        return lanes if 2 * hint(math.prod(batch)) >= lanes else 1

    def run(
        self,
        algorithm: Callable[..., None],
        arrays: Sequence[Operand],
        rank: int,
        *,
        lanes: int,
        work: int,
        along_last: bool = False,
    ) -> None:
        """Calls `algorithm(group, *parts)`, of about `work` instructions.

        The first `rank` axes are the batch. With `along_last`, a group's lanes lie along the last of them.
        """
        axes = [(size, [x.strides[n] for x in arrays]) for n, size in enumerate(arrays[0].shape[:rank])]
        axes = axes if along_last else _coalesced(axes) or [(1, [0] * len(arrays))]
        groups = math.prod(size for size, _ in axes[:-1]) * pieces(axes[-1][0], lanes)
        chunk = pieces(_WORK_OF_A_TASK, max(work, 1))
        is_brief = provably(groups, "<=", 3 * chunk)
        task = self._task(algorithm, arrays, rank, axes, lanes, groups, 3 * chunk if is_brief else chunk)

        code = self._sizes.code
        words = [self.doubt, *(x.pointer for x in arrays), *self._sizes.arguments]
        environment = stack_array(code, 8 * len(words), align=8)
        for number, word in enumerate(words):
            code.store(word, advance(code, environment, number, PTR))
        if is_brief:
            code.call(task, [environment, i64(0)])
        else:
            self._run_tasks(self._sizes, task, environment, pieces(groups, chunk), hint(groups) * work)

    def _task(
        self,
        algorithm: Callable[..., None],
        arrays: Sequence[Operand],
        rank: int,
        axes: list[tuple[int, list[int]]],
        lanes: int,
        groups: int,
        chunk: int,
    ) -> ir.Function:
        code, names = define(self._sizes.code.module, "routine", VOID, [PTR, I64]), self._sizes.names
        code.function.attributes.add("noinline")
        environment, number = code.function.args
        count = 1 + len(arrays) + bool(names)
        doubt, *pointers = (code.load(advance(code, environment, n, PTR), typ=PTR) for n in range(count))
        # Sizes are computed at the end of the entry block, which must come before all else.
        code.branch(body := code.append_basic_block("body"))
        code.position_at_end(body)
        w = RoutineWriter(Sizes(code, names, pointers.pop() if names else None), self.target, lanes)
        *outer, (length, pitches) = axes
        start = w.integer(number) * chunk
        for index in w.range(start, (start + chunk).at_most(groups)):
            first, rest = (index % pieces(length, lanes)) * lanes, index // pieces(length, lanes)
            offsets = [first * pitch for pitch in pitches]
            for size, strides in reversed(outer):
                offsets, rest = (
                    [x + rest % size * y for x, y in zip(offsets, strides, strict=True)],
                    rest // size,
                )
            group, parts = ProblemGroup(w, first, (w.integer(length) - first).at_most(lanes), doubt), []
            for array, pointer, offset, pitch in zip(arrays, pointers, offsets, pitches, strict=True):
                own = advance(code, pointer, (offset * array.dtype.itemsize).value, I8)
                parts.append(
                    Part(group, Operand(own, array.dtype, array.shape[rank:], array.strides[rank:]), pitch)
                )
            algorithm(group, *parts)
        code.ret_void()
        return code.function


def _coalesced(axes: list[tuple[int, list[int]]]) -> list[tuple[int, list[int]]]:
    """Neighbours that step as one are one axis. The longest comes last, for the lanes."""
    merged: list[tuple[int, list[int]]] = []
    for size, strides in (axis for axis in axes if not is_exactly(axis[0], 1)):
        if merged and all(provably(x, "==", size * y) for x, y in zip(merged[-1][1], strides, strict=True)):
            size *= merged.pop()[0]
        merged.append((size, strides))
    return sorted(merged, key=lambda axis: (is_symbolic(axis[0]), hint(axis[0])))
