"""Numba's functions, which are traced from their Python source."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tenfold.frontend.capture.recursion import may_recur
from tenfold.frontend.tracer import PythonScalar, Scalar, asarray

if TYPE_CHECKING:
    from tenfold.frontend.capture.tracing import CapturingTrace

_is_in_numba = ContextVar("is_in_numba", default=False)


def as_numba_runs(trace: CapturingTrace, function: Any) -> Callable[..., Any]:
    """Numba boxes the numbers that it returns to Python, so the caller gets a `float` for a `float64`."""
    # A recursion finds its own calls by the callee.
    return function if may_recur(function.__code__) else partial(_call, trace, function)


def _call(trace: CapturingTrace, function: Any, /, *args: Any, **keywords: Any) -> Any:
    is_nested, token = _is_in_numba.get(), _is_in_numba.set(True)
    try:
        result = trace.call(function, *args, **keywords)
    finally:
        _is_in_numba.reset(token)
    return result if is_nested else _boxed(result)


def _boxed(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_boxed, value))
    if isinstance(value, Scalar) and not isinstance(value, PythonScalar):
        return asarray(value).item()
    return value.item() if isinstance(value, np.number | np.bool) else value
