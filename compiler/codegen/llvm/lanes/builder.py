"""The LLVM back end of the element recipes."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from tenfold.codegen.elements import ElementBuilder, Values, is_narrow_float
from tenfold.codegen.elements.integers import quotient_by_multiplying
from tenfold.codegen.llvm.lanes import narrow_floats, tables
from tenfold.codegen.llvm.lanes.instructions import convert, converts_lane_by_lane, multiply_high, operate
from tenfold.codegen.llvm.lanes.vectors import Splat, concatenate, register_type, split
from tenfold.dialects.dtypes import BOOL, NAMES, DType, is_bfloat16, kind, real_dtype
from tenfold.dialects.ten import Value
from tenfold.dialects.ten.primitive import as_tuple
from tenfold.dialects.types import ArrayType, array_type
from tenfold.runtime.scaffold import I1, VOID, call, define, mangled
from tenfold.runtime.target import Target

_FLOAT32, _UINT16 = np.dtype(np.float32), np.dtype(np.uint16)
_RARELY_TAKEN = [1, 2000]


@lru_cache
def _scalar_type(dtype: DType) -> ArrayType:
    return array_type((), dtype)


def _part_count(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def _flattened(values: Iterable[Value]) -> list[ir.Value]:
    return [part for value in values for part in value.handle]


class LaneBuilder(ElementBuilder):
    """Emits elementwise primitives on `lanes` elements at once. It may add basic blocks.

    A value's handle is a tuple of vectors of its `register_type`: one, or two for a complex number.
    float16 and bfloat16 are held as float32, and rounded to their own precision after each op.
    Lanes that nobody reads may hold any value, but not LLVM's `undef` or `poison`.
    """

    def __init__(self, code: ir.IRBuilder, target: Target, lanes: int) -> None:
        self.code, self.target, self.lanes = code, target, lanes
        self.has_fma = target.has_fma

    # Between values and vectors

    def wrap(self, parts: Iterable[ir.Value], dtype: DType) -> Value:
        return Value(self, tuple(parts), _scalar_type(dtype))

    def decode(self, raw_parts: Sequence[ir.Value], dtype: DType) -> Value:
        """The value that vectors of `memory_type(dtype)` stand for."""
        if dtype == BOOL:
            return self.wrap(raw_parts, np.dtype(np.uint8)).not_equal(0)
        if not is_narrow_float(dtype):
            return self.wrap(raw_parts, dtype)
        if not is_bfloat16(dtype) and self._converts_float16:
            half = self.code.bitcast(raw_parts[0], ir.VectorType(ir.HalfType(), self.lanes))
            return self.wrap([self.code.fpext(half, self._vector(dtype))], dtype)
        unpack = narrow_floats.unpack_bfloat16 if is_bfloat16(dtype) else narrow_floats.unpack_float16
        return self.wrap(unpack(self.wrap(raw_parts, _UINT16)).handle, dtype)

    def encode(self, value: Value) -> tuple[ir.Value, ...]:
        """Vectors of `memory_type(value.dtype)`, ready to store."""
        if value.dtype == BOOL:
            return value.cast(np.uint8).handle
        if not is_narrow_float(value.dtype):
            return value.handle
        if is_bfloat16(value.dtype):
            return (self.wrap(value.handle, _FLOAT32).bitcast(np.uint32) >> 16).cast(_UINT16).handle
        return self._round_to_bits(self.wrap(value.handle, _FLOAT32), value.dtype)

    @property
    def _converts_float16(self) -> bool:
        return "f16c" in self.target.features or not self.target.is_x86

    def _round_to_bits(self, x: Value, dtype: DType) -> tuple[ir.Value, ...]:
        if is_bfloat16(dtype):
            return narrow_floats.pack_bfloat16(x).handle
        if not self._converts_float16:
            return narrow_floats.pack_float16(x).handle
        half = self.code.fptrunc(x.handle[0], ir.VectorType(ir.HalfType(), self.lanes))
        return (self.code.bitcast(half, self._vector(_UINT16)),)

    def _vector(self, dtype: DType) -> ir.VectorType:
        return ir.VectorType(register_type(dtype), self.lanes)

    def _regrouped(self, parts: Iterable[ir.Value], dtypes: Iterable[DType]) -> Values:
        rest = iter(parts)
        return tuple(self.wrap([next(rest) for _ in range(_part_count(dtype))], dtype) for dtype in dtypes)

    # Instructions

    def literal(self, number: np.generic) -> Value:
        parts = (number.real, number.imag) if isinstance(number, np.complexfloating) else (number,)
        return self.wrap([Splat(self._vector(number.dtype), part) for part in parts], number.dtype)

    def known(self, value: Value) -> Any:
        first = value.handle[0]
        if isinstance(first, Splat) and len(value.handle) == 1:
            # A cast between integers of one width keeps the handle, so the number may have the other sign.
            return np.asarray(first.number).astype(value.dtype)[()]
        return None

    def instruction(self, name: str, *operands: Value, dtype: DType | None = None) -> Value:
        first, *others = operands
        dtype = first.dtype if dtype is None else dtype
        match name:
            case "real":
                parts = first.handle[:1]
            case "imag":
                parts = first.handle[1:]
            case "complex":
                parts = _flattened(operands)
            case "select":
                pairs = zip(*(choice.handle for choice in others), strict=True)
                parts = [self.code.select(first.handle[0], *pair) for pair in pairs]
            case "bitcast":
                (raw,) = self.encode(first)
                raw_type = self._vector(_UINT16 if is_narrow_float(dtype) else dtype)
                return self.decode([self.code.bitcast(raw, raw_type)], dtype)
            case "cast" if is_narrow_float(dtype):
                return self.decode(self._round_to_bits(first, dtype), dtype)
            case "cast" if (first.dtype, dtype) == (np.float64, np.int64) and converts_lane_by_lane(
                self.target, self.lanes
            ):
                return self._integer_from_bits(first)
            case "cast":
                parts = [convert(self.code, self.target, first.handle[0], first.dtype, dtype)]
            case "divide" if dtype == np.uint64 and self.lanes > 2 and (divisor := self.known(others[0])):
                # LLVM would multiply one lane at a time.
                return quotient_by_multiplying(first, int(divisor))
            case _:
                # The complex primitives that have no recipe treat both parts alike.
                letter = kind(first.dtype).replace("c", "f")
                fast = self.target.fastmath and not self.recipe_depth
                groups = zip(*(operand.handle for operand in operands), strict=True)
                parts = [operate(self.code, name, letter, group, fast) for group in groups]
        return self.wrap(parts, dtype)

    def _integer_from_bits(self, x: Value) -> Value:
        """Added to 1.5 * 2**52, a whole number of moderate size stands in the low bits."""
        offset, integers = x.like(1.5 * 2**52), np.dtype(np.int64)

        def converted() -> Values:
            return (self.wrap([convert(self.code, self.target, x.handle[0], x.dtype, integers)], integers),)

        usual = (x.apply("trunc") + offset).bitcast(integers) - offset.bitcast(integers)
        return self.when_any(~(abs(x) < 2.0**51), converted, (usual,))[0]

    def scale(self, x: Value, power: Value) -> Value | None:
        if not tables.fills_avx512(self.target, register_type(x.dtype), self.lanes):
            return None
        return self.wrap([tables.scalef(self.code, *x.handle, *power.handle)], x.dtype)

    def multiply_high(self, a: Value, b: Value) -> Value | None:
        if self.lanes > 2:
            return None
        return self.wrap([multiply_high(self.code, *a.handle, *b.handle)], a.dtype)

    def lookup(self, table: NDArray[Any], index: Value) -> Value:
        return self.wrap([tables.lookup(self.code, self.target, table, *index.handle)], table.dtype)

    # Control flow

    def _any(self, condition: Value) -> ir.Value:
        return call(self.code, f"llvm.vector.reduce.or.{mangled(self._vector(BOOL))}", I1, condition.handle)

    def _phis(self, values: Values, source: ir.Block) -> Values:
        phis = [self.code.phi(part.type) for part in _flattened(values)]
        merged = self._regrouped(phis, (value.dtype for value in values))
        self._feed(merged, values, source)
        return merged

    def _feed(self, phis: Values, values: Values, source: ir.Block) -> None:
        for phi, part in zip(_flattened(phis), _flattened(values), strict=True):
            phi.add_incoming(part, source)

    def when_any(self, condition: Value, rare: Callable[[], Values], usual: Values) -> Values:
        code, before = self.code, self.code.block
        detour, after = code.append_basic_block("rare"), code.append_basic_block("usual")
        code.cbranch(self._any(condition), detour, after).set_weights(_RARELY_TAKEN)

        code.position_at_end(detour)
        mixed, last = tuple(map(condition.select, rare(), usual)), code.block
        code.branch(after)

        code.position_at_end(after)
        merged = self._phis(usual, before)
        self._feed(merged, mixed, last)
        return merged

    def while_any(
        self, unfinished: Callable[..., Value], step: Callable[..., Values], state: Values
    ) -> Values:
        code, before = self.code, self.code.block
        test, body, after = map(code.append_basic_block, ("while", "step", "finished"))
        code.branch(test)

        code.position_at_end(test)
        state = self._phis(state, before)
        active = unfinished(*state)
        code.cbranch(self._any(active), body, after)

        code.position_at_end(body)
        following = tuple(map(active.select, step(*state), state))
        self._feed(state, following, code.block)
        code.branch(test)

        code.position_at_end(after)
        return state

    def call(self, function: Callable[..., Any], operands: Values, *, inline: bool) -> Any:
        # Code that is not inlined need not be unrolled either, and then compiles that much sooner.
        lanes = self.target.vector_bytes // max(real_dtype(operand.dtype).itemsize for operand in operands)
        if inline or self.lanes <= lanes:
            results = self._call(function, operands, inline)
        else:
            results = self._call_in_pieces(function, operands, LaneBuilder(self.code, self.target, lanes))
        return results[0] if len(results) == 1 else results

    def _call_in_pieces(
        self, function: Callable[..., Any], operands: Values, narrow: "LaneBuilder"
    ) -> Values:
        dtypes = [operand.dtype for operand in operands]
        pieces = zip(*(split(self.code, part, narrow.lanes) for part in _flattened(operands)), strict=True)
        results = [narrow._call(function, narrow._regrouped(piece, dtypes), inline=False) for piece in pieces]
        parts = [concatenate(self.code, list(part)) for part in zip(*map(_flattened, results), strict=True)]
        return self._regrouped(parts, (result.dtype for result in results[0]))

    def _call(self, function: Callable[..., Any], operands: Values, inline: bool) -> Values:
        family, dtypes = function.__module__.rpartition(".")[2], [operand.dtype for operand in operands]
        name = ".".join([family, function.__name__, *(NAMES[dtype] for dtype in dtypes), f"x{self.lanes}"])
        callee = self.code.module.globals.get(name) or self._define(name, function, dtypes, inline)
        packed = self.code.call(callee, _flattened(operands))
        parts = [self.code.extract_value(packed, at) for at in range(len(packed.type.elements))]
        return self._regrouped(parts, callee.result_dtypes)

    def _define(self, name: str, function: Callable[..., Any], dtypes: list[DType], inline: bool) -> Any:
        arguments = [self._vector(dtype) for dtype in dtypes for _ in range(_part_count(dtype))]
        code = define(self.code.module, name, VOID, arguments)
        callee, inner = code.function, LaneBuilder(code, self.target, self.lanes)
        callee.attributes.add("alwaysinline" if inline else "noinline")
        results = as_tuple(inner.follow(function, *inner._regrouped(callee.args, dtypes)))
        callee.result_dtypes = [result.dtype for result in results]

        # Only now is the result type known.
        parts = _flattened(results)
        packed = ir.Constant(ir.LiteralStructType([part.type for part in parts]), ir.Undefined)
        callee.ftype.return_type = callee.return_value.type = packed.type
        for at, part in enumerate(parts):
            packed = code.insert_value(packed, part, at)
        code.ret(packed)
        return callee
