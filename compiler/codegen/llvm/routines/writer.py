"""A small language for routines: Python's operators and `for` statements emit LLVM IR.

    for row in w.range(n):
        x[row] = x[row] * scale

Numbers are the `Value`s of the element recipes. Each holds one lane for each problem of a group.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from llvmlite import ir
from numpy.typing import NDArray

from tenfold.codegen.llvm.lanes import LaneBuilder, memory_type
from tenfold.codegen.llvm.lanes.sizes import Sizes
from tenfold.dialects.dtypes import INDEX, DType, real_dtype
from tenfold.dialects.ten import Value
from tenfold.runtime.scaffold import advance, call, counted, global_bytes, i64, mangled, splat, stack_array
from tenfold.runtime.target import Target

Integer: TypeAlias = "int | Int"


class Int:
    """An i64 that all lanes share. It is never negative where it is divided."""

    def __init__(self, sizes: Sizes, value: int | ir.Value) -> None:
        self._sizes, self.value = sizes, sizes(value)

    def _with(self, emit: Callable[..., ir.Value], other: Integer) -> Int:
        return Int(
            self._sizes, emit(self.value, other.value if isinstance(other, Int) else self._sizes(other))
        )

    def __add__(self, other: Integer) -> Int:
        return self._with(self._sizes.code.add, other)

    def __sub__(self, other: Integer) -> Int:
        return self._with(self._sizes.code.sub, other)

    def __mul__(self, other: Integer) -> Int:
        return self._with(self._sizes.code.mul, other)

    def __floordiv__(self, other: Integer) -> Int:
        return self._with(self._sizes.code.udiv, other)

    def __mod__(self, other: Integer) -> Int:
        return self._with(self._sizes.code.urem, other)

    def __rsub__(self, other: int) -> Int:
        return Int(self._sizes, other) - self

    __radd__, __rmul__ = __add__, __mul__

    def at_most(self, other: Integer) -> Int:
        return self._with(lambda a, b: call(self._sizes.code, "llvm.smin.i64", a.type, [a, b]), other)

    def compare(self, operator: str, other: Integer) -> ir.Value:
        return self._with(lambda a, b: self._sizes.code.icmp_signed(operator, a, b), other).value


class RoutineWriter:
    """Emits into one function."""

    def __init__(self, sizes: Sizes, target: Target, lanes: int) -> None:
        self.code, self.sizes, self.target, self.lanes = sizes.code, sizes, target, lanes
        self.builder = LaneBuilder(self.code, target, lanes)

    def integer(self, value: Integer | ir.Value) -> Int:
        return value if isinstance(value, Int) else Int(self.sizes, value)

    def position(self, index: Integer) -> Value:
        """In every lane."""
        return self.builder.wrap([splat(self.code, self.integer(index).value, self.lanes)], INDEX)

    def range(self, *bounds: Integer) -> Iterator[Int]:
        """The body of a `for` over this is emitted once, as a loop."""
        start, stop = (self.integer(x).value for x in (0, *bounds)[-2:])
        with counted(self.code, start, stop) as loop:
            yield self.integer(loop.index)

    def fold(self, start: Integer, stop: Integer, step: Callable[..., Sequence[Value]], *state: Value) -> Any:
        """`state = step(index, *state)` for each index."""

        def rebuilt(parts: Sequence[ir.Value]) -> list[Value]:
            rest = iter(parts)
            return [self.builder.wrap([next(rest) for _ in x.handle], x.dtype) for x in state]

        ends, parts = (self.integer(x).value for x in (start, stop)), [p for x in state for p in x.handle]
        with counted(self.code, next(ends), next(ends), carried=parts) as loop:
            loop.carried = [
                p for x in step(self.integer(loop.index), *rebuilt(loop.carried)) for p in x.handle
            ]
        return rebuilt(loop.carried)

    def any(self, condition: Value) -> ir.Value:
        (bits,) = condition.handle
        return call(self.code, f"llvm.vector.reduce.or.{mangled(bits.type)}", bits.type.element, [bits])

    def if_any(self, condition: Value) -> AbstractContextManager[Any]:
        return self.code.if_then(self.any(condition))

    def local(self, count: int, dtype: DType) -> Vectors:
        return self.vectors(stack_array(self.code, max(count, 1) * dtype.itemsize * self.lanes), dtype)

    def vectors(self, pointer: ir.Value, dtype: DType) -> Vectors:
        second = advance(self.code, pointer, self.lanes, memory_type(dtype))
        return Vectors(self, (pointer, second) if dtype.kind == "c" else (pointer,), dtype)

    def table(self, name: str, make: Callable[[], NDArray[Any]]) -> ir.Value:
        """A constant of the module, which is made only if this is the first use of its name."""
        return global_bytes(
            self.code.module, name, None if name in self.code.module.globals else make().tobytes()
        )

    def shared(self, pointer: ir.Value, index: Integer, dtype: DType) -> Value:
        """An element of an ordinary array, in every lane."""
        kind, count = memory_type(dtype), 2 if dtype.kind == "c" else 1
        first = advance(self.code, pointer, (self.integer(index) * count).value, kind)
        parts = (self.code.load(advance(self.code, first, n, kind), typ=kind, align=1) for n in range(count))
        return self.builder.wrap([splat(self.code, part, self.lanes) for part in parts], dtype)


@dataclass(frozen=True)
class Vectors:
    """An array with its lanes side by side. A complex element has its real parts, and then the others."""

    writer: RoutineWriter
    parts: tuple[ir.Value, ...]
    """Where each part of the first element lies."""
    dtype: DType

    def _places(self, index: Integer) -> tuple[list[ir.Value], ir.VectorType]:
        w, kind = self.writer, ir.VectorType(memory_type(self.dtype), self.writer.lanes)
        offset = i64(index * len(self.parts)) if isinstance(index, int) else (index * len(self.parts)).value
        return [advance(w.code, part, offset, kind) for part in self.parts], kind

    def __getitem__(self, index: Integer) -> Value:
        (places, kind), align = self._places(index), real_dtype(self.dtype).itemsize
        return self.writer.builder.wrap(
            [self.writer.code.load(x, typ=kind, align=align) for x in places], self.dtype
        )

    def __setitem__(self, index: Integer, value: Value) -> None:
        for place, part in zip(self._places(index)[0], value.cast(self.dtype).handle, strict=True):
            self.writer.code.store(part, place, align=real_dtype(self.dtype).itemsize)

    @property
    def swapped(self) -> Vectors:
        """The same memory, with real and imaginary parts exchanged."""
        return replace(self, parts=self.parts[::-1])
