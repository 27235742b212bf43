"""`LIBRARY_SYMBOL`: the way from generated code back into Python, for library calls."""

import ctypes
import threading
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from tenfold.runtime import native
from tenfold.runtime.program import LIBRARY_SYMBOL, ArrayLayout, LibraryCall
from tenfold.runtime.scaffold import (
    I32,
    I64,
    NULL,
    PTR,
    VOID,
    advance,
    call,
    export,
    global_bytes,
    i32,
    stack_array,
)

__all__ = ["LibraryCalls", "bridge"]

_CALLS_SYMBOL, _PENDING_SYMBOL = "tenfold_calls", "tenfold_pending"


class LibraryCalls:
    """One program's library calls. Link `bridge()` with the program and `imports`, and keep this alive."""

    def __init__(self, calls: Sequence[LibraryCall]) -> None:
        self._calls = calls
        self._pending = threading.local()
        self.imports = {_CALLS_SYMBOL: id(self), _PENDING_SYMBOL: id(self._pending)}

    def __call__(self, number: int, pointers: int) -> None:
        routine = self._calls[number]
        layouts = (*routine.operands, *routine.results)
        addresses = (ctypes.c_size_t * len(layouts)).from_address(pointers)
        count = len(routine.operands)
        arrays = [_view(addresses[n], layout, writable=n >= count) for n, layout in enumerate(layouts)]
        with np.errstate(all="ignore"):
            values = routine.run(*arrays[:count])
        for result, value in zip(arrays[count:], values, strict=True):
            np.copyto(result, value, casting="equiv")

    def take_error(self) -> BaseException:
        """What this thread's last call raised."""
        return vars(self._pending).pop("error")


def _view(address: int, layout: ArrayLayout, writable: bool) -> NDArray[Any]:
    if 0 in layout.shape:
        return np.empty(layout.shape, layout.dtype)
    size = layout.dtype.itemsize
    interface = {
        "version": 3,
        "data": (address, not writable),
        "shape": layout.shape,
        "strides": tuple(stride * size for stride in layout.strides),
        "typestr": f"|V{size}",  # The interface cannot spell bfloat16.
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(layout.dtype)


@native.once
def bridge() -> bytes:
    """Object code that defines `LIBRARY_SYMBOL`.

    A ctypes callback would not do. A Ctrl-C that came during a kernel is raised as the callback begins,
    ahead of any `try`, and ctypes then drops the exception and returns an arbitrary status.
    """
    return native.runtime_code("bridge", _emit_bridge)


def _emit_bridge() -> ir.Module:
    module = ir.Module("bridge")
    builder = export(module, LIBRARY_SYMBOL, I32, [I64, PTR])
    gil = call(builder, "PyGILState_Ensure", I32, [])
    signature = ir.FunctionType(PTR, [PTR, PTR], var_arg=True)
    outcome = builder.call(
        ir.Function(module, signature, "PyObject_CallFunction"),
        [
            global_bytes(module, _CALLS_SYMBOL),
            global_bytes(module, "format", b"LK\0"),
            *builder.function.args,
        ],
    )
    failed = builder.icmp_unsigned("==", outcome, NULL)
    with builder.if_then(failed):
        _set_error_aside(builder)
    call(builder, "Py_DecRef", VOID, [outcome])
    call(builder, "PyGILState_Release", VOID, [gil])
    builder.ret(builder.select(failed, i32(-1), i32(0)))
    return module


def _set_error_aside(builder: ir.IRBuilder) -> None:
    triple = stack_array(builder, 24, align=8)
    places = [advance(builder, triple, n, PTR) for n in range(3)]
    call(builder, "PyErr_Fetch", VOID, places)
    call(builder, "PyErr_NormalizeException", VOID, places)
    kind, error, traceback = (builder.load(place, typ=PTR) for place in places)
    with builder.if_then(builder.icmp_unsigned("!=", traceback, NULL)):
        call(builder, "PyException_SetTraceback", I32, [error, traceback])
    pending = global_bytes(builder.module, _PENDING_SYMBOL)
    attribute = global_bytes(builder.module, "attribute", b"error\0")
    call(builder, "PyObject_SetAttrString", I32, [pending, attribute, error])
    for reference in (kind, error, traceback):
        call(builder, "Py_DecRef", VOID, [reference])
