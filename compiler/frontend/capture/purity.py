"""Which library calls may be evaluated once, while compiling: those that are known to be pure.

Two things must hold. The function belongs to a module of mathematics, as listed here. And since such modules
also have samplers and solvers that report progress, often under the same name with other arguments, the call
is watched as it runs: a profile function stops it when it reaches for entropy, a file or the terminal.
"""

from __future__ import annotations

import builtins
import gc
import os
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from numbers import Integral
from types import FrameType
from typing import Any

import numpy as np

from tenfold.errors import CompileError
from tenfold.frontend import kinds
from tenfold.frontend.capture.host_session import set_state, state_of
from tenfold.frontend.registry import name_of

# Each package, with its pure subpackages. None stands for all of them.
_PURE: dict[str, tuple[str, ...] | None] = {
    **dict.fromkeys(("cmath", "decimal", "fractions", "math", "ml_dtypes", "statistics")),
    "numpy": (
        *("", "_array_api_info", "_core", "_utils", "char", "dtypes", "exceptions", "fft", "lib", "linalg"),
        *("ma", "matlib", "matrixlib", "polynomial", "random", "rec", "strings", "testing"),
    ),
    "scipy": (
        *("_external", "_lib", "cluster", "constants", "differentiate", "fft", "fftpack", "integrate"),
        *("interpolate", "linalg", "ndimage", "odr", "optimize", "signal", "sparse", "spatial", "special"),
        "stats",
    ),
}
PACKAGES = frozenset(_PURE)

IMPURE_NAMES = frozenset((
    "dump", "fromfile", "fromregex", "genfromtxt", "getbufsize", "geterrcall", "get_workers", "load",
    "load_npz", "loadtxt", "memmap", "open_memmap", "register_backend", "save", "save_npz", "savetxt",
    "savez", "savez_compressed", "set_default_printstyle", "set_global_backend", "setbufsize", "setcontext",
    "seterr", "seterrcall", "tofile",
))  # fmt: skip
"""These use files or settings, some of them from native code, where no watching would notice."""

_EFFECTS = frozenset((builtins.open, builtins.print, builtins.input, os.open))
_SHARED_GENERATOR = random.random.__self__  # type: ignore[attr-defined]
_GENERATOR_SETTINGS = "seed", "get_state", "set_state", "get_bit_generator", "set_bit_generator"
_SEEDING = random.Random.seed.__code__

_HOUSEKEEPING = ("importlib", "_frozen_importlib", "linecache", "logging", "tempfile", "warnings", "_py_warn")
"""What happens beneath these modules is no part of a call's result."""
_INDIFFERENT_TO_ENTROPY = ("numpy.random._pickle", "scipy.sparse.linalg._eigen")
"""The first overwrites what it draws. The second only starts an iteration there."""


class Impure(CompileError):
    """A call has an effect, or reads more than its arguments."""


def once_only(function: Any) -> CompileError:
    return Impure(
        f"{name_of(function)} would run only once, while compiling, and not on each call.",
        "Call it through tenfold.host_call, or outside the compiled function.",
    )


def refuse_users_code(frame: FrameType) -> None:
    raise CompileError(
        f"A library would run {frame.f_code.co_qualname} as plain Python.",
        "Ask for that with tenfold.host_call.",
    )


@contextmanager
def keeping_generators(*others: Any) -> Iterator[Callable[[], bool]]:
    """Puts the global generators back afterwards, and these. Gives what tells whether any has moved."""
    generators = np.random.mtrand._rand, _SHARED_GENERATOR, *others
    before = list(map(state_of, generators))

    def has_moved() -> bool:
        return pickle.dumps(before) != pickle.dumps(list(map(state_of, generators)))

    try:
        yield has_moved
    finally:
        for generator, state in zip(generators, before, strict=True) if has_moved() else ():
            set_state(generator, state)


def is_random(function: Any) -> bool:
    return kinds.home(function).startswith(("numpy.random", "random", "_random"))


def is_listed(function: Any) -> bool:
    package, subpackage, *_ = *kinds.home(function).split("."), ""
    allowed = _PURE.get(package.lstrip("_"), ())
    is_pure = allowed is None or subpackage in allowed or kinds.is_homeless(function)
    return is_pure and getattr(function, "__name__", "") not in IMPURE_NAMES


def reads_the_clock(result: Any, args: tuple[Any, ...]) -> bool:
    is_time = isinstance(result, np.ndarray | np.generic) and result.dtype.kind == "M"
    return is_time and any(isinstance(x, str) and x.lower() in ("now", "today") for x in args)


