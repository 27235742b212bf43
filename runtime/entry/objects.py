"""Reads Python objects and NumPy arrays from generated code.

Only layouts that every supported version shares are read directly: an object's type, the value of a boxed
number, a tuple's items, and the fields of NumPy 2's array. Everything else goes through the C API.
"""

import numpy as np
from llvmlite import ir

from tenfold.runtime.plan import MISSING
from tenfold.runtime.scaffold import I8, I32, I64, NULL, PTR, VOID, advance, call, global_bytes, i32, i64

HEADER_BYTES = object.__basicsize__

IMMORTALS = {
    f"tenfold_immortal{number}": id(value)
    for number, value in enumerate((None, MISSING, RuntimeError, np.ndarray))
}
"""The objects that generated code names. The linker binds them, so that the code can be cached."""

_ARRAY_FIELDS = {
    "data": (0, PTR),
    "ndim": (8, I32),
    "shape": (16, PTR),
    "strides": (24, PTR),
    "dtype": (40, PTR),
    "flags": (48, I32),
}
_PY_EQ = 2


class ObjectEmitter:
    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def api(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        return call(self.builder, name, result, arguments)

    def word(self, table: ir.Value, index: int | ir.Value, kind: ir.Type = I64) -> ir.Value:
        return self.builder.load(advance(self.builder, table, index, I64), typ=kind)

    def set_word(self, table: ir.Value, index: int | ir.Value, value: ir.Value) -> None:
        self.builder.store(value, advance(self.builder, table, index, I64))

    def words(self, count: ir.Value) -> ir.Value:
        """`count` words of stack, until the function returns."""
        memory = self.builder.alloca(I64, count)
        memory.type = PTR
        return memory

    def address(self, word: int | ir.Value) -> ir.Value:
        return self.builder.inttoptr(i64(word), PTR)

    def immortal(self, value: object) -> ir.Value:
        (symbol,) = (name for name, address in IMMORTALS.items() if address == id(value))
        return global_bytes(self.builder.module, symbol)

    def same(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.icmp_unsigned("==", a, b)

    def differ(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.icmp_unsigned("!=", a, b)

    def is_null(self, pointer: ir.Value) -> ir.Value:
        return self.same(pointer, NULL)

    def keep(self, value: ir.Value) -> ir.Value:
        self.api("Py_IncRef", VOID, value)
        return value

    def release(self, value: ir.Value) -> None:
        self.api("Py_DecRef", VOID, value)

    def equal(self, a: ir.Value, b: ir.Value) -> ir.Value:
        """Python's `==`, and false if that raises."""
        outcome = self.api("PyObject_RichCompareBool", I32, a, b, i32(_PY_EQ))
        with self.builder.if_then(self.same(outcome, i32(-1)), likely=False):
            self.api("PyErr_Clear", VOID)
        return self.same(outcome, i32(1))

    def type_of(self, value: ir.Value) -> ir.Value:
        return self.builder.load(advance(self.builder, value, HEADER_BYTES - 8, I8), typ=PTR)

    def payload(self, number: ir.Value) -> ir.Value:
        return advance(self.builder, number, HEADER_BYTES, I8)

    def tuple_size(self, items: ir.Value) -> ir.Value:
        return self.word(self.payload(items), 0)

    def tuple_item(self, items: ir.Value, index: int | ir.Value) -> ir.Value:
        """Borrowed, and unchecked."""
        return self.word(advance(self.builder, items, tuple.__basicsize__, I8), index, PTR)

    def array_field(self, array: ir.Value, name: str) -> ir.Value:
        offset, kind = _ARRAY_FIELDS[name]
        field = self.builder.load(advance(self.builder, array, HEADER_BYTES + offset, I8), typ=kind)
        return self.builder.sext(field, I64) if kind is I32 else field
