"""Native code and state that belong to NumPy or to Python, and that generated code uses directly."""

import ctypes
import random
import struct
import sys
from functools import cache
from typing import Any

import numpy as np

SAMPLER_PREFIX = "numpy."
"""Of the symbols for NumPy's C distributions, such as `numpy.random_poisson`."""
_LINALG_PREFIX, _SORT_PREFIX = "linalg.", "sorting."
PREFIXES = SAMPLER_PREFIX, _LINALG_PREFIX, _SORT_PREFIX
HAS_GAUSS, GAUSS = 48, 56
"""Where a `RandomState` keeps its spare normal number, in bytes from its `bitgen_t`."""
_MARK = 0x3FF5_1E7F_01D0_5EED


LOOPS: dict[str, int] = {}
"""The addresses that `loop_address` has given, by the symbols that stand for them."""


def address_of(symbol: str) -> int:
    if symbol.startswith(_SORT_PREFIX):
        return _sort_address(*symbol.split(".")[1:])
    if symbol.startswith(_LINALG_PREFIX):
        linalg_loop(*symbol.split(".")[1:])
    if symbol in LOOPS:
        return LOOPS[symbol]
    return (
        ctypes.cast(getattr(_distributions(), symbol.removeprefix(SAMPLER_PREFIX)), ctypes.c_void_p).value
        or 0
    )


@cache
def _distributions() -> ctypes.CDLL:
    """NumPy exports them from this extension, for Numba and CFFI."""
    return ctypes.CDLL(sys.modules[np.random.Generator.__module__].__file__)


def state_address(generator: Any) -> int:
    """Of the `bitgen_t` inside one of NumPy's generators, or of the Mersenne Twister inside Python's."""
    kind = next(
        x for x in type(generator).__mro__ if x in (np.random.Generator, np.random.RandomState, random.Random)
    )
    offset = state_offset(kind)
    assert offset is not None
    return id(generator) + offset


@cache
def state_offset(kind: type) -> int | None:
    """No header gives these layouts, so a probe is searched for what it is known to hold.

    None if it is not.
    """
    if kind is random.Random:
        twister = random.Random(0)
        *words, position = twister.getstate()[1]
        return _find(twister, struct.pack(f"i{len(words)}I", position, *words))
    bits = np.random.MT19937(0)
    probe, pattern = kind(bits), ctypes.string_at(bits.ctypes.bit_generator, 40)
    offset = _find(probe, pattern)
    if kind is np.random.RandomState and offset is not None:
        probe.set_state((*probe.get_state()[:3], 1, np.uint64(_MARK).view(np.float64)))
        spare = struct.unpack("i4xQ", ctypes.string_at(id(probe) + offset + HAS_GAUSS, 16))
        return offset if spare == (1, _MARK) else None
    return offset


def _find(probe: object, pattern: bytes) -> int | None:
    offset = ctypes.string_at(id(probe), type(probe).__basicsize__).find(pattern)
    return None if offset < 0 else offset


class _CallInfo(ctypes.Structure):
    _fields_ = (
        ("loop", ctypes.c_void_p),
        ("context", ctypes.c_void_p),
        ("auxiliary", ctypes.c_void_p),
        ("needs_gil", ctypes.c_bool),
    )


@cache
def _call_info(ufunc: Any, letters: str) -> tuple[object, int] | None:
    """The capsule that keeps it alive, and its address."""
    unpack = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    try:
        dtypes = tuple(map(np.dtype, letters))
        _, capsule = ufunc._resolve_dtypes_and_context(dtypes, signature=dtypes)
        ufunc._get_strided_loop(capsule)
        address = unpack(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"numpy_1.24_ufunc_call_info")
    except (AttributeError, TypeError, ValueError):
        return None  # NumPy marks this interface as unstable.
    return None if _CallInfo.from_address(address).needs_gil else (capsule, address)


def loop_address(symbol: str, ufunc: np.ufunc, letters: str) -> int | None:
    """Of three pointers: a ufunc's strided loop, its context and its auxiliary data.

    None if it needs Python.
    """
    info = _call_info(ufunc, letters)
    return info and LOOPS.setdefault(symbol, info[1])


def linalg_loop(name: str, letters: str) -> str | None:
    """The symbol of a loop of one of the gufuncs behind `np.linalg`."""
    symbol, gufunc = f"{_LINALG_PREFIX}{name}.{letters}", getattr(np.linalg._umath_linalg, name, None)
    return symbol if gufunc and loop_address(symbol, gufunc, letters) else None


def sort_function(name: str, dtype: np.dtype[Any]) -> str | None:
    """The symbol of `int sort(data, count, NULL)`, or of the stable `argsort(data, order, count, NULL)`."""
    is_numpys = dtype.kind in "biufc" and dtype.isbuiltin == 1
    return f"{_SORT_PREFIX}{name}.{dtype.char}" if is_numpys and _sort_address(name, dtype.char) else None


_GET_ARRAY_FUNCTIONS, _SORTS = 365, {"sort": 33, "argsort": 38}
"""Places in the table of NumPy 2's C API, and in a dtype's `PyArray_ArrFuncs`. Both are part of its ABI."""


@cache
def _sort_address(name: str, letter: str) -> int:
    table = ctypes.POINTER(ctypes.c_void_p)
    unpack = ctypes.PYFUNCTYPE(table, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    api = unpack(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
    return (
        ctypes.PYFUNCTYPE(table, ctypes.py_object)(api[_GET_ARRAY_FUNCTIONS])(np.dtype(letter))[_SORTS[name]]
        or 0
    )
