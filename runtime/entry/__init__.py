"""The way into compiled code. A call that matches a known plan runs no Python frame."""

import os
import threading
import weakref
from collections.abc import Callable
from types import CellType
from typing import Any

import numpy as np

from tenfold.runtime.collector import seldom_collecting
from tenfold.runtime.entry.dispatch import Counter, native_function
from tenfold.runtime.entry.table import LAST_USED, Table, encode
from tenfold.runtime.plan import Plan
from tenfold.runtime.tracebacks import hide_own_frame

__all__ = ["Dispatcher", "deep_caller", "method_binder"]

Specialiser = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Plan, bool]]
"""Gives a plan for these arguments and keywords, and whether later calls may use it too."""

_dispatchers: weakref.WeakSet["Dispatcher"] = weakref.WeakSet()


class Dispatcher:
    """The plans of one function: at most `capacity`, the most recently used. `call` is a builtin."""

    def __init__(self, specialise: Specialiser, capacity: int) -> None:
        self.capacity = capacity
        self.misses = 0
        self._specialise = specialise
        self._lock = threading.RLock()
        self._counters = np.zeros(len(Counter), np.int64)
        self._tables = CellType(())
        self.call = native_function("search", (self._tables, self._counters, self._on_miss))
        _dispatchers.add(self)

    @property
    def hits(self) -> int:
        return int(self._counters[Counter.HITS])

    def __len__(self) -> int:
        return len(self._tables.cell_contents)

    def add(self, plan: Plan) -> Table:
        table = encode(plan)
        with self._lock:
            table.words[LAST_USED] = self._counters[Counter.CLOCK]
            kept = sorted(self._tables.cell_contents, key=lambda x: x.words[LAST_USED], reverse=True)
            self._tables.cell_contents = (table, *kept[: self.capacity - 1])
            self._counters[Counter.LATEST] = 0
        return table

    def clear(self) -> None:
        with self._lock:
            self._tables.cell_contents = ()
            self._counters[Counter.HITS] = self.misses = 0

    def _on_miss(
        self, searched: tuple[Table, ...], values: tuple[Any, ...], names: tuple[str, ...] | None
    ) -> Table | None:
        with self._lock, seldom_collecting():
            if searched is not self._tables.cell_contents:
                # Another thread has compiled meanwhile, perhaps for this very signature.
                return None
            self.misses += 1
            positional = len(values) - len(names or ())
            keywords = dict(zip(names or (), values[positional:], strict=True))
            try:
                plan, reusable = self._specialise(values[:positional], keywords)
            except Exception as error:
                hide_own_frame(error)
                raise
            return self.add(plan) if reusable else encode(plan)


def method_binder(bound: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """A native `__get__` for a class of callables. On an instance it gives `bound(callable, instance)`."""
    return native_function("bind", bound)


def deep_caller() -> Callable[..., Any]:
    """A native `operator.call` that moves to the spare stack if it is short of room."""
    return native_function("call", None)


def _unlock_in_child() -> None:
    # A thread that was compiling does not survive `fork`.
    for dispatcher in _dispatchers:
        dispatcher._lock = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)