@contextmanager
def profiling(profile: Any) -> Iterator[None]:
    """Sets the thread's profile function for a while."""

    def install(function: Any) -> None:
        sys.setprofile(function if callable(function) else None)
        # `cProfile` hooks in below Python, and only it can do so again.
        if hasattr(function, "enable"):
            function.enable()

    before = sys.getprofile()
    install(profile)
    try:
        yield
    finally:
        install(before)


class _Stopped(BaseException):
    """Ends an impure call before it has its effect."""


class PurityMonitor:
    """Runs one library function, and refuses it if it turns out to be impure."""

    def __init__(
        self,
        function: Callable[..., Any],
        on_users_code: Callable[[FrameType], None],
        *,
        allows_draws: bool = False,
    ) -> None:
        """`on_users_code` learns of the user's functions that the library calls without the trace's help."""
        self._function, self._on_users_code = function, on_users_code
        self._allows_draws, self.has_drawn = allows_draws, False
        self._stopped: _Stopped | None = None
        self._around = sys.getprofile()

    def paused(self) -> Any:
        """For a callback, which the trace follows."""
        return profiling(self._around)

    def call(self, /, *args: Any, **keywords: Any) -> Any:
        function = self._function
        if self._is_self_contained(args, keywords):
            return function(*args, **keywords)
        was_collecting = gc.isenabled()
        # The finalizers that a collection runs would pass for a part of the call.
        gc.disable()
        try:
            with keeping_generators(*self._own_generators()) as has_moved:
                with profiling(self._notice):
                    result = function(*args, **keywords)
                self.has_drawn |= has_moved()
        finally:
            if was_collecting:
                gc.enable()
            # The library may have caught it.
            if self._stopped is not None:
                raise once_only(function) from None
        if (self.has_drawn or reads_the_clock(result, args)) and not self._allows_draws:
            raise once_only(function)
        return result

    def _is_self_contained(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        if self._function is np.random.RandomState:
            return any(seed is not None for seed in (*args, *keywords.values()))
        return kinds.home(self._function) in ("math", "cmath")

    def _own_generators(self) -> list[Any]:
        """Those of an object like `scipy.stats.norm`."""
        owner = kinds.receiver(self._function)
        kept = getattr(owner, "__dict__", {}).values() if kinds.is_stateless(owner) else ()
        return [x for x in kept if isinstance(x, np.random.Generator | np.random.RandomState)]

    def _notice(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call":
            owner = getattr(called, "__self__", None)
            if called is os.urandom or owner is _SHARED_GENERATOR:
                self._drawn(frame)
            elif called in _EFFECTS or (owner is sys.stdout and called.__name__ == "write"):
                self._stop(frame)
        elif event == "call" and type(frame.f_globals) is dict:
            if frame.f_globals is vars(random) and _is_unseeded(frame):
                self._drawn(frame)
            elif _is_users(frame) and not _is_beneath(frame, _HOUSEKEEPING):
                self._on_users_code(frame)

    def _drawn(self, frame: FrameType) -> None:
        # `RandomState(seed)` first seeds itself from entropy.
        caller = next(x for x in _callers(frame) if _module(x) not in ("random", "secrets"))
        is_seeded = isinstance(caller.f_locals.get("seed"), Integral) and _module(caller).startswith("scipy")
        if not (is_seeded or _is_beneath(frame, _INDIFFERENT_TO_ENTROPY)):
            self.has_drawn = True
            if not self._allows_draws:
                self._stop(frame)

    def _stop(self, frame: FrameType) -> None:
        if not _is_beneath(frame, _HOUSEKEEPING):
            self._stopped = _Stopped()
            raise self._stopped


def unwatched() -> AbstractContextManager[None]:
    """For a compiled callback, which looks after its own effects."""
    monitor = getattr(sys.getprofile(), "__self__", None)
    return monitor.paused() if isinstance(monitor, PurityMonitor) else nullcontext()


def is_of_the_global_generator(function: Any) -> bool:
    """Its state cannot tell of these: one may only read it, or set it to what it happens to be."""
    return any(function is getattr(np.random, name) for name in _GENERATOR_SETTINGS)


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""


def _is_unseeded(frame: FrameType) -> bool:
    """For a method of Python's own generators."""
    is_seeding = frame.f_code is _SEEDING and frame.f_locals["a"] is None
    return is_seeding or frame.f_locals.get("self") is _SHARED_GENERATOR


def _is_users(frame: FrameType) -> bool:
    module = _module(frame)
    return bool(module) and not kinds.is_library(module) and not module.startswith("namedtuple_")


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    """From `frame` up to the one that made the watched call."""
    while frame is not None:
        yield frame
        frame = None if frame.f_code is PurityMonitor.call.__code__ else frame.f_back


def _is_beneath(frame: FrameType, modules: tuple[str, ...]) -> bool:
    return any(_module(caller).startswith(modules) for caller in _callers(frame))
