"""How library calls share the cores: with each other's parts, and with the kernels around them."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ContextDecorator
from functools import cache
from importlib import import_module
from typing import Any, ClassVar

from tenfold.runtime.cores import thread_count
from tenfold.runtime.stacks import on_deep_stack

__all__ = ["SerialBlas", "on_all_cores"]


class SerialBlas(ContextDecorator):
    """While any of these contexts is open, BLAS works on the calling thread alone.

    Its own threads spin for many milliseconds after each call, on the cores that the next kernel needs.
    """

    _lock = threading.Lock()
    _open = 0
    _before: ClassVar[dict[str, tuple[Any, int]]] = {}

    def __init__(self, module: str) -> None:
        self._module = module

    def __enter__(self) -> None:
        libraries = _libraries(self._module)
        with self._lock:
            SerialBlas._open += 1
            for library in libraries:
                if library.filepath not in self._before:
                    self._before[library.filepath] = library, library.get_num_threads()
                    _set_threads(library, 1)

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            SerialBlas._open -= 1
            if not SerialBlas._open:
                self._restore()

    @classmethod
    def _restore(cls) -> None:
        while cls._before:
            _, (library, threads) = cls._before.popitem()
            _set_threads(library, threads)

    @classmethod
    def _forget_other_threads(cls) -> None:
        cls._lock, cls._open = threading.Lock(), 0
        cls._restore()


def _set_threads(library: Any, count: int) -> None:
    """threadpoolctl 3.8 hands OpenBLAS to the first thread that sets a limit, and then ignores the others.

    Here any thread may be the one to restore the limit, and none should keep the user's from setting it.
    """
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


@cache
def _libraries(module: str) -> list[Any]:
    """NumPy and SciPy may each bring a BLAS of their own, which is found only once it is loaded."""
    from threadpoolctl import ThreadpoolController

    import_module(module)
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _helpers() -> tuple[Any, int]:
    """Python threads, since a routine needs the GIL now and then. They sleep when there is no work."""
    from concurrent.futures import ThreadPoolExecutor

    count = thread_count() - 1
    return ThreadPoolExecutor(max(count, 1), "tenfold"), count


def on_all_cores(work: Callable[[Any], None], parts: Sequence[Any]) -> None:
    """Returns only when no thread is at work any more, even after an exception."""
    remaining = list(reversed(parts))

    def drain() -> None:
        while True:
            try:
                part = remaining.pop()
            except IndexError:
                return
            work(part)

    executor, count = _helpers()
    helping: list[Any] = []
    try:
        # An interpreter that is shutting down starts no threads.
        while len(helping) < min(count, len(parts) - 1) and threading.main_thread().is_alive():
            # A helper's stack has the size that the user has set for Python's threads.
            helping.append(executor.submit(on_deep_stack(drain)))
        drain()
    finally:
        remaining.clear()
        for future in helping:
            if not future.cancel():
                _outlast(future)
    for future in helping:
        if not future.cancelled():
            future.result()


def _outlast(future: Any) -> None:
    """Ctrl-C must not free the memory that a helper still writes."""
    try:
        future.exception()
    except KeyboardInterrupt:
        _outlast(future)
        raise


os.register_at_fork(after_in_child=_helpers.cache_clear)
os.register_at_fork(after_in_child=SerialBlas._forget_other_threads)
