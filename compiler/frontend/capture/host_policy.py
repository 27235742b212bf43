"""Which functions and objects compiled code leaves to the host. None of them is the user's own."""

import io
import logging
import random
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tenfold.frontend import kinds
from tenfold.frontend.capture import purity

_NUMERICAL = ("numpy", "scipy")
_WITH_EFFECTS = ("logging", "matplotlib", "mpl_toolkits", "random", "time", "tqdm")
_CLOCKS = (time.time, time.perf_counter, time.monotonic, time.process_time, time.thread_time)
_NANOSECOND_CLOCKS = (time.time_ns, time.perf_counter_ns, time.monotonic_ns, time.process_time_ns)
STATEFUL = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_SETTINGS = (
    "seterr",
    "seterrcall",
    "setbufsize",
    "setcontext",
    "set_bit_generator",
    "set_default_printstyle",
)
"""Tracing depends on these, so a host call may not change them."""


class HostFunction:
    """A callable that can be told that nothing reads its result, and then need not learn what that is."""

    def __init__(self, call: Callable[..., Any], method: tuple[Any, str] | None = None) -> None:
        """`call` takes whether it is a statement, and then the arguments. `method` is its owner and name."""
        self._call, self.method = call, method

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call(False, *args, **keywords)

    def as_statement(self, /, *args: Any, **keywords: Any) -> None:
        self._call(True, *args, **keywords)


def is_hosted(function: Any) -> bool:
    package = kinds.package(kinds.home(function)).lstrip("_")
    is_known = package in (*_NUMERICAL, *_WITH_EFFECTS, *purity.PACKAGES) or kinds.is_homeless(function)
    return is_known and getattr(function, "__name__", "") not in _SETTINGS


def clock_type(function: Any) -> type | None:
    return float if function in _CLOCKS else int if function in _NANOSECOND_CLOCKS else None


def is_pure_name(name: str) -> bool:
    return name not in purity.IMPURE_NAMES


def is_hosted_object(value: Any) -> bool:
    """For an object from outside the compiled function."""
    cls = type(value)
    if isinstance(value, np.ndarray):
        return cls is np.ndarray and value.dtype.kind in "mM"
    if kinds.is_user_class(cls) or kinds.receiver(value) is not None:
        return False
    is_known = kinds.package(cls.__module__) in (*_NUMERICAL, "matplotlib", "mpl_toolkits", "tqdm")
    return is_known or isinstance(value, logging.Logger | io.TextIOBase) or cls is random.Random


def may_be_tried(value: Any) -> bool:
    """Whether a copy of it can be used without any effect."""
    return kinds.package(type(value).__module__) in (*_NUMERICAL, "builtins", "random", "datetime")
