"""Table lookups, and the x86 instructions that LLVM does not find by itself."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from tenfold.codegen.llvm.lanes.vectors import (
    Splat,
    Verbatim,
    concatenate,
    listed,
    register_type,
    spelled,
    split,
)
from tenfold.runtime.scaffold import I1, I32, PTR, call, i32, mangled
from tenfold.runtime.target import Target

_REGISTER_BYTES = 64
_AVX2_WORDS = 8
_CURRENT_ROUNDING = 4


def _register_lanes(element: ir.Type) -> int:
    return _REGISTER_BYTES // (8 if element == ir.DoubleType() else 4)


def fills_avx512(target: Target, element: ir.Type, lanes: int) -> bool:
    return target.has_avx512 and lanes >= _register_lanes(element)


def _by_register(
    code: ir.IRBuilder, lanes: int, operation: Callable[..., ir.Value], *operands: ir.Value
) -> ir.Value:
    pieces = zip(*(split(code, operand, lanes) for operand in operands), strict=True)
    return concatenate(code, [operation(*piece) for piece in pieces])


def scalef(code: ir.IRBuilder, x: ir.Value, power: ir.Value) -> ir.Value:
    lanes = _register_lanes(x.type.element)
    name = f"llvm.x86.avx512.mask.scalef.{'pd' if lanes == 8 else 'ps'}.512"
    controls = ir.Constant(ir.IntType(lanes), -1), i32(_CURRENT_ROUNDING)
    return _by_register(code, lanes, lambda a, b: call(code, name, a.type, [a, b, a, *controls]), x, power)


def lookup(code: ir.IRBuilder, target: Target, table: NDArray[Any], index: ir.Value) -> ir.Value:
    element = register_type(table.dtype)
    if table.dtype.kind == "f" and len(table) == 16 and fills_avx512(target, element, index.type.count):
        return _permute(code, table, index)
    if len(table) == 16 and "avx2" in target.features and index.type.count >= _AVX2_WORDS:
        return _permute_words(code, table, index)
    return _gather(code, table, code.and_(index, Splat(index.type, len(table) - 1)))


def _permute(code: ir.IRBuilder, table: NDArray[Any], index: ir.Value) -> ir.Value:
    """Sixteen entries fit in one or two registers, where a lookup is a single shuffle."""
    element = register_type(table.dtype)
    lanes = _register_lanes(element)
    first, *second = (listed(element, row) for row in table.reshape(-1, lanes))
    name = "llvm.x86.avx512.vpermi2var.pd.512" if second else "llvm.x86.avx512.permvar.sf.512"
    return _by_register(code, lanes, lambda at: call(code, name, first.type, [first, at, *second]), index)


def _permute_words(code: ir.IRBuilder, table: NDArray[Any], index: ir.Value) -> ir.Value:
    """AVX2 shuffles eight 32-bit words: two shuffles and a blend for each word of an entry."""
    words = ir.VectorType(I32, index.type.count)
    at = code.trunc(index, words)
    in_second_half = code.icmp_signed("<", code.shl(at, Splat(words, 28)), Splat(words, 0))

    def shuffled(row: ir.Value) -> ir.Value:
        return _by_register(
            code, _AVX2_WORDS, lambda at: call(code, "llvm.x86.avx2.permd", at.type, [row, at]), at
        )

    entries = Splat(index.type, 0)
    for place, column in enumerate(table.view(np.int32).reshape(len(table), -1).T):
        first, second = (shuffled(listed(I32, row)) for row in column.reshape(2, _AVX2_WORDS))
        word = code.zext(code.select(in_second_half, second, first), index.type)
        if column.any():
            entries = code.or_(entries, code.shl(word, Splat(index.type, 32 * place)))
    return code.bitcast(entries, ir.VectorType(register_type(table.dtype), index.type.count))


def _gather(code: ir.IRBuilder, table: NDArray[Any], index: ir.Value) -> ir.Value:
    element, lanes = register_type(table.dtype), index.type.count
    name = f"table.{table.dtype}.{hashlib.sha256(table.tobytes()).hexdigest()[:16]}"
    entries = code.module.globals.get(name)
    if entries is None:
        array = ir.ArrayType(element, len(table))
        entries = ir.GlobalVariable(code.module, array, name)
        entries.initializer = Verbatim(array, f"[{', '.join(spelled(element, x) for x in table)}]")
        entries.linkage, entries.global_constant, entries.type = "private", True, PTR
    addresses = code.gep(entries, [index], source_etype=element)
    addresses.type = ir.VectorType(PTR, lanes)
    result = ir.VectorType(element, lanes)
    operands = [addresses, i32(table.itemsize), Splat(ir.VectorType(I1, lanes), 1), Splat(result, 0)]
    return call(code, f"llvm.masked.gather.{mangled(result)}.{mangled(addresses.type)}", result, operands)
