"""Gives the compiler and compiled code a deep stack, whatever the calling thread has.

Python allows stacks of 32 KiB. A kernel keeps up to a megabyte of tiles on its own, and the tracer and LLVM
recurse. So a caller that is short of room moves to a spare stack (`entry/switching.py`). It stays the same
thread, with its locks, its thread-local data and its Python frames.

The code that switches must itself be compiled first. That alone is done on another thread.
"""

import ctypes
import resource
import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from tenfold.runtime.plugins import import_plugin
from tenfold.runtime.tracebacks import hide_own_frame

__all__ = ["LEAST_ROOM_BYTES", "SPARE_STACK_BYTES", "on_deep_stack"]

P = ParamSpec("P")
R = TypeVar("R")

LEAST_ROOM_BYTES = 6 << 20
"""Most of the usual 8 MiB, so that ordinary threads stay where they are."""
SPARE_STACK_BYTES = 16 << 20
"""Address space. Only the pages that get touched take memory."""


def on_deep_stack(function: Callable[P, R]) -> Callable[P, R]:
    """For the ways into the compiler from Python. A call of a compiled function checks by itself."""

    @wraps(function)
    def call(*args: P.args, **keywords: P.kwargs) -> R:
        try:
            if _is_ordinary_main_thread():
                return function(*args, **keywords)
            return _switcher()(function, *args, **keywords)
        except Exception as error:
            hide_own_frame(error)
            raise

    return call


def _is_ordinary_main_thread() -> bool:
    """It need not wait for any code to be generated."""
    size, _ = resource.getrlimit(resource.RLIMIT_STACK)
    is_deep = size > LEAST_ROOM_BYTES or size == resource.RLIM_INFINITY
    # After `fork`, Python's main thread may be one that was started with a small stack.
    return is_deep and threading.get_ident() == _FIRST_THREAD


_FIRST_THREAD = threading.main_thread().ident


@cache
def _switcher() -> Callable[..., Any]:
    return _on_new_thread(lambda: import_plugin("stack switching").deep_caller())


def _on_new_thread(function: Callable[[], R]) -> R:
    """Not by `threading`, whose stack size is one setting for the whole process."""
    results: list[R] = []
    errors: list[BaseException] = []

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    def run(_: int) -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)

    libc, attributes, thread = ctypes.CDLL(None), (ctypes.c_int64 * 16)(), ctypes.c_void_p()
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(SPARE_STACK_BYTES))
    has_failed = libc.pthread_create(ctypes.byref(thread), attributes, run, None)
    libc.pthread_attr_destroy(attributes)
    if has_failed:
        raise RuntimeError("Tenfold cannot start the thread on which it generates its runtime.")
    libc.pthread_join(thread, None)
    if errors:
        raise errors[0]
    return results[0]
