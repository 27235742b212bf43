"""`LIBRARY_SYMBOL`: the way from generated code back into Python, for library calls."""

import ctypes
import operator
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from tenfold.runtime import native
from tenfold.runtime.cores import thread_count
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
from tenfold.runtime.sharing import SerialBlas, on_all_cores
from tenfold.runtime.sizes import names_in

__all__ = ["LibraryCalls", "bridge"]

Arrays: TypeAlias = list[NDArray[Any]]

_CALLS_SYMBOL, _PENDING_SYMBOL = "tenfold_calls", "tenfold_pending"


class LibraryCalls:
    """One program's library calls. Link `bridge()` with the program and `imports`, and keep this alive."""

    def __init__(self, calls: Sequence[LibraryCall], sizes: Sequence[str] = ()) -> None:
        self._calls = [_for_any_sizes(x, sizes) if sizes and x.operands else _prepared(x) for x in calls]
        self._pending = threading.local()
        self.imports = {_CALLS_SYMBOL: id(self), _PENDING_SYMBOL: id(self._pending)}

    def __call__(self, number: int, pointers: int) -> None:
        self._calls[number](pointers)

    def take_error(self) -> BaseException:
        """What this thread's last call raised."""
        return vars(self._pending).pop("error")


# One buffer over the whole address space: an array at an offset into it is far quicker to make than one
# through `__array_interface__`. It starts at 1, since NumPy takes a null pointer for no buffer.
_MEMORY = memoryview((ctypes.c_char * (sys.maxsize - 1)).from_address(1))
_READ_ONLY_MEMORY = _MEMORY.toreadonly()


_WORK_OF_A_PART = 1 << 18
"""About a tenth of a millisecond. The temporary results of so small a part stay in the cache."""
_WORK_FOR_BLAS_THREADS = 1 << 28
_MOST_PREPARED = 256


def _prepared(routine: LibraryCall) -> Callable[[int], None]:
    """Takes the address of the data pointers. All that does not depend on them is done beforehand."""
    viewers = [_viewer(layout, _READ_ONLY_MEMORY) for layout in routine.operands]
    viewers += [_viewer(layout, _MEMORY) for layout in routine.results]
    count, read_pointers = len(routine.operands), struct.Struct(f"{len(viewers)}P").unpack_from
    parts = _parts(routine)

    @lru_cache(maxsize=4)
    def views(addresses: tuple[int, ...]) -> Arrays:
        return list(map(operator.call, viewers, addresses))

    @np.errstate(all="ignore")
    def run(arrays: Arrays) -> None:
        for result, value in zip(arrays[count:], routine.run(*arrays[:count]), strict=True):
            np.copyto(result, value, "equiv")

    def call_with(address: int) -> None:
        arrays = views(read_pointers(_MEMORY, address - 1) if address else ())
        if parts:
            on_all_cores(run, [[x[part] for x in arrays] for part in parts])
        else:
            run(arrays)

    deserves_threads = routine.work >= _WORK_FOR_BLAS_THREADS and not parts and thread_count() > 1
    return call_with if routine.blas is None or deserves_threads else SerialBlas(routine.blas)(call_with)


def _for_any_sizes(routine: LibraryCall, names: Sequence[str]) -> Callable[[int], None]:
    layouts = routine.operands + routine.results
    used = {name for x in layouts for size in x.shape + x.strides for name in names_in(size)}
    fields = "".join("q" if name in used else "8x" for name in names)
    read_sizes, names = (
        struct.Struct(f"{8 * len(layouts)}x{fields}").unpack_from,
        [x for x in names if x in used],
    )

    @lru_cache(maxsize=_MOST_PREPARED)
    def prepared(values: tuple[int, ...]) -> Callable[[int], None]:
        return _prepared(routine.at(dict(zip(names, values, strict=True))))

    return lambda address: prepared(read_sizes(_MEMORY, address - 1))(address)


def _parts(routine: LibraryCall) -> list[tuple[slice, ...]]:
    """Slices of the longest independent axis, if there is enough work for several."""
    if not routine.independent_axes:
        return []
    shape = routine.operands[0].shape
    axis = max(routine.independent_axes, key=shape.__getitem__)
    count = min(shape[axis], routine.work // _WORK_OF_A_PART)
    if count < 2 or (count < thread_count() and routine.work >= count * _WORK_FOR_BLAS_THREADS):
        return []
    edges = (shape[axis] * n // count for n in range(count + 1))
    return [(*[slice(None)] * axis, slice(*ends)) for ends in pairwise(edges)]


def _viewer(layout: ArrayLayout, memory: memoryview) -> Callable[[int], NDArray[Any]]:
    shape, dtype = layout.shape, layout.dtype
    if 0 in shape:
        return lambda address: np.empty(shape, dtype)
    strides = tuple(stride * dtype.itemsize for stride in layout.strides)
    return lambda address: np.ndarray(shape, dtype, memory, address - 1, strides)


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
